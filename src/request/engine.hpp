// The engine owns every pending task. Threads that wait or test, and the helper thread, all drive it by advance().
//
// One lock guards the engine and its tasks. Kernels are launched and MPI is called under it, but never so as to block.
// What allocates, frees, maps or synchronizes is a chore, which runs after the lock is released.
#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <thread>

#include "base/immortal.hpp"
#include "device/batch.hpp"

namespace gpuferry {

using Clock = std::chrono::steady_clock;

class Round;

// The thread that runs a round.
enum class Driver : uint8_t { program, helper, helper_with_mpi };

// A state machine that is advanced without blocking.
class Task : public std::enable_shared_from_this<Task> {
 public:
  enum class Next : bool { sleep, again };

  virtual ~Task() = default;

  // Once it throws, `failure` is set, and it is advanced again so that it can wind down.
  virtual Next advance(Round& round) = 0;

  // These two need no lock. A task may live on after it is done, but its result stays.
  bool is_done() const { return is_done_.load(std::memory_order_acquire); }
  const std::optional<Error>& result() const { return result_; }

  // The first failure counts.
  void note_failure(const Error& error) {
    if (!failure) failure = error;
  }
  std::optional<Error> failure;

 protected:
  void finish() {
    if (is_done()) return;
    result_ = failure;
    is_done_.store(true, std::memory_order_release);
  }

 private:
  friend class Engine;
  friend class Round;

  std::optional<Error> result_;
  std::atomic<bool> is_done_{false};
  bool is_active_ = false;
  bool is_in_chore_ = false;
  bool is_held_ = false;
};

// One pass over the active tasks. The copies that they start are launched together at its end.
class Round {
 public:
  explicit Round(Driver thread) : driver(thread) {}

  bool may_call_mpi() const { return driver != Driver::helper; }

  const Driver driver;
  Batch out{Lane::out, Batch::Locked::yes};
  Batch in{Lane::in, Batch::Locked::yes};
  Batch early{Lane::in, Batch::Locked::yes};  // copies whose kernel waits for their source, and may give up
  int64_t early_bytes = 0;
  // Set by a task that has come further, so that the helper thread stays awake.
  bool has_moved = false;
  // Peers wait for the end of this round, so what can wait for the next should.
  bool has_offers = false;

  Clock::time_point now() {
    if (now_ == Clock::time_point{}) now_ = Clock::now();
    return now_;
  }

  // A failed fence has passed, and fails the task. Fused tasks share a fence, which is asked about only once.
  bool has_passed(SharedFence& fence, Task& task);

  // `task` is not advanced until `work` has run, and fails if that throws.
  void add_chore(Task& task, std::function<void()> work);
  // The same for work that a stream may be waiting for. It comes before the others, which may wait for that stream.
  void add_first_chore(Task& task, std::function<void()> work);

 private:
  friend class Engine;

  struct Chore {
    std::shared_ptr<Task> task;
    std::function<void()> work;
  };

  Clock::time_point now_{};
  const Fence* last_pending_ = nullptr;
  std::vector<Chore> chores_;
};

// Something that other processes change, and that every round must therefore look at.
class Poller {
 public:
  virtual void before_tasks(Round& round) = 0;
  virtual void before_launches(Round& /*round*/) {}

 protected:
  ~Poller() = default;
};

class Engine {
 public:
  class Mutex {
   public:
    // A thread that polls takes the lock again at once. It must queue behind those that wait, or they would starve.
    void lock() {
      if (waiting_.load(std::memory_order_relaxed) != 0 || !mutex_.try_lock()) lock_in_turn();
      owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    // For the helper thread, which no thread of the program should have to wait for.
    void lock_out_of_turn() {
      mutex_.lock();
      owner_.store(std::this_thread::get_id(), std::memory_order_relaxed);
    }
    void unlock() {
      owner_.store({}, std::memory_order_relaxed);
      mutex_.unlock();
    }
    bool is_held_here() const { return owner_.load(std::memory_order_relaxed) == std::this_thread::get_id(); }

   private:
    void lock_in_turn();

    std::mutex mutex_;
    std::mutex turnstile_;
    std::atomic<int> waiting_{0};
    std::atomic<std::thread::id> owner_;
  };
  using Lock = std::unique_lock<Mutex>;

  // For a callback of MPI's, which may run under the lock. Then `owner` is let go after a later round of the program's.
  void let_go(std::shared_ptr<const void> owner) {
    if (mutex_.is_held_here()) left_over_.push_back(std::move(owner));
  }

  [[nodiscard]] Lock lock() { return Lock(mutex_); }
  bool is_locked_here() const { return mutex_.is_held_here(); }

  // For its life the lock is free, and `tasks` are not advanced. Not within a round.
  class Unlocked {
   public:
    Unlocked(Lock& lock, std::span<const std::shared_ptr<Task>> tasks);
    ~Unlocked();
    Unlocked(const Unlocked&) = delete;
    Unlocked& operator=(const Unlocked&) = delete;

   private:
    Lock& lock_;
    std::span<const std::shared_ptr<Task>> tasks_;
  };

  // These need the lock.
  void add_poller(Poller& poller) { pollers_.push_back(&poller); }
  void remove_poller(Poller& poller) { std::erase(pollers_, &poller); }
  // The task is advanced in every round until it sleeps.
  void activate(Task& task);
  // Counts the sleeping tasks that another process may wake, for is_busy().
  void count_sleepers(int change) { add_load(change); }

  struct Outcome {
    bool has_moved;
    bool has_active_tasks;
  };
  // Runs one round. Failures go to the tasks.
  Outcome advance(Driver driver = Driver::program) noexcept;

  // Whether a round may find work. While it may, a waiting thread does better to poll than to block inside MPI.
  bool is_busy() const { return load_.load(std::memory_order_relaxed) != 0; }
  // When work was last left to a program's stream: since the helper thread last woke, or before that.
  enum class Enqueuing : uint8_t { none, earlier, recent };
  std::atomic<Enqueuing> enqueuing{Enqueuing::none};

  // It wraps around.
  uint32_t rounds() const { return rounds_.load(std::memory_order_relaxed); }

 private:
  void add_load(int64_t change) {
    load_.store(load_.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
  }
  void advance_tasks(Round& round);
  void do_chores(Round& round);

  Mutex mutex_;
  std::vector<std::shared_ptr<const void>> left_over_;
  std::vector<Poller*> pollers_;
  std::vector<std::shared_ptr<Task>> active_;
  std::atomic<int64_t> load_{0};
  std::atomic<uint32_t> rounds_{0};
};

// The process's.
inline Engine& engine() { return immortal<Engine>(); }

inline bool has_background_work() { return engine().is_busy(); }

// For the program's threads.
inline void advance_background_work() noexcept {
  if (has_background_work()) engine().advance();
}

// For a call that has started work. A program that completes its requests on streams has those do the launching, which
// a round now would take from them.
inline void launch_started_work() noexcept {
  if (engine().enqueuing.load(std::memory_order_relaxed) == Engine::Enqueuing::none) advance_background_work();
}

}  // namespace gpuferry
