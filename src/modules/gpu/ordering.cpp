#include "modules/gpu/ordering.hpp"

#include <array>

#include "modules/gpu/kernels/catalog.hpp"
#include "modules/gpu/platform.hpp"
#include "modules/gpu/streams.hpp"

#ifdef GPUFERRY_HIP
#include <hip/hip_version.h>
#endif

namespace gpuferry::gpu {
namespace {

struct CaptureInfo {
  GPU(StreamCaptureStatus) status = GPU(StreamCaptureStatusNone);
  unsigned long long id = 0;
  GPU(Graph_t) graph = nullptr;
};

GPU(Error_t) ask_about_capture(StreamHandle stream, CaptureInfo& info) {
#ifdef GPUFERRY_HIP
  const hipGraphNode_t* nodes = nullptr;
  size_t count = 0;
  return hipStreamGetCaptureInfo_v2(static_cast<Stream>(stream), &info.status, &info.id, &info.graph, &nodes, &count);
#else
  return cudaStreamGetCaptureInfo(static_cast<Stream>(stream), &info.status, &info.id, &info.graph);
#endif
}

#ifndef GPUFERRY_HIP
// The stream's front end waits, and leaves the GPU to the other processes that take turns on it.
Status enqueue_memory_operations(const FlagGate& gate, Stream stream) {
  std::array<CUstreamBatchMemOpParams, 5 * size_t{kMostGateFlags}> operations{};
  unsigned count = 0;
  const auto write = [&](uint32_t& word, uint32_t value) {
    auto& operation = operations[count++].writeValue;
    operation.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    operation.address = reinterpret_cast<CUdeviceptr>(&word);
    operation.value = value;
    operation.flags = CU_STREAM_WRITE_VALUE_DEFAULT;  // behind a fence for all earlier work
  };
  for (uint32_t each = 0; each < gate.raises; ++each) write(gate.raised[each]->is_raised, 1);
  const auto mark = [&](uint32_t waiter) {
    for (uint32_t each = 0; gate.is_captured && each < gate.waits; ++each) write(gate.awaited[each]->waiter, waiter);
  };
  mark(StreamFlag::kWaits);
  for (uint32_t each = 0; each < gate.waits; ++each) {
    auto& operation = operations[count++].waitValue;
    operation.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
    operation.address = reinterpret_cast<CUdeviceptr>(&gate.awaited[each]->is_raised);
    operation.value = 1;
    operation.flags = CU_STREAM_WAIT_VALUE_EQ;
  }
  mark(StreamFlag::kNobody);
  for (uint32_t each = 0; gate.lowers && each < gate.waits; ++each) write(gate.awaited[each]->is_raised, 0);
  return check(driver.StreamBatchMemOp(stream, count, operations.data(), 0), "making a stream wait for a flag");
}
#endif

}  // namespace

// HIP's stream memory operations are still in beta.
Status enqueue_gate(const FlagGate* gate, StreamHandle stream) {
  forget_last_work();
#ifndef GPUFERRY_HIP
  if (!gate->is_captured || gate->takes_turns) return enqueue_memory_operations(*gate, static_cast<Stream>(stream));
#endif
  return start_kernel({kGateKernel, 1, gate, sizeof *gate}, static_cast<Stream>(stream));
}

Status follow_stream(StreamHandle stream, StreamHandle earlier) {
  const BesideCaptures beside_captures;
  constexpr const char* kAction = "making a stream wait for another";
  NativeEvent event = nullptr;
  GPU_TRY(GPU(EventCreateWithFlags)(&event, kEventFlags), kAction);
  Status status = check(GPU_DRIVER(EventRecord)(event, static_cast<Stream>(earlier)), kAction);
  if (status == Status::ok) status = check(GPU_DRIVER(StreamWaitEvent)(static_cast<Stream>(stream), event, 0), kAction);
  forget(GPU(EventDestroy)(event));
  return status;
}

// Older releases of HIP cannot tell of a graph's end.
Status hold_for_graph([[maybe_unused]] StreamHandle stream, [[maybe_unused]] void (*release)(void*),
                      [[maybe_unused]] void* argument) {
#if !defined(GPUFERRY_HIP) || HIP_VERSION >= 50300000
  const BesideCaptures beside_captures;
  constexpr const char* kAction = "tying a transfer to its graph";
  CaptureInfo info;
  GPU_TRY(ask_about_capture(stream, info), kAction);
  GPU(UserObject_t) object = nullptr;
  GPU_TRY(GPU(UserObjectCreate)(&object, argument, release, 1, GPU(UserObjectNoDestructorSync)), kAction);
  GPU_TRY(GPU(GraphRetainUserObject)(info.graph, object, 1, GPU(GraphUserObjectMove)), kAction);
#else
  GPU_TRY(hipErrorNotSupported, "capturing a transfer, which needs HIP 5.3");
#endif
  return Status::ok;
}

uint64_t capture_id_of(StreamHandle stream) {
  CaptureInfo info;
  if (const auto result = ask_about_capture(stream, info); result != GPU(Success)) {
    forget(result);
    return 0;
  }
  return info.status == GPU(StreamCaptureStatusActive) ? info.id + 1 : 0;
}

}  // namespace gpuferry::gpu
