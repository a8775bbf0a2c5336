// One rank's run of a collective in two levels. It is a task of the engine, so the helper thread can drive it.
//
// Where the host waits, each step begins when the last has ended. A call that completes it for a stream enqueues the
// steps instead. A Crossing is then left to the helper thread, and the stream waits for a flag. It does so only once
// the ranks of the column have said that their data is ready or enqueued. Each rank chooses for itself, at each step.
//
// A rank that has failed touches no buffer any more, but goes through all steps. The other ranks of its node hear of
// the failure at their next step together, and those of other nodes at the next Crossing. So none is left waiting.
#pragma once

#include "ops/collectives/crossing_task.hpp"
#include "protocols/proxied.hpp"
#include "protocols/reduction/reducer.hpp"

namespace gpuferry::collectives {

// It needs the engine's lock, unless it says otherwise.
class StepRunner final : public Task {
 public:
  // The way that the bytes of a ReductionJob took.
  struct Way {
    Protocol protocol;
    const char* reason;
    int64_t bytes;
  };

  // It must join the line of `levels`. Those and the channel must last until it is done. It lives on while a stream
  // has its work.
  StepRunner(Channel& channel, Levels& levels, std::shared_ptr<const StepList> list)
      : channel_(channel), levels_(levels), column_(levels.column), list_(std::move(list)), steps_(list_->steps) {}

  SharedFence ready;                    // behind the work that was on the stream, and all steps that are enqueued
  std::atomic<bool> is_awaited{false};  // as Reducer's
  // Once it is done.
  std::vector<Way> ways;
  SharedFence end_on_stream;  // null unless a stream has its work

  // The steps from now on go to the stream of this call, which has taken the list's device and waits until it is done.
  // A failure after that goes to the handler of `blamed`. `held_bytes` count towards how far the host is ahead.
  void leave_to(Enqueuer& enqueuer, MPI_Comm blamed, int64_t held_bytes);

  // As CrossingTask's.
  void make_blocking_call();

  Next advance(Round& round) override;

 private:
  // Each says whether its step has ended, or is on the stream.
  bool carry_out(Round& round, const Copying& copying);
  bool carry_out(Round& round, const CpuWork& work);
  bool carry_out(Round& round, const OwnCombination& step);
  bool carry_out(Round& round, const ReductionJob& job);
  bool carry_out(Round& round, const Crossing& crossing);

  bool is_for_stream_on(const Device* device) const;
  // Whether all earlier work has ended, so that the host may begin a step.
  bool has_caught_up(Round& round) { return round.has_passed(ready, *this); }
  // Puts the step on the stream, once, and says whether it is there.
  bool has_enqueued(Round& round, const std::function<void(StreamSteps&)>& add_steps);
  void await_crossing(StreamSteps& steps);
  Next outlast_stream(Round& round);

  Channel& channel_;
  Levels& levels_;
  std::shared_ptr<Column> column_;
  std::shared_ptr<const StepList> list_;
  std::span<const Step> steps_;  // those that have not ended

  // Of the first of those.
  struct Progress {
    bool has_begun = false;  // by the host
    bool is_enqueued = false;
    SharedFence copied;
    std::optional<Processor> processor;
    std::shared_ptr<Reducer> reducer;
    Agreement announcement;
  };
  std::optional<Progress> current_{std::in_place};
  std::shared_ptr<CrossingTask> last_crossing_;

  Enqueuer* enqueuer_ = nullptr;
  MPI_Comm blamed_ = MPI_COMM_NULL;
  std::optional<Proxied> proxied_;
};

}  // namespace gpuferry::collectives
