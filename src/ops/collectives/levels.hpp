// A fast communicator that spans nodes, as two levels: within each node, and between the nodes.
#pragma once

#include <vector>

#include "ops/collectives/owned_comm.hpp"
#include "protocols/reduction/team.hpp"

namespace gpuferry {

// The ranks that have one place in their nodes. Streams may have work for it after the communicator is gone.
struct Column {
  collectives::OwnedComm data;
  collectives::OwnedComm calls;  // for what the ranks say ahead of the data; null without helpers that may call MPI
  Line line;                     // of the tasks that use `data`
};

struct Levels {
  struct Position {
    int node;
    int in_node;
  };

  // Collective, and it blocks. The channel outlives this.
  explicit Levels(Channel& channel);

  // Those that the collectives of a communicator share, unless they are persistent. The first call makes them.
  static const std::shared_ptr<Levels>& of(const Communicator& fast);

  // Where the nodes differ in size, or have one rank each, or more than a team can have, each rank counts as a node.
  // Such levels serve only streams, so they exist only with helpers that may call MPI. The rest needs them to exist.
  bool exist() const { return column != nullptr; }
  bool are_flat() const { return node_size == 1; }

  int nodes() const { return ranks / node_size; }
  bool has_consecutive_ranks() const { return positions.empty(); }
  Position position_of(int rank) const {
    return has_consecutive_ranks() ? Position{rank / node_size, rank % node_size}
                                   : positions[static_cast<size_t>(rank)];
  }

  int ranks;
  int node_size = 0;
  std::vector<Position> positions;  // of each rank, but only where the ranks of a node are not consecutive
  std::optional<Team> team;         // none if they are flat
  std::shared_ptr<Column> column;
  Line line;  // of the collectives, since all ranks must use both levels in one order
};

}  // namespace gpuferry
