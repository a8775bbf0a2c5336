#include "protocols/helper.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "base/lifecycle.hpp"
#include "protocols/proxied.hpp"

namespace gpuferry {
namespace {

using std::chrono::microseconds;

// It may share the program's core, so it polls only for this long after a task has moved.
constexpr microseconds kLongestSpin{100};
constexpr microseconds kShortestNap{50};
constexpr microseconds kLongestNap{2000};
// How soon a lent array that the program has freed is unmapped.
constexpr microseconds kTendingInterval{50'000};
constexpr microseconds kForever = std::chrono::hours(24);

// A stream that needs MPI calls cannot ring. So a nap is only a small share of the time for which nothing has moved.
microseconds nap_for_streams(Clock::duration quiet, bool is_program_in_library) {
  constexpr int kShare = 16;
  constexpr microseconds kShortest{20};
  constexpr microseconds kBesideProgram{500};  // which may launch a graph at any time
  if (is_program_in_library) return kBesideProgram;
  return std::clamp(std::chrono::duration_cast<microseconds>(quiet) / kShare, kShortest, kLongestNap);
}

// A new thread inherits the mask, and the program's signals are for its own threads.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &saved_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t saved_{};
};

}  // namespace

void Helper::launch() {
  const std::lock_guard lock(mutex_);
  if (is_running_.exchange(true)) return;
  try {
    const BlockedSignals blocked;
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    is_running_ = false;
    fail(GPUFERRY_ERROR_NO_MEMORY, "cannot start the helper thread: ", error.what());
  }
  pthread_setname_np(thread_.native_handle(), "gpuferry");
}

void Helper::stop() {
  const std::lock_guard lock(mutex_);
  if (!is_running_.exchange(false)) return;
  node_.board().ring();
  thread_.join();
}

void Helper::count_pipelines(int change) {
  pipelines_ += change;
  node_.board().ring();
}

void Helper::take_over() {
  is_handed_over_ = true;
  node_.board().ring();
}

// Runs rounds for as long as they move something, and no thread of the program runs them.
Engine::Outcome Helper::serve() {
  Engine& engine = node_.engine();
  const Driver driver = pipelines_ != 0 && may_call_mpi_ ? Driver::helper_with_mpi : Driver::helper;
  // The program may begin a capture at any time.
  const RelaxedCapture relaxed(driver == Driver::helper_with_mpi ? started_module() : nullptr);
  Clock::time_point last_move{};
  for (uint32_t rounds = engine.rounds();;) {
    const Engine::Outcome outcome = engine.advance(driver);
    const Clock::time_point now = Clock::now();
    if (outcome.has_moved) last_move = now;
    if (!outcome.has_active_tasks || now - last_move > kLongestSpin || engine.rounds() != ++rounds)
      return {last_move != Clock::time_point{}, outcome.has_active_tasks};
  }
}

void Helper::run() {
  const LibraryCall in_call;
  prctl(PR_SET_TIMERSLACK, 1000);  // nanoseconds; by default each nap is 50 µs longer
  microseconds nap = kShortestNap;
  Clock::time_point last_move = Clock::now();
  Clock::time_point next_tending{};
  for (uint32_t rounds = 0; is_running_;) {
    // Then naps would only take the program's core and its lock. Peers ring once it has gone away.
    const bool is_program_in_library = !is_handed_over_.exchange(false) && node_.engine().rounds() != rounds;
    const Engine::Outcome outcome = serve();
    rounds = node_.engine().rounds();
    const bool looks_for_freed_arrays = Clock::now() >= next_tending;
    if (looks_for_freed_arrays) next_tending = Clock::now() + kTendingInterval;
    const bool has_lent_arrays = node_.tend(looks_for_freed_arrays);
    nap = outcome.has_moved || !outcome.has_active_tasks ? kShortestNap : std::min(2 * nap, kLongestNap);
    if (outcome.has_moved || is_program_in_library) last_move = Clock::now();
    microseconds sleep = pipelines_ != 0 ? kLongestNap : has_lent_arrays ? kTendingInterval : kForever;
    if (outcome.has_active_tasks) {
      sleep = Proxied::exist()        ? nap_for_streams(Clock::now() - last_move, is_program_in_library)
              : is_program_in_library ? kLongestNap
                                      : nap;
    }
    node_.board().sleep(std::min(sleep, node_.stream_watch().longest_sleep().value_or(kForever)));
  }
}

}  // namespace gpuferry
