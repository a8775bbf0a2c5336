// A collective as one MPI call, with its buffers routed through the back ends.
#pragma once

#include "backends/routing.hpp"
#include "ops/collectives/algorithm.hpp"
#include "ops/collectives/mpi_call.hpp"
#include "ops/collectives/owned_comm.hpp"

namespace gpuferry::collectives {

class ThroughMpi : public Algorithm {
 public:
  static bool suits(const Communicator& /*comm*/, const Plan& /*plan*/) { return true; }
  static bool shares_failure(const Communicator& comm, const Plan& plan);

  ThroughMpi(Communicator& comm, Plan& plan);
  ~ThroughMpi() override;

  void run(gpuferry_stream stream) override;
  bool start(gpuferry_stream stream, MPI_Request& native) override;
  Device* device_for_mpi() const override;
  bool needs_finishing() const override;
  bool finish(Batch& batch) override;

 private:
  class Staged;

  // How a buffer reaches MPI.
  struct Traffic {
    int64_t bytes;
    gpuferry_memory memory;
    Route route;
  };

  bool goes_as_given(Use& use, std::optional<Traffic>& traffic) const;
  void stage(std::array<bool, 2> is_as_given);
  void record() const;
  void agree_on_failure();

  const Settings& settings_;
  Plan& plan_;
  Mode mode_;
  bool shares_failure_;
  MPI_Comm comm_;
  OwnedComm own_comm_;                             // of a persistent plan
  std::array<std::optional<Traffic>, 2> traffic_;  // of the buffers that are used
  std::unique_ptr<Staged> staged_;                 // null if MPI has both buffers as they were given
  bool is_unpacking_ = false;
  SharedFence buffer_free_;  // the work that was on the stream at the start
  SharedFence unpacked_;
};

}  // namespace gpuferry::collectives
