#include "ops/collectives/two_level_steps.hpp"

#include "layout/arithmetic.hpp"
#include "ops/collectives/operand.hpp"
#include "protocols/choice.hpp"
#include "support/quirks.hpp"

namespace gpuferry::collectives {
namespace {

using Range = Division::Range;
using Result = ReductionJob::Result;

int64_t divided_up(int64_t number, int64_t divisor) { return (number + divisor - 1) / divisor; }

// The longest of so many parts, which are multiples of `granule` and as equal as that allows.
int64_t longest_part(int64_t bytes, int64_t parts, int64_t granule) {
  return divided_up(divided_up(bytes, granule), parts) * granule;
}

// The first is the longest.
std::vector<Range> chunks_of(int64_t bytes, int64_t most, int64_t granule) {
  const int64_t longest = longest_part(bytes, divided_up(bytes, most), granule);
  std::vector<Range> chunks;
  for (int64_t first = 0; first < bytes; first += longest) chunks.push_back({first, std::min(longest, bytes - first)});
  return chunks;
}

std::vector<int64_t> starts_of_shares(Range chunk, int ranks, int64_t granule) {
  const int64_t longest = longest_part(chunk.bytes, ranks, granule);
  std::vector<int64_t> starts;
  for (int rank = 0; rank <= ranks; ++rank) starts.push_back(chunk.first + std::min(rank * longest, chunk.bytes));
  return starts;
}

int64_t share_of(const std::vector<int64_t>& starts, int rank) {
  return starts[static_cast<size_t>(rank) + 1] - starts[static_cast<size_t>(rank)];
}

char* address_of(const Region& dense) { return static_cast<char*>(const_cast<void*>(dense.base)); }

float* as_floats(char* address) { return reinterpret_cast<float*>(address); }

class TwoLevelSteps {
 public:
  TwoLevelSteps(const Communicator& comm, const Plan& plan, const WholeCall& call, const Levels& levels,
                bool is_for_streams);

  StepList take_list();

 private:
  Device* device() const { return buffers_.device(); }
  Scratch take_memory(Device* device, gpuferry_backend backend, int64_t bytes);
  // Memory that both buffers can be copied to and from. It is on their device, if they have one and that is wanted.
  Scratch scratch(int64_t bytes, bool wants_device = true);
  // Decides how MPI gets up to so many bytes of contiguous memory like this.
  void route(const Region& like, int64_t bytes);
  char* address_for_mpi(const Region& memory) const;

  void list_broadcast();
  void list_allgather();
  void list_reduction();
  void list_scan();
  void list_flat_reduction();

  // Each of these adds steps.
  void pack(const Region& from, Range range, char* to, Link link);
  void unpack(char* from, const Region& to, Range range, Link link);
  // Between `memory` and address_for_mpi().
  void stage_out(const Region& memory, Range range);
  void stage_in(const Region& memory);
  Crossing& cross(const Call& call, int64_t bytes);
  // In place, with the plan's op.
  Crossing& reduce_between(Kind kind, char* address, int64_t bytes);
  ReductionJob& within(Result result, const Region& input, const Region& output, std::vector<int64_t> starts = {});
  void put_before(const Region& earlier, const Region& terms);

  const Communicator& comm_;
  const Plan& plan_;
  const Levels& levels_;
  const bool is_for_streams_;
  const Levels::Position own_;
  const int node_size_;
  const int64_t bytes_;  // of the whole data

  StepList list_;
  WholeBuffers& buffers_ = list_.buffers;
  std::vector<Step>& steps_ = list_.steps;
  Arithmetic arithmetic_;  // within the node
  const MpiArithmetic for_mpi_;

