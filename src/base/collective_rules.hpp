// The rules of each collective: who uses which buffer, and what it holds. They have no state, so the bindings and the
// drop-in library read them too.
#pragma once

#include <gpuferry/arrays.h>

#include <array>
#include <cstdint>

namespace gpuferry::collectives {

// With the values of gpuferry_collective.
enum class Kind : uint8_t {
  barrier,
  bcast,
  gather,
  gatherv,
  scatter,
  scatterv,
  allgather,
  allgatherv,
  alltoall,
  alltoallv,
  alltoallw,
  neighbor_allgather,
  neighbor_allgatherv,
  neighbor_alltoall,
  neighbor_alltoallv,
  neighbor_alltoallw,
  reduce,
  allreduce,
  reduce_scatter,
  reduce_scatter_block,
  scan,
  exscan,
};

enum class Pattern : uint8_t { barrier, broadcast, rooted, own_to_all, all_to_all, neighbors, reduction };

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

struct BufferRule {
  Who who;
  Holds holds;

  constexpr bool has_lists() const { return holds == Holds::varying || holds == Holds::typed; }
};

struct Rule {
  const char* name;
  Pattern pattern;
  BufferRule send;
  BufferRule receive;
  InPlace in_place;

  constexpr bool has_root() const { return send.who == Who::root || receive.who == Who::root; }
  constexpr bool has_op() const { return pattern == Pattern::reduction; }
  // In a call that scatters, recvbuf may be MPI_IN_PLACE, and not sendbuf.
  constexpr bool scatters() const { return receive.who == Who::members; }
};

inline constexpr auto kRules = [] {
  using enum Pattern;
  using enum Who;
  using enum Holds;
  using enum InPlace;
  // clang-format off
  return std::array{
      //   collective              pattern      reads from sendbuf  writes to recvbuf  in place
      Rule{"barrier",              barrier,     {nobody, one},      {nobody, one},     refused},
      Rule{"bcast",                broadcast,   {root, one},        {others, one},     refused},
      Rule{"gather",               rooted,      {members, one},     {root, each},      own_stays},
      Rule{"gatherv",              rooted,      {members, one},     {root, varying},   own_stays},
      Rule{"scatter",              rooted,      {root, each},       {members, one},    own_stays},
      Rule{"scatterv",             rooted,      {root, varying},    {members, one},    own_stays},
      Rule{"allgather",            own_to_all,  {all, one},         {all, each},       own_is_sent},
      Rule{"allgatherv",           own_to_all,  {all, one},         {all, varying},    own_is_sent},
      Rule{"alltoall",             all_to_all,  {all, each},        {all, each},       all_swapped},
      Rule{"alltoallv",            all_to_all,  {all, varying},     {all, varying},    all_swapped},
      Rule{"alltoallw",            all_to_all,  {all, typed},       {all, typed},      all_swapped},
      Rule{"neighbor_allgather",   neighbors,   {all, one},         {all, each},       refused},
      Rule{"neighbor_allgatherv",  neighbors,   {all, one},         {all, varying},    refused},
      Rule{"neighbor_alltoall",    neighbors,   {all, each},        {all, each},       refused},
      Rule{"neighbor_alltoallv",   neighbors,   {all, varying},     {all, varying},    refused},
      Rule{"neighbor_alltoallw",   neighbors,   {all, typed},       {all, typed},      refused},
      Rule{"reduce",               reduction,   {members, one},     {root, one},       input_is_here},
      Rule{"allreduce",            reduction,   {all, one},         {all, one},        input_is_here},
      Rule{"reduce_scatter",       reduction,   {all, all_shares},  {all, own_share},  input_is_here},
      Rule{"reduce_scatter_block", reduction,   {all, all_shares},  {all, own_share},  input_is_here},
      Rule{"scan",                 reduction,   {all, one},         {all, one},        input_is_here},
      Rule{"exscan",               reduction,   {all, one},         {not_first, one},  input_is_here},
  };
  // clang-format on
}();
static_assert(kRules.size() == GPUFERRY_COLLECTIVE_EXSCAN + 1 &&
              kRules.size() == static_cast<size_t>(Kind::exscan) + 1);

constexpr const Rule& rule_of(Kind kind) { return kRules[static_cast<size_t>(kind)]; }

// Whether the process of `rank`, which was given `root`, is among `who`.
constexpr bool is_among(Who who, int rank, int root, bool is_inter) {
  const bool is_root = root == (is_inter ? MPI_ROOT : rank);
  switch (who) {
    case Who::all:
      return true;
    case Who::root:
      return is_root;
    case Who::members:
      return root >= 0;
    case Who::others:
      return root >= 0 && !is_root;
    case Who::not_first:
      return rank != 0;
    case Who::nobody:
      break;
  }
  return false;
}

}  // namespace gpuferry::collectives
