#include "ops/drop_in/agreement.hpp"

#include "ops/collectives/collectives.hpp"
#include "ops/drop_in/votes.hpp"
#include "ops/drop_in/world.hpp"
#include "protocols/creation.hpp"

namespace gpuferry::drop_in {
namespace {

// Up to these, agreeing would cost a host collective more than it could save one on the device.
constexpr MPI_Count kMostUnagreedBytesOnNode = 8 << 10;
constexpr MPI_Count kMostUnagreedBytesAcrossNodes = 256 << 10;

// One that counts on this rank, and so has as many bytes on all.
const CollectiveShape::Amount& block_of(const CollectiveShape& shape, int rank) {
  const collectives::Rule& rule = collectives::rule_of(shape.kind);
  if (rule.pattern == collectives::Pattern::rooted)
    return (rank == shape.root) == rule.scatters() ? shape.sent : shape.received;
  // A call on arrays leaves out the buffer that this rank does not use.
  return rule.receive.holds == collectives::Holds::one && shape.received.count == 0 ? shape.sent : shape.received;
}

bool has_fast_algorithm(const Communicator& comm, const CollectiveShape& shape) {
  using collectives::Pattern;
  const collectives::Rule& rule = collectives::rule_of(shape.kind);
  if (!comm.drop_in->has_all_ranks || shape.form == GPUFERRY_FORM_PERSISTENT || rule.pattern == Pattern::barrier)
    return false;
  const bool is_one_node = comm.open_channel->is_one_node();
  // Only the root knows a list of counts, and a short gather or scatter must not make every rank wait.
  if (rule.pattern == Pattern::rooted && (!is_one_node || rule.send.has_lists() || rule.receive.has_lists()))
    return false;
  // A rank without neighbors on one side has any count there.
  if (rule.pattern == Pattern::neighbors || rule.receive.has_lists() || shape.kind == collectives::Kind::reduce_scatter)
    return true;
  const auto& [count, type] = block_of(shape, comm.rank());
  if (count <= 0 || type == MPI_DATATYPE_NULL || type == MPI_Datatype{}) return false;
  MPI_Count size = 0;
  PMPI_Type_size_x(type, &size);
  return size > 0 && count > (is_one_node ? kMostUnagreedBytesOnNode : kMostUnagreedBytesAcrossNodes) / size;
}

// Each takes up to six of MPI's communicators, of which MPICH has about 2,000 for the program and gpuferry together.
constexpr long kMostTwins = 64;

// Every twin shares this, and so is counted.
const std::shared_ptr<int>& twin_census() {
  struct Census {
    std::shared_ptr<int> token = std::make_shared<int>();
  };
  return immortal<Census>().token;
}

// Collective. Says whether any rank wants the twin, and there is one.
bool have_twin_if_wanted(Communicator& comm, bool is_wanted) {
  DropInState& state = *comm.drop_in;
  constexpr unsigned kWants = 1;
  constexpr unsigned kHasTooMany = 2;
  const unsigned any =
      bits_of_any(comm, (is_wanted ? kWants : 0) | (twin_census().use_count() > kMostTwins ? kHasTooMany : 0));
  if (any == kWants && state.fast_twin == nullptr) {
    state.fast_twin = make_hidden_twin(comm);
    state.counted = twin_census();
    collectives::prepare_for_collectives(*state.fast_twin);
  }
  return (any & kWants) != 0 && state.fast_twin != nullptr;
}

// Agreeing inside a non-blocking call would hang legal programs, so those are all ours or all MPI's.
bool agree(Communicator& comm, const CollectiveShape& shape, bool wants_twin) {
  if (!has_fast_algorithm(comm, shape)) return false;
  if (shape.form == GPUFERRY_FORM_BLOCKING) return have_twin_if_wanted(comm, wants_twin);
  return comm.drop_in->fast_twin != nullptr && world().mode == Mode::everywhere;
}

}  // namespace

void prepare_collectives(Communicator& comm) {
  if (world().mode == Mode::everywhere && comm.drop_in->has_all_ranks && comm.size() > 1)
    have_twin_if_wanted(comm, true);
}

bool joins_collective(Communicator& comm, const CollectiveShape& shape) {
  advance_background_work();
  return comm.drop_in->has_agreed = agree(comm, shape, false);
}

Communicator* twin_for(Communicator& comm, const CollectiveShape& shape) {
  advance_background_work();
  const bool is_ours = std::exchange(comm.drop_in->has_agreed, false) || agree(comm, shape, true);
  return is_ours ? comm.drop_in->fast_twin.get() : nullptr;
}

}  // namespace gpuferry::drop_in
