// The steps of a collective in two levels, and the memory that they use. Long data goes through them chunk by chunk.
#pragma once

#include "backends/staging.hpp"
#include "ops/collectives/between_nodes.hpp"
#include "ops/collectives/step_runner.hpp"

namespace gpuferry::collectives {

class TwoLevelSteps {
 public:
  // Throws an ARGUMENT error as Buffer does, and NO_MEMORY. For a plan that has a failure it looks at no buffer.
  TwoLevelSteps(const Communicator& comm, Plan& plan, const Levels& levels);

  const std::vector<Step>& list() const { return steps_; }
  // Either may be empty.
  const Region& input() const { return buffers_.input; }
  const Region& output() const { return buffers_.output; }

 private:
  using Range = Division::Range;

  Device* device() const {
    return buffers_.input.device() != nullptr ? buffers_.input.device() : buffers_.output.device();
  }
  // Memory that both buffers can be copied to and from. It is on their device, if they have one and that is wanted.
  Scratch scratch(int64_t bytes, bool wants_device = true) const;
  // Decides how MPI gets up to so many bytes of contiguous memory like this.
  void route(const Region& like, int64_t bytes);
  char* address_for_mpi(const Region& memory) const;

  void list_broadcast();
  void list_allgather();
  void list_reduction();
  void list_scan();

  // Each of these adds steps.
  void pack(const Region& from, Range range, char* to, Link link);
  void unpack(const char* from, const Region& to, Range range, Link link);
  void on_cpu(std::function<void()> work);
  // Between `memory` and address_for_mpi().
  void stage_out(const Region& memory, Range range);
  void stage_in(const Region& memory);
  void cross(const Call& call, int64_t bytes);
  // In place, with the plan's op.
  void reduce_between(Kind kind, char* address, int64_t bytes);
  ReductionJob& within(ReductionJob::Result result, const Region& input, const Region& output,
                       std::vector<int64_t> starts = {});
  void put_before(const Region& earlier, const Region& terms);

  const Communicator& comm_;
  Plan& plan_;
  const Levels& levels_;
  const Levels::Position own_;
  const int node_size_;
  const int64_t bytes_;  // of the whole data

  WholeBuffers buffers_;
  Arithmetic arithmetic_{Operator::sum, Element::u8};  // within the node
  MpiArithmetic for_mpi_;

  Scratch share_;      // what this rank takes to the other nodes
  Scratch chunks_;     // whole chunks, for an allgather and a scan
  Scratch converted_;  // where it widens: the share as floats, or for a scan a chunk as halves
  Route route_ = host_route(1);
  Scratch staged_;  // what MPI is given, if it cannot have the memory itself
  Device* device_for_mpi_ = nullptr;
  Semaphore* semaphore_ = nullptr;
  std::vector<Step> steps_;
};

}  // namespace gpuferry::collectives
