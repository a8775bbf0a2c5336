// A long collective across nodes, made of collectives within each node and between the nodes. So each byte crosses the
// network once for each node, and the GPUs do the combining within a node.
#pragma once

#include "ops/collectives/algorithm.hpp"
#include "ops/collectives/step_runner.hpp"
#include "ops/collectives/task_watch.hpp"
#include "ops/collectives/two_level_steps.hpp"

namespace gpuferry::collectives {

class InTwoLevels : public Algorithm {
 public:
  static bool shares_failure(const Communicator& /*comm*/, const Plan& /*plan*/) { return true; }

  static bool suits(const Communicator& comm, const Plan& plan);

  InTwoLevels(Communicator& comm, Plan& plan);

  void run(gpuferry_stream stream) override;
  bool start(gpuferry_stream stream, MPI_Request& native) override;
  bool needs_finishing() const override { return true; }
  bool finish(Batch& batch) override;
  void await() override {
    if (runner_.get() != nullptr) runner_.get()->is_awaited = true;
  }
  bool enqueue_on(Enqueuer& enqueuer) override;

 private:
  void make_list();
  void follow_last_run(gpuferry_stream stream);
  void begin(gpuferry_stream stream);
  void conclude();

  const Communicator& comm_;
  Plan& plan_;
  std::shared_ptr<Channel> channel_;
  MPI_Comm blamed_;
  std::shared_ptr<Levels> levels_;  // a persistent plan has its own, so that ranks may start several in any order
  WholeCall call_;
  std::shared_ptr<const StepList> list_;
  bool is_list_for_streams_ = false;
  SharedFence last_end_;  // of the last run, if that was left to a stream
  TaskWatch<StepRunner> runner_;
};

}  // namespace gpuferry::collectives
