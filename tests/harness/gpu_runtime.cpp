// The first group of testing.h over CUDA or HIP.
#include "harness/gpu_runtime.hpp"

#include <atomic>
#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>

#include "modules/emulated/testing.h"

using namespace harness::gpu;

void harness::gpu::check(GPU(Error_t) result) {
  if (result != GPU(Success)) throw std::runtime_error(GPU(GetErrorString)(result));
}

namespace {

thread_local std::string last_error;

template <class Action>
int guarded(Action&& action) {
  try {
    action();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return 1;
  }
}

int checked(GPU(Error_t) result) {
  return guarded([&] { check(result); });
}

GPU(Stream_t) native(gpuferry_stream stream) { return static_cast<GPU(Stream_t)>(stream); }

// Runs `enqueue` on a stream of its own, and waits for it.
template <class Enqueue>
void run_alone(Enqueue&& enqueue) {
  GPU(Stream_t) stream = nullptr;
  check(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
  check(enqueue(stream));
  check(GPU(StreamSynchronize)(stream));
  check(GPU(StreamDestroy)(stream));
}

struct Hold {
  int* gate;
  std::chrono::milliseconds limit;
};

void hold_stream(GPU(Stream_t) /*stream*/, GPU(Error_t) /*status*/, void* argument) {
  const std::unique_ptr<Hold> hold(static_cast<Hold*>(argument));
  if (hold->gate == nullptr) return std::this_thread::sleep_for(hold->limit);
  const std::atomic_ref gate(*hold->gate);
  const auto deadline = std::chrono::steady_clock::now() + hold->limit;
  while (gate == 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  int shut = 0;
  gate.compare_exchange_strong(shut, -1);
}

}  // namespace

const char* gpuferry_testing_error() { return last_error.c_str(); }

int gpuferry_testing_device_count(int* count) { return checked(GPU(GetDeviceCount)(count)); }

int gpuferry_testing_current_device(int* device) {
  return guarded([&] { *device = current_device(); });
}

int gpuferry_testing_devices_in_use(uint64_t* bits) {
  return guarded([&] {
    int count = 0;
    check(GPU(GetDeviceCount)(&count));
    *bits = 0;
    for (int device = 0; device < count; ++device) *bits |= uint64_t{is_in_use(device)} << device;
  });
}

int gpuferry_testing_create_context(int device, void** context) {
  return guarded([&] { *context = create_context(device); });
}

int gpuferry_testing_set_context(void* context) {
  return guarded([&] { set_context(context); });
}

int gpuferry_testing_destroy_context(void* context) {
  return guarded([&] { destroy_context(context); });
}

int gpuferry_testing_set_device(int device) { return checked(GPU(SetDevice)(device)); }
int gpuferry_testing_reset_device() { return checked(GPU(DeviceReset)()); }
int gpuferry_testing_synchronize_device() { return checked(GPU(DeviceSynchronize)()); }

int gpuferry_testing_malloc(size_t bytes, gpuferry_memory kind, void** address) {
  return guarded([&] {
    if (kind == GPUFERRY_MEMORY_DEVICE) check(GPU(Malloc)(address, bytes));
    if (kind == GPUFERRY_MEMORY_PINNED) *address = allocate_pinned(bytes);
    if (kind == GPUFERRY_MEMORY_MANAGED) check(GPU(MallocManaged)(address, bytes, GPU(MemAttachGlobal)));
    if (kind == GPUFERRY_MEMORY_POOL) run_alone([&](auto stream) { return GPU(MallocAsync)(address, bytes, stream); });
    if (kind == GPUFERRY_MEMORY_VMM) *address = allocate_vmm(bytes);
  });
}

int gpuferry_testing_free(void* address, size_t bytes, gpuferry_memory kind) {
  return guarded([&] {
    if (kind == GPUFERRY_MEMORY_PINNED) return free_pinned(address);
    if (kind == GPUFERRY_MEMORY_VMM) return free_vmm(address, bytes);
    if (kind == GPUFERRY_MEMORY_POOL) return run_alone([&](auto stream) { return GPU(FreeAsync)(address, stream); });
    check(GPU(Free)(address));
  });
}

int gpuferry_testing_register(void* address, size_t bytes) {
  return checked(GPU(HostRegister)(address, bytes, GPU(HostRegisterDefault)));
}

int gpuferry_testing_unregister(void* address) { return checked(GPU(HostUnregister)(address)); }

int gpuferry_testing_memcpy(void* to, const void* from, size_t bytes) {
  return guarded(
      [&] { run_alone([&](auto stream) { return GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream); }); });
}

int gpuferry_testing_default_copy(void* to, const void* from, size_t bytes) {
  return checked(GPU(Memcpy)(to, from, bytes, GPU(MemcpyDefault)));
}

int gpuferry_testing_default_fill(void* address, int byte, size_t bytes) {
  return checked(GPU(Memset)(address, byte, bytes));
}

int gpuferry_testing_create_stream(gpuferry_stream* stream) {
  return checked(GPU(StreamCreateWithFlags)(reinterpret_cast<GPU(Stream_t)*>(stream), GPU(StreamNonBlocking)));
}

int gpuferry_testing_destroy_stream(gpuferry_stream stream) { return checked(GPU(StreamDestroy)(native(stream))); }
int gpuferry_testing_synchronize(gpuferry_stream stream) { return checked(GPU(StreamSynchronize)(native(stream))); }

int gpuferry_testing_queue_delay(gpuferry_stream stream, int milliseconds) {
  return gpuferry_testing_queue_gate(stream, nullptr, milliseconds);
}

int gpuferry_testing_follow(gpuferry_stream stream, gpuferry_stream earlier) {
  GPU(Event_t) event = nullptr;
  return checked(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming))) ||
         checked(GPU(EventRecord)(event, native(earlier))) || checked(GPU(StreamWaitEvent)(native(stream), event, 0)) ||
         checked(GPU(EventDestroy)(event));
}

