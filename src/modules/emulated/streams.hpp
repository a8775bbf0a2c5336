// Streams, events and graphs. Work runs as late as it may: when somebody waits for it, or else a moment later on the
// device's own thread. So a missing synchronization shows every time.
#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "device/module.hpp"

namespace gpuferry::emulated {

struct Work {
  std::function<void()> action;  // if it fails, so does every later call on the device, until a reset
  std::chrono::milliseconds delay{0};
  int* gate = nullptr;  // ends the delay early once it is not 0
  std::function<bool()>
      can_start{};                   // the stream waits for this, without limit; it is asked under the scheduler's lock
  std::function<bool()> has_more{};  // then it runs again, before all later work
};

StreamHandle create_stream(int32_t context);
void destroy_stream(StreamHandle stream);
StreamInfo inspect_stream(StreamHandle stream);
void enqueue(StreamHandle stream, Work work);
void synchronize_stream(StreamHandle stream);
void synchronize_context(int32_t context);
// The same wait, which leaves this thread's captures whole.
void synchronize_beside_captures(int32_t context);
// Waits for the work now in a context; false if that takes longer than `patience`.
bool await_idle(int32_t context, std::chrono::milliseconds patience);

EventHandle create_event(int32_t context);
void destroy_event(EventHandle event);
void record_event(EventHandle event, StreamHandle stream);
bool query_event(EventHandle event);
void follow_event(StreamHandle stream, EventHandle event);
// A stream that follows a capturing one joins its capture.
void follow_stream(StreamHandle stream, StreamHandle earlier);

// Streams and events, of the program and of the library.
int64_t count_handles();
void destroy_handles(int32_t context);

void begin_capture(StreamHandle stream);
GraphHandle end_capture(StreamHandle stream);
// `owner` lives until the graph that is being captured, and all its launches, are gone.
void hold_for_graph(StreamHandle stream, std::shared_ptr<void> owner);
void launch_graph(GraphHandle graph, StreamHandle stream);
void destroy_graph(GraphHandle graph);

// Says whether this thread was in relaxed mode.
bool exchange_capture_mode(bool is_relaxed);
// The program's own wait. Unless this thread is in relaxed mode, it fails while any thread captures, and spoils that.
void synchronize_in_capture_mode(StreamHandle stream);

}  // namespace gpuferry::emulated
