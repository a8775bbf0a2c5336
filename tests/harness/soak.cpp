#include "harness/soak.hpp"

#include <cstdio>

#include "harness/api.hpp"
#include "harness/usage.hpp"

namespace harness {

int64_t soak(int64_t count, const SeededRun& run) {
  int64_t checked = run(first_seed(), (count + 1) / 2);
  settle();
  const Usage warm = Usage::now();
  const int warm_threads = thread_count();
  checked += run(first_seed() + count, count);
  settle();
  CHECK(Usage::now().growth_since(warm) == "");
  CHECK(thread_count() <= warm_threads);
  return checked;
}

void report_checked(int64_t operations) {
  MPI_Allreduce(MPI_IN_PLACE, &operations, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  CHECK(operations > 0);
  if (world_rank() == 0) std::printf("[rank 0] %lld operations checked\n", static_cast<long long>(operations));
}

}  // namespace harness
