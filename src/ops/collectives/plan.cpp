#include "ops/collectives/plan.hpp"

#include <algorithm>
#include <array>

#include "base/lifecycle.hpp"
#include "ops/collectives/topology.hpp"

namespace gpuferry::collectives {
namespace {

// The ranks on which an argument counts.
enum class Who : uint8_t {
  nobody,
  all,
  root,
  members,    // all that the root serves: itself too, but on an intercommunicator only the other group
  others,     // the same without the root
  not_first,  // all but rank 0
};

// What a buffer holds.
enum class Holds : uint8_t {
  one,         // `count` elements
  each,        // `count` elements for each peer
  varying,     // counts[peer] elements at a displacement
  typed,       // the same, with a type for each peer
  all_shares,  // the result's parts for all ranks of the group, end to end
  own_share,   // this rank's part of it
};

// What MPI_IN_PLACE means for the buffer that is left.
enum class InPlace : uint8_t {
  refused,
  own_stays,     // the root's own block is where it belongs
  own_is_sent,   // the rank's own block is read, and the others are written
  all_swapped,   // the other ranks' blocks are read, and then written
  input_is_here  // it holds what sendbuf would have held
};

struct SideRule {
  Who who;
  Holds holds;
};

struct Row {
  const char* name;
  Pattern pattern;
  SideRule send;
  SideRule receive;
  InPlace in_place;
};

constexpr auto kTable = [] {
  using enum Pattern;
  using enum Who;
  using enum Holds;
  using enum InPlace;
  // clang-format off
  return std::array{
      //  collective              pattern      reads from sendbuf  writes to recvbuf  in place
      Row{"barrier",              barrier,     {nobody, one},      {nobody, one},     refused},
      Row{"bcast",                broadcast,   {root, one},        {others, one},     refused},
      Row{"gather",               rooted,      {members, one},     {root, each},      own_stays},
      Row{"gatherv",              rooted,      {members, one},     {root, varying},   own_stays},
      Row{"scatter",              rooted,      {root, each},       {members, one},    own_stays},
      Row{"scatterv",             rooted,      {root, varying},    {members, one},    own_stays},
      Row{"allgather",            own_to_all,  {all, one},         {all, each},       own_is_sent},
      Row{"allgatherv",           own_to_all,  {all, one},         {all, varying},    own_is_sent},
      Row{"alltoall",             all_to_all,  {all, each},        {all, each},       all_swapped},
      Row{"alltoallv",            all_to_all,  {all, varying},     {all, varying},    all_swapped},
      Row{"alltoallw",            all_to_all,  {all, typed},       {all, typed},      all_swapped},
      Row{"neighbor_allgather",   neighbors,   {all, one},         {all, each},       refused},
      Row{"neighbor_allgatherv",  neighbors,   {all, one},         {all, varying},    refused},
      Row{"neighbor_alltoall",    neighbors,   {all, each},        {all, each},       refused},
      Row{"neighbor_alltoallv",   neighbors,   {all, varying},     {all, varying},    refused},
      Row{"neighbor_alltoallw",   neighbors,   {all, typed},       {all, typed},      refused},
      Row{"reduce",               reduction,   {members, one},     {root, one},       input_is_here},
      Row{"allreduce",            reduction,   {all, one},         {all, one},        input_is_here},
      Row{"reduce_scatter",       reduction,   {all, all_shares},  {all, own_share},  input_is_here},
      Row{"reduce_scatter_block", reduction,   {all, all_shares},  {all, own_share},  input_is_here},
      Row{"scan",                 reduction,   {all, one},         {all, one},        input_is_here},
      Row{"exscan",               reduction,   {all, one},         {not_first, one},  input_is_here},
  };
  // clang-format on
}();
static_assert(kTable.size() == static_cast<size_t>(Kind::exscan) + 1);

constexpr ArgumentNames kBroadcast{kOnlyBuffer, "", "", ""};
constexpr std::array kMoved{ArgumentNames{kSendBuffer, "sendcounts", "sdispls", "sendtypes"},
                            ArgumentNames{kReceiveBuffer, "recvcounts", "rdispls", "recvtypes"}};
constexpr std::array kReduced{ArgumentNames{{"sendbuf", "count", "type"}, "", "", ""},
                              ArgumentNames{{"recvbuf", "count", "type"}, "", "", ""}};
constexpr std::array kShared{ArgumentNames{{"sendbuf", "recvcount", "type"}, "recvcounts", "", ""},
                             ArgumentNames{{"recvbuf", "recvcount", "type"}, "recvcounts", "", ""}};

const ArgumentNames& names_of(const Row& row, Flow flow) {
  if (row.pattern == Pattern::broadcast) return kBroadcast;
  const auto& both = row.pattern != Pattern::reduction ? kMoved : row.send.holds == Holds::one ? kReduced : kShared;
  return both[flow == Flow::read ? 0 : 1];
}

template <class... Parts>
[[noreturn, gnu::cold]] void refuse(int mpi_class, const Parts&... cause) {
  throw Error(GPUFERRY_ERROR_ARGUMENT, concat(cause...), mpi_class);
}

// This rank's place in the call.
struct Seat {
  Seat(MPI_Comm comm, int given_root) : root(given_root) {
    check_mpi(MPI_Comm_test_inter(comm, &is_inter), "MPI_Comm_test_inter");
    check_mpi(MPI_Comm_rank(comm, &rank), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(comm, &size), "MPI_Comm_size");
    peers = size;
    if (is_inter != 0) check_mpi(MPI_Comm_remote_size(comm, &peers), "MPI_Comm_remote_size");
    const bool is_in_roots_group = is_inter != 0 && (root == MPI_ROOT || root == MPI_PROC_NULL);
    if (!is_in_roots_group && (root < 0 || root >= peers)) {
      refuse(MPI_ERR_ROOT, "root is ", root, ", but the ranks are 0 to ", peers - 1);
    }
  }

