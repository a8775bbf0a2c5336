#include "protocols/stream_watch.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "request/late_errors.hpp"

namespace gpuferry {
namespace {

using std::chrono::microseconds;
using Enqueuing = Engine::Enqueuing;

// Asking the driver takes a microsecond, which a program's every round should not pay.
constexpr microseconds kBetweenLooks{20};
// So a loop of launches asks only for some of them at a time.
constexpr microseconds kBeforeFirstLook{50};
constexpr int kLaunchesInOneLook = 16;
constexpr microseconds kSleepWithLaunches{2000};
constexpr microseconds kBetweenGuardings{50'000};

std::string describe(const FlagWait& wait) {
  return concat(wait.action, wait.rank ? concat(" ", *wait.rank) : "", wait.tag ? concat(" tag ", *wait.tag) : "");
}

// A graph's kernel marks a long wait, and takes the mark away before it lowers the flag. So a mark that the host has
// changed, and finds again, is that of the same wait.
bool is_still_waiting_in_graph(StreamFlag& flag) {
  if (read_flag(flag.is_raised) != 0) return false;
  uint32_t waiter = StreamFlag::kWaits;
  return !std::atomic_ref(flag.waiter).compare_exchange_strong(waiter, StreamFlag::kSeenByHost) &&
         waiter == StreamFlag::kSeenByHost;
}

bool is_peer_gone(const FlagWait& wait) {
  return (wait.is_abandoned && wait.is_abandoned()) || (wait.peer != nullptr && !wait.peer->is_alive());
}

enum class Outlook : uint8_t { no_wait, waiting, hopeless };

// The host cannot see the flags that the kernel waits for. But the kernel answers a mark only after another look at
// them. So a wait is hopeless once it has answered a mark that was set after the peer had gone.
Outlook outlook_of_escape(FlagWait& wait) {
  StreamFlag& flag = *wait.flag.on_host;
  uint32_t waiter = read_flag(flag.waiter);
  if (waiter == StreamFlag::kNobody || read_flag(flag.is_raised) != 0) return Outlook::no_wait;
  if (waiter == StreamFlag::kSeenByHost) return Outlook::waiting;
  if (waiter == StreamFlag::kStillWaits && wait.was_peer_gone) return Outlook::hopeless;
  wait.was_peer_gone = is_peer_gone(wait);
  std::atomic_ref(flag.waiter).compare_exchange_strong(waiter, StreamFlag::kSeenByHost);
  return waiter == StreamFlag::kStillWaits ? Outlook::waiting : Outlook::no_wait;
}

Outlook outlook_of(FlagWait& wait, bool is_graph) {
  if (wait.is_escape) return outlook_of_escape(wait);
  StreamFlag& flag = *wait.flag.on_host;
  // The peer's last flag is raised before its graph can be gone, so that is asked first.
  const bool is_abandoned = wait.is_abandoned && wait.is_abandoned();
  if (is_graph ? !is_still_waiting_in_graph(flag) : read_flag(flag.is_raised) != 0) return Outlook::no_wait;
  if (is_abandoned) return Outlook::hopeless;
  if (wait.peer == nullptr) return Outlook::waiting;
  // A rank finalizes only after its streams' transfers, so this flag has been raised, and lowered again.
  if (!is_graph && wait.peer->board().has_finalized) return Outlook::no_wait;
  return wait.peer->is_alive() || read_flag(flag.is_raised) != 0 ? Outlook::waiting : Outlook::hopeless;
}

}  // namespace

void StreamWatch::add(Launch launch) {
  const bool is_graph = launch.is_destroyed != nullptr;
  watched_.push_back({std::move(launch)});
  if (pending_ < kLaunchesInOneLook) next_look_ = Clock::now() + kBeforeFirstLook;
  if (is_graph ? live_graphs++ == 0 : (++pending_, engine_.enqueuing.exchange(Enqueuing::recent) == Enqueuing::none))
    board_.ring();
}

std::optional<StreamHandle> StreamWatch::last_stream_in(uint64_t capture_id) const {
  const auto last = std::ranges::find(watched_.rbegin(), watched_.rend(), capture_id, &Launch::capture_id);
  return last != watched_.rend() ? std::optional(last->stream) : std::nullopt;
}

// In a loop of launches the helper keeps its own time, since ringing for each would cost more than the launch.
std::optional<microseconds> StreamWatch::longest_sleep() {
  if (engine_.enqueuing.exchange(Enqueuing::earlier) == Enqueuing::recent) return kSleepWithLaunches;
  if (Enqueuing earlier = Enqueuing::earlier; pending_ != 0 ||
                                              !engine_.enqueuing.compare_exchange_strong(earlier, Enqueuing::none) ||
                                              (is_exiting_ && live_graphs != 0))
    return kSleepWithLaunches;
  return live_graphs != 0 ? std::optional(kBetweenGuardings) : std::nullopt;
}

void StreamWatch::end_all_waits() {
  is_exiting_ = true;
  const Engine::Lock lock = engine_.is_locked_here() ? Engine::Lock() : engine_.lock();  // MPI may call exit()
  for (Watched& launch : watched_) guard_waits(launch, Clock::now());
  board_.ring();
}

void StreamWatch::Watched::fail(const Error& error) {
  if (work->failure) return;
  work->failure = error;
  if (blamed != MPI_COMM_NULL) note_late_error(error, blamed);
}

bool StreamWatch::has_ended(Watched& launch) {
  if (launch.is_destroyed != nullptr) return *launch.is_destroyed;
  try {
    return has_passed(launch.work->end);
  } catch (...) {
    launch.fail(current_error());
    return true;
  }
}

void StreamWatch::look_at_all(Round& round) {
  if (round.driver == Driver::program && round.now() < next_look_) return;
  next_look_ = round.now() + kBetweenLooks;
  const bool guards = is_exiting_ || round.now() >= next_guarding_;
  if (guards) next_guarding_ = round.now() + kBetweenGuardings;
  uint64_t busy_stream = 0;
  watched_.remove_if([&](Watched& launch) {
    const bool is_behind = launch.stream_id != 0 && launch.stream_id == busy_stream;
    if (is_behind || is_exiting_ || !has_ended(launch)) {
      if (launch.stream_id != 0) busy_stream = launch.stream_id;
      if (guards) guard_waits(launch, round.now());
      return false;
    }
    --(launch.is_destroyed != nullptr ? live_graphs : pending_);
    launch.work->has_ended = round.has_moved = true;
    for (const std::shared_ptr<Task>& task : launch.tasks) engine_.activate(*task);
    return true;
  });
}

void StreamWatch::guard_waits(Watched& launch, Clock::time_point now) {
  const bool is_graph = launch.is_destroyed != nullptr;
  const FlagWait* stalled = nullptr;
  for (FlagWait& wait : launch.waits) {
    const Outlook outlook = is_exiting_ ? Outlook::no_wait : outlook_of(wait, is_graph);
    if (outlook == Outlook::waiting) stalled = &wait;
    if (outlook == Outlook::hopeless) {
      const bool is_abandoned = wait.is_abandoned && wait.is_abandoned();
      launch.fail({GPUFERRY_ERROR_MPI,
                   concat(describe(wait), " on a stream was left undone: ", wait.rank ? "that rank " : "a rank ",
                          is_abandoned ? "has failed at it, or has destroyed its graph" : "has died")});
    }
    if (outlook == Outlook::hopeless || is_exiting_) raise_on_host(*wait.flag.on_host);
  }
  if (stalled == nullptr || launch.waiting_since == Clock::time_point{})
    launch.waiting_since = stalled != nullptr ? now : Clock::time_point{};
  const int64_t limit = Settings::of_process().number(Setting::stall_seconds);
  const int64_t waited = std::chrono::duration_cast<std::chrono::seconds>(now - launch.waiting_since).count();
  if (stalled == nullptr || limit == 0 || waited < limit || std::exchange(launch.has_reported_stall, true)) return;
  print_line(concat("a wait ", is_graph ? "in a graph" : "on a stream", " has lasted ", waited,
                    " s, and goes on. Pending: ", describe(*stalled)));
}

}  // namespace gpuferry
