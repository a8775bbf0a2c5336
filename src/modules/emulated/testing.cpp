#include "modules/emulated/testing.h"

#include <atomic>

#include "modules/emulated/context.hpp"
#include "modules/emulated/memory.hpp"
#include "modules/emulated/switches.hpp"
#include "modules/emulated/work.hpp"

using namespace gpuferry::emulated;

namespace {

template <class Action>
int without_context(Action&& action) {
  return static_cast<int>(guarded(action));
}

template <class Action>
int with_context(Action&& action) {
  return without_context([&] {
    use_context(current_context() == kNoContext ? 0 : current_context());
    action();
  });
}

void end_context(int32_t context) {
  destroy_handles(context);
  release_all(context);
  if (current_context() == context) restore_context(kNoContext);
  drop_context(context);
}

gpuferry::Rows one_row(void* to, const void* from, size_t bytes) { return {to, 0, from, 0, bytes, 1}; }

}  // namespace

const char* gpuferry_testing_error() { return last_failure().message; }

int gpuferry_testing_device_count(int* count) {
  return without_context([&] { *count = device_count(); });
}

int gpuferry_testing_current_device(int* device) {
  return without_context([&] { *device = device_of(current_context()); });
}

int gpuferry_testing_devices_in_use(uint64_t* bits) {
  return without_context([&] { *bits = devices_in_use(); });
}

int gpuferry_testing_set_device(int device) {
  return without_context([&] { use_context(number_of({device})); });
}

int gpuferry_testing_reset_device() {
  return with_context([] { end_context(device_of(current_context())); });
}

int gpuferry_testing_create_context(int device, void** context) {
  return without_context([&] {
    use_context(create_context(device));
    *context = as_context(current_context()).handle;
  });
}

int gpuferry_testing_set_context(void* context) {
  return without_context([&] { restore_context(context == nullptr ? kNoContext : number_of({0, context})); });
}

int gpuferry_testing_destroy_context(void* context) {
  return without_context([&] { end_context(number_of({0, context})); });
}

int gpuferry_testing_synchronize_device() {
  return with_context([] { synchronize_context(current_context()); });
}

int gpuferry_testing_malloc(size_t bytes, gpuferry_memory kind, void** address) {
  const size_t seam = kind == GPUFERRY_MEMORY_VMM ? bytes / 2 : 0;
  return with_context([&] { *address = allocate(current_context(), kind, bytes, seam); });
}

int gpuferry_testing_free(void* address, size_t /*bytes*/, gpuferry_memory /*kind*/) {
  return with_context([&] {
    synchronize_context(current_context());
    release(Origin::allocated, address);
  });
}

int gpuferry_testing_free_to_host(void* address) {
  return with_context([&] { release_to_host(address); });
}

int gpuferry_testing_register(void* address, size_t bytes) {
  return with_context([&] { register_host(current_context(), address, bytes); });
}

int gpuferry_testing_unregister(void* address) {
  return with_context([&] { release(Origin::registered, address); });
}

int gpuferry_testing_memcpy(void* to, const void* from, size_t bytes) {
  return with_context([&] { copy_now(one_row(to, from, bytes)); });
}

int gpuferry_testing_default_copy(void* to, const void* from, size_t bytes) {
  return with_context([&] {
    enqueue(nullptr, copy_work(one_row(to, from, bytes)));
    if (!region_at(reinterpret_cast<uintptr_t>(to)) || !let_copy_lag(to) || !let_copy_lag(from))
      synchronize_stream(nullptr);
  });
}

int gpuferry_testing_default_fill(void* address, int byte, size_t bytes) {
  return with_context([&] {
    enqueue(nullptr, fill_work(address, byte, bytes));
    if (!let_copy_lag(address)) synchronize_stream(nullptr);
  });
}

int gpuferry_testing_create_stream(gpuferry_stream* stream) {
  return with_context([&] { *stream = create_stream(current_context()); });
}

int gpuferry_testing_destroy_stream(gpuferry_stream stream) {
  return with_context([&] { destroy_stream(stream); });
}

int gpuferry_testing_synchronize(gpuferry_stream stream) {
  return with_context([&] { synchronize_in_capture_mode(stream); });
}

int gpuferry_testing_queue_delay(gpuferry_stream stream, int milliseconds) {
  return with_context([&] { enqueue(stream, {nullptr, std::chrono::milliseconds(milliseconds)}); });
}

int gpuferry_testing_follow(gpuferry_stream stream, gpuferry_stream earlier) {
  return with_context([&] { follow_stream(stream, earlier); });
}

int gpuferry_testing_queue_gate(gpuferry_stream stream, int* gate, int milliseconds) {
  const auto give_up = [gate] {
    int shut = 0;
    std::atomic_ref(*gate).compare_exchange_strong(shut, -1);
  };
  return with_context([&] { enqueue(stream, {give_up, std::chrono::milliseconds(milliseconds), gate}); });
}

int gpuferry_testing_queue_fill(gpuferry_stream stream, void* address, int byte, size_t bytes) {
  return with_context([&] { enqueue(stream, fill_work(address, byte, bytes)); });
}

int gpuferry_testing_queue_copy(gpuferry_stream stream, void* to, const void* from, size_t bytes) {
  return with_context([&] { enqueue(stream, copy_work(one_row(to, from, bytes))); });
}

int gpuferry_testing_relax_capture_mode() {
  return without_context([] { exchange_capture_mode(true); });
}

int gpuferry_testing_begin_capture(gpuferry_stream stream) {
  return with_context([&] { begin_capture(stream); });
}

int gpuferry_testing_end_capture(gpuferry_stream stream, void** graph) {
  return with_context([&] { *graph = end_capture(stream); });
}

int gpuferry_testing_launch_graph(void* graph, gpuferry_stream stream) {
  return with_context([&] { launch_graph(graph, stream); });
}

int gpuferry_testing_destroy_graph(void* graph) {
  return with_context([&] { destroy_graph(graph); });
}

int gpuferry_testing_fail(gpuferry_testing_call call, int64_t nth) {
  return without_context([&] { call_records[call].failing = nth > 0 ? call_records[call].made + nth : nth; });
}

int gpuferry_testing_calls(gpuferry_testing_call call, int64_t* count) {
  return without_context([&] { *count = call_records[call].made; });
}

int gpuferry_testing_borrowed_parts(int64_t* count) {
  *count = borrowed_parts;
  return 0;
}

int gpuferry_testing_live_objects(int64_t* count) {
  return without_context([&] { *count = count_regions() + count_handles(); });
}

int gpuferry_testing_take_turns(int enabled) {
  return without_context([&] { takes_turns = enabled != 0; });
}

int gpuferry_testing_limit_allocations(size_t bytes) {
  return without_context([&] { largest_device_allocation = bytes; });
}
