// What one rank does for a collective in two levels: a list of steps, each of which comes after the last.
#pragma once

#include <variant>

#include "backends/staging.hpp"
#include "ops/collectives/between_nodes.hpp"
#include "protocols/reduction/division.hpp"

namespace gpuferry::collectives {

// Copies between a region and contiguous memory, which run together.
struct Copying {
  struct Part {
    Division::Range range;  // of the region
    char* packed;
  };

  Lane lane;  // `out` packs the region, and `in` unpacks into it
  Region region;
  Link link;
  std::vector<Part> parts;
};

// It may take long.
using CpuWork = std::function<void()>;

// A kernel that combines vectors of this rank's own.
struct OwnCombination {
  Device* device;
  Semaphore* semaphore;
  Combination combination;
};

// An MPI collective between the nodes.
struct Crossing {
  Plan plan;
  Device* device;  // whose memory MPI is given, if any
  Route route;
  int64_t bytes;
  CpuWork beforehand{};  // these two may be empty
  CpuWork afterwards{};
};

// A ReductionJob is for the ranks of the node.
using Step = std::variant<Copying, CpuWork, OwnCombination, ReductionJob, Crossing>;

// It needs neither the call's plan nor its communicator, so it may outlive both.
struct StepList {
  Device* device() const { return buffers.only_device(); }

  std::vector<Step> steps;
  WholeBuffers buffers;
  std::vector<Scratch> memory;
  int64_t memory_bytes = 0;
  Kept kept;  // MPI's handles, which must not be freed under the engine's lock
};

}  // namespace gpuferry::collectives
