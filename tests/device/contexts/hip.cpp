// The HIP module's platform over stand-ins for the calls of HIP and HSA, which answer as ROCm's sources and reports do.
#include <cstdio>
#include <set>

#include "harness/catch.hpp"
#include "modules/gpu/kernels.hpp"
#include "modules/gpu/platform_hip.hpp"
#include "modules/gpu/streams.hpp"

using namespace gpuferry;
using HsaType = HsaRuntime::PointerType;

namespace {

constexpr uintptr_t kBegin = 0x7000'0000;
constexpr size_t kBytes = 4096;
constexpr uint64_t kCpu = 0;  // any other agent is the number of its GPU's bus
constexpr int kFirstBus = 0xC1;

// The one allocation.
struct Facts {
  bool is_hips = true;
  HsaType type = HsaType::allocated;
  uint64_t owner = kFirstBus + 1;
  bool has_pool = false;
} facts;

int chosen_device = 0;
hipStream_t recorded_on = nullptr;
std::set<hipStream_t> live_streams;
int last_stream = 0;
struct {
  hipStreamCallback_t function;
  void* argument;
} callback;

void stand_in_for_hsa() {
  gpu::hsa.system_get_info = [](int, void*) { return 0; };
  gpu::hsa.agent_get_info = [](uint64_t agent, HsaRuntime::AgentInfo what, void* value) {
    const auto bus = static_cast<uint32_t>(agent);
    *static_cast<uint32_t*>(value) = what == HsaRuntime::AgentInfo::pci_location  ? bus << 8
                                     : what == HsaRuntime::AgentInfo::device_type ? uint32_t{agent != kCpu}
                                                                                  : 0;
    return 0;
  };
  gpu::hsa.pointer_info = [](const void*, HsaRuntime::Allocation* info, void*, void*, void*) {
    *info = {sizeof *info, facts.type, kBegin, kBegin, kBytes, nullptr, facts.owner};
    return 0;
  };
}

Status classify(const Facts& given, PointerInfo& info) {
  stand_in_for_hsa();
  facts = given;
  return gpu::classify(reinterpret_cast<void*>(kBegin + 8), &info);
}

PointerInfo info_of(const Facts& given) {
  PointerInfo info{};
  REQUIRE(classify(given, info) == Status::ok);
  return info;
}

hipError_t answer(auto* output, auto value) {
  *output = value;
  return hipSuccess;
}

}  // namespace

