// The emulated device behind the module interface. It refuses whatever the interface does not promise.
#include <mutex>
#include <shared_mutex>
#include <utility>

#include "modules/emulated/context.hpp"
#include "modules/emulated/exchange.hpp"
#include "modules/emulated/memory.hpp"
#include "modules/emulated/switches.hpp"
#include "modules/emulated/work.hpp"

namespace gpuferry::emulated {
namespace {

thread_local int entries = 0;

// CUDA holds a lock while it unmaps, so no other thread can launch or copy until the device has been idle.
std::shared_mutex driver_lock;

// For the calls that belong between enter() and leave(). `action` gets the context.
template <class Action>
Status entered(Action&& action) {
  return guarded([&] {
    if (entries == 0) fail(Status::failed, "the emulated device was called outside enter() and leave()");
    action(current_context());
  });
}

void count_call(gpuferry_testing_call call) {
  CallRecord& record = call_records[call];
  const int64_t number = ++record.made;
  if (const int64_t failing = record.failing; failing == number || failing == kEveryCall) {
    fail(call == GPUFERRY_TESTING_ALLOCATION ? Status::no_memory : Status::failed, "a fault was injected");
  }
}

void require_start() {
  if (!has_started()) fail(Status::failed, "a stream was used before any emulated device");
}

void enqueue_on(int32_t context, StreamHandle stream, Work work) {
  if (inspect_stream(stream).context != as_context(context))
    fail(Status::failed, "the stream is not of the current context");
  const std::shared_lock lock(driver_lock);
  enqueue(stream, std::move(work));
}

// Like a real device, it first waits for all of its work. The GPU modules free in relaxed capture mode.
Status release_when_idle(Origin origin, void* address) {
  return entered([&](int32_t context) {
    synchronize_beside_captures(context);
    release(origin, address);
  });
}

void add_device_calls(Module& module) {
  module.last_error = gpuferry_testing_error;
  module.open = [](const ModuleOptions* options) {
    return guarded([&] {
      device_count();  // so that a bad variable is reported at once
      set_readable(options->emulated_readable);
    });
  };
  module.count_devices = [](int32_t* count) { return guarded([&] { *count = device_count(); }); };
  module.describe = [](int32_t device, DeviceInfo* info) {
    return guarded([&] {
      identify(device, *info);
      info->takes_turns = takes_turns;
    });
  };
  module.devices_in_use = devices_in_use;
  module.has_started = has_started;
  module.current_context = [] { return as_context(current_context()); };
  module.enter = [](GpuContext context, uintptr_t* saved) {
    return guarded([&] {
      *saved = static_cast<uintptr_t>(current_context());
      use_context(number_of(context));
      ++entries;
    });
  };
  module.leave = [](uintptr_t saved) {
    --entries;
    restore_context(static_cast<int32_t>(saved));
  };
  module.load_kernels = [] { return entered([](int32_t context) { await_idle(context, std::chrono::hours(1)); }); };
  module.await_idle = [](int32_t patience_ms) {
    return await_idle(current_context(), std::chrono::milliseconds(patience_ms));
  };
  module.synchronize_context = [] { return entered(synchronize_context); };
}

void add_memory_calls(Module& module) {
  module.classify = [](const void* address, PointerInfo* info) {
    return guarded([&] { *info = classify(reinterpret_cast<uintptr_t>(address)); });
  };
  module.allocate = [](gpuferry_memory kind, size_t bytes, void** address) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_ALLOCATION);
      if (kind != GPUFERRY_MEMORY_PINNED && bytes > largest_device_allocation) fail(Status::no_memory, "out of memory");
      *address = allocate(context, kind, bytes);
    });
  };
  module.deallocate = [](gpuferry_memory, void* address, size_t) {
    return release_when_idle(Origin::allocated, address);
  };
  module.register_host = [](void* address, size_t bytes, void** device_address) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_REGISTRATION);
      *device_address = register_host(context, address, bytes);
    });
  };
  module.unregister_host = [](void* address) { return release_when_idle(Origin::registered, address); };
  module.make_copies_synchronous = [](void* allocation) {
    return entered([&](int32_t) {
      if (make_copies_synchronous(allocation)) synchronize_stream(nullptr);
    });
  };
  module.export_memory = [](void* allocation, IpcHandle* handle) {
    return entered([&](int32_t) {
      count_call(GPUFERRY_TESTING_IPC);
      *handle = export_memory(allocation);
    });
  };
  module.open_memory = [](const IpcHandle* handle, void** address) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_IPC);
      *address = import_memory(context, *handle);
    });
  };
  module.close_memory = [](void* address) {
    const std::lock_guard lock(driver_lock);
    return release_when_idle(Origin::imported, address);
  };
}

