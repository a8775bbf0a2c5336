#include "ops/collectives/wire.hpp"

#include <algorithm>

#include "layout/cpu_copy.hpp"
#include "ops/collectives/op_check.hpp"
#include "support/ipc_cache.hpp"
#include "support/quirks.hpp"

namespace gpuferry::collectives {
namespace {

constexpr int64_t kOwnCopyBytes = int64_t{1} << 20;
constexpr int64_t kAlignment = 64;

// From which size on a rank's block for itself is copied within the device. That takes a kernel, which is free where
// the packing needs one anyway.
int64_t own_apart_from(const Plan& plan, const Use& use) {
  if (plan.is_in_place || use.own < 0) return INT64_MAX;
  return use.form == Form::typed || !Datatype::of(use.argument.type, use.names->one.type).is_basic() ? 0
                                                                                                     : kOwnCopyBytes;
}

// What MPI is told that the data consists of.
const Datatype& unit_of(const Use& use, const Datatype& type) {
  return use.unit != nullptr ? *use.unit : element_of(type);
}

int64_t units_in(const Use& use, const Datatype& type) {
  const Datatype& unit = unit_of(use, type);
  if (&unit == &type) return 1;
  return type.size() == 0 ? 0 : type.size() / unit.size();
}

// An op computes on the layout that it knows, and a peer that uses plain MPI may cut an Allgatherv by its extent.
bool needs_own_layout(const Plan& plan, const Use& use, const Datatype& type) {
  const Datatype& unit = unit_of(use, type);
  if (plan.is_reduction()) return !unit.is_basic() && !plan.half;
  if (plan.kind != Kind::allgatherv || use.form != Form::varying || unit.extent() == unit.size()) return false;
  if (!has_quirk(Quirk::allgatherv_cuts_by_extent) || unit.is_misread_by_mpi()) return false;
  for (int block = 0; block < use.blocks; ++block) {
    if (use.count_of(block) > 1 || units_in(use, type) > 1) return true;
  }
  return false;
}

// What MPI is given in place of one element of a type.
struct Units {
  MPI_Datatype type;
  int64_t count;
};

// The datatype must last as long as the operation, though the program may free it.
Units dense_units(Plan& plan, const Use& use, const Datatype& type) {
  const Datatype& unit = unit_of(use, type);
  if (unit.size() == 0 || unit.is_basic()) return {unit.handle(), units_in(use, type)};
  plan.kept.push_back(unit.shared_from_this());
  return {unit.dense(), units_in(use, type)};
}

int64_t first_byte_of(const Datatype& type) {
  return type.is_basic() || type.size() == 0 ? 0 : static_cast<int64_t>(type.layout()->side(nullptr, 1).origin);
}

}  // namespace

bool Copies::packs() const {
  return std::any_of(pairs_.begin(), pairs_.end(), [](const Pair& pair) { return reads(pair.flow); });
}

bool Copies::unpacks() const {
  return std::any_of(pairs_.begin(), pairs_.end(), [](const Pair& pair) { return writes(pair.flow); });
}

Piece Copies::piece_of(const Pair& pair, Flow direction) {
  Device* const device = pair.user.device();
  const Side user = pair.user.side();
  const Side copy = device != nullptr ? pair.copy.side_on(*device) : pair.copy.host_side();
  return direction == Flow::read ? Piece{user, copy, 0, pair.user.bytes} : Piece{copy, user, 0, pair.user.bytes};
}

SharedFence Copies::move(const Pair& pair, Flow direction, Batch& batch) const {
  if (Device* device = pair.user.device()) return batch.add(*device, piece_of(pair, direction), memory_.link());
  copy_on_cpu(piece_of(pair, direction));
  return nullptr;
}

bool Copies::move_alone(Flow direction, const ProgramStream& stream) const {
  const bool is_out = direction == Flow::read;
  if (pairs_.size() != 1 || pairs_[0].user.device() == nullptr || !(is_out ? packs() : unpacks())) return false;
  Batch::run_alone(*pairs_[0].user.device(), piece_of(pairs_[0], direction), memory_.link(),
                   is_out ? Lane::out : Lane::in, stream);
  return true;
}

void Copies::pack(Batch& batch) const {
  for (const Pair& pair : pairs_) {
    if (reads(pair.flow)) move(pair, Flow::read, batch);
  }
}

SharedFence Copies::unpack(Batch& batch) const {
  SharedFence done;
  for (const Pair& pair : pairs_) {
    if (writes(pair.flow)) done = move(pair, Flow::write, batch);
  }
  return done;
}

Wire::Wire(const Settings& settings, gpuferry_operation operation, const Plan& plan, Use& use)
    : use_(use),
      operand_(use, own_apart_from(plan, use)),
      type_(use.form == Form::typed ? nullptr : &Datatype::of(use.argument.type, use.names->one.type)),
      keeps_layout_(type_ != nullptr && needs_own_layout(plan, use, *type_)),
      route_{} {
  const auto& spans = operand_.spans();
  const bool has_view =
      std::any_of(spans.begin(), spans.end(), [](const Operand::Span& span) { return span.type->view_element(); });
  // In place, a reduce_scatter reads more than it writes, and an MPI may take only the latter from the device.
  const bool needs_cpu =
      keeps_layout_ || plan.half || use.result_count >= 0 || (plan.is_reduction() && !is_built_in(plan.op));
  const bool needs_no_gaps = has_view || !operand_.is_of_one_kind() || use.handling != Handling::as_given;
  const Need need = needs_cpu ? Need::host_memory : needs_no_gaps ? Need::no_gaps : Need::nothing;
  const bool needs_copy = use.handling == Handling::copy && !spans.empty();
  // Other collectives copy a rank's own block without a message.
  const bool may_come_from_self =
      writes(use.flow) && std::find(use.neighbors.begin(), use.neighbors.end(), plan.rank) != use.neighbors.end();
  route_ = route_for(settings, operation, operand_.place(), is_dense() && !needs_copy, operand_.bytes(),
                     {need, plan.pattern == Pattern::broadcast, may_come_from_self});
  if (use.handling != Handling::as_given && route_.backend == GPUFERRY_BACKEND_PACKED && device() == nullptr) {
    route_.reason = "this MPI has a fault with the buffer as it is";
  }
  if (route_.backend != GPUFERRY_BACKEND_DIRECT) return;
  for (const Operand::Span& span : spans) {  // routing has seen to the first allocation only
    const Place& place = span.region.place;
    if (place.allocation.begin == operand_.place().allocation.begin) continue;
    refresh_ipc_cache(*place.module, reinterpret_cast<const void*>(place.allocation.begin));
  }
}

// Whether MPI can have the user's memory with a dense type.
bool Wire::is_dense() const {
  if (operand_.spans().empty()) return true;
  if (keeps_layout_ || (device() != nullptr && !operand_.is_of_one_kind())) return false;
  if (type_ == nullptr) {
    const auto& spans = operand_.spans();
    return std::all_of(spans.begin(), spans.end(), [](const Operand::Span& span) { return span.region.is_dense(); });
  }
  const bool is_single = use_.form == Form::uniform && use_.blocks == 1 && use_.uniform_count == 1;
  return type_->is_basic() || type_->layout()->is_dense(is_single ? 1 : 2);
}

const Region* Wire::own_block() const {
  const std::optional<size_t> own = operand_.own_span();
  return own && is_copy() && device() != nullptr ? &operand_.spans()[*own].region : nullptr;
}

// The spans follow each other in the order of their displacements, so that none of those grows. With the user's layout
// they stay where they are, since its elements may interleave.
void Wire::lay_out_copy() {
  const auto& spans = operand_.spans();
  starts_.reserve(spans.size() + 1);
  int64_t end = 0;
  for (const Operand::Span& span : spans) {
    if (type_ == nullptr) end = checked_add(end, -end & (kAlignment - 1));
    const bool needs_room = left_out_ != starts_.size() || use_.form == Form::uniform;
    if (keeps_layout_ && use_.form == Form::varying && span.type->extent() != 0) {
      end = checked_multiply(span.offset / span.type->extent(), span.type->size());
    }
    starts_.push_back(end);
    if (needs_room) end = checked_add(end, checked_multiply(span.count, span.type->size()));
  }
  starts_.push_back(end);
}

void Wire::describe(Plan& plan) {
  if (operand_.spans().empty()) plan.forget_buffer(use_);
  if (route_.backend == GPUFERRY_BACKEND_DIRECT && route_.is_as_given) return;
  if (is_copy()) lay_out_copy();
  type_ != nullptr ? describe_elements(plan, *type_) : describe_typed(plan);
}

void Wire::describe_elements(Plan& plan, const Datatype& type) {
  if (type.is_basic() && use_.unit == nullptr && !(is_copy() && use_.form == Form::varying)) return;
  Argument& argument = use_.argument;
  const auto [unit, units] =
      keeps_layout_ ? Units{unit_of(use_, type).handle(), units_in(use_, type)} : dense_units(plan, use_, type);
  argument.count = checked_multiply(argument.count, units);
  argument.type = unit;
  if (!is_copy() && !operand_.spans().empty()) argument.buffer = advanced(argument.buffer, first_byte_of(type));
  if (use_.entries == 0) return;

  auto* const counts = plan.new_array<MPI_Count>(use_.entries);
  for (int entry = 0; entry < use_.entries; ++entry) counts[entry] = checked_multiply(argument.counts[entry], units);
  argument.counts = counts;
  if (use_.form == Form::uniform) return;

  auto* const displacements = plan.new_array<MPI_Aint>(use_.blocks);
  for (int block = 0; block < use_.blocks; ++block) {
    const Operand::Position at = operand_.position_of(block);
    if (at.span == left_out_) counts[block] = 0;
    if (at.span == Operand::Position::kNowhere) continue;
    const int64_t first = is_copy() ? starts_[at.span] / type.size() + at.first : argument.displacements[block];
    displacements[block] = checked_multiply(first, units);
  }
  argument.displacements = displacements;
}

void Wire::describe_typed(Plan& plan) {
  auto* const counts = plan.new_array<MPI_Count>(use_.blocks);
  auto* const displacements = plan.new_array<MPI_Aint>(use_.blocks);
  auto* const types = plan.new_array<MPI_Datatype>(use_.blocks);
  // The displacements count from the first block, which is what a GPU-aware MPI may look at.
  std::optional<int64_t> origin;
  for (int block = 0; block < use_.blocks; ++block) {
    const Operand::Position at = operand_.position_of(block);
    types[block] = MPI_BYTE;
    if (at.span == Operand::Position::kNowhere || at.span == left_out_) continue;
    const Operand::Span& span = operand_.spans()[at.span];
    const Units units = dense_units(plan, use_, *span.type);
    counts[block] = checked_multiply(span.count, units.count);
    types[block] = units.type;
    displacements[block] = is_copy() ? starts_[at.span] : checked_add(span.offset, first_byte_of(*span.type));
    origin = std::min(origin.value_or(INT64_MAX), displacements[block]);
  }
  for (int block = 0; block < use_.blocks; ++block) {
    if (counts[block] != 0) displacements[block] -= *origin;
  }
  use_.argument = {
      advanced(use_.argument.buffer, origin.value_or(0)), 0, MPI_DATATYPE_NULL, counts, displacements, types};
}

// Where a span lies in a copy whose address is 0.
Region Wire::copy_of(size_t span) const {
  const Region& user = operand_.spans()[span].region;
  if (!keeps_layout_) return {advanced(nullptr, starts_[span]), user.count, user.bytes, nullptr, {}};
  const Datatype& unit = unit_of(use_, *type_);
  const int64_t offset = checked_multiply(starts_[span] / unit.size(), unit.extent());
  return {advanced(nullptr, offset), user.bytes / unit.size(), user.bytes, unit.layout(), {}};
}

Bounds Wire::bounds_of_copy() const {
  if (!keeps_layout_) return {0, std::max<int64_t>(starts_.back(), 1)};
  Bounds all{INT64_MAX, INT64_MIN};
  for (size_t span = 0; span < operand_.spans().size(); ++span) {
    const Region copy = copy_of(span);
    const Bounds bounds = copy.layout->bounds(copy.count);
    const auto offset = reinterpret_cast<intptr_t>(copy.base);
    all = {std::min(all.low, checked_add(offset, bounds.low)), std::max(all.high, checked_add(offset, bounds.high))};
  }
  return all;
}

Copies Wire::allocate() {
  Copies copies;
  if (!is_copy()) return copies;
  const Bounds room = bounds_of_copy();
  const int64_t low = room.low & -kAlignment;  // keeps the fields as aligned as their displacements are
  copies.memory_ = Scratch(device(), route_.backend, checked_subtract(room.high, low));
  tidy_pools_of(device());
  if (route_.backend == GPUFERRY_BACKEND_PACKED && copies.memory_.is_staged()) route_ = kShortOfGpuMemory;
  use_.argument.buffer = advanced(copies.memory_.data(), -low);

  const auto& spans = operand_.spans();
  copies.pairs_.reserve(spans.size());
  for (size_t index = 0; index < spans.size(); ++index) {
    if (spans[index].flow == Flow::none || index == left_out_) continue;
    const Region& user = spans[index].region;
    Region copy = copy_of(index);
    copy.base = advanced(use_.argument.buffer, reinterpret_cast<intptr_t>(copy.base));
    if (device() != nullptr) {  // uploads the tables now, so that nothing fails for lack of memory later
      if (!user.is_dense()) user.side();
      if (!copy.is_dense()) copy.side_on(*device());
    }
    copies.pairs_.push_back({user, std::move(copy), spans[index].flow});
  }
  return copies;
}

}  // namespace gpuferry::collectives
