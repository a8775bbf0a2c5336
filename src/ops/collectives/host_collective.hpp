// A collective that MPI does on a copy of its data in host memory, as often as it is asked to. Each time the ranks also
// say whether their copies are sound, so a rank that has failed or left takes part too, and none waits in vain.
#pragma once

#include "backends/staging.hpp"
#include "ops/collectives/between_nodes.hpp"
#include "request/engine.hpp"

namespace gpuferry::collectives {

class HostCollective {
 public:
  // What does not change between its runs.
  struct Recipe : WholeCall {
    explicit Recipe(Plan& plan);

    Kind kind;
    int root;
    int ranks;
    std::optional<Half> half;

    // This rank gives `given_bytes` of its input, from `given_first` on. They go to `given_start` of the whole data.
    int64_t given_first = 0;
    int64_t given_bytes = 0;
    int64_t given_start = 0;
  };

  // The copy is pinned for `device`, if there is one. If that fails it is pageable, and `failure` is set.
  HostCollective(std::shared_ptr<const Recipe> recipe, Device* device, std::optional<Error>& failure);

  const Recipe& recipe() const { return *recipe_; }
  char* given() const { return copy_.data() + recipe_->given_start; }
  const char* taken() const { return result() + recipe_->buffers.output_start; }

  // These need the engine's lock, and a round that may call MPI. MPI's failures go to `task`.
  void post(MPI_Comm comm, bool is_sound, Task& task);
  // Once it has ended: whether all ranks were sound.
  std::optional<bool> test(Round& round, Task& task);
  // It may free MPI's handles, which must not happen under the lock.
  void let_go_of_recipe() { engine().let_go(std::move(recipe_)); }

 private:
  bool is_reduction() const { return recipe_->for_mpi.op != MPI_OP_NULL; }
  char* result() const { return copy_.data() + result_start_; }
  int post_data(MPI_Comm comm);

  std::shared_ptr<const Recipe> recipe_;
  int64_t result_start_;
  Scratch copy_;
  std::vector<float> floats_;  // the terms and then the results, where they are widened
  int are_sound_ = 0;
  MPI_Request agreeing_ = MPI_REQUEST_NULL;
  MPI_Request moving_ = MPI_REQUEST_NULL;
};

}  // namespace gpuferry::collectives
