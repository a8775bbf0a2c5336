#include "modules/emulated/streams.hpp"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "modules/emulated/context.hpp"

namespace gpuferry::emulated {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::mutex>;
using Graph = std::vector<Work>;

constexpr auto kLag = std::chrono::milliseconds(1);

thread_local bool is_in_relaxed_mode = false;

struct Capture {
  std::thread::id thread = std::this_thread::get_id();
  bool spoiled = false;
  Graph graph;  // in the order of enqueueing, which suits all of its streams
  std::vector<std::shared_ptr<void>> owners;
  uint64_t id = 0;
};

struct Stream {
  int32_t context = 0;
  std::deque<Work> queue;
  uint64_t enqueued = 0;
  uint64_t finished = 0;
  bool running = false;
  Clock::time_point delayed_from;  // when the front of the queue became the front
  std::shared_ptr<Capture> capture;
};

struct Event {
  int32_t context;
  std::shared_ptr<Stream> stream;
  uint64_t ticket;
  bool queried;
};

// Handles are numbers that never recur, so a stale one is recognized. A default stream's key is its context.
struct Scheduler {
  std::mutex mutex;
  std::condition_variable arrived;
  std::condition_variable progressed;
  std::map<uintptr_t, std::shared_ptr<Stream>> streams;
  std::map<uintptr_t, Event> events;
  uintptr_t last_handle = 0x1000;
  int64_t pending = 0;
  bool has_thread = false;
  std::optional<Failure> faults[kMostContexts];
};

Scheduler& scheduler() {
  static Scheduler& instance = *new Scheduler;
  return instance;
}

uintptr_t key_of(const void* handle) { return reinterpret_cast<uintptr_t>(handle); }

void check_health(int32_t context) {
  if (const std::optional<Failure>& fault = scheduler().faults[context]) throw Failure(*fault);
}

std::shared_ptr<Stream> add_stream(uintptr_t key, int32_t context) {
  auto stream = std::make_shared<Stream>();
  stream->context = context;
  return scheduler().streams[key] = stream;
}

std::shared_ptr<Stream> find_stream(StreamHandle handle) {
  const bool is_default = is_default_stream(handle);
  if (is_default && current_context() == kNoContext) fail(Status::failed, "the default stream needs a current context");
  const uintptr_t key = is_default ? static_cast<uintptr_t>(current_context()) : key_of(handle);
  if (const auto found = scheduler().streams.find(key); found != scheduler().streams.end()) return found->second;
  if (!is_default) fail(Status::failed, "%p is not a stream of the emulated device", handle);
  return add_stream(key, current_context());
}

Event& find_event(EventHandle handle) {
  const auto found = scheduler().events.find(key_of(handle));
  if (found == scheduler().events.end()) fail(Status::failed, "%p is not an event of the emulated device", handle);
  return found->second;
}

void refuse_if_capturing(Stream& stream, const char* action) {
  if (!stream.capture) return;
  stream.capture->spoiled = true;
  fail(Status::failed, "%s is not allowed during a capture", action);
}

void refuse_during_own_capture(const char* action) {
  const Lock lock(scheduler().mutex);
  for (const auto& [key, stream] : scheduler().streams) {
    if (stream->capture && stream->capture->thread == std::this_thread::get_id()) refuse_if_capturing(*stream, action);
  }
}

bool is_delayed(const Stream& stream) {
  const Work& next = stream.queue.front();
  if (next.can_start && !next.can_start()) return true;
  return Clock::now() < stream.delayed_from + next.delay && (next.gate == nullptr || std::atomic_ref(*next.gate) == 0);
}

// Runs work up to `ticket`, and stops early at a delay or if another thread is at it.
bool advance(Lock& lock, Stream& stream, uint64_t ticket) {
  while (stream.finished < ticket) {
    if (stream.running || is_delayed(stream)) return false;
    Work work = std::move(stream.queue.front());
    stream.queue.pop_front();
    stream.running = true;
    lock.unlock();
    const Status status = work.action ? guarded(work.action) : Status::ok;
    lock.lock();
    if (std::optional<Failure>& fault = scheduler().faults[stream.context]; status != Status::ok && !fault) {
      fault = last_failure();
    }
    stream.running = false;
    stream.delayed_from = Clock::now();
    if (status == Status::ok && work.has_more && work.has_more()) {
      stream.queue.push_front(std::move(work));
      continue;
    }
    ++stream.finished;
    --scheduler().pending;
    scheduler().progressed.notify_all();
  }
  return true;
}

void drain(Lock& lock, Stream& stream, uint64_t ticket) {
  while (!advance(lock, stream, ticket)) scheduler().progressed.wait_for(lock, kLag);
}

using Backlog = std::vector<std::pair<std::shared_ptr<Stream>, uint64_t>>;

Backlog backlog() {
  Backlog tickets;
  for (const auto& [key, stream] : scheduler().streams) {
    if (stream->finished < stream->enqueued) tickets.emplace_back(stream, stream->enqueued);
  }
  return tickets;
}

void drain_context(Lock& lock, int32_t context) {
  for (const auto& [stream, ticket] : backlog()) {
    if (stream->context == context) drain(lock, *stream, ticket);
  }
}

[[noreturn]] void run_device() {
  Lock lock(scheduler().mutex);
  for (;;) {
    scheduler().arrived.wait(lock, [] { return scheduler().pending > 0; });
    const Backlog due = backlog();
    lock.unlock();
    std::this_thread::sleep_for(kLag);
    lock.lock();
    for (const auto& [stream, ticket] : due) advance(lock, *stream, ticket);
  }
}

void start_thread() {
  std::thread thread(run_device);
  pthread_setname_np(thread.native_handle(), "emulated-gpu");
  thread.detach();
  scheduler().has_thread = true;
}

}  // namespace

