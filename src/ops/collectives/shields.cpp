#include "ops/collectives/shields.hpp"

#include "backends/fragile_types.hpp"
#include "base/lifecycle.hpp"
#include "ops/collectives/op_check.hpp"
#include "ops/collectives/operand.hpp"
#include "ops/collectives/own_ops.hpp"
#include "ops/collectives/unsigned_order.hpp"
#include "support/quirks.hpp"

namespace gpuferry::collectives {
namespace {

struct TrueBounds {
  MPI_Count lower = 0;
  MPI_Count span = 0;
};

TrueBounds true_bounds_of(MPI_Datatype type) {
  TrueBounds bounds;
  check_mpi(MPI_Type_get_true_extent_x(type, &bounds.lower, &bounds.span), "MPI_Type_get_true_extent_x");
  return bounds;
}

const Datatype& element_in(const Use& use) { return element_of(Datatype::of(use.argument.type, use.names->one.type)); }

// Whether a block with data has a derived element that passes `test`. A null type is refused later, in its turn.
template <class Test>
bool has_derived_type(const Use& use, Test test) {
  const bool is_typed = use.form == Form::typed;
  for (int block = 0; use.is_used() && block < (is_typed ? use.blocks : 1); ++block) {
    if ((is_typed && use.count_of(block) == 0) || use.type_of(block) == MPI_DATATYPE_NULL) continue;
    const Datatype& type = Datatype::of(use.type_of(block), is_typed ? use.names->types : use.names->one.type);
    if (!element_of(type).is_basic() && test(element_of(type))) return true;
  }
  return false;
}

bool has_misread_type(const Use& use) {
  return has_quirk(Quirk::inner_negative_extent_misplaces) &&
         has_derived_type(use, [](const Datatype& type) { return type.is_misread_by_mpi(); });
}

bool is_one_run(const Datatype& type) { return true_bounds_of(type.handle()).span == type.size(); }

void give_no_gaps(Use& use) { use.handling = std::max(use.handling, Handling::no_gaps); }

void give_as(Use& use, const Datatype& unit) {
  if (!use.is_used()) return;
  give_no_gaps(use);
  use.unit = &unit;
}

void give_as_bytes(Use& use) { give_as(use, Datatype::of(MPI_BYTE, "a byte")); }

// The call then sends a copy of its receive buffer, which is the same to the other ranks.
void leave_place(Plan& plan) {
  Use& in = plan.receive;
  if (in.own >= 0) {
    auto* const counts = plan.new_array<MPI_Count>(in.entries);
    for (int entry = 0; entry < in.entries; ++entry) counts[entry] = entry == in.own ? 0 : in.argument.counts[entry];
    in.argument.counts = counts;
    in.own = -1;
  }
  plan.is_in_place = false;
  plan.send = in;
  plan.send.flow = Flow::read;
  plan.send.handling = Handling::copy;
  in.flow = Flow::write;
}

bool skips_a_peer(const Use& use) {
  for (int block = 0; block < use.entries; ++block) {
    if (block != use.own && use.count_of(block) == 0) return true;
  }
  return false;
}

void shield_all_to_all_in_place(Plan& plan, Mode mode) {
  if (mode != Mode::blocking && has_quirk(Quirk::ialltoallw_in_place_with_zero_counts) && skips_a_peer(plan.receive)) {
    return leave_place(plan);
  }
  // MPI sends the packed bytes in any case.
  const bool mixes_types =
      plan.kind == Kind::alltoallw && mode != Mode::blocking && has_quirk(Quirk::ialltoallw_in_place_mixes_types);
  if (mixes_types || has_derived_type(plan.receive, is_fragile_to_copy)) give_as_bytes(plan.receive);
}

// A peer that uses plain MPI has the same fault if it is sent bytes. So on an ordinary communicator an allgather or a
// broadcast, which pass on what they have received, keep their types: those agree with that peer's.
void shield_long_records(Plan& plan, Peers peers) {
  const bool passes_on = plan.pattern == Pattern::own_to_all || plan.pattern == Pattern::broadcast;
  if ((passes_on && peers == Peers::any) || !has_quirk(Quirk::long_struct_with_gaps_truncates)) return;
  const Use& in = plan.receive;
  const auto is_fragile = [&](const Datatype& element) {
    int64_t bytes = 0;
    for (int block = 0; block < in.blocks; ++block) {
      if (in.count_of(block) == 0) continue;
      const Datatype& type = Datatype::of(in.type_of(block), in.names->types);
      bytes = checked_add(bytes, checked_multiply(in.count_of(block), type.size()));
    }
    return is_fragile_to_receive(element, bytes);
  };
  if (has_derived_type(in, is_fragile)) give_as_bytes(plan.receive);
}

// These MPIs are right if all ranks count in one unit. A rank cannot see the others' types, and one that uses plain MPI
// keeps its own. So on an ordinary communicator the unit changes only where this rank's two types differ in size.
void shield_allgatherv(Plan& plan, Mode mode, Peers peers) {
  const bool chooses_by_size = mode == Mode::blocking && has_quirk(Quirk::allgatherv_chooses_by_type_size);
  if (!chooses_by_size && !has_quirk(Quirk::allgatherv_cuts_by_extent)) return;
  const Datatype& received = element_in(plan.receive);
  const Datatype& sent = plan.is_in_place ? received : element_in(plan.send);
  if (sent.size() == received.size() && (peers == Peers::any || received.is_basic())) return;
  const Signature* const basic = received.basic();
  const bool is_in_basics = basic != nullptr && sent.size() % basic->size == 0;
  const Datatype& unit = Datatype::of(is_in_basics ? basic->basic : MPI_BYTE, "a basic type");
  give_as(plan.send, unit);
  give_as(plan.receive, unit);
}

// MPICH chooses another algorithm for an op that is not built in, which a rank that uses plain MPI would not follow.
bool may_replace_op(Peers peers) { return peers == Peers::gpuferry || !has_quirk(Quirk::unsigned_compared_as_signed); }

void shield_reduction(Plan& plan, Mode mode, Peers peers) {
  if (!plan.data().is_used()) return;
  if (has_misread_type(plan.data())) {
    throw Error(GPUFERRY_ERROR_UNSUPPORTED,
                "type is built on one of negative extent, and this MPI would reduce the wrong bytes "
                "(inner_negative_extent_misplaces): describe the data with MPI_Type_create_hindexed",
                MPI_ERR_TYPE);
  }
  const Datatype& type = element_in(plan.data());
  if (may_replace_op(peers)) {
    if (mpi_miscomputes(plan.op, type)) use_integer_op(plan, type.size());
  } else if (!mend_unsigned_order(plan.op, type.handle())) {
    throw Error(GPUFERRY_ERROR_UNSUPPORTED,
                "this MPI compares unsigned integers as signed ones (unsigned_compared_as_signed): use a fast "
                "communicator, or an op of your own",
                MPI_ERR_OP);
  }
  if (plan.kind == Kind::reduce && plan.is_in_place && plan.root != 0 && mode == Mode::blocking &&
      has_quirk(Quirk::reduce_in_place_off_root_zero_crashes)) {
    leave_place(plan);
  }
}

// MPI holds no op but the one that it is given, so the program's can be called from another only while the call blocks.
void shield_lower_bound(Plan& plan) {
  const bool is_at_risk =
      has_quirk(Quirk::reduction_ignores_lower_bound) ||
      (plan.form == GPUFERRY_FORM_BLOCKING && has_quirk(Quirk::repeated_reduction_ignores_lower_bound));
  if (!plan.data().is_used() || is_built_in(plan.op) || !is_at_risk) return;
  const int64_t lower_bound = true_bounds_of(plan.data().argument.type).lower;
  if (lower_bound == 0 || plan.kind == Kind::scan || plan.kind == Kind::exscan) return;
  if (plan.form == GPUFERRY_FORM_BLOCKING) return remove_lower_bound(plan, lower_bound);
  if (plan.kind != Kind::reduce) return;
  throw Error(
      GPUFERRY_ERROR_UNSUPPORTED,
      concat("the data of type begins ", lower_bound, " bytes from its address, and this MPI would overrun its ",
             "heap (reduction_ignores_lower_bound): use the blocking call, or a type whose lower bound is 0"),
      MPI_ERR_TYPE);
}

// The one block is then at the buffer's address.
void remove_displacement(Plan& plan, Use& use) {
  Argument& argument = use.argument;
  if (use.entries != 1 || argument.counts[0] == 0) return;
  const int64_t unit = use.form == Form::typed ? 1 : extent_of(argument.type);
  argument.buffer = advanced(argument.buffer, checked_multiply(argument.displacements[0], unit));
  argument.displacements = plan.new_array<MPI_Aint>(1);
}

bool has_bytes(const Use& use) {
  return use.argument.count != 0 && Datatype::of(use.argument.type, use.names->one.type).size() != 0;
}

// Not for an empty broadcast, which MPICH 5 leaves out of its count of collectives. The root sends its one block to
// each rank of the other group. The rest of its own group take no part either way.
void broadcast_by_scatterv(Plan& plan) {
  plan.kind = Kind::scatterv;
  Use& out = plan.send;
  if (!out.is_used()) return;
  auto* const counts = plan.new_array<MPI_Count>(plan.peers);
  std::fill_n(counts, plan.peers, out.argument.count);
  out.argument = {out.argument.buffer, 0, out.argument.type, counts, plan.new_array<MPI_Aint>(plan.peers)};
  out.form = Form::varying;
  out.entries = plan.peers;
}

// A side with no neighbours has no blocks, so it may claim any size.
void equalize_blocks(Use& idle, const Use& other) {
  if (idle.blocks != 0 || idle.form != Form::uniform || other.form != Form::uniform) return;
  idle.argument.count = other.argument.count;
  idle.argument.type = other.argument.type;
}

}  // namespace

void shield_buffers(Plan& plan, Mode mode, Peers peers) {
  if (plan.is_reduction()) return shield_reduction(plan, mode, peers);
  if (plan.kind == Kind::allgatherv) shield_allgatherv(plan, mode, peers);
  shield_long_records(plan, peers);
  for (Use* use : {&plan.send, &plan.receive}) {
    if (has_misread_type(*use)) give_no_gaps(*use);
  }
  if (plan.pattern == Pattern::all_to_all && plan.is_in_place) shield_all_to_all_in_place(plan, mode);
  if (plan.pattern != Pattern::broadcast && has_quirk(Quirk::own_block_of_resized_type_is_cut) &&
      has_derived_type(plan.send,
                       [](const Datatype& type) { return type.extent() != type.size() && is_one_run(type); })) {
    give_no_gaps(plan.send);
  }
}

void shield_arguments(Plan& plan, Mode mode) {
  if (plan.is_reduction()) return shield_lower_bound(plan);
  if (plan.size == 1 && !plan.is_inter &&
      ((plan.kind == Kind::alltoallw && has_quirk(Quirk::alltoallw_alone_misplaces)) ||
       (plan.kind == Kind::allgatherv && has_quirk(Quirk::allgatherv_alone_misplaces)))) {
    remove_displacement(plan, plan.send);
    remove_displacement(plan, plan.receive);
  }
  if (plan.pattern == Pattern::neighbors && has_quirk(Quirk::neighbor_blocks_must_be_equal)) {
    equalize_blocks(plan.receive, plan.send);
    equalize_blocks(plan.send, plan.receive);
  }
  const int root_in_group = plan.root == MPI_ROOT ? plan.rank : plan.root;
  if (plan.kind == Kind::bcast && plan.is_inter && mode != Mode::blocking && root_in_group > 0 &&
      has_quirk(Quirk::ibcast_between_groups_ignores_root) &&
      has_bytes(plan.root == MPI_ROOT ? plan.send : plan.receive)) {
    broadcast_by_scatterv(plan);
  }
}

}  // namespace gpuferry::collectives
