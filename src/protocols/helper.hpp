#pragma once

#include <thread>

#include "protocols/local_node.hpp"

namespace gpuferry {

// The thread that drives the engine while the program is elsewhere. It sleeps until a peer rings the board's bell. It
// calls no error handler, and MPI only for pipelines and collectives across nodes.
class Helper {
 public:
  explicit Helper(LocalNode& node) : node_(node) {}
  ~Helper() { stop(); }
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;

  // Starts it unless it runs. Throws if the system has no thread to give.
  void start() {
    if (!is_running_.load(std::memory_order_acquire)) launch();
  }
  void stop();

  // While any communicator has pipelines, it also wakes by itself, since no other node can ring.
  void count_pipelines(int change);
  // The program is leaving the library, with a stream that needs MPI calls.
  void take_over();
  // From its next start on, it does not call MPI.
  void forbid_mpi() { may_call_mpi_ = false; }
  bool may_call_mpi() const { return may_call_mpi_; }

 private:
  void launch();
  void run();
  Engine::Outcome serve();

  LocalNode& node_;
  std::mutex mutex_;
  std::thread thread_;
  std::atomic<bool> is_running_{false};
  std::atomic<int> pipelines_{0};
  std::atomic<bool> is_handed_over_{false};
  std::atomic<bool> may_call_mpi_{true};
};

}  // namespace gpuferry