const void* gpuferry::gpu::kernel_symbol(int /*kernel*/) { return nullptr; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
hipError_t hipPeekAtLastError() { return hipSuccess; }
hipError_t hipGetDeviceCount(int* count) { return answer(count, 2); }
hipError_t hipGetDevice(int* device) { return answer(device, chosen_device); }
hipError_t hipDeviceGetPCIBusId(char* text, int length, int device) {
  std::snprintf(text, static_cast<size_t>(length), "0000:%02x:00.0", kFirstBus + device);
  return hipSuccess;
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* /*address*/) {
#if HIP_VERSION_MAJOR >= 6
  attributes->type = hipMemoryTypeDevice;
#else
  attributes->memoryType = hipMemoryTypeDevice;
#endif
  return answer(&attributes->device, facts.is_hips ? 1 : 0);
}

hipError_t hipMemGetAddressRange(hipDeviceptr_t* begin, size_t* bytes, hipDeviceptr_t /*address*/) {
  *begin = reinterpret_cast<void*>(facts.is_hips ? kBegin : 0x100);
  return answer(bytes, facts.is_hips ? kBytes : SIZE_MAX);
}

hipError_t hipPointerGetAttribute(void* value, hipPointer_attribute attribute, hipDeviceptr_t /*address*/) {
  if (attribute == HIP_POINTER_ATTRIBUTE_BUFFER_ID) return answer(static_cast<uint32_t*>(value), 7U);
  if (attribute == HIP_POINTER_ATTRIBUTE_MEMPOOL_HANDLE && facts.has_pool)
    return answer(static_cast<void**>(value), &facts);
  return hipErrorNotSupported;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* /*mode*/) { return hipSuccess; }
hipError_t hipStreamIsCapturing(hipStream_t /*stream*/, hipStreamCaptureStatus* status) {
  return answer(status, hipStreamCaptureStatusNone);
}
hipError_t hipDeviceGetStreamPriorityRange(int* lowest, int* highest) { return answer(lowest, *highest = 0); }
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned /*flags*/, int /*priority*/) {
  return answer(stream, *live_streams.insert(reinterpret_cast<hipStream_t>(uintptr_t{0x100} + ++last_stream)).first);
}
hipError_t hipStreamDestroy(hipStream_t stream) {
  return live_streams.erase(stream) == 1 ? hipSuccess : hipErrorInvalidHandle;
}
hipError_t hipStreamAddCallback(hipStream_t /*stream*/, hipStreamCallback_t function, void* argument,
                                unsigned /*flags*/) {
  callback = {function, argument};
  return hipSuccess;
}
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned /*flags*/) { return answer(event, nullptr); }
hipError_t hipEventDestroy(hipEvent_t /*event*/) { return hipSuccess; }
hipError_t hipEventRecord(hipEvent_t /*event*/, hipStream_t stream) { return answer(&recorded_on, stream); }
hipError_t hipEventQuery(hipEvent_t /*event*/) {
  return live_streams.contains(recorded_on) ? hipSuccess : hipErrorInvalidHandle;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST_CASE("HSA gives the owner and the range of what OpenMP offload allocated") {
  const PointerInfo info = info_of({.is_hips = false});
  CHECK(info.kind == GPUFERRY_MEMORY_DEVICE);
  CHECK(info.device == 1);
  CHECK(info.begin == kBegin);
  CHECK(info.bytes == kBytes);
  CHECK(info.id != info_of({.is_hips = false}).id);
  CHECK(info_of({.is_hips = false, .owner = kCpu}).kind == GPUFERRY_MEMORY_PINNED);
  CHECK(info_of({.is_hips = false, .type = HsaType::unknown}).kind == GPUFERRY_MEMORY_HOST);
  PointerInfo hidden{};
  CHECK(classify({.is_hips = false, .owner = kFirstBus + 2}, hidden) == Status::unsupported);
}

TEST_CASE("pool, virtual and imported memory are not taken for plain memory") {
  CHECK(info_of({}).kind == GPUFERRY_MEMORY_DEVICE);
  CHECK(info_of({.has_pool = true}).kind == GPUFERRY_MEMORY_POOL);
  CHECK(info_of({.type = HsaType::mapped}).kind == GPUFERRY_MEMORY_VMM);
  CHECK(info_of({.type = HsaType::unknown}).kind == GPUFERRY_MEMORY_VMM);
  CHECK(info_of({.type = HsaType::imported}).is_imported);
  CHECK_FALSE(info_of({}).is_imported);
}

TEST_CASE("a thread on device 0 may never have chosen it") {
  stand_in_for_hsa();
  for (const int device : {1, 0}) {
    chosen_device = device;
    StreamInfo info{};
    REQUIRE(gpu::inspect_stream(nullptr, &info) == Status::ok);
    CHECK(info.may_be_unchosen == (device == 0));
  }
}

TEST_CASE("an event outlives the program's stream") {
  hipStream_t programs = nullptr;
  StreamHandle own = nullptr;
  EventHandle event = nullptr;
  bool done = true;
  REQUIRE(hipStreamCreateWithPriority(&programs, 0, 0) == hipSuccess);
  REQUIRE(gpu::create_event(&event) == Status::ok);
  REQUIRE(gpu::record_event(event, programs) == Status::ok);
  REQUIRE(hipStreamDestroy(programs) == hipSuccess);
  CHECK(gpu::query_event(event, &done) == Status::ok);
  CHECK_FALSE(done);
  callback.function(programs, hipSuccess, callback.argument);
  CHECK(gpu::query_event(event, &done) == Status::ok);
  CHECK(done);

  callback = {};
  REQUIRE(gpu::create_stream(&own) == Status::ok);
  REQUIRE(gpu::record_event(event, own) == Status::ok);
  CHECK(callback.function == nullptr);
  CHECK(gpu::destroy_event(event) == Status::ok);
}
