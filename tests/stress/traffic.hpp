// Random traffic between all ranks, checked against a model of MPI's matching.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "harness/routes.hpp"
#include "harness/soak.hpp"
#include "stress/calls.hpp"

namespace stress {

struct Traffic {
  const harness::Route& route;
  MPI_Comm comm;
  MPI_Comm control;                                   // for barriers between phases; one for each thread
  int largest_log2;                                   // of a message's size
  int thread = -1;                                    // threads that share `comm` keep to tags of their own
  std::vector<const Calls*> calls{gpuferry_calls()};  // this rank picks among them
  std::vector<int> has_drop_in{};  // for each rank of `comm`, if the traffic runs under the drop-in library
  bool is_soak = false;            // it then avoids what makes the MPI itself leak

  bool is_under_drop_in() const { return !has_drop_in.empty(); }
};

// Runs the phases with these seeds, and returns how many sends, receives, probes and cancels this rank has checked.
// Collective. Throws at the first fault, naming its seed.
int64_t run_phases(const Traffic& traffic, int64_t first, int64_t count);

inline int thread_count() { return static_cast<int>(harness::option("TEST_THREAD_COUNT", 3)); }

}  // namespace stress