int gpuferry_testing_queue_gate(gpuferry_stream stream, int* gate, int milliseconds) {
  auto* const hold = new Hold{gate, std::chrono::milliseconds(milliseconds)};
  return checked(GPU(StreamAddCallback)(native(stream), hold_stream, hold, 0));
}

int gpuferry_testing_queue_fill(gpuferry_stream stream, void* address, int byte, size_t bytes) {
  return checked(GPU(MemsetAsync)(address, byte, bytes, native(stream)));
}

int gpuferry_testing_queue_copy(gpuferry_stream stream, void* to, const void* from, size_t bytes) {
  return checked(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), native(stream)));
}

int gpuferry_testing_relax_capture_mode() {
  GPU(StreamCaptureMode) mode = GPU(StreamCaptureModeRelaxed);
  return checked(GPU(ThreadExchangeStreamCaptureMode)(&mode));
}

int gpuferry_testing_begin_capture(gpuferry_stream stream) {
  return checked(GPU(StreamBeginCapture)(native(stream), GPU(StreamCaptureModeGlobal)));
}

int gpuferry_testing_end_capture(gpuferry_stream stream, void** graph) {
  return guarded([&] {
    GPU(Graph_t) captured = nullptr;
    check(GPU(StreamEndCapture)(native(stream), &captured));
    *graph = instantiate(captured);
    check(GPU(GraphDestroy)(captured));
  });
}

int gpuferry_testing_launch_graph(void* graph, gpuferry_stream stream) {
  return checked(GPU(GraphLaunch)(static_cast<GPU(GraphExec_t)>(graph), native(stream)));
}

int gpuferry_testing_destroy_graph(void* graph) {
  return checked(GPU(GraphExecDestroy)(static_cast<GPU(GraphExec_t)>(graph)));
}
