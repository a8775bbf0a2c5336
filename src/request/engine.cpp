#include "request/engine.hpp"

#include <algorithm>

namespace gpuferry {

bool Round::has_passed(SharedFence& fence, Task& task) {
  if (fence == nullptr) return true;
  if (fence.get() == last_pending_) return false;
  try {
    if (!gpuferry::has_passed(fence)) {
      last_pending_ = fence.get();
      return false;
    }
  } catch (...) {
    task.note_failure(current_error());
    fence = nullptr;
  }
  return has_moved = true;
}

void Round::add_chore(Task& task, std::function<void()> work) {
  chores_.push_back({task.shared_from_this(), std::move(work)});
  task.is_in_chore_ = true;
  has_moved = true;
}

void Round::add_first_chore(Task& task, std::function<void()> work) {
  add_chore(task, std::move(work));
  std::rotate(chores_.begin(), std::prev(chores_.end()), chores_.end());
}

void Engine::Mutex::lock_in_turn() {
  ++waiting_;
  const std::lock_guard turn(turnstile_);
  // Most rounds end sooner than a thread that sleeps can wake.
  constexpr std::chrono::microseconds kLongestSpin{20};
  for (const Clock::time_point end = Clock::now() + kLongestSpin; !mutex_.try_lock();) {
    if (Clock::now() < end) continue;
    mutex_.lock();
    break;
  }
  --waiting_;
}

Engine::Unlocked::Unlocked(Lock& lock, std::span<const std::shared_ptr<Task>> tasks) : lock_(lock), tasks_(tasks) {
  for (const std::shared_ptr<Task>& task : tasks_) task->is_held_ = true;
  lock_.unlock();
}

Engine::Unlocked::~Unlocked() {
  lock_.lock();
  for (const std::shared_ptr<Task>& task : tasks_) task->is_held_ = false;
}

void Engine::activate(Task& task) {
  if (task.is_active_) return;
  active_.push_back(task.shared_from_this());
  task.is_active_ = true;
  add_load(1);
}

// By index, since a task may activate others, which then run in the same round.
void Engine::advance_tasks(Round& round) {
  size_t kept = 0;
  for (size_t index = 0; index < active_.size(); ++index) {  // NOLINT(modernize-loop-convert)
    Task& task = *active_[index];
    Task::Next next = Task::Next::again;
    try {
      if (!task.is_in_chore_ && !task.is_held_) next = task.advance(round);
    } catch (...) {
      task.note_failure(current_error());
    }
    if (next == Task::Next::again) {
      std::swap(active_[kept++], active_[index]);
    } else {
      task.is_active_ = false;
      add_load(-1);
    }
  }
  active_.resize(kept);
}

void Engine::do_chores(Round& round) {
  for (Round::Chore& chore : round.chores_) {
    std::optional<Error> failure;
    try {
      std::exchange(chore.work, nullptr)();
    } catch (...) {
      failure = current_error();
    }
    const Lock locked = lock();
    if (failure) chore.task->note_failure(*failure);
    chore.task->is_in_chore_ = false;
  }
}

Engine::Outcome Engine::advance(Driver driver) noexcept {
  Round round(driver);
  std::vector<std::shared_ptr<const void>> left_over;
  driver == Driver::program ? mutex_.lock() : mutex_.lock_out_of_turn();
  Lock locked(mutex_, std::adopt_lock);
  if (driver == Driver::program) left_over.swap(left_over_);
  rounds_.store(rounds() + 1, std::memory_order_relaxed);
  for (Poller* poller : pollers_) poller->before_tasks(round);
  if (active_.empty()) return {round.has_moved, false};
  advance_tasks(round);
  for (Poller* poller : pollers_) poller->before_launches(round);
  const Outcome outcome{round.has_moved, !active_.empty()};
  round.out.launch();
  round.in.launch();
  round.early.launch();
  locked.unlock();
  do_chores(round);
  return outcome;
}

}  // namespace gpuferry
