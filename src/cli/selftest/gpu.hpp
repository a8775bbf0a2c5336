// This rank's GPU, and memory on it.
#pragma once

#include <gpuferry.h>

#include <memory>

#include "device/module.hpp"

namespace gpuferry::cli::selftest {

struct Gpu {
  const Module& module;
  DeviceInfo info;
};

// As programs do before MPI_Init: the ranks of a node take the visible GPUs in turn, and touch no other. The GPU stays
// current on this thread. Throws if there is none.
Gpu take_own_gpu();

using Memory = std::unique_ptr<void, decltype(&gpuferry_free)>;

// Null for a kind that this GPU does not have.
Memory allocate(size_t bytes, gpuferry_memory kind);

}  // namespace gpuferry::cli::selftest
