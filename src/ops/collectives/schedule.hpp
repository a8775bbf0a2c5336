// A collective that has been prepared. Its blocking, non-blocking and persistent forms all run these steps: the
// stand-ins are filled, an algorithm moves and combines the data, and the stand-ins are delivered.
#pragma once

#include <variant>

#include "ops/collectives/in_two_levels.hpp"
#include "ops/collectives/on_node.hpp"
#include "ops/collectives/stand_in.hpp"
#include "ops/collectives/through_helper.hpp"
#include "ops/collectives/through_legs.hpp"
#include "ops/collectives/through_mpi.hpp"

namespace gpuferry::collectives {

// The table of algorithms. A collective takes the first that suits it.
using Algorithms = std::variant<std::monostate, OnNode, InTwoLevels, ThroughHelper, ThroughLegs, ThroughMpi>;

// It owns all that it needs but the program's buffers and op. Its functions are as Algorithm's.
class Schedule {
 public:
  Schedule(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream);

  // Refuses a capturing stream, unless a graph can hold the collective.
  void check(gpuferry_stream stream, StartGroup& group);
  void run(gpuferry_stream stream);
  bool start(gpuferry_stream stream, MPI_Request& native);
  Device* device_for_mpi() const { return algorithm().device_for_mpi(); }
  bool needs_finishing() const { return has_result() || algorithm().needs_finishing(); }
  bool finish(Batch& batch);
  void await() { algorithm().await(); }
  bool enqueue_on(Enqueuer& enqueuer) { return !has_stand_ins() && algorithm().enqueue_on(enqueuer); }
  OwnedRequest take_request() { return has_stand_ins() ? nullptr : algorithm().take_request(); }

 private:
  struct Choice {
    template <size_t Row = 1>
    void find(const Communicator& comm, const Plan& plan);
    // After find().
    void make(Communicator& comm, Plan& plan);

    Algorithm& (*emplace)(Algorithms&, Communicator&, Plan&) = nullptr;
    Algorithms held;
    Algorithm* algorithm = nullptr;
    bool shares_failure = false;
    bool can_be_captured = false;
  };

  Algorithm& algorithm() const { return *current_->algorithm; }
  bool has_stand_ins() const { return input_ || output_; }
  bool has_result() const { return output_ && output_->has_result(); }
  void make_choice_for_graphs(Communicator& comm);
  // Returns the stream that the algorithm must follow.
  gpuferry_stream fill_stand_ins(gpuferry_stream stream);

  Plan plan_;
  std::unique_ptr<StandIn> input_;
  std::unique_ptr<StandIn> output_;
  Choice usual_;
  std::unique_ptr<Choice> for_graphs_;  // of a persistent plan, where the usual one cannot be captured
  Choice* current_ = &usual_;
  bool is_delivering_ = false;
  SharedFence delivered_;
};

}  // namespace gpuferry::collectives
