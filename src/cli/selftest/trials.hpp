// Moving data, and comparing what arrives.
#pragma once

#include "cli/selftest/gpu.hpp"
#include "cli/selftest/way.hpp"

namespace gpuferry::cli::selftest {

// A source and a destination in one kind of memory. Peers may map them until MPI has finalized.
struct Arrays {
  // Collective over all ranks.
  Arrays(gpuferry_vendor of, gpuferry_memory wanted);

  double* from() const { return static_cast<double*>(memory.get()); }
  double* to() const;

  gpuferry_vendor vendor;
  gpuferry_memory kind;
  Memory memory;  // null if some rank has no such memory
};

// A stream that can copy as much as a trial moves.
Stream stream_for_trials(const Gpu& gpu);

// Counts trials. It is plain data, and the same on all ranks that took part.
struct Tally {
  int passed = 0;
  int failed = 0;
  int skipped = 0;
  int not_captured = 0;
  bool took_another_way = false;

  void add(const Tally& more) {
    *this = {passed + more.passed, failed + more.failed, skipped + more.skipped, not_captured + more.not_captured};
  }
};

// Whether a forced back end would give MPI only what there is evidence for. Collective.
bool is_safe(const Connection& connection, gpuferry_operation operation, gpuferry_vendor vendor, gpuferry_memory kind);

// Sends, broadcasts and sums of several sizes, contiguous and strided. Collective.
Tally run_trials(Connection& connection, const Arrays& arrays);

// One trial, in which each rank sends to the one `distance` after it. Collective.
Tally run_shift(Connection& connection, const Arrays& arrays, int distance);

// Longer than inline_limit's default, and short enough for any slab that is worth having.
constexpr int kTellingBytes = 40'000;

}  // namespace gpuferry::cli::selftest
