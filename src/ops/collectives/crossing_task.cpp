#include "ops/collectives/crossing_task.hpp"

#include "ops/collectives/mpi_call.hpp"
#include "protocols/pipeline.hpp"

namespace gpuferry::collectives {

bool TaskRequest::has_ended(const Round& round, Task& task, const std::function<int(MPI_Request*)>& post) {
  if (is_posted_ && request_ == MPI_REQUEST_NULL) return true;
  if (!round.may_call_mpi()) return false;
  if (!std::exchange(is_posted_, true)) note_mpi(post(&request_), kMpiCollective, task);
  MPI_Status status;
  return is_complete(request_, task, status);
}

bool Agreement::has_ended(const Round& round, Task& task, MPI_Comm comm) {
  const bool has_ended = request_.has_ended(round, task, [&](MPI_Request* request) {
    has_any_failed_ = task.failure ? 1 : 0;
    return MPI_Iallreduce(MPI_IN_PLACE, &has_any_failed_, 1, MPI_INT, MPI_MAX, comm, request);
  });
  if (has_ended && has_any_failed())
    task.note_failure({GPUFERRY_ERROR_DEVICE, "a rank on another node failed in the middle of this collective"});
  return has_ended;
}

bool CrossingTask::adds_chore(Round& round, const CpuWork& work) {
  if (!work || failure) return false;
  round.add_first_chore(*this, work);
  return true;
}

// The request is tested even if the device's context is lost.
bool CrossingTask::has_crossed(const Round& round) {
  if (crossing_.plan.form == GPUFERRY_FORM_BLOCKING) {
    if (is_call_due_) return false;
    if (blocking_failure_) note_failure(*blocking_failure_);
    return true;
  }
  const OptionalScope scope(failure ? nullptr : crossing_.device);
  return request_.has_ended(round, *this, [&](MPI_Request* request) {
    return post(crossing_.plan, Mode::immediate, *column_.data, request);
  });
}

Task::Next CrossingTask::advance(Round& round) {
  if (stage_ == Stage::prepare) {
    if (!round.has_passed(ready_, *this)) return Next::again;
    stage_ = Stage::agree;
    if (adds_chore(round, crossing_.beforehand)) return Next::again;
  }
  if (stage_ == Stage::agree) {
    if (!agreement_.has_ended(round, *this, *column_.data)) return Next::again;
    stage_ = agreement_.has_any_failed() ? Stage::end : Stage::cross;
    is_call_due_ = stage_ == Stage::cross && crossing_.plan.form == GPUFERRY_FORM_BLOCKING;
  }
  if (stage_ == Stage::cross) {
    round.has_moved = round.has_moved || answered_ != nullptr;  // all ranks have come, so MPI moves if it is asked
    if (!has_crossed(round)) return Next::again;
    stage_ = Stage::end;
    if (adds_chore(round, crossing_.afterwards)) return Next::again;
  }
  if (failure && report_) std::exchange(report_, nullptr)(*failure);
  if (answered_ != nullptr) raise_on_host(*std::exchange(answered_, nullptr)->flags.on_host);
  round.has_moved = true;
  column_.line.leave();
  finish();
  return Next::sleep;
}

void CrossingTask::make_blocking_call() {
  if (!is_call_due_) return;
  try {
    const OptionalScope scope(crossing_.device);
    check_mpi(post(crossing_.plan, Mode::blocking, *column_.data, nullptr), kMpiCollective);
  } catch (...) {
    blocking_failure_ = current_error();
  }
  is_call_due_ = false;
}

}  // namespace gpuferry::collectives
