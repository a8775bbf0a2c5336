#include "ops/collectives/host_collective.hpp"

#include <cstring>

#include "ops/collectives/mpi_call.hpp"
#include "protocols/pipeline.hpp"

namespace gpuferry::collectives {

HostCollective::Recipe::Recipe(Plan& plan)
    : WholeCall(plan), kind(plan.kind), root(plan.root), ranks(plan.size), half(plan.half) {
  given_bytes = buffers.input.bytes;
  if (kind != Kind::allgather || plan.failure) return;
  given_bytes = bytes / ranks;
  given_start = plan.rank * given_bytes;
  if (!plan.is_in_place) return;
  buffers.input = buffers.output;
  given_first = given_start;
}

HostCollective::HostCollective(std::shared_ptr<const Recipe> recipe, Device* device, std::optional<Error>& failure)
    : recipe_(std::move(recipe)),
      result_start_(is_reduction() ? (recipe_->bytes / kCombinationAlignment + 1) * kCombinationAlignment : 0),
      floats_(recipe_->for_mpi.widens ? static_cast<size_t>(recipe_->bytes) : 0) {
  const int64_t bytes = result_start_ + recipe_->bytes + 1;
  try {
    copy_ = Scratch(device, GPUFERRY_BACKEND_STAGED, bytes);
  } catch (const Error& error) {
    if (!failure) failure = error;
    copy_ = Scratch(nullptr, GPUFERRY_BACKEND_STAGED, bytes);
  }
}

// Every rank gets the whole result of a reduce or a reduce_scatter, and takes its part.
int HostCollective::post_data(MPI_Comm comm) {
  const Recipe& recipe = *recipe_;
  const auto bytes = static_cast<int>(recipe.bytes);
  if (recipe.kind == Kind::bcast) return MPI_Ibcast(result(), bytes, MPI_BYTE, recipe.root, comm, &moving_);
  if (recipe.kind == Kind::allgather)
    return MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, result(), bytes / recipe.ranks, MPI_BYTE, comm, &moving_);
  const auto reduce = recipe.kind == Kind::scan     ? MPI_Iscan
                      : recipe.kind == Kind::exscan ? MPI_Iexscan
                                                    : MPI_Iallreduce;
  const auto [widens, type, op] = recipe.for_mpi;
  if (!widens) return reduce(given(), result(), bytes / static_cast<int>(size_of(type)), type, op, comm, &moving_);
  widen(recipe.half.value(), given(), floats_.data(), bytes / 2);
  return reduce(floats_.data(), floats_.data() + bytes / 2, bytes / 2, type, op, comm, &moving_);
}

void HostCollective::post(MPI_Comm comm, bool is_sound, Task& task) {
  are_sound_ = is_sound ? 1 : 0;
  if (!is_sound) std::memset(copy_.data(), 0, static_cast<size_t>(recipe_->bytes));  // so that no term can trap
  note_mpi(post_data(comm), kMpiCollective, task);
  note_mpi(MPI_Iallreduce(MPI_IN_PLACE, &are_sound_, 1, MPI_INT, MPI_MIN, comm, &agreeing_), kMpiCollective, task);
}

std::optional<bool> HostCollective::test(Round& round, Task& task) {
  MPI_Status status;
  if (!is_complete(agreeing_, task, status)) return std::nullopt;
  round.has_moved = true;  // all ranks have come, so MPI moves if it is asked
  if (!is_complete(moving_, task, status)) return std::nullopt;
  const int64_t terms = recipe_->bytes / 2;
  if (recipe_->for_mpi.widens) narrow(recipe_->half.value(), floats_.data() + terms, result(), terms);
  return are_sound_ != 0;
}

}  // namespace gpuferry::collectives
