// A collective as messages on a fast communicator, one for each block.
#pragma once

#include "ops/collectives/algorithm.hpp"
#include "ops/collectives/owned_comm.hpp"
#include "ops/fast.hpp"

namespace gpuferry::collectives {

class ThroughLegs : public Algorithm {
 public:
  static constexpr bool kCanBeCaptured = true;

  static bool suits(const Communicator& comm, const Plan& plan);

  ThroughLegs(Communicator& comm, Plan& plan);

  void run(gpuferry_stream stream) override;
  bool start(gpuferry_stream stream, MPI_Request& native) override;
  bool needs_finishing() const override { return true; }
  bool finish(Batch& batch) override;
  void await() override {
    if (posted_ != nullptr) posted_->await();
  }
  bool enqueue_on(Enqueuer& enqueuer) override { return posted_->enqueue_on(enqueuer); }
  OwnedRequest take_request() override { return std::move(posted_); }

 private:
  OwnedRequest post(gpuferry_stream stream);

  Communicator& comm_;
  const Plan& plan_;
  std::vector<fast::Leg> sends_;
  std::vector<fast::Leg> receives_;
  OwnedComm own_comm_;  // of a persistent plan
  OwnedRequest posted_;
};

}  // namespace gpuferry::collectives
