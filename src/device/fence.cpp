#include "device/fence.hpp"

namespace gpuferry {

void Fence::follow(const std::shared_ptr<FenceLine>& line) {
  const std::lock_guard lock(line->mutex);
  line_ = line;
  place_in_line_ = ++line->length;
  line->newest = weak_from_this();
}

void Fence::hold_up(StreamHandle stream) const {
  if (passed_) return;
  const DeviceScope scope = device_.enter();
  device_.check(device_.module().follow_event(stream, event_), "make a stream wait for another");
}

// After a fault the semaphore never rises, so now and then the driver is asked too.
bool Fence::look_at_semaphore() {
  constexpr std::chrono::microseconds kQueryInterval{150};
  if (signalled_.semaphore->has_reached(signalled_.value)) return passed_ = true;
  const auto now = std::chrono::steady_clock::now();
  if (now < signalled_.next_query) return false;
  if (std::exchange(signalled_.next_query, now + kQueryInterval) == decltype(now){}) return false;
  try {
    if (event_ == nullptr) {
      if (!device_.is_alive()) fail(GPUFERRY_ERROR_DEVICE, "the device was reset while a transfer was pending");
      const DeviceScope scope = device_.enter();
      settle_after(signalled_.stream);
    }
    return ask_driver();
  } catch (const Error& error) {
    failure_ = error;
    throw;
  }
}

bool Fence::look() {
  if (failure_) throw Error(*failure_);
  if (signalled_.semaphore != nullptr) return look_at_semaphore();
  if (event_ == nullptr) return false;
  if (line_ == nullptr) return ask_driver();
  if (line_->passed.load(std::memory_order_acquire) >= place_in_line_) return true;
  std::unique_lock lock(line_->mutex);
  const SharedFence newest = line_->newest.lock();
  lock.unlock();
  return (newest != nullptr && newest.get() != this && newest->ask_driver()) || ask_driver();
}

bool Fence::ask_driver() {
  device_.require_alive();
  const DeviceScope scope(device_.module(), device_.context());
  if (!device_.has_passed(event_)) return false;
  passed_.store(true, std::memory_order_release);
  if (line_ != nullptr) line_->passed.store(place_in_line_, std::memory_order_release);  // a race only loses knowledge
  return true;
}

}  // namespace gpuferry
