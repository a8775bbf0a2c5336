#include "harness/soak.hpp"

#include <algorithm>
#include <cstdio>
#include <utility>

#include "harness/api.hpp"
#include "harness/usage.hpp"

namespace harness {

// An MPI's pools, and the library's spare events, grow in a step whenever more is under way than ever before. A leak
// grows all the time. So of memory and the device's objects, only the growth that every part of the run shows counts.
int64_t soak(int64_t count, const SeededRun& run) {
  constexpr int kParts = 4;
  const int64_t seeds = (count + kParts - 1) / kParts;
  int64_t checked = 0;
  const auto usage_after = [&](int first_part, int parts) {
    checked += run(first_seed() + first_part * seeds, parts * seeds);
    settle();
    return Usage::now();
  };
  const Usage warm = usage_after(kParts, kParts / 2);
  const int warm_threads = thread_count();
  Usage last = warm;
  int64_t least_heap_growth = INT64_MAX;
  int64_t least_resident_growth = INT64_MAX;
  int64_t fewest_new_objects = INT64_MAX;
  for (int part = 0; part < kParts; ++part) {
    const Usage earlier = std::exchange(last, usage_after(part, 1));
    least_heap_growth = std::min(least_heap_growth, last.heap_bytes - earlier.heap_bytes);
    least_resident_growth = std::min(least_resident_growth, last.resident_bytes - earlier.resident_bytes);
    fewest_new_objects = std::min(fewest_new_objects, last.device_objects - earlier.device_objects);
  }
  if (world_rank() == 0) {
    std::printf("[rank 0] resident memory went from %lld to %lld MiB\n",
                static_cast<long long>(warm.resident_bytes >> 20), static_cast<long long>(last.resident_bytes >> 20));
  }
  last.heap_bytes = warm.heap_bytes + kParts * least_heap_growth;
  last.resident_bytes = warm.resident_bytes + kParts * least_resident_growth;
  last.device_objects = warm.device_objects + fewest_new_objects;
  CHECK(last.growth_since(warm) == "");
  CHECK(thread_count() <= warm_threads);
  return checked;
}

void report_checked(int64_t operations) {
  MPI_Allreduce(MPI_IN_PLACE, &operations, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  CHECK(operations > 0);
  if (world_rank() == 0) std::printf("[rank 0] %lld operations checked\n", static_cast<long long>(operations));
}

}  // namespace harness
