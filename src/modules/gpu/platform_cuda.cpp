#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <iterator>

#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/catalog.hpp"
#include "modules/gpu/platform.hpp"

// cuda.h renames some functions to their versioned symbols.
#define GPU_SYMBOL(function) GPU_QUOTE(function)
#define GPU_QUOTE(function) #function

namespace gpuferry::gpu {
namespace {

// Retained for good. A handle stays the same when the program resets its device.
std::atomic<CUcontext> primaries[kMaxDevices];

// These hold for every context.
std::atomic<cudaKernel_t> kernels[kAllKernels];

// Regions in which pageable memory was last found. There one attribute is asked for first, which is cheaper than all.
constexpr int kRegionLog2 = 21;
std::atomic<CUdeviceptr> pageable_regions[64];

// Zero until someone has started the driver.
int32_t device_count() {
  static std::atomic<int32_t> known;
  int count = known.load(std::memory_order_relaxed);
  if (count == 0 && driver.DeviceGetCount(&count) == CUDA_SUCCESS) known = count = std::min(count, kMaxDevices);
  return count;
}

bool has_primary_context(int32_t device) {
  unsigned flags = 0;
  int active = 0;
  return driver.DevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

CUcontext current_handle() {
  CUcontext context = nullptr;
  driver.CtxGetCurrent(&context);
  return context;
}

// A context stays current on other threads after its end, and on its own after a reset.
bool current_context_exists() {
  unsigned long long id = 0;
  return driver.CtxGetId(nullptr, &id) == CUDA_SUCCESS;
}

// The driver names a primary context only by retaining it, which would make one that does not exist.
bool is_primary(CUcontext context, int32_t device) {
  CUcontext primary = primaries[device].load(std::memory_order_acquire);
  if (primary == nullptr && has_primary_context(device) &&
      driver.DevicePrimaryCtxRetain(&primary, device) == CUDA_SUCCESS) {
    primaries[device] = primary;
  }
  return context == primary;
}

// -1 unless it is a primary context that we have met.
int32_t known_device_of(CUcontext context) {
  for (int32_t device = 0, count = device_count(); device < count; ++device) {
    if (primaries[device].load(std::memory_order_relaxed) == context) return device;
  }
  return -1;
}

// Zero for an address that the driver does not know.
template <class Value>
Value attribute_of(CUdeviceptr address, CUpointer_attribute attribute) {
  Value value = 0;
  void* output = &value;
  driver.PointerGetAttributes(1, &attribute, &output, address);
  return value;
}

// Registered memory may have another address on the device.
uintptr_t device_shift_of(CUdeviceptr address) {
  const auto on_device = attribute_of<CUdeviceptr>(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  return on_device == 0 ? 0 : on_device - address;
}

}  // namespace

Status open_platform(const ModuleOptions* /*options*/) {
  constexpr const char* kAction = "loading NVIDIA's driver";
  void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return fail(Status::unsupported, kAction, dlerror());
#define GPU_LOAD(name)                                                                         \
  driver.name = reinterpret_cast<decltype(driver.name)>(dlsym(library, GPU_SYMBOL(cu##name))); \
  if (driver.name == nullptr) return fail(Status::unsupported, kAction, dlerror());
  GPU_DRIVER_FUNCTIONS(GPU_LOAD)
#undef GPU_LOAD
  driver.CtxRecordEvent = reinterpret_cast<decltype(driver.CtxRecordEvent)>(dlsym(library, "cuCtxRecordEvent"));
  int version = 0;
  GPU_TRY(driver.DriverGetVersion(&version), kAction);
  if (version / 1000 >= CUDART_VERSION / 1000) return Status::ok;
  char cause[128];
  std::snprintf(cause, sizeof cause, "it is for CUDA %d, and this module was built with CUDA %d", version / 1000,
                CUDART_VERSION / 1000);
  return fail(Status::unsupported, kAction, cause);
}

Status count_devices(int32_t* count) {
  const CUresult result = driver.Init(0);
  if (result != CUDA_ERROR_NO_DEVICE) GPU_TRY(result, "starting NVIDIA's driver");
  *count = device_count();
  return Status::ok;
}

bool takes_turns(int32_t device) {
  constexpr auto kMpsEnabled = static_cast<CUdevice_attribute>(133);  // cuda.h has it from 12.3 on
  int shared = 0;
  driver.DeviceGetAttribute(&shared, kMpsEnabled, device);
  return shared == 0;
}

bool has_started() { return device_count() != 0; }

uint64_t devices_in_use() {
  uint64_t devices = 0;
  for (int32_t device = 0, count = device_count(); device < count; ++device) {
    devices |= uint64_t{has_primary_context(device)} << device;
  }
  return devices;
}

GpuContext current_context() {
  CUcontext context = current_handle();
  if (context == nullptr) return {};
  if (const int32_t known = known_device_of(context); known >= 0) return {known};
  CUdevice device = -1;
  if (driver.CtxGetDevice(&device) != CUDA_SUCCESS || device >= kMaxDevices) return {};
  if (is_primary(context, device)) return {device};
  return current_context_exists() ? GpuContext{device, context} : GpuContext{};
}

Status classify(const void* address, PointerInfo* info) {
  *info = {};
  const auto pointer = reinterpret_cast<CUdeviceptr>(address);
  const CUdeviceptr region = pointer >> kRegionLog2;
  std::atomic<CUdeviceptr>& hint = pageable_regions[region % std::size(pageable_regions)];
  if (hint.load(std::memory_order_relaxed) == region) {
    if (attribute_of<unsigned>(pointer, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == 0) return Status::ok;
    hint.store(0, std::memory_order_relaxed);
  }

  unsigned type = 0;
  unsigned managed = 0;
  unsigned exportable = 0;
  unsigned synchronous = 0;
  CUcontext context = nullptr;
  CUmemoryPool pool = nullptr;
  CUpointer_attribute attributes[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                      CU_POINTER_ATTRIBUTE_CONTEXT,
                                      CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
                                      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                      CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                      CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                      CU_POINTER_ATTRIBUTE_SYNC_MEMOPS};
  void* values[] = {&type,     &managed,     &context,     &pool,       &info->device,
                    &info->id, &info->begin, &info->bytes, &exportable, &synchronous};
  const CUresult result = driver.PointerGetAttributes(std::size(attributes), attributes, values, pointer);
  if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED) return Status::ok;
  GPU_TRY(result, "looking up an address");
  if (type == 0) {
    const bool is_reserved = info->bytes != 0;
    *info = {};
    info->is_unmapped = is_reserved;
    if (!is_reserved) hint.store(region, std::memory_order_relaxed);
  } else if (managed != 0) {
    info->kind = GPUFERRY_MEMORY_MANAGED;
  } else if (type == CU_MEMORYTYPE_HOST && context != nullptr) {
    info->kind = GPUFERRY_MEMORY_PINNED;
    info->device_shift = device_shift_of(pointer);
  } else if (pool != nullptr) {
    info->kind = GPUFERRY_MEMORY_POOL;
  } else if (context == nullptr) {
    info->kind = GPUFERRY_MEMORY_VMM;
    // Its range is that of the reservation.
    info->begin = attribute_of<CUdeviceptr>(pointer, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR);
    info->bytes = attribute_of<size_t>(pointer, CU_POINTER_ATTRIBUTE_MAPPING_SIZE);
  } else {
    info->kind = GPUFERRY_MEMORY_DEVICE;
    info->is_imported = exportable == 0;
  }
  info->copies_may_lag = type == CU_MEMORYTYPE_DEVICE && managed == 0 && synchronous == 0;
  if (context != nullptr && !is_primary(context, info->device)) info->context = context;
  return Status::ok;
}

Status context_of(Stream stream, GpuContext* context) {
  constexpr const char* kAction = "finding a stream's context";
  if (is_default_stream(stream)) {
    *context = current_context_exists() ? current_context() : GpuContext{};
    return Status::ok;
  }
  CUcontext handle = nullptr;
  GPU_TRY(driver.StreamGetCtx(stream, &handle), kAction);
  *context = {known_device_of(handle)};
  if (context->device >= 0) return Status::ok;
  GPU_TRY(driver.CtxPushCurrent(handle), kAction);
  *context = current_context();
  return check(driver.CtxPopCurrent(&handle), kAction);
}

uint64_t id_of(Stream stream) {
  unsigned long long id = 0;
  return driver.StreamGetId(stream, &id) == CUDA_SUCCESS ? id + 1 : 0;
}

Status enter(GpuContext context, uintptr_t* saved) {
  constexpr const char* kAction = "making a context current";
  const int32_t device = context.device;
  if (device < 0 || device >= kMaxDevices) return fail(CUDA_ERROR_INVALID_DEVICE, kAction);
  auto handle = static_cast<CUcontext>(context.handle);
  if (handle == nullptr) {
    handle = primaries[device].load(std::memory_order_acquire);
    if (handle == nullptr || !has_primary_context(device)) {
      GPU_TRY(driver.Init(0), kAction);
      GPU_TRY(driver.DevicePrimaryCtxRetain(&handle, device), kAction);
      primaries[device] = handle;
    }
  }
  *saved = current_handle() == handle ? 0 : 1;
  return *saved == 0 ? Status::ok : check(driver.CtxPushCurrent(handle), kAction);
}

void leave(uintptr_t saved) {
  CUcontext context = nullptr;
  if (saved != 0) driver.CtxPopCurrent(&context);
}

// Unlike the flag for a whole context, this waits for no other work and spoils no capture.
Status make_copies_synchronous(void* allocation) {
  const BesideCaptures beside_captures;
  const unsigned on = 1;
  return check(
      driver.PointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, reinterpret_cast<CUdeviceptr>(allocation)),
      "making copies synchronous");
}

Status copy_bytes(void* to, const void* from, size_t bytes, Stream stream) {
  return check(
      driver.MemcpyAsync(reinterpret_cast<CUdeviceptr>(to), reinterpret_cast<CUdeviceptr>(from), bytes, stream),
      "starting a copy");
}

Status start_kernel(const Launch& launch, Stream stream) {
  cudaKernel_t kernel = kernels[launch.kernel].load(std::memory_order_acquire);
  if (kernel == nullptr) {
    GPU_TRY(cudaGetKernel(&kernel, kernel_symbol(launch.kernel)), "finding a kernel");
    kernels[launch.kernel] = kernel;
  }
  void* arguments[] = {const_cast<void*>(launch.argument), const_cast<Handshake*>(&launch.handshake)};
  return check(driver.LaunchKernel(reinterpret_cast<CUfunction>(kernel), launch.blocks, 1, 1, launch.threads, 1, 1, 0,
                                   stream, arguments, nullptr),
               "launching a kernel");
}

}  // namespace gpuferry::gpu