  bool is(Who who) const {
    switch (who) {
      case Who::all:
        return true;
      case Who::root:
        return root == (is_inter != 0 ? MPI_ROOT : rank);
      case Who::members:
        return root >= 0;
      case Who::others:
        return root >= 0 && !is(Who::root);
      case Who::not_first:
        return rank != 0;
      case Who::nobody:
        break;
    }
    return false;
  }

  int root;
  int is_inter = 0;
  int rank = 0;
  int size = 0;
  int peers = 0;
};

void check_counts(const Use& use, bool has_array) {
  const Argument& given = use.argument;
  if (!has_array && given.count < 0) refuse(MPI_ERR_COUNT, use.names->one.count, " is negative: ", given.count);
  if (use.entries == 0) return;
  if (given.counts.is_null()) refuse(MPI_ERR_ARG, use.names->counts, " is NULL");
  if (use.form != Form::uniform && given.displacements.is_null()) {
    refuse(MPI_ERR_ARG, use.names->displacements, " is NULL");
  }
  if (use.form == Form::typed && given.types == nullptr) refuse(MPI_ERR_ARG, use.names->types, " is NULL");
  for (int entry = 0; entry < use.entries; ++entry) {
    if (given.counts[entry] >= 0) continue;
    refuse(MPI_ERR_COUNT, use.names->counts, "[", entry, "] is negative: ", given.counts[entry]);
  }
}

int64_t shares_in(const Use& use, Holds holds, const Seat& seat) {
  const Argument& given = use.argument;
  if (holds == Holds::own_share) return use.entries == 0 ? given.count : given.counts[seat.rank];
  int64_t total = checked_multiply(given.count, seat.size);
  for (int entry = 0; entry < use.entries; ++entry) total = checked_add(total, given.counts[entry]);
  return total;
}

void describe(Use& use, Holds holds, Flow flow, const Plan& plan, const Seat& seat) {
  if (use.argument.buffer == MPI_IN_PLACE) {
    refuse(MPI_ERR_BUFFER, use.names->one.buffer, " is MPI_IN_PLACE, which ", plan.name, " does not allow here");
  }
  const bool is_shares = holds == Holds::all_shares || holds == Holds::own_share;
  const int peers = plan.pattern == Pattern::neighbors ? static_cast<int>(use.neighbors.size()) : seat.peers;
  use.form = holds == Holds::varying ? Form::varying : holds == Holds::typed ? Form::typed : Form::uniform;
  use.flow = use.own_flow = flow;
  use.blocks = holds == Holds::one || is_shares ? 1 : peers;
  use.entries = plan.kind == Kind::reduce_scatter ? seat.size : use.form != Form::uniform ? peers : 0;
  check_counts(use, use.form != Form::uniform || plan.kind == Kind::reduce_scatter);
  use.uniform_count = is_shares ? shares_in(use, holds, seat) : use.argument.count;
  if (holds == Holds::one && plan.pattern == Pattern::neighbors) use.is_for_all_neighbors = true;
  if (plan.pattern == Pattern::all_to_all && seat.is_inter == 0) use.own = seat.rank;
}

// MPI gets the count and the type as they came: some choose their algorithm by them, ignored or not.
void ignore(Use& use) {
  use.argument = {use.argument.buffer, std::clamp<MPI_Count>(use.argument.count, INT32_MIN, INT32_MAX),
                  use.argument.type};
}

void describe_in_place(Use& left, const SideRule& side, const Row& row, const Plan& plan, const Seat& seat) {
  if (row.in_place == InPlace::input_is_here) {
    describe(left, row.send.holds, seat.is(side.who) ? Flow::both : Flow::read, plan, seat);
    if (side.holds == Holds::own_share) left.result_count = shares_in(left, side.holds, seat);
    return;
  }
  const Flow flow = &left == &plan.send ? Flow::read : Flow::write;
  describe(left, side.holds, row.in_place == InPlace::all_swapped ? Flow::both : flow, plan, seat);
  left.own = seat.rank;
  left.own_flow = row.in_place == InPlace::own_is_sent ? Flow::read : Flow::none;
}

}  // namespace

Plan::Plan(const Call& call, MPI_Comm comm)
    : kind(call.kind),
      name(kTable[static_cast<size_t>(kind)].name),
      pattern(kTable[static_cast<size_t>(kind)].pattern),
      root(call.root),
      op(call.op),
      send{call.send},
      receive{call.receive} {
  if (kind == Kind::barrier) return;
  const Row& row = kTable[static_cast<size_t>(kind)];
  const Seat seat(comm, root);
  rank = seat.rank;
  size = seat.size;
  send.names = &names_of(row, Flow::read);
  receive.names = &names_of(row, Flow::write);
  if (pattern == Pattern::neighbors) is_cartesian = list_neighbors(comm, rank, receive.neighbors, send.neighbors);

  const bool scatters = row.receive.who == Who::members;
  Use& optional = scatters ? receive : send;
  const SideRule& left = scatters ? row.send : row.receive;
  is_in_place = optional.argument.buffer == MPI_IN_PLACE && row.in_place != InPlace::refused && seat.is_inter == 0 &&
                (left.who != Who::root || seat.is(Who::root));
  if (is_in_place) {
    ignore(optional);
    describe_in_place(scatters ? send : receive, left, row, *this, seat);
    return;
  }
  const auto settle = [&](Use& use, const SideRule& side, Flow flow) {
    if (seat.is(side.who)) return describe(use, side.holds, flow, *this, seat);
    ignore(use);
    forget_buffer(use);
  };
  settle(send, row.send, Flow::read);
  settle(receive, row.receive, Flow::write);
}

// MPICH refuses null, and the same address twice.
void Plan::forget_buffer(Use& use) const {
  static constexpr std::array<char, 2> kNothing{};
  use.argument.buffer = &kNothing[&use == &send ? 0 : 1];
}

}  // namespace gpuferry::collectives