  Scratch share_;      // what this rank takes to the other nodes
  Scratch chunks_;     // whole chunks, for an allgather and a scan
  Scratch converted_;  // where it widens: the share as floats, or for a scan a chunk as halves
  Route route_ = host_route(1);
  Scratch staged_;  // what MPI is given, if it cannot have the memory itself
  Device* device_for_mpi_ = nullptr;
  Semaphore* semaphore_ = nullptr;
};

CpuWork widening(Half half, char* halves, char* floats, int64_t count) {
  return [=] { widen(half, halves, as_floats(floats), count); };
}

CpuWork narrowing(Half half, char* floats, char* halves, int64_t count) {
  return [=] { narrow(half, as_floats(floats), halves, count); };
}

TwoLevelSteps::TwoLevelSteps(const Communicator& comm, const Plan& plan, const WholeCall& call, const Levels& levels,
                             bool is_for_streams)
    : comm_(comm),
      plan_(plan),
      levels_(levels),
      is_for_streams_(is_for_streams),
      own_(levels.position_of(plan.rank)),
      node_size_(levels.node_size),
      bytes_(call.bytes),
      arithmetic_(call.arithmetic),
      for_mpi_(call.for_mpi) {
  list_.kept = call.kept;
  if (!plan.failure) buffers_ = call.buffers;
  if (plan.kind == Kind::bcast) {
    list_broadcast();
  } else if (plan.kind == Kind::allgather) {
    list_allgather();
  } else if (levels.are_flat()) {
    list_flat_reduction();
  } else if (plan.kind == Kind::scan || plan.kind == Kind::exscan) {
    list_scan();
  } else {
    list_reduction();
  }
  tidy_pools_of(nullptr);
}

StepList TwoLevelSteps::take_list() {
  for (Scratch* each : {&share_, &chunks_, &converted_, &staged_}) list_.memory.push_back(std::move(*each));
  return std::move(list_);
}

Scratch TwoLevelSteps::take_memory(Device* device, gpuferry_backend backend, int64_t bytes) {
  list_.memory_bytes += bytes;
  return {device, backend, bytes};
}

Scratch TwoLevelSteps::scratch(int64_t bytes, bool wants_device) {
  const bool is_on_device = wants_device && buffers_.only_device() == device();
  return take_memory(device(), is_on_device ? GPUFERRY_BACKEND_PACKED : GPUFERRY_BACKEND_STAGED, bytes);
}

void TwoLevelSteps::route(const Region& like, int64_t bytes) {
  const bool needs_cpu = plan_.is_reduction() && (for_mpi_.widens || for_mpi_.op != plan_.op);
  route_ = route_for(comm_.settings, operation_of(plan_), like.place, true, bytes,
                     {needs_cpu ? Need::host_memory : Need::nothing, plan_.kind == Kind::bcast});
  if (is_for_streams_ && like.device() != nullptr && route_.backend != GPUFERRY_BACKEND_STAGED)
    route_ = {GPUFERRY_BACKEND_STAGED, kReasonOfStreams};
  device_for_mpi_ = like.device();
  if (route_.backend != GPUFERRY_BACKEND_PACKED && route_.backend != GPUFERRY_BACKEND_STAGED) return;
  staged_ = take_memory(like.device(), route_.backend, bytes);
  device_for_mpi_ = staged_.device();
}

char* TwoLevelSteps::address_for_mpi(const Region& memory) const {
  return staged_.data() != nullptr ? staged_.data() : address_of(memory);
}

// The ranks at the root's place in their nodes take it between the nodes, and each gives it to its node.
void TwoLevelSteps::list_broadcast() {
  const bool is_root = plan_.rank == plan_.root;
  const Region& data = is_root ? buffers_.input : buffers_.output;
  const Levels::Position root = levels_.position_of(plan_.root);
  const bool carries = own_.in_node == root.in_node;
  const std::vector<Range> chunks = chunks_of(bytes_, kMostChunkBytes, granule_of(Element::u8));
  if (carries && !data.is_dense()) share_ = scratch(chunks[0].bytes);
  if (carries) route(data.is_dense() ? data : share_.region(0, 0), chunks[0].bytes);
  for (const Range chunk : chunks) {
    Region carried{nullptr, 0, 0, nullptr, data.place};
    if (carries) {
      carried = data.is_dense()
                    ? Region{advanced(data.base, chunk.first), chunk.bytes, chunk.bytes, nullptr, data.place}
                    : share_.region(0, chunk.bytes);
      if (is_root && !data.is_dense()) pack(data, chunk, share_.data(), share_.link());
      if (is_root) stage_out(carried, {0, chunk.bytes});
      const Argument all{address_for_mpi(carried), chunk.bytes, MPI_BYTE};
      cross({Kind::bcast, all, all, root.node}, chunk.bytes);
      if (!is_root) stage_in(carried);
    }
    if (levels_.are_flat()) {
      if (!is_root && !data.is_dense()) unpack(share_.data(), data, chunk, share_.link());
      continue;
    }
    std::vector<int64_t> starts(static_cast<size_t>(root.in_node) + 1, chunk.first);
    starts.resize(static_cast<size_t>(node_size_) + 1, chunk.first + chunk.bytes);
    within(Result::gathered, carried, buffers_.output, std::move(starts)).is_in_place = data.is_dense();
  }
}

// A chunk has a piece of every rank's block. They are gathered in rows, one for each place in a node.
void TwoLevelSteps::list_allgather() {
  const int64_t block = bytes_ / plan_.size;
  const std::vector<Range> pieces = chunks_of(block, divided_up(kMostChunkBytes, plan_.size), 1);
  chunks_ = scratch(pieces[0].bytes * plan_.size);
  route(chunks_.region(0, 0), pieces[0].bytes * levels_.nodes());
  for (const Range piece : pieces) {
    const int64_t row_bytes = piece.bytes * levels_.nodes();
    const Region all = chunks_.region(0, row_bytes * node_size_);
    const Region row = chunks_.region(own_.in_node * row_bytes, row_bytes);
    const Range own{own_.node * piece.bytes, piece.bytes};
    pack(plan_.is_in_place ? buffers_.output : buffers_.input,
         {(plan_.is_in_place ? plan_.rank * block : 0) + piece.first, piece.bytes}, address_of(row) + own.first,
         chunks_.link());
    stage_out(row, own);
    cross({Kind::allgather, {MPI_IN_PLACE}, {address_for_mpi(row), piece.bytes, MPI_BYTE}}, row_bytes);
    stage_in(row);
    if (!levels_.are_flat())
      within(Result::gathered, row, all, starts_of_shares({0, all.bytes}, node_size_, row_bytes)).is_in_place = true;
    Copying delivery{Lane::in, buffers_.output, chunks_.link(), {}};
    for (int rank = 0; rank < plan_.size; ++rank) {
      const auto [node, in_node] = levels_.position_of(rank);
      delivery.parts.push_back(
          {{rank * block + piece.first, piece.bytes}, chunks_.data() + in_node * row_bytes + node * piece.bytes});
    }
    steps_.emplace_back(std::move(delivery));
  }
}

// Each rank takes a share of its node's result to the other nodes, and the node then puts the shares together.
void TwoLevelSteps::list_reduction() {
  const int64_t granule = granule_of(arithmetic_.element);
  const std::vector<Range> chunks = chunks_of(bytes_, kMostChunkBytes, granule);
  const int64_t longest = longest_part(chunks[0].bytes, node_size_, granule);
  share_ = scratch(longest);
  route(share_.region(0, 0), longest);
  if (for_mpi_.widens) converted_ = scratch(2 * longest, false);
  const Kind kind = plan_.kind == Kind::reduce ? Kind::reduce : Kind::allreduce;
  for (const Range chunk : chunks) {
    const std::vector<int64_t> starts = starts_of_shares(chunk, node_size_, granule);
    const Region share = share_.region(0, share_of(starts, own_.in_node));
    const Region partial = for_mpi_.widens ? converted_.region(0, 2 * share.bytes) : share;
    within(Result::share, buffers_.input, partial, starts).widens = for_mpi_.widens;
    if (!for_mpi_.widens) stage_out(share, {0, share.bytes});
    Crossing& crossing =
        reduce_between(kind, for_mpi_.widens ? converted_.data() : address_for_mpi(share), partial.bytes);
    if (kind == Kind::reduce && own_.node != levels_.position_of(plan_.root).node) continue;
    if (for_mpi_.widens)
      crossing.afterwards = narrowing(plan_.half.value(), converted_.data(), address_for_mpi(share), share.bytes / 2);
    stage_in(share);
    within(Result::gathered, share, buffers_.output, starts).output_start = buffers_.output_start;
  }
}

// The nodes' totals are scanned in shares. The first rank of a node puts the total of the earlier nodes before its own
// terms, and the node then scans by itself. That rank of an exscan has its result already.
void TwoLevelSteps::list_scan() {
  const int64_t granule = granule_of(arithmetic_.element);
  const std::vector<Range> chunks = chunks_of(bytes_, kMostChunkBytes / (for_mpi_.widens ? 2 : 1), granule);
  const int64_t longest = longest_part(chunks[0].bytes * (for_mpi_.widens ? 2 : 1), 1, granule);
  if (for_mpi_.widens) {
    arithmetic_.element = Element::f32;
    converted_ = scratch(chunks[0].bytes, false);
  } else if (device() != nullptr) {
    semaphore_ = comm_.channel->node().semaphores_of(*device()).reductions;
  }
  chunks_ = scratch(2 * longest, semaphore_ != nullptr);
  share_ = scratch(longest_part(longest, node_size_, granule), semaphore_ != nullptr);
  route(share_.region(0, 0), longest_part(longest, node_size_, granule));
  const bool is_first = own_.in_node == 0;
  const bool is_inclusive = plan_.kind == Kind::scan;
  for (const Range chunk : chunks) {
    const Region terms = chunks_.region(0, chunk.bytes * (for_mpi_.widens ? 2 : 1));
    const Region result = chunks_.region(longest, terms.bytes);
    const Scratch& packed = for_mpi_.widens ? converted_ : chunks_;
    pack(buffers_.input, chunk, packed.data(), packed.link());
    if (for_mpi_.widens)
      steps_.emplace_back(widening(plan_.half.value(), converted_.data(), chunks_.data(), chunk.bytes / 2));

    const std::vector<int64_t> starts = starts_of_shares({0, terms.bytes}, node_size_, granule);
    const Region share = share_.region(0, share_of(starts, own_.in_node));
    within(Result::share, terms, share, starts);
    stage_out(share, {0, share.bytes});
    reduce_between(Kind::exscan, address_for_mpi(share), share.bytes);
    if (own_.node != 0) {
      stage_in(share);
      within(Result::gathered, share, is_first ? result : Region{}, starts);
      if (is_first) put_before(result, terms);
    }
    within(is_inclusive ? Result::prefix : Result::exclusive_prefix, terms,
           is_inclusive || !is_first ? result : Region{});

    if (buffers_.output.bytes == 0) continue;
    if (for_mpi_.widens)
      steps_.emplace_back(narrowing(plan_.half.value(), address_of(result), converted_.data(), result.bytes / 4));
    unpack(for_mpi_.widens ? converted_.data() : address_of(result), buffers_.output, chunk, packed.link());
  }
}

// With no ranks beside it in its node, a rank takes whole chunks through MPI.
void TwoLevelSteps::list_flat_reduction() {
  const std::vector<Range> chunks = chunks_of(bytes_, kMostChunkBytes, granule_of(arithmetic_.element));
  share_ = scratch(chunks[0].bytes);
  route(share_.region(0, 0), chunks[0].bytes);
  if (staged_.data() != nullptr) share_ = std::move(staged_);
  if (for_mpi_.widens) converted_ = scratch(2 * chunks[0].bytes, false);
  const bool scatters = rule_of(plan_.kind).receive.holds == Holds::own_share;
  const Kind kind = scatters ? Kind::allreduce : plan_.kind;
  const int64_t start = buffers_.output_start;
  for (const Range chunk : chunks) {
    pack(buffers_.input, chunk, share_.data(), share_.link());
    if (for_mpi_.widens) {
      Crossing& crossing = reduce_between(kind, converted_.data(), 2 * chunk.bytes);
      crossing.beforehand = widening(plan_.half.value(), share_.data(), converted_.data(), chunk.bytes / 2);
      crossing.afterwards = narrowing(plan_.half.value(), converted_.data(), share_.data(), chunk.bytes / 2);
    } else {
      reduce_between(kind, share_.data(), chunk.bytes);
    }
    const int64_t first = std::max(chunk.first, start);
    const int64_t end = std::min(chunk.first + chunk.bytes, start + buffers_.output.bytes);
    if (first < end)
      unpack(share_.data() + (first - chunk.first), buffers_.output, {first - start, end - first}, share_.link());
  }
}

void TwoLevelSteps::pack(const Region& from, Range range, char* to, Link link) {
  steps_.emplace_back(Copying{Lane::out, from, link, {{range, to}}});
}

void TwoLevelSteps::unpack(char* from, const Region& to, Range range, Link link) {
  steps_.emplace_back(Copying{Lane::in, to, link, {{range, from}}});
}

void TwoLevelSteps::stage_out(const Region& memory, Range range) {
  if (staged_.data() != nullptr) pack(memory, range, staged_.data() + range.first, staged_.link());
}

void TwoLevelSteps::stage_in(const Region& memory) {
  if (staged_.data() != nullptr) unpack(staged_.data(), memory, {0, memory.bytes}, staged_.link());
}

Crossing& TwoLevelSteps::cross(const Call& call, int64_t bytes) {
  const bool may_crash =
      call.kind == Kind::reduce && call.root != 0 && has_quirk(Quirk::reduce_in_place_off_root_zero_crashes);
  const Plan plan(call, Communicator::of(*levels_.column->data), may_crash ? GPUFERRY_FORM_NONBLOCKING : plan_.form);
  return std::get<Crossing>(steps_.emplace_back(Crossing{plan, device_for_mpi_, route_, bytes}));
}

Crossing& TwoLevelSteps::reduce_between(Kind kind, char* address, int64_t bytes) {
  const int root = kind == Kind::reduce ? levels_.position_of(plan_.root).node : own_.node;
  const Argument share{address, bytes / size_of(for_mpi_.type), for_mpi_.type};
  const Argument in_place{MPI_IN_PLACE, share.count, for_mpi_.type};
  return cross({kind, own_.node == root ? in_place : share, share, root, for_mpi_.op}, bytes);
}

ReductionJob& TwoLevelSteps::within(Result result, const Region& input, const Region& output,
                                    std::vector<int64_t> starts) {
  return std::get<ReductionJob>(steps_.emplace_back(ReductionJob{
      .arithmetic = arithmetic_, .result = result, .input = input, .output = output, .starts = std::move(starts)}));
}

void TwoLevelSteps::put_before(const Region& earlier, const Region& terms) {
  Combination combination{arithmetic_, 2, terms.bytes, address_of(terms)};
  combination.from[0] = address_of(earlier);
  combination.from[1] = address_of(terms);
  if (terms.device() != nullptr) {
    steps_.emplace_back(OwnCombination{terms.device(), semaphore_, combination});
  } else {
    steps_.emplace_back([combination] { combine_on_cpu(combination); });
  }
}

}  // namespace

StepList list_steps(const Communicator& comm, const Plan& plan, const WholeCall& call, const Levels& levels,
                    bool is_for_streams) {
  return TwoLevelSteps(comm, plan, call, levels, is_for_streams).take_list();
}

}  // namespace gpuferry::collectives