StreamHandle create_stream(int32_t context) {
  const Lock lock(scheduler().mutex);
  add_stream(++scheduler().last_handle, context);
  return reinterpret_cast<StreamHandle>(scheduler().last_handle);
}

void destroy_stream(StreamHandle stream) {
  if (is_default_stream(stream)) fail(Status::failed, "the default stream cannot be destroyed");
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Stream> found = find_stream(stream);
  drain(lock, *found, found->enqueued);
  scheduler().streams.erase(key_of(stream));
}

StreamInfo inspect_stream(StreamHandle stream) {
  if (is_default_stream(stream))
    return {as_context(current_context()), false, static_cast<uint64_t>(current_context() + 1)};
  const Lock lock(scheduler().mutex);
  const std::shared_ptr<Stream> found = find_stream(stream);
  return {as_context(found->context), found->capture != nullptr, found->capture ? 0 : key_of(stream), false,
          found->capture && !found->capture->spoiled ? found->capture->id : 0};
}

void enqueue(StreamHandle stream, Work work) {
  const Lock lock(scheduler().mutex);
  Stream& target = *find_stream(stream);
  check_health(target.context);
  if (target.capture) return target.capture->graph.push_back(std::move(work));
  if (!scheduler().has_thread) start_thread();
  if (target.finished == target.enqueued) target.delayed_from = Clock::now();
  target.queue.push_back(std::move(work));
  ++target.enqueued;
  ++scheduler().pending;
  scheduler().arrived.notify_one();
}

void synchronize_stream(StreamHandle stream) {
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Stream> found = find_stream(stream);
  refuse_if_capturing(*found, "synchronizing the stream");
  drain(lock, *found, found->enqueued);
  check_health(found->context);
}

void synchronize_context(int32_t context) {
  refuse_during_own_capture("synchronizing the device");
  synchronize_beside_captures(context);
}

void synchronize_beside_captures(int32_t context) {
  Lock lock(scheduler().mutex);
  drain_context(lock, context);
  check_health(context);
}

bool await_idle(int32_t context, std::chrono::milliseconds patience) {
  const auto end = Clock::now() + patience;
  Lock lock(scheduler().mutex);
  for (const auto& [stream, ticket] : backlog()) {
    while (stream->context == context && !advance(lock, *stream, ticket)) {
      if (Clock::now() > end) return false;
      scheduler().progressed.wait_for(lock, kLag);
    }
  }
  return true;
}

EventHandle create_event(int32_t context) {
  const Lock lock(scheduler().mutex);
  scheduler().events[++scheduler().last_handle] = {context, nullptr, 0, false};
  return reinterpret_cast<EventHandle>(scheduler().last_handle);
}

void destroy_event(EventHandle event) {
  const Lock lock(scheduler().mutex);
  find_event(event);
  scheduler().events.erase(key_of(event));
}

