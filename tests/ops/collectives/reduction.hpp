// One reduction of integers on a fast communicator, checked against sums that are worked out here.
#pragma once

#include "scenario.hpp"

namespace harness {

inline const std::vector<std::string> kReductions{"allreduce", "reduce", "reduce_scatter", "reduce_scatter_block",
                                                  "scan",      "exscan"};

struct Sum {
  enum class Form : uint8_t { blocking, immediate, persistent };
  // `spaced` is a view of every other number, where the call has no shares.
  enum class Layout : uint8_t { contiguous, misaligned, spaced };

  std::string call;
  MPI_Comm comm;
  int count;  // of the vector, or of a typical share
  bool in_place = false;
  Form form = Form::blocking;
  int root = 0;
  // These may differ between ranks.
  Layout layout = Layout::contiguous;
  gpuferry_memory memory = kDevice;

  void check() const;
};

// Every call, in place and not. The form, the root and each rank's layout change from one to the next.
void check_every_call(MPI_Comm comm, int count, gpuferry_memory memory);

inline gpuferry_memory host_on_last_rank() { return world_rank() == world_size() - 1 ? kHost : kDevice; }

// Makes the emulated device of one rank fail, until the end of the scope.
struct Failing {
  Failing(int rank, gpuferry_testing_call kind, int64_t nth) : call(kind) {
    if (world_rank() == rank) RUNTIME(fail, call, nth);
  }
  ~Failing() {
    release_quietly([this] { RUNTIME(fail, call, 0); });
  }
  Failing(const Failing&) = delete;
  Failing& operator=(const Failing&) = delete;

  gpuferry_testing_call call;
};

// Ranks that share a GPU would leave short vectors to the CPU.
inline Route on_gpus(std::vector<std::pair<std::string, std::string>> settings = {}) {
  settings.emplace_back("turn_limit", "0");
  return {"reductions", true, std::move(settings)};
}

}  // namespace harness
