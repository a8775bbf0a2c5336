// Scenarios that need a process of their own: test_lifecycle SCENARIO.
#include "base/lifecycle/scenario.hpp"

using namespace lifecycle;

int main(int argc, char** argv) {
  Scenarios scenarios = start_and_end_scenarios();
  scenarios.merge(late_call_scenarios());
  scenarios.merge(error_scenarios());
  try {
    if (!load_runtime()) return kSkipped;
    scenarios.at(argc == 2 ? argv[1] : "")();
    return 0;
  } catch (const std::exception& error) {
    std::printf("[rank %d] FAILED: %s\n", world_rank(), error.what());
    return 1;
  }
}