void add_stream_calls(Module& module) {
  module.inspect_stream = [](StreamHandle stream, StreamInfo* info) {
    return guarded([&] {
      require_start();
      *info = inspect_stream(stream);
    });
  };
  module.synchronize_stream = [](StreamHandle stream) {
    return guarded([&] {
      require_start();
      synchronize_stream(stream);
    });
  };
  module.create_stream = [](StreamHandle* stream) {
    return entered([&](int32_t context) { *stream = create_stream(context); });
  };
  module.destroy_stream = [](StreamHandle stream) { return entered([&](int32_t) { destroy_stream(stream); }); };
  module.create_event = [](EventHandle* event) {
    return entered([&](int32_t context) { *event = create_event(context); });
  };
  module.destroy_event = [](EventHandle event) { return entered([&](int32_t) { destroy_event(event); }); };
  module.record_event = [](EventHandle event, StreamHandle stream) {
    return entered([&](int32_t) { record_event(event, stream); });
  };
  module.query_event = [](EventHandle event, bool* done) {
    return entered([&](int32_t) { *done = query_event(event); });
  };
  module.copy_rows = [](const Rows* rows, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_COPY);
      enqueue_on(context, stream, copy_work(*rows));
    });
  };
  module.relax_capture_mode = []() -> int32_t { return exchange_capture_mode(true) ? 1 : 0; };
  module.restore_capture_mode = [](int32_t saved) { exchange_capture_mode(saved != 0); };
  module.launch = [](const Piece* pieces, int32_t count, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      enqueue_on(context, stream, kernel_work(context, pieces, count));
    });
  };
  module.launch_with_handshake = [](const Piece* pieces, int32_t count, const Handshake* handshake,
                                    StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      enqueue_on(context, stream, with_handshake(context, kernel_work(context, pieces, count), *handshake));
    });
  };
  module.combine = [](const Combination* combination, const Handshake* handshake, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      if (combination->published != nullptr)
        enqueue_on(context, stream, publishing_work(context, *combination, *handshake));
      enqueue_on(context, stream, with_handshake(context, combining_work(context, *combination), *handshake));
    });
  };
  module.kernels_can_wait = true;
  module.exchange = [](const MessageEnd* ends, int32_t count, int32_t /*sharers*/, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      enqueue_on(context, stream, exchanging_work(context, {ends, static_cast<size_t>(count)}));
    });
  };
  module.reduce_short = [](const ShortReduction* reduction, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      for (Work& step : reducing_steps(context, *reduction)) enqueue_on(context, stream, std::move(step));
    });
  };
}

void add_graph_calls(Module& module) {
  module.begin_capture = [](StreamHandle stream) { return entered([&](int32_t) { begin_capture(stream); }); };
  module.end_capture = [](StreamHandle stream, GraphHandle* graph) {
    return entered([&](int32_t) { *graph = end_capture(stream); });
  };
  module.launch_graph = [](GraphHandle graph, StreamHandle stream) {
    return entered([&](int32_t) { launch_graph(graph, stream); });
  };
  module.destroy_graph = [](GraphHandle graph) { return entered([&](int32_t) { destroy_graph(graph); }); };
}

void add_ordering_calls(Module& module) {
  module.enqueue_gate = [](const FlagGate* gate, StreamHandle stream) {
    return entered([&](int32_t context) {
      count_call(GPUFERRY_TESTING_LAUNCH);
      if (gate->is_captured != inspect_stream(stream).capturing) fail(Status::failed, "the gate is of the wrong kind");
      enqueue_on(context, stream, raising_work(context, *gate));
      enqueue_on(context, stream, waiting_work(context, *gate));
    });
  };
  module.follow_event = [](StreamHandle stream, EventHandle event) {
    return entered([&](int32_t) { follow_event(stream, event); });
  };
  module.follow_stream = [](StreamHandle stream, StreamHandle earlier) {
    return entered([&](int32_t) { follow_stream(stream, earlier); });
  };
  module.hold_for_graph = [](StreamHandle stream, void (*release)(void*), void* argument) {
    return entered([&](int32_t) { hold_for_graph(stream, {argument, release}); });
  };
}

Module make_module() {
  Module module{};
  module.interface_version = kModuleInterface;
  module.release = kRelease;
  module.vendor = GPUFERRY_VENDOR_EMULATED;
  add_device_calls(module);
  add_memory_calls(module);
  add_stream_calls(module);
  add_graph_calls(module);
  add_ordering_calls(module);
  return module;
}

}  // namespace
}  // namespace gpuferry::emulated

extern "C" GPUFERRY_API const gpuferry::Module* gpuferry_module() {
  static const gpuferry::Module table = gpuferry::emulated::make_module();
  return &table;
}
