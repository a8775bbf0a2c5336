#include "ops/collectives/through_legs.hpp"

#include "ops/collectives/left_to_mpi.hpp"
#include "ops/collectives/operand.hpp"
#include "ops/on_stream.hpp"

namespace gpuferry::collectives {
namespace {

using Legs = std::vector<fast::Leg>;

// Both ends know that a message is empty, so it is left out.
void add(Legs& legs, Region region, int peer) {
  if (region.bytes != 0 && peer != MPI_PROC_NULL) legs.push_back({std::move(region), peer});
}

Legs sends_to_neighbors(const Use& use, const Operand& data) {
  Legs legs;
  for (int index = 0; index < std::ssize(use.neighbors); ++index) {
    add(legs, data.region_of(use.is_for_all_neighbors ? 0 : index), use.neighbors[index]);
  }
  return legs;
}

// On a grid, what a neighbour sends down comes first, and arrives from above: so each pair is received in reverse. That
// matters where both neighbours of a dimension are one rank.
Legs receives_from_neighbors(const Plan& plan, const Operand& data) {
  Legs legs;
  for (int index = 0; index < plan.receive.blocks; ++index) {
    const int block = plan.is_cartesian ? index ^ 1 : index;
    add(legs, data.region_of(block), plan.receive.neighbors[block]);
  }
  return legs;
}

// Each rank begins with its next one, so that they do not all begin with the same.
Legs sends_to_all(const Plan& plan, const Operand& data) {
  const bool skips_itself = plan.is_in_place || plan.pattern == Pattern::broadcast;
  Legs legs;
  for (int step = 1; step < plan.size + (skips_itself ? 0 : 1); ++step) {
    const int peer = (plan.rank + step) % plan.size;
    add(legs, data.region_of(plan.pattern == Pattern::all_to_all ? peer : plan.is_in_place ? plan.rank : 0), peer);
  }
  return legs;
}

Legs receives_from_all(const Plan& plan, const Operand& data) {
  Legs legs;
  if (plan.pattern == Pattern::broadcast) {
    add(legs, data.region_of(0), plan.root);
    return legs;
  }
  for (int step = 1; step < plan.size + (plan.is_in_place ? 0 : 1); ++step) {
    const int peer = (plan.rank + plan.size - step) % plan.size;
    add(legs, data.region_of(peer), peer);
  }
  return legs;
}

// One side of a gather or a scatter: the root's blocks, or a member's one.
Legs with_root(const Plan& plan, const Use& use, const Operand& data, bool is_roots) {
  Legs legs;
  if (!use.is_used()) return legs;
  if (!is_roots) add(legs, data.region_of(0), plan.root);
  for (int peer = 0; is_roots && peer < plan.size; ++peer) {
    if (!plan.is_in_place || peer != plan.rank) add(legs, data.region_of(peer), peer);
  }
  return legs;
}

// A pool may free its memory at any time, so peers must not map it.
void keep_unmapped(Legs& legs) {
  for (fast::Leg& leg : legs) leg.region.place.is_one_allocation = false;
}

Legs copy_of(const Legs& legs) {
  Legs copy;
  copy.reserve(legs.size());
  for (const fast::Leg& leg : legs) copy.push_back({leg.region, leg.peer});
  return copy;
}

}  // namespace

// Between nodes MPI's trees and rings do better than a message for each block, but no stream can wait for those.
bool ThroughLegs::suits(const Communicator& comm, const Plan& plan) {
  constexpr int kMostRanksOutsideGraph = 256;
  if (comm.channel == nullptr || plan.pattern == Pattern::barrier || plan.is_reduction()) return false;
  if (plan.pattern == Pattern::all_to_all || plan.pattern == Pattern::neighbors) return true;
  if (fast::is_on_one_node(comm)) return !is_left_to_mpi(comm, plan);
  return may_cross_nodes_on_stream(comm, plan) && (plan.is_for_graph || plan.size <= kMostRanksOutsideGraph);
}

ThroughLegs::ThroughLegs(Communicator& comm, Plan& plan) : comm_(comm), plan_(plan) {
  const Operand out(plan.send);
  const Operand in(plan.receive);
  if (plan.pattern == Pattern::neighbors) {
    sends_ = sends_to_neighbors(plan.send, out);
    receives_ = receives_from_neighbors(plan, in);
  } else if (plan.pattern == Pattern::rooted) {
    sends_ = with_root(plan, plan.send, out, rule_of(plan.kind).scatters());
    receives_ = with_root(plan, plan.receive, in, !rule_of(plan.kind).scatters());
  } else {
    sends_ = sends_to_all(plan, plan.is_in_place ? in : out);
    receives_ = receives_from_all(plan, in);
  }
  if (plan.send.has_stand_in() || (plan.is_in_place && plan.receive.has_stand_in())) keep_unmapped(sends_);
  if (plan.receive.has_stand_in()) keep_unmapped(receives_);
  if (plan.is_persistent()) own_comm_ = fast_twin_of(comm);
}

OwnedRequest ThroughLegs::post(gpuferry_stream stream) {
  Legs sends = own_comm_ ? copy_of(sends_) : std::move(sends_);
  Legs receives = own_comm_ ? copy_of(receives_) : std::move(receives_);
  // In a graph the sends come first.
  if (plan_.is_in_place && plan_.pattern == Pattern::all_to_all && !is_capturing(stream))
    fast::replace_by_copies(sends, stream);
  Communicator& comm = own_comm_ ? Communicator::of(*own_comm_) : comm_;
  return fast::collective(comm, std::move(sends), std::move(receives), stream);
}

void ThroughLegs::run(gpuferry_stream stream) { complete_blocking(*post(stream), stream, MPI_STATUS_IGNORE); }

bool ThroughLegs::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  posted_ = post(stream);
  return false;
}

bool ThroughLegs::finish(Batch& batch) {
  posted_->advance(batch);
  if (posted_->is_pending()) return false;
  const OwnedRequest done = std::move(posted_);
  if (done->error() != nullptr) throw Error(*done->error());
  return true;
}

}  // namespace gpuferry::collectives
