// The spellings of CUDA and HIP. GPU(Name) is a name of the runtime API, and GPU_DRIVER(Name) a function of CUDA's
// driver API, which HIP has in its runtime. Driver calls are the cheaper, and never make a context.
#pragma once

#ifdef GPUFERRY_HIP
#include <hip/hip_runtime_api.h>
#else
#include <cuda.h>
#include <cuda_runtime_api.h>
#endif

#include "device/module.hpp"

namespace gpuferry::gpu {

#ifdef GPUFERRY_HIP

#define GPU(name) hip##name
#define GPU_DRIVER(name) hip##name
#define GPU_CONSTANT(cuda, hip) hip
#define GPU_ALLOCATE_PINNED(address, bytes) hipHostMalloc(address, bytes, hipHostMallocPortable | hipHostMallocMapped)
#define GPU_FREE_PINNED(address) hipHostFree(address)

constexpr gpuferry_vendor kVendor = GPUFERRY_VENDOR_HIP;
using Stream = hipStream_t;
using NativeEvent = hipEvent_t;
using Uuid = hipUUID;
using CaptureMode = hipStreamCaptureMode;
using CaptureStatus = hipStreamCaptureStatus;
using VirtualAddress = void*;
using PhysicalMemory = hipMemGenericAllocationHandle_t;
using PhysicalProperties = hipMemAllocationProp;
using Access = hipMemAccessDesc;

#else

#define GPU(name) cuda##name
#define GPU_DRIVER(name) driver.name
#define GPU_CONSTANT(cuda, hip) cuda
#define GPU_ALLOCATE_PINNED(address, bytes) cudaHostAlloc(address, bytes, cudaHostAllocPortable | cudaHostAllocMapped)
#define GPU_FREE_PINNED(address) cudaFreeHost(address)

constexpr gpuferry_vendor kVendor = GPUFERRY_VENDOR_CUDA;
using Stream = CUstream;
using NativeEvent = CUevent;
using Uuid = CUuuid;
using CaptureMode = CUstreamCaptureMode;
using CaptureStatus = CUstreamCaptureStatus;
using VirtualAddress = CUdeviceptr;
using PhysicalMemory = CUmemGenericAllocationHandle;
using PhysicalProperties = CUmemAllocationProp;
using Access = CUmemAccessDesc;

// clang-format off
#define GPU_DRIVER_FUNCTIONS(X) \
  X(Init) X(DriverGetVersion) X(GetErrorString) X(PointerGetAttributes) X(PointerSetAttribute) \
  X(DeviceGetCount) X(DeviceGetName) X(DeviceGetUuid) X(DeviceGetAttribute) \
  X(DevicePrimaryCtxGetState) X(DevicePrimaryCtxRetain) \
  X(CtxGetCurrent) X(CtxGetDevice) X(CtxPushCurrent) X(CtxPopCurrent) \
  X(StreamGetCtx) X(StreamIsCapturing) X(StreamSynchronize) X(ThreadExchangeStreamCaptureMode) \
  X(StreamWriteValue32) X(MemHostRegister) X(MemHostGetDevicePointer) X(CtxGetId) X(StreamGetId) \
  X(StreamBatchMemOp) X(StreamWaitEvent) X(EventRecord) X(EventQuery) X(LaunchKernel) X(MemcpyAsync) \
  X(MemGetAllocationGranularity) X(MemAddressReserve) X(MemAddressFree) X(MemCreate) X(MemRelease) X(MemMap) \
  X(MemUnmap) X(MemSetAccess)
// clang-format on

// Filled by open_platform(), so that the module loads where there is no driver.
struct Driver {
#define GPU_DECLARE(name) decltype(&cu##name) name;  // NOLINT(bugprone-macro-parentheses)
  GPU_DRIVER_FUNCTIONS(GPU_DECLARE)
#undef GPU_DECLARE
  CUresult (*CtxRecordEvent)(CUcontext, CUevent);  // null in drivers before 12.5
};
inline Driver driver;

#endif

constexpr auto kNotReady = GPU_CONSTANT(CUDA_ERROR_NOT_READY, hipErrorNotReady);
constexpr auto kAnotherCaptures = GPU_CONSTANT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, hipErrorStreamCaptureImplicit);
constexpr auto kNotCapturing = GPU_CONSTANT(CU_STREAM_CAPTURE_STATUS_NONE, hipStreamCaptureStatusNone);
constexpr auto kRelaxedCapture = GPU_CONSTANT(CU_STREAM_CAPTURE_MODE_RELAXED, hipStreamCaptureModeRelaxed);
constexpr auto kResident = GPU_CONSTANT(CU_MEM_ALLOCATION_TYPE_PINNED, hipMemAllocationTypePinned);
constexpr auto kOnDevice = GPU_CONSTANT(CU_MEM_LOCATION_TYPE_DEVICE, hipMemLocationTypeDevice);
constexpr auto kReadWrite = GPU_CONSTANT(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, hipMemAccessFlagsProtReadWrite);
constexpr auto kLeastGranularity = GPU_CONSTANT(CU_MEM_ALLOC_GRANULARITY_MINIMUM, hipMemAllocationGranularityMinimum);
constexpr auto kMultiprocessors = GPU_CONSTANT(cudaDevAttrMultiProcessorCount, hipDeviceAttributeMultiprocessorCount);
// What an event stands behind must be visible to the CPU, to peers and to the network.
constexpr unsigned kEventFlags = GPU(EventDisableTiming) | GPU_CONSTANT(0, hipEventReleaseToSystem);

// Returns the mode that this thread had.
inline CaptureMode exchange_capture_mode(CaptureMode mode) {
  (void)GPU_DRIVER(ThreadExchangeStreamCaptureMode)(&mode);
  return mode;
}

// Every thread has HIP's device 0 until it chooses another.
constexpr int32_t kUnchosenDevice = GPU_CONSTANT(-1, 0);
// Asking HIP about an event looks at its stream, which the program may have destroyed.
constexpr bool kEventsNeedTheirStream = GPU_CONSTANT(false, true);

// While it lives, this thread's calls neither fail nor spoil a graph because another stream is capturing.
class BesideCaptures {
 public:
  BesideCaptures() = default;
  ~BesideCaptures() { exchange_capture_mode(saved_); }
  BesideCaptures(const BesideCaptures&) = delete;
  BesideCaptures& operator=(const BesideCaptures&) = delete;

 private:
  CaptureMode saved_ = exchange_capture_mode(kRelaxedCapture);
};

}  // namespace gpuferry::gpu
