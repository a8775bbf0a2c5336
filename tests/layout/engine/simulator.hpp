// Runs the GPU's kernels on the CPU, thread by thread.
#pragma once

#include <set>
#include <span>

#include "layout/engine/scenario.hpp"
#include "modules/gpu/plan.hpp"

namespace engine {

// The pieces lie within `source` and `target`. Throws if a kernel makes a misaligned access, touches a byte that is in
// no piece, or writes one twice.
void simulate(const std::vector<Piece>& pieces, const gpuferry::gpu::Thresholds& thresholds, std::span<uint8_t> source,
              std::span<uint8_t> target);

// The kernels that no scenario has needed so far.
class UnusedKernels final : gpuferry::gpu::Launcher {
 public:
  explicit UnusedKernels(const gpuferry::gpu::Thresholds& thresholds);

  // True if it is the first to need one.
  bool note(const Scenario& scenario);

  std::set<int> indices;

 private:
  void enqueue(const gpuferry::gpu::Launch& launch) override { indices.erase(launch.kernel); }

  gpuferry::gpu::Thresholds thresholds_;
};

}  // namespace engine
