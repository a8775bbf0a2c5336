// A long run of random programs on streams and in graphs.
#include "harness/soak.hpp"

#include "protocols/enqueue/model.hpp"

using namespace enqueue;

TEST_CASE("a long run of programs keeps memory, threads and descriptors level", "[.soak]") {
  constexpr int kStepsOfEach = 60;
  const Comm comm = fast_comm();
  report_checked(soak(phases(4), [&](int64_t first, int64_t count) {
    int64_t checked = 0;
    for (int64_t seed = first; seed < first + count; ++seed) {
      RandomProgram program(comm, comm, RandomProgram::Captures::succeed, seed);
      program.run(kStepsOfEach);
      checked += program.operations();
    }
    return checked;
  }));
}
