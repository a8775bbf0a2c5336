// Makes each of the library's calls to the emulated device fail in turn.
#pragma once

#include "harness/api.hpp"
#include "harness/usage.hpp"

namespace harness {

inline bool is_device_fault(int code) { return code == GPUFERRY_ERROR_DEVICE || code == GPUFERRY_ERROR_NO_MEMORY; }

// A call that fails has posted nothing, and the fault comes only once.
inline void with_retry(const std::function<int()>& call) {
  const int code = call();
  if (code == GPUFERRY_SUCCESS) return;
  INFO(gpuferry_last_error());
  CHECK(is_device_fault(code));
  CHECK(contains(gpuferry_last_error(), "gpuferry_"));
  OK(call());
}

inline int64_t calls_of(gpuferry_testing_call kind) {
  int64_t calls = 0;
  RUNTIME(calls, kind, &calls);
  return calls;
}

struct FaultTrial {
  std::function<bool(MPI_Comm)> workload;   // says whether all of it has succeeded
  std::function<bool(MPI_Comm)> aftermath;  // the same; it must, once the fault is over

  // Every fault, on rank 0, gets a new communicator. Collective.
  void run(Route route) const {
    const char* const names[] = {"allocation", "copy", "launch", "IPC call", "registration"};
    if (route.fast) route.settings.insert(route.settings.begin(), {{"peer_slab", "256K"}, {"shared_slab", "256K"}});
    const auto settled_usage = [&] {
      CHECK(workload(Comm(route)));
      settle();
      return Usage::now();
    };
    const Usage before = settled_usage();
    int faults = 0;
    for (int kind = 0; kind < GPUFERRY_TESTING_CALL_KINDS; ++kind) {
      for (int nth = 1;; ++nth, ++faults) {
        const std::string step =
            "TEST_ROUTES=" + route.name + ": " + names[kind] + " " + std::to_string(nth) + " fails";
        INFO(step);
        set_step(step);
        if (!run_with_fault(route, static_cast<gpuferry_testing_call>(kind), nth)) break;
      }
    }
    CAPTURE(route.name);
    CHECK(faults > 0);
    CHECK(settled_usage().growth_since(before) == "");
  }

  // Says whether rank 0 got as far as its n-th call.
  bool run_with_fault(const Route& route, gpuferry_testing_call kind, int nth) const {
    settle();  // so that each trial makes and maps its slabs anew
    const Comm comm(route);
    const int64_t before = calls_of(kind);
    if (world_rank() == 0) RUNTIME(fail, kind, nth);
    workload(comm);
    RUNTIME(fail, kind, 0);
    int reached = calls_of(kind) - before >= nth ? 1 : 0;
    MPI_Bcast(&reached, 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(aftermath(comm));
    return reached != 0;
  }
};

}  // namespace harness
