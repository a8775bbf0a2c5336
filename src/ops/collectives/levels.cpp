#include "ops/collectives/levels.hpp"

#include <algorithm>
#include <map>

namespace gpuferry {
namespace {

// A node is known by its first rank.
std::vector<Levels::Position> positions_in(const Channel& channel, int first) {
  std::vector<int> firsts(static_cast<size_t>(channel.size));
  check_mpi(MPI_Allgather(&first, 1, MPI_INT, firsts.data(), 1, MPI_INT, channel.program.comm), "MPI_Allgather");
  std::vector<Levels::Position> positions;
  std::map<int, Levels::Position> next;
  for (const int node : firsts) {
    Levels::Position& position =
        next.try_emplace(node, Levels::Position{static_cast<int>(next.size()), 0}).first->second;
    positions.push_back(position);
    ++position.in_node;
  }
  return positions;
}

template <size_t kCount>
std::array<int, kCount> lowest_of_ranks(const Channel& channel, std::array<int, kCount> own) {
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, own.data(), kCount, MPI_INT, MPI_MIN, channel.program.comm), "MPI_Allreduce");
  return own;
}

// Collective: whether the nodes can be the lower level. It sets the size of a node and the positions.
bool find_equal_nodes(const Channel& channel, Levels& levels) {
  const std::vector<int> near = channel.near_ranks();
  const int size = levels.node_size = static_cast<int>(near.size());
  const bool is_block = size != 0 && near.front() % size == 0 && near.back() == near.front() + size - 1;
  const auto [least, negated_most, are_blocks] = lowest_of_ranks<3>(channel, {size, -size, is_block});
  if (least != -negated_most || least < 2 || least > kMostSources || least == channel.size) return false;
  if (are_blocks != 0) return true;
  levels.positions = positions_in(channel, near.front());
  const int node = levels.position_of(channel.rank).node;
  const bool fits = std::ranges::count(levels.positions, node, &Levels::Position::node) == size &&
                    std::ranges::all_of(near, [&](int rank) { return levels.position_of(rank).node == node; });
  return lowest_of_ranks<1>(channel, {fits})[0] != 0;
}

}  // namespace

Levels::Levels(Channel& channel) : ranks(channel.size) {
  advance_background_work();
  if (!find_equal_nodes(channel, *this)) {
    if (!channel.has_pipelines()) return;
    node_size = 1;
    positions.clear();
  }
  const Position own = position_of(channel.rank);
  MPI_Comm split = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split(channel.program.comm, own.in_node, own.node, &split), "MPI_Comm_split");
  column = std::make_shared<Column>();
  column->data.reset(new MPI_Comm(split));
  if (channel.has_pipelines()) column->calls = collectives::plain_twin_of(split);
  if (!are_flat()) team.emplace(channel);
}

const std::shared_ptr<Levels>& Levels::of(const Communicator& fast) {
  std::shared_ptr<Levels>& levels = fast.channel->levels;
  if (levels == nullptr) levels = std::make_shared<Levels>(*fast.channel);
  return levels;
}

}  // namespace gpuferry