void record_event(EventHandle event, StreamHandle stream) {
  const Lock lock(scheduler().mutex);
  Event& found = find_event(event);
  const std::shared_ptr<Stream> target = find_stream(stream);
  refuse_if_capturing(*target, "recording an event to query");
  if (found.context != target->context) fail(Status::failed, "the event and the stream are of different contexts");
  found = {found.context, target, target->enqueued, false};
}

// The first query hurries nothing. Whoever asks again is waiting.
bool query_event(EventHandle event) {
  Lock lock(scheduler().mutex);
  const Event seen = find_event(event);
  find_event(event).queried = true;
  const bool done = seen.stream == nullptr || seen.stream->finished >= seen.ticket ||
                    (seen.queried && advance(lock, *seen.stream, seen.ticket));
  check_health(seen.context);
  lock.unlock();
  if (!done && seen.queried) std::this_thread::yield();
  return done;
}

namespace {

Work wait_until(std::shared_ptr<Stream> other, uint64_t ticket) {
  return {.action = {}, .can_start = [other = std::move(other), ticket] { return other->finished >= ticket; }};
}

}  // namespace

void follow_event(StreamHandle stream, EventHandle event) {
  Lock lock(scheduler().mutex);
  refuse_if_capturing(*find_stream(stream), "waiting for an event from outside");
  const Event seen = find_event(event);
  lock.unlock();
  if (seen.stream != nullptr) enqueue(stream, wait_until(seen.stream, seen.ticket));
}

void follow_stream(StreamHandle stream, StreamHandle earlier) {
  Lock lock(scheduler().mutex);
  const std::shared_ptr<Stream> later = find_stream(stream);
  const std::shared_ptr<Stream> first = find_stream(earlier);
  if (later->capture != first->capture) refuse_if_capturing(*later, "waiting for a stream from outside");
  later->capture = first->capture;
  const uint64_t ticket = first->enqueued;
  if (later->capture) return;
  lock.unlock();
  enqueue(stream, wait_until(first, ticket));
}

int64_t count_handles() {
  const Lock lock(scheduler().mutex);
  const auto& streams = scheduler().streams;
  return std::distance(streams.lower_bound(kMostContexts), streams.end()) + std::ssize(scheduler().events);
}

void destroy_handles(int32_t context) {
  Lock lock(scheduler().mutex);
  drain_context(lock, context);
  std::erase_if(scheduler().streams, [&](const auto& entry) { return entry.second->context == context; });
  std::erase_if(scheduler().events, [&](const auto& entry) { return entry.second.context == context; });
  scheduler().faults[context].reset();
}

void begin_capture(StreamHandle stream) {
  if (is_default_stream(stream)) fail(Status::failed, "the default stream cannot be captured");
  const Lock lock(scheduler().mutex);
  Stream& found = *find_stream(stream);
  refuse_if_capturing(found, "beginning a capture");
  found.capture = std::make_shared<Capture>();
  found.capture->id = ++scheduler().last_handle;
}

GraphHandle end_capture(StreamHandle stream) {
  std::shared_ptr<Capture> capture;
  const Lock lock(scheduler().mutex);
  capture = find_stream(stream)->capture;
  for (const auto& [key, each] : scheduler().streams) {
    if (each->capture == capture) each->capture = nullptr;
  }
  if (!capture || capture->spoiled) fail(Status::failed, "the capture was spoiled, or never began");
  capture->graph.push_back({[owners = std::move(capture->owners)] {}});
  return new Graph(std::move(capture->graph));
}

void hold_for_graph(StreamHandle stream, std::shared_ptr<void> owner) {
  if (!inspect_stream(stream).capturing) fail(Status::failed, "the stream is not capturing");
  const Lock lock(scheduler().mutex);
  find_stream(stream)->capture->owners.push_back(std::move(owner));
}

void launch_graph(GraphHandle graph, StreamHandle stream) {
  for (const Work& work : *static_cast<const Graph*>(graph)) enqueue(stream, work);
}

void destroy_graph(GraphHandle graph) { delete static_cast<Graph*>(graph); }

bool exchange_capture_mode(bool is_relaxed) { return std::exchange(is_in_relaxed_mode, is_relaxed); }

void synchronize_in_capture_mode(StreamHandle stream) {
  if (!is_in_relaxed_mode) {
    const Lock lock(scheduler().mutex);
    for (const auto& [key, each] : scheduler().streams) refuse_if_capturing(*each, "synchronizing any stream");
  }
  synchronize_stream(stream);
}

}  // namespace gpuferry::emulated
