// One way to carry out a collective. The table in schedule.hpp lists them all.
#pragma once

#include "ops/collectives/plan.hpp"
#include "request/request.hpp"

namespace gpuferry::collectives {

// Each kind has `static bool suits(const Communicator&, const Plan&)`, whose answer must be the same on all ranks, and
// a constructor from a Communicator and a Plan, which both outlive it. The constructor takes all that the collective
// needs, so that a failure comes before anything moves. Neither may communicate if the plan is non-blocking.
class Algorithm {
 public:
  // Whether it takes a plan that has a failure: it then touches no buffer, and fails on the other ranks too.
  static bool shares_failure(const Communicator& /*comm*/, const Plan& /*plan*/) { return false; }

  // Whether a graph can hold it.
  static constexpr bool kCanBeCaptured = false;

  Algorithm() = default;
  virtual ~Algorithm() = default;
  Algorithm(const Algorithm&) = delete;
  Algorithm& operator=(const Algorithm&) = delete;

  // For a blocking plan.
  virtual void run(gpuferry_stream stream) = 0;

  // For the others: once, or if it is persistent once for each round. Returns whether MPI has the collective, in
  // `native`. An algorithm that suits only blocking plans needs none of the rest.
  virtual bool start(gpuferry_stream /*stream*/, MPI_Request& /*native*/) { return false; }

  // As Request's.
  virtual Device* device_for_mpi() const { return nullptr; }
  virtual bool needs_finishing() const { return false; }
  virtual bool finish(Batch& /*batch*/) { return true; }
  virtual void await() {}
  virtual bool enqueue_on(Enqueuer& /*enqueuer*/) { return false; }

  // After start(): the request that does all that is left, if there is one. The algorithm is then spent.
  virtual OwnedRequest take_request() { return nullptr; }

 protected:
  // For run(), once it has started on a capturing stream. `name` is for the report of a stall.
  void complete_in_capture(gpuferry_stream stream, const char* name);
};

// Whether helper threads stand in between the communicator's nodes, and a stream or a graph may complete the plan.
bool may_cross_nodes_on_stream(const Communicator& comm, const Plan& plan);

}  // namespace gpuferry::collectives
