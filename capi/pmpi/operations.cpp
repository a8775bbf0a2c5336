#include "operations.hpp"

#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>

#include "base/immortal.hpp"
#include "core.hpp"

namespace gpuferry::pmpi {

std::atomic<bool> has_freed_requests{false};

namespace {

struct Operations {
  std::mutex mutex;
  std::unordered_map<MPI_Request, Operation> by_handle;
};

std::atomic<size_t> handles_given{0};

// Those whose companion still has work. gpuferry keeps the others.
struct FreedOperations {
  std::mutex mutex;
  std::list<Operation> unsettled;
  bool has_receives = false;
};

gpuferry_request adopt(MPI_Request* native) {
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  check_mpi(mpi_code(gpuferry_request_adopt(native, &request)));
  return request;
}

}  // namespace

bool Operation::settle(Blocking blocking) noexcept {
  if (companion == nullptr || !is_active || failure != MPI_SUCCESS) return true;
  try {
    return companion->settle(request, blocking);
  } catch (...) {
    failure = code_of_exception();
    return true;
  }
}

void give_handle(Operation operation, MPI_Request* handle) {
  const auto query = [](void* /*state*/, MPI_Status* /*status*/) { return MPI_SUCCESS; };
  const auto release = [](void* /*state*/) { return MPI_SUCCESS; };
  const auto cancel = [](void* /*state*/, int /*is_complete*/) { return MPI_SUCCESS; };
  check_mpi(PMPI_Grequest_start(query, release, cancel, nullptr, handle));
  auto& operations = immortal<Operations>();
  const std::lock_guard lock(operations.mutex);
  operations.by_handle[*handle] = std::move(operation);
  handles_given = operations.by_handle.size();
}

void accompany(MPI_Request* handle, std::shared_ptr<Companion> companion) {
  // ROMIO gives no request for an operation that has nothing to do.
  if (*handle != MPI_REQUEST_NULL) give_handle({adopt(handle), std::move(companion)}, handle);
}

void accompany_persistent(MPI_Request* handle, std::shared_ptr<Companion> companion) {
  give_handle({.companion = std::move(companion), .is_active = false, .unstarted = *handle}, handle);
}

Operation* operation_of(MPI_Request handle) {
  auto& operations = immortal<Operations>();
  const std::lock_guard lock(operations.mutex);
  const auto found = operations.by_handle.find(handle);
  return found != operations.by_handle.end() ? &found->second : nullptr;
}

std::vector<std::pair<size_t, Operation*>> operations_among(std::span<const MPI_Request> handles) {
  auto& operations = immortal<Operations>();
  std::vector<std::pair<size_t, Operation*>> ours;
  const std::lock_guard lock(operations.mutex);
  ours.reserve(std::min(handles.size(), operations.by_handle.size()));
  for (size_t index = 0; index < handles.size(); ++index) {
    const auto found = operations.by_handle.find(handles[index]);
    if (found != operations.by_handle.end()) ours.emplace_back(index, &found->second);
  }
  return ours;
}

bool has_ours(std::span<const MPI_Request> handles) {
  if (handles_given.load(std::memory_order_relaxed) == 0) return false;
  auto& operations = immortal<Operations>();
  const std::lock_guard lock(operations.mutex);
  return std::ranges::any_of(handles, [&](MPI_Request handle) { return operations.by_handle.contains(handle); });
}

void take_back(MPI_Request& handle) {
  auto& operations = immortal<Operations>();
  std::unique_lock lock(operations.mutex);
  const auto entry = operations.by_handle.extract(handle);  // its companion ends outside the lock
  handles_given = operations.by_handle.size();
  lock.unlock();
  PMPI_Grequest_complete(handle);
  PMPI_Request_free(&handle);
}

int start_operations(int count, MPI_Request* handles) {
  std::vector<Operation*> run;
  const auto start_run = [&] {
    if (run.empty()) return;
    std::vector<gpuferry_request> requests(run.size());
    std::ranges::transform(run, requests.begin(), &Operation::request);
    check_mpi(mpi_code(gpuferry_startall(static_cast<int>(requests.size()), requests.data())));
    for (Operation* started : run) started->is_active = true;
    run.clear();
  };
  for (MPI_Request& handle : std::span(handles, static_cast<size_t>(count))) {
    Operation* const operation = operation_of(handle);
    if (operation != nullptr && operation->companion != nullptr && !operation->is_active)
      operation->companion->prepare();
    if (operation != nullptr && operation->request != GPUFERRY_REQUEST_NULL) {
      run.push_back(operation);
      continue;
    }
    start_run();
    check_mpi(operation != nullptr ? PMPI_Start(&operation->unstarted) : core.start_request(&handle));
    if (operation == nullptr) continue;
    operation->request = adopt(&operation->unstarted);
    operation->is_active = true;
  }
  start_run();
  return MPI_SUCCESS;
}

int free_watched_receive(MPI_Request* handle) {
  give_handle({.request = adopt(handle), .is_receive = true}, handle);
  return free_operation(handle);
}

int free_operation(MPI_Request* handle) {
  Operation& operation = *operation_of(*handle);
  const bool is_settled = operation.settle(Blocking::no);
  if (operation.unstarted != MPI_REQUEST_NULL) {
    check_mpi(PMPI_Request_free(&operation.unstarted));
  } else if (is_settled) {
    check_mpi(mpi_code(gpuferry_request_free(&operation.request)));
  }
  const bool is_active_receive = operation.is_active && operation.is_receive;
  if (!is_settled || is_active_receive) {
    auto& freed = immortal<FreedOperations>();
    const std::lock_guard lock(freed.mutex);
    if (!is_settled) freed.unsettled.push_back(std::move(operation));
    freed.has_receives = freed.has_receives || is_active_receive;
    has_freed_requests = true;
  }
  take_back(*handle);
  return MPI_SUCCESS;
}

void advance_freed_requests() noexcept {
  auto& freed = immortal<FreedOperations>();
  std::list<Operation> taken;
  std::unique_lock lock(freed.mutex);
  taken.swap(freed.unsettled);
  lock.unlock();
  taken.remove_if([](Operation& operation) {
    if (!operation.settle(Blocking::no)) return false;
    gpuferry_request_free(&operation.request);
    return true;
  });
  // Any call of gpuferry's delivers the receives that it keeps.
  int flag = 0;
  gpuferry_testall(0, nullptr, &flag, MPI_STATUSES_IGNORE);
  lock.lock();
  freed.unsettled.splice(freed.unsettled.end(), taken);
  has_freed_requests = freed.has_receives || !freed.unsettled.empty();
}

}  // namespace gpuferry::pmpi
