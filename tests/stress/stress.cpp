// Seeded random traffic on every route.
#include <atomic>

#include "harness/api.hpp"
#include "stress/traffic.hpp"

using namespace harness;

TEST_CASE("random traffic follows the model") {
  int64_t checked = 0;
  for_each_route([&](const Route& route, MPI_Comm comm) {
    checked += stress::run_phases({route, comm, MPI_COMM_WORLD, scaled(16, 21)}, first_seed(), phases(10));
  });
  report_checked(checked);
}

TEST_CASE("random traffic between ranks with random settings of their own") {
  int64_t checked = 0;
  for (int64_t seed = first_seed(); seed < first_seed() + phases(12); seed += 2) {
    Random common(seed);
    Random own(seed_of(world_rank(), 0) + seed * 1024);
    const auto any = [&](const std::vector<std::string>& values) { return own.pick(values); };
    const Route route{"fast-random",
                      true,
                      {{"ranks_per_node", common.pick<std::string>({"0", "0", "1", "2"})},
                       {"protocol", any({"auto", "auto", "auto", "peer", "shared", "pipelined", "whole"})},
                       {"zero_copy", any({"0", "1"})},
                       {"inline_limit", any({"0", "256", "8K", "64K"})},
                       {"shared_limit", any({"0", "4K", "1M"})},
                       {"turn_limit", any({"0", "16K"})},
                       {"chunk_size", any({"1", "4K", "10000", "1M"})},
                       {"peer_slab", any({"0", "4K", "64K", "1M"})},
                       {"shared_slab", any({"0", "4K", "64K", "1M"})}}};
    checked += stress::run_phases({route, Comm(route), MPI_COMM_WORLD, 16}, seed, 2);
  }
  report_checked(checked);
}

TEST_CASE("a long run of traffic keeps memory, threads and descriptors level", "[soak]") {
  int64_t checked = 0;
  for_each_route([&](const Route& route, MPI_Comm comm) {
    checked += soak(phases(40), [&](int64_t first, int64_t count) {
      return stress::run_phases(
          {.route = route, .comm = comm, .control = MPI_COMM_WORLD, .largest_log2 = 12, .is_soak = true}, first, count);
    });
  });
  report_checked(checked);
}

TEST_CASE("random traffic from threads that share a communicator", "[.threads]") {
  REQUIRE(has_threads());
  const int threads = stress::thread_count();
  std::vector<MPI_Comm> controls(static_cast<size_t>(threads));
  for (MPI_Comm& control : controls) MPI_Comm_dup(MPI_COMM_WORLD, &control);
  std::atomic<int64_t> checked{0};
  for_each_route([&](const Route& route, MPI_Comm comm) {
    on_threads(threads, [&](int thread) {
      checked += stress::run_phases({route, comm, controls[thread], 15, thread}, first_seed(), phases(4));
    });
  });
  for (MPI_Comm& control : controls) MPI_Comm_free(&control);
  report_checked(checked);
}
