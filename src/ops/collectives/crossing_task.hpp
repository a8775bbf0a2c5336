// One rank's run of a Crossing. It needs no work by the GPU, so it may go on while a stream waits for it.
//
// The ranks first tell each other whether they have failed. If one has, all leave the MPI collective out, and fail.
#pragma once

#include "ops/collectives/levels.hpp"
#include "ops/collectives/steps.hpp"
#include "protocols/stream_flags.hpp"

namespace gpuferry::collectives {

// An MPI request of a task. After a failure of MPI it counts as complete.
class TaskRequest {
 public:
  // Calls `post` the first time, and says whether that request has ended.
  bool has_ended(const Round& round, Task& task, const std::function<int(MPI_Request*)>& post);

 private:
  bool is_posted_ = false;
  MPI_Request request_ = MPI_REQUEST_NULL;
};

// The ranks of a communicator tell each other whether their tasks have failed. If one has, all do.
class Agreement {
 public:
  bool has_ended(const Round& round, Task& task, MPI_Comm comm);
  bool has_any_failed() const { return has_any_failed_ != 0; }

 private:
  TaskRequest request_;
  int has_any_failed_ = 0;
};

// It needs the engine's lock, unless it says otherwise.
class CrossingTask final : public Task {
 public:
  // Both must last until it is done. It must join the line of `column`. Its data is there once `ready` has passed.
  CrossingTask(const Crossing& crossing, Column& column, SharedFence ready)
      : crossing_(crossing), column_(column), ready_(std::move(ready)) {}

  // For a stream that waits for it: it raises `flag` as it ends, and first gives any failure to `report`.
  void answer(FlagTable::SharedLease flag, std::function<void(const Error&)> report) {
    answered_ = std::move(flag);
    report_ = std::move(report);
  }

  // If the Crossing blocks, the thread that waits must call this after each round, without the lock. It makes the MPI
  // call once that is due.
  void make_blocking_call();

  Next advance(Round& round) override;

 private:
  enum class Stage : uint8_t { prepare, agree, cross, end };

  bool adds_chore(Round& round, const CpuWork& work);
  bool has_crossed(const Round& round);

  const Crossing& crossing_;
  Column& column_;
  SharedFence ready_;
  FlagTable::SharedLease answered_;
  std::function<void(const Error&)> report_;

  Stage stage_ = Stage::prepare;
  Agreement agreement_;
  TaskRequest request_;
  std::atomic<bool> is_call_due_{false};
  std::optional<Error> blocking_failure_;
};

}  // namespace gpuferry::collectives
