// A collective across nodes whose MPI calls the helper thread makes, so that a stream or a graph can complete it.
#pragma once

#include "ops/collectives/algorithm.hpp"
#include "ops/collectives/helped_task.hpp"
#include "protocols/channel.hpp"

namespace gpuferry::collectives {

class ThroughHelper : public Algorithm {
 public:
  static constexpr bool kCanBeCaptured = true;
  static bool shares_failure(const Communicator& /*comm*/, const Plan& /*plan*/) { return true; }

  static bool suits(const Communicator& comm, const Plan& plan);

  ThroughHelper(Communicator& comm, Plan& plan);

  void run(gpuferry_stream stream) override;
  bool start(gpuferry_stream stream, MPI_Request& native) override;
  bool needs_finishing() const override { return true; }
  bool finish(Batch& batch) override;
  bool enqueue_on(Enqueuer& enqueuer) override;

 private:
  void begin(gpuferry_stream stream);
  void conclude();

  Plan& plan_;
  std::shared_ptr<Channel> channel_;
  MPI_Comm blamed_;
  std::shared_ptr<HelperComms> comms_;  // a persistent plan has its own, so that ranks may start several in any order
  HelpedTask::SharedRecipe recipe_;
  std::shared_ptr<HelpedTask> task_;
  PostedCapture capture_;
};

}  // namespace gpuferry::collectives
