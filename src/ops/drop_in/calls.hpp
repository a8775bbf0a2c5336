// Plain MPI calls, as the drop-in library describes them to the core. It is plain data, which both libraries include.
#pragma once

#include <memory>
#include <utility>

#include "base/collective_rules.hpp"

namespace gpuferry::drop_in {

// What one of MPI's calls has come to. MPICH 5 returns MPI_SUCCESS from a call that has failed, once a handler of the
// program's has returned.
struct Outcome {
  int code;
  bool has_failed;

  int code_or(int if_hidden) const { return has_failed && code == MPI_SUCCESS ? if_hidden : code; }
};

// What becomes of the program's callbacks that MPI runs on one thread.
struct Callbacks {
  bool has_met_handler = false;
  bool drops_handlers = false;
  bool are_admitted = false;  // their MPI calls are the program's, though the thread is inside gpuferry

  Outcome observe(const auto& call) {
    const bool outer = std::exchange(has_met_handler, false);
    const int code = call();
    return {code, std::exchange(has_met_handler, outer) || code != MPI_SUCCESS};
  }

  // For a call from the core's own code, with no lock held and no watched request that it could free in the table.
  int admit_during(const auto& call) {
    are_admitted = true;
    const int code = call();
    are_admitted = false;
    return code;
  }
};

enum class WatchedAs : uint8_t { neither, receive, generalized };

// How a call makes a communicator.
struct Birth {
  enum class Kind : uint8_t {
    child,              // all ranks of `parent` make the call
    duplicate,          // the same, with the parent's ranks
    pending_duplicate,  // the same, and MPI may not be asked about it yet
    of_group,           // only its own ranks do
    between_groups,
  };

  Kind kind;
  MPI_Comm parent;
  MPI_Info hints = MPI_INFO_NULL;
  int tag = 0;
};

// What decides whether the ranks of a collective agree on its way.
struct CollectiveShape {
  // One block, where the call has one count. It may be one that MPI ignores on this rank.
  struct Amount {
    MPI_Count count;
    MPI_Datatype type;
  };

  collectives::Kind kind;
  gpuferry_form form;
  int root;
  Amount sent;
  Amount received;
};

struct HostReceiveArguments {
  void* buffer;
  MPI_Count count;
  MPI_Datatype type;
  int source;
  int tag;
  std::shared_ptr<const void> keeps_type{};
};

// Any of the eight waits and tests. What a call does not have is null, and the rest is valid.
struct Completion {
  enum class Of : uint8_t { one, all, any, some };

  Of of;
  bool is_wait;
  int count;
  MPI_Request* handles;
  MPI_Status* statuses;
  int* flag = nullptr;
  int* indices = nullptr;
  int* outcount = nullptr;
};

}  // namespace gpuferry::drop_in
