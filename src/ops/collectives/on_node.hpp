// A reduction among the ranks of one node, which the library computes itself.
#pragma once

#include "ops/collectives/algorithm.hpp"
#include "ops/collectives/task_watch.hpp"
#include "protocols/reduction/reducer.hpp"

namespace gpuferry::collectives {

class OnNode : public Algorithm {
 public:
  static bool shares_failure(const Communicator& /*comm*/, const Plan& /*plan*/) { return true; }
  static constexpr bool kCanBeCaptured = true;

  static bool suits(const Communicator& comm, const Plan& plan);

  OnNode(Communicator& comm, Plan& plan);

  void run(gpuferry_stream stream) override;
  bool start(gpuferry_stream stream, MPI_Request& native) override;
  bool needs_finishing() const override { return true; }
  bool finish(Batch& batch) override;
  void await() override {
    if (reducer_.get() != nullptr) reducer_.get()->is_awaited = true;
  }
  bool enqueue_on(Enqueuer& enqueuer) override;

 private:
  void begin(gpuferry_stream stream);
  void conclude();

  Plan& plan_;
  std::shared_ptr<Channel> channel_;
  std::shared_ptr<Team> team_;  // a persistent plan has its own, so that ranks may start several in any order
  MPI_Comm blamed_;
  PostedCapture capture_;
  ReductionJob job_;
  TaskWatch<Reducer> reducer_;
};

}  // namespace gpuferry::collectives
