#pragma once

#include <chrono>
#include <memory>

#include "base/error.hpp"
#include "device/semaphore.hpp"

namespace gpuferry {

class Fence;

// The fences on one stream, numbered from 1.
struct FenceLine {
  explicit FenceLine(uint64_t stream) : stream_id(stream) {}

  const uint64_t stream_id;
  std::mutex mutex;
  std::weak_ptr<Fence> newest;
  uint64_t length = 0;
  std::atomic<uint64_t> passed{0};
};

// A point in a device's work. One thread settles it, once; after that any thread may ask whether it has passed.
class Fence : public std::enable_shared_from_this<Fence> {
 public:
  explicit Fence(Device& device) : device_(device) {}
  ~Fence() {
    if (event_ != nullptr) device_.give_back(event_);
  }
  Fence(const Fence&) = delete;
  Fence& operator=(const Fence&) = delete;

  // The device must be current.
  void settle_after(StreamHandle stream) { event_ = device_.record_event(stream); }
  // Behind the work on `stream` that raises `semaphore` to `value`. Only the semaphore's thread may ask about it.
  void settle_at(Semaphore& semaphore, uint32_t value, StreamHandle stream) {
    signalled_ = {&semaphore, value, stream, {}};
  }
  void settle_as_passed() { passed_ = true; }
  void settle_as_failed(const Error& error) { failure_ = error; }

  // Makes this, which is settled and not yet shared, the newest of the fences on one stream. Asking the driver about an
  // event takes over a microsecond, and one answer for the newest settles them all.
  void follow(const std::shared_ptr<FenceLine>& line);

  bool is_on(uint64_t stream_id) const { return line_ != nullptr && line_->stream_id == stream_id; }
  // For one that is settled after a stream's work: has `stream`, of the same device, wait for it. Throws.
  void hold_up(StreamHandle stream) const;

  // False until it is settled. Throws if the work failed.
  bool has_passed() { return passed_.load(std::memory_order_acquire) || look(); }

 private:
  struct Signalled {
    Semaphore* semaphore;
    uint32_t value;
    StreamHandle stream;
    std::chrono::steady_clock::time_point next_query;
  };

  bool look();
  bool look_at_semaphore();
  bool ask_driver();

  Device& device_;
  EventHandle event_ = nullptr;
  Signalled signalled_{};
  std::atomic<bool> passed_{false};
  std::optional<Error> failure_;
  std::shared_ptr<FenceLine> line_;
  uint64_t place_in_line_ = 0;
};

// Null stands for a point that has passed.
using SharedFence = std::shared_ptr<Fence>;

// Also lets go of a fence that has passed.
inline bool has_passed(SharedFence& fence) {
  if (fence != nullptr && !fence->has_passed()) return false;
  fence = nullptr;
  return true;
}

}  // namespace gpuferry
