// Random programs on streams and in graphs.
#include "harness/soak.hpp"
#include "protocols/enqueue/model.hpp"

using namespace enqueue;

namespace {

using Captures = RandomProgram::Captures;
using Settings = std::vector<std::pair<std::string, std::string>>;

constexpr int kSteps = 40;

void for_each_seed(const std::function<void(int64_t)>& body) {
  for (int64_t seed = first_seed(); seed < first_seed() + phases(1); ++seed) body(seed);
}

// Each set of settings has seeds of its own, from `lowest` on.
void run_programs(const char* name, const Settings& settings, Captures captures, int64_t lowest) {
  INFO(name);
  const Comm comm = fast_comm(settings);
  int replays = 0;
  for_each_seed([&](int64_t seed) {
    set_step(std::string(name) + ", seed " + std::to_string(lowest + seed));
    RandomProgram program(comm, comm, captures, lowest + seed);
    program.run(kSteps);
    replays += program.replays();
  });
  if (captures != Captures::may_fail) CHECK((replays > 0) == (captures == Captures::succeed));
}

}  // namespace

TEST_CASE("random programs follow the model", "[.random]") {
  run_programs("the defaults", {}, Captures::succeed, 0);
  run_programs("peer", {{"protocol", "peer"}}, Captures::succeed, 1000);
  run_programs("zero copy", {{"zero_copy", "1"}}, Captures::succeed, 2000);
  run_programs("shared", {{"protocol", "shared"}}, Captures::may_fail, 3000);
}

TEST_CASE("random programs with small slabs follow the model", "[.random]") {
  run_programs("small", {{"peer_slab", "256K"}, {"shared_slab", "256K"}}, Captures::may_fail, 4000);
  run_programs("tiny", {{"peer_slab", "64K"}, {"shared_slab", "16K"}, {"chunk_size", "16K"}, {"inline_limit", "64"}},
               Captures::none, 5000);
}

TEST_CASE("random programs across nodes follow the model", "[.random][.random-nodes]") {
  run_programs("two ranks a node", {{"ranks_per_node", "2"}}, has_threads() ? Captures::succeed : Captures::none, 6000);
}

TEST_CASE("random programs of ranks that take turns on a GPU follow the model", "[.random-turns]") {
  RUNTIME(take_turns, 1);
  run_programs("turns", {}, Captures::succeed, 7000);
}

TEST_CASE("random programs follow the model where a rank's IPC fails", "[.random-no-ipc]") {
  if (world_rank() == 1) RUNTIME(fail, GPUFERRY_TESTING_IPC, -1);
  run_programs("no IPC", {}, Captures::may_fail, 8000);
  RUNTIME(fail, GPUFERRY_TESTING_IPC, 0);
}

TEST_CASE("random programs of threads that share a communicator follow the model", "[.random-threads]") {
  REQUIRE(has_threads());
  constexpr int kThreads = 3;
  // A GPU has few queues, so there graphs that ranks launch in different orders may wait for each other.
  const Captures captures = is_emulated() ? Captures::succeed : Captures::none;
  const Comm messages = fast_comm();
  std::list<Comm> collectives;
  for (int thread = 0; thread < kThreads; ++thread) collectives.emplace_back(Route{"fast", true, {}});
  for_each_seed([&](int64_t seed) {
    std::deque<RandomProgram> programs;
    for (const Comm& own : collectives)
      programs.emplace_back(messages, own, captures, 9000 + seed, static_cast<int>(programs.size()));
    on_threads(kThreads, [&](int thread) {
      if (captures != Captures::none) RUNTIME(relax_capture_mode);
      programs[thread].run(kSteps);
    });
  });
}
