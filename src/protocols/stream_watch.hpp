// Work that has been left to a program's stream or graph. Nobody waits for it, so this notices its end, ends the waits
// that nothing else would, and reports those that stall.
#pragma once

#include <mpi.h>

#include <list>

#include "device/live_graphs.hpp"
#include "protocols/peer.hpp"
#include "protocols/stream_flags.hpp"

namespace gpuferry {

// What the tasks of one launch share. For a graph it ends when the graph has been destroyed.
struct StreamWork {
  bool has_ended = false;
  std::optional<Error> failure;
  SharedFence end{};  // null for a graph, and once it has passed
};
using SharedStreamWork = std::shared_ptr<const StreamWork>;

// A stream's wait for a flag that a peer's stream raises.
struct FlagWait {
  MappedFlags flag;
  Peer* peer;          // null where this rank's helper thread stands in for one of another node
  const char* action;  // like "receive from"
  std::optional<int> rank;
  std::optional<int> tag{};
  // For a graph: whether the peer's graph is gone. It may be empty.
  std::function<bool()> is_abandoned{};
  // The kernel waits for flags in device memory, and this one only ends that wait.
  bool is_escape = false;
  bool was_peer_gone = false;  // when the host last marked it
};

// It needs the engine's lock, unless it says otherwise.
class StreamWatch {
 public:
  struct Launch {
    std::shared_ptr<StreamWork> work = std::make_shared<StreamWork>();
    std::vector<std::shared_ptr<Task>> tasks;  // they are activated when it ends
    std::vector<FlagWait> waits;
    std::vector<std::shared_ptr<const void>> kept;
    MPI_Comm blamed = MPI_COMM_NULL;
    std::shared_ptr<std::atomic<bool>> is_destroyed;  // null unless it is a graph
    uint64_t stream_id = 0;
    uint64_t capture_id = 0;
    StreamHandle stream = nullptr;
  };

  StreamWatch(Engine& engine, Board& board) : engine_(engine), board_(board) {}

  void add(Launch launch);
  // Once in each round.
  void look(Round& round) {
    if (!watched_.empty()) look_at_all(round);
  }
  bool is_empty() const { return watched_.empty(); }
  // That of the capture's last launch.
  std::optional<StreamHandle> last_stream_in(uint64_t capture_id) const;

  // These need no lock.

  // The launches outside graphs that have not ended.
  int pending() const { return pending_.load(std::memory_order_relaxed); }
  // For the helper thread: how long it may sleep, if not for good.
  std::optional<std::chrono::microseconds> longest_sleep();
  // From now on no stream of this process waits for a peer.
  void end_all_waits();

 private:
  struct Watched : Launch {
    Clock::time_point waiting_since{};
    bool has_reported_stall = false;

    void fail(const Error& error);
  };

  void look_at_all(Round& round);
  static bool has_ended(Watched& launch);
  void guard_waits(Watched& launch, Clock::time_point now);

  Engine& engine_;
  Board& board_;
  std::list<Watched> watched_;
  Clock::time_point next_look_{};
  Clock::time_point next_guarding_{};
  std::atomic<int> pending_{0};
  std::atomic<bool> is_exiting_{false};
};

}  // namespace gpuferry
