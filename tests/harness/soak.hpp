// Long runs of seeded random work. TEST_SEED is the first seed, and TEST_PHASES the number of seeds.
#pragma once

#include <cstdint>
#include <functional>

#include "harness/world.hpp"

namespace harness {

inline int64_t first_seed() { return option("TEST_SEED", 1); }
inline int64_t phases(int brief) { return option("TEST_PHASES", brief); }

// Runs `count` seeds from `first` on, and returns how many operations this rank has checked. Collective.
using SeededRun = std::function<int64_t(int64_t first, int64_t count)>;

// Runs half of `count` seeds to warm up, and then `count` more. Over those, memory, threads and descriptors must stay
// level. Returns the sum of what `run` has returned. Collective over all ranks.
int64_t soak(int64_t count, const SeededRun& run);

// Prints the sum over all ranks. Collective.
void report_checked(int64_t operations);

}  // namespace harness
