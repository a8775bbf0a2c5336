// Waiting, testing, starting, cancelling and freeing, for any mix of gpuferry's requests and MPI's own.
#include <gpuferry/arrays.h>

#include <algorithm>
#include <span>
#include <vector>

#include "core.hpp"
#include "operations.hpp"

namespace gpuferry::pmpi {
namespace {

using Of = drop_in::Completion::Of;

// MPI's waits and tests on its own requests, which may be receives that match tickets.
namespace native {

int wait(MPI_Request* handle, MPI_Status* status) { return core.complete({Of::one, true, 1, handle, status}); }
int test(MPI_Request* handle, int* flag, MPI_Status* status) {
  return core.complete({Of::one, false, 1, handle, status, flag});
}
int wait_all(int count, MPI_Request* handles, MPI_Status* statuses) {
  return core.complete({Of::all, true, count, handles, statuses});
}
int test_all(int count, MPI_Request* handles, int* flag, MPI_Status* statuses) {
  return core.complete({Of::all, false, count, handles, statuses, flag});
}
int wait_any(int count, MPI_Request* handles, int* index, MPI_Status* status) {
  return core.complete({Of::any, true, count, handles, status, nullptr, index});
}
int test_any(int count, MPI_Request* handles, int* index, int* flag, MPI_Status* status) {
  return core.complete({Of::any, false, count, handles, status, flag, index});
}
int wait_some(int count, MPI_Request* handles, int* outcount, int* indices, MPI_Status* statuses) {
  return core.complete({Of::some, true, count, handles, statuses, nullptr, indices, outcount});
}
int test_some(int count, MPI_Request* handles, int* outcount, int* indices, MPI_Status* statuses) {
  return core.complete({Of::some, false, count, handles, statuses, nullptr, indices, outcount});
}

int cancel(MPI_Request* handle) { return core.cancel_request(handle); }

}  // namespace native

// A call's requests as two arrays with the same indices, each null where the other is not. The destructor puts what has
// become of them back into the program's array.
class Split {
 public:
  Split(int given, MPI_Request* handles, Blocking blocking)
      : count(given), natives(handles, handles + given), ours(natives.size()), handles_(handles) {
    for (const auto& [index, operation] : operations_among(natives)) {
      natives[index] = MPI_REQUEST_NULL;
      const bool is_settled = operation->settle(blocking);
      if (is_settled) ours[index] = operation->request;
      holds_back = holds_back || !is_settled;
      places_.push_back({index, operation, ours[index] != nullptr});
    }
  }

  ~Split() {
    for (const Place& place : places_) {
      if (place.is_shown && ours[place.index] == nullptr) take_back(handles_[place.index]);
      natives[place.index] = handles_[place.index];
    }
    std::copy(natives.begin(), natives.end(), handles_);
  }
  Split(const Split&) = delete;
  Split& operator=(const Split&) = delete;

  // Completes all of ours, after MPI has completed its own with `code`.
  int complete_ours(int code, MPI_Status* statuses) {
    std::vector<MPI_Status> own(statuses != MPI_STATUSES_IGNORE ? ours.size() : 0);
    const int own_code = mpi_code(gpuferry_waitall(count, ours.data(), own.empty() ? MPI_STATUSES_IGNORE : own.data()));
    if (!own.empty() && code == MPI_SUCCESS && own_code != MPI_SUCCESS) mark_sound({statuses, own.size()});
    for (size_t each = 0; each < places_.size() && !own.empty(); ++each)
      statuses[places_[each].index] = own[places_[each].index];
    for (const Place& place : places_) code = report(static_cast<int>(place.index), code);
    return code != MPI_SUCCESS ? code : own_code;
  }

  // Notes that the program has been told of the end of a request. Returns `code`, or else its companion's failure.
  int report(int index, int code) {
    if (index == MPI_UNDEFINED) return code;
    Operation& operation = *std::ranges::lower_bound(places_, static_cast<size_t>(index), {}, &Place::index)->operation;
    operation.is_active = false;
    const int failure = std::exchange(operation.failure, MPI_SUCCESS);
    return code != MPI_SUCCESS ? code : failure;
  }

  static void mark_sound(std::span<MPI_Status> statuses) {
    for (MPI_Status& status : statuses) status.MPI_ERROR = MPI_SUCCESS;
  }

  bool has_natives() const {
    return std::ranges::any_of(natives, [](MPI_Request handle) { return handle != MPI_REQUEST_NULL; });
  }

  int count;
  std::vector<MPI_Request> natives;
  std::vector<gpuferry_request> ours;
  bool holds_back = false;  // one of ours is active, but not in the array yet

 private:
  struct Place {
    size_t index;
    Operation* operation;
    bool is_shown;
  };

  MPI_Request* handles_;
  std::vector<Place> places_;
};

int wait_all(int count, MPI_Request* handles, MPI_Status* statuses) {
  Split split(count, handles, Blocking::yes);
  // Ours are posted in MPI like any others, so the order of the two waits cannot block anything.
  return split.complete_ours(
      (split.has_natives() ? native::wait_all : PMPI_Waitall)(count, split.natives.data(), statuses), statuses);
}

int test_all(int count, MPI_Request* handles, int* flag, MPI_Status* statuses) {
  Split split(count, handles, Blocking::no);
  bool all_done = !split.holds_back;
  for (gpuferry_request request : split.ours) {
    int done = 1;
    if (request != nullptr) gpuferry_request_get_status(request, &done, MPI_STATUS_IGNORE);
    all_done = all_done && done != 0;
  }
  *flag = 0;
  if (!all_done) return MPI_SUCCESS;
  const int code = (split.has_natives() ? native::test_all : PMPI_Testall)(count, split.natives.data(), flag, statuses);
  return *flag != 0 ? split.complete_ours(code, statuses) : code;
}

// One round. If `blocking` allows it, a request that has its message is unpacked in that round.
int look_for_any(int count, MPI_Request* handles, int* index, int* flag, MPI_Status* status, Blocking blocking) {
  Split split(count, handles, Blocking::no);
  if (blocking == Blocking::yes) gpuferry_await(count, split.ours.data(), 0, [] { return 1; });
  int ours_are_over = 0;
  *index = MPI_UNDEFINED;
  const int own_code = mpi_code(gpuferry_testany(count, split.ours.data(), index, &ours_are_over, status));
  *flag = 1;
  if (own_code != MPI_SUCCESS || *index != MPI_UNDEFINED) return split.report(*index, own_code);
  const int code =
      (split.has_natives() ? native::test_any : PMPI_Testany)(count, split.natives.data(), index, flag, status);
  if (*index == MPI_UNDEFINED && (ours_are_over == 0 || split.holds_back)) *flag = 0;
  return code;
}

// Messages often come in the order of their receives, so the first request may spare a look at all others.
int find_any(int count, MPI_Request* handles, int* index, int* flag, MPI_Status* status, Blocking blocking) {
  MPI_Request* const first = std::find_if(handles, handles + count, [](auto each) { return each != MPI_REQUEST_NULL; });
  if (first < handles + count - 1) {
    const int code = look_for_any(1, first, index, flag, status, blocking);
    if (*index != MPI_UNDEFINED) *index = static_cast<int>(first - handles);
    if (*index != MPI_UNDEFINED || code != MPI_SUCCESS) return code;
  }
  return look_for_any(count, handles, index, flag, status, blocking);
}

int test_any(int count, MPI_Request* handles, int* index, int* flag, MPI_Status* status) {
  return find_any(count, handles, index, flag, status, Blocking::no);
}

int wait_any(int count, MPI_Request* handles, int* index, MPI_Status* status) {
  int flag = 0;
  int code = MPI_SUCCESS;
  while (flag == 0 && code == MPI_SUCCESS) code = find_any(count, handles, index, &flag, status, Blocking::yes);
  return code;
}

int test_some(int count, MPI_Request* handles, int* outcount, int* indices, MPI_Status* statuses) {
  Split split(count, handles, Blocking::no);
  int own_count = 0;
  int own_code = mpi_code(gpuferry_testsome(count, split.ours.data(), &own_count, indices, statuses));
  *outcount = own_count;
  const int filled = own_count == MPI_UNDEFINED ? 0 : own_count;
  for (int each = 0; each < filled; ++each) own_code = split.report(indices[each], own_code);
  if (own_code != MPI_SUCCESS) return own_code;
  const bool wants_statuses = statuses != MPI_STATUSES_IGNORE;
  const int code = (split.has_natives() ? native::test_some : PMPI_Testsome)(
      count, split.natives.data(), outcount, indices + filled, wants_statuses ? statuses + filled : statuses);
  if (code != MPI_SUCCESS && wants_statuses) Split::mark_sound({statuses, static_cast<size_t>(filled)});
  if (*outcount != MPI_UNDEFINED) {
    *outcount += filled;
  } else if (own_count != MPI_UNDEFINED || split.holds_back) {
    *outcount = filled;
  }
  return code;
}

int wait_some(int count, MPI_Request* handles, int* outcount, int* indices, MPI_Status* statuses) {
  int code = MPI_SUCCESS;
  for (*outcount = 0; *outcount == 0 && code == MPI_SUCCESS;)
    code = test_some(count, handles, outcount, indices, statuses);
  return code;
}

int wait_one(MPI_Request* handle, MPI_Status* status) {
  Split split(1, handle, Blocking::yes);
  return split.report(0, mpi_code(gpuferry_wait(split.ours.data(), status)));
}

int test_one(MPI_Request* handle, int* flag, MPI_Status* status) {
  Split split(1, handle, Blocking::no);
  const int code = mpi_code(gpuferry_test(split.ours.data(), flag, status));
  if (flag == nullptr) return code;
  if (split.holds_back) *flag = 0;
  return *flag != 0 ? split.report(0, code) : code;
}

int get_status(MPI_Request handle, int* flag, MPI_Status* status) {
  if (operation_of(handle) == nullptr) return core.get_request_status(handle, flag, status);
  const Split split(1, &handle, Blocking::no);
  const int code = mpi_code(gpuferry_request_get_status(split.ours[0], flag, status));
  if (split.holds_back) *flag = 0;
  return code;
}

int start_one(MPI_Request* handle) { return start_operations(1, handle); }

int cancel_one(MPI_Request* handle) { return mpi_code(gpuferry_cancel(&operation_of(*handle)->request)); }

#ifdef GPUFERRY_HAS_MPI_4_1_CALLS
// Whether it is complete, or MPI_UNDEFINED if it is not active.
int look_at_watched(MPI_Request handle, MPI_Status* status) {
  int flag = 0;
  int is_cancelled = 0;
  MPI_Status own{};
  MPI_Status* const found = status != MPI_STATUS_IGNORE ? status : &own;
  check_mpi(core.get_request_status(handle, &flag, found));
  if (flag != 0) PMPI_Test_cancelled(found, &is_cancelled);
  return flag != 0 && found->MPI_SOURCE == MPI_ANY_SOURCE && is_cancelled == 0 ? MPI_UNDEFINED : flag;
}

int get_status_some(int count, const MPI_Request* handles, int* outcount, int* indices, MPI_Status* statuses) {
  int done = 0;
  bool any_active = false;
  for (int index = 0; index < count; ++index) {
    MPI_Status* const status = statuses != MPI_STATUSES_IGNORE ? statuses + done : MPI_STATUS_IGNORE;
    int flag = MPI_UNDEFINED;  // if it is not active
    const Operation* const operation = operation_of(handles[index]);
    const drop_in::WatchedAs watched_as = core.watched_as(handles[index]);
    if (watched_as == drop_in::WatchedAs::receive) {
      flag = look_at_watched(handles[index], status);
    } else if (watched_as == drop_in::WatchedAs::generalized) {
      check_mpi(core.get_request_status(handles[index], &flag, status));
    } else if (operation == nullptr) {
      check_mpi(PMPI_Request_get_status_some(1, const_cast<MPI_Request*>(handles + index), &flag, indices + done,
                                             statuses != MPI_STATUSES_IGNORE ? status : statuses));
    } else if (operation->is_active) {
      check_mpi(get_status(handles[index], &flag, status));
    }
    any_active = any_active || flag != MPI_UNDEFINED;
    if (flag == 1) indices[done++] = index;
  }
  *outcount = any_active ? done : MPI_UNDEFINED;
  return MPI_SUCCESS;
}

int get_status_any(int count, const MPI_Request* handles, int* index, int* flag, MPI_Status* status) {
  bool any_active = false;
  *flag = 1;
  for (*index = 0; *index < count; ++*index) {
    int done = 0;
    int only = 0;
    get_status_some(1, handles + *index, &done, &only, status != MPI_STATUS_IGNORE ? status : MPI_STATUSES_IGNORE);
    if (done == 1) return MPI_SUCCESS;
    any_active = any_active || done == 0;
  }
  *index = MPI_UNDEFINED;
  *flag = 0;
  return any_active ? MPI_SUCCESS : PMPI_Request_get_status(MPI_REQUEST_NULL, flag, status);
}

int get_status_all(int count, const MPI_Request* handles, int* flag, MPI_Status* statuses) {
  int code = MPI_SUCCESS;
  *flag = 1;
  for (int index = 0; index < count && *flag != 0 && code == MPI_SUCCESS; ++index) {
    code = get_status(handles[index], flag, statuses != MPI_STATUSES_IGNORE ? statuses + index : MPI_STATUS_IGNORE);
  }
  return code;
}
#endif

bool is_given(int count) { return count > 0; }
bool is_given(const MPI_Status* status) { return is_usable(status); }
bool is_given(const void* pointer) { return pointer != nullptr; }

// The requests that a call names.
std::span<const MPI_Request> requests_of(int count, const MPI_Request* handles, auto...) {
  return {handles, handles != nullptr && count > 0 ? static_cast<size_t>(count) : 0};
}
std::span<const MPI_Request> requests_of(const MPI_Request* handle, auto...) { return requests_of(1, handle); }

template <auto Function>
struct OnOurs {
  static bool wants(auto... arguments) { return has_ours(requests_of(arguments...)); }
  static int run(Hook& /*hook*/, auto... arguments) { return Function(arguments...); }
};

template <auto Function, auto ForWatched = Function>
struct OnOursOrWatched : OnOurs<Function> {
  static bool watches(auto... arguments) {
    return (is_given(arguments) && ...) && core.is_any_watched(requests_of(arguments...));
  }
  static int watch(Hook& /*hook*/, bool /*is_watched*/, auto... arguments) { return ForWatched(arguments...); }
};

// Sends that were put off leave before MPI's own call can block.
template <auto Function, auto ForWatched>
struct Completes : OnOursOrWatched<Function, ForWatched> {
  static bool watches(auto... arguments) {
    if (OnOursOrWatched<Function, ForWatched>::watches(arguments...)) return true;
    core.advance();
    return false;
  }
};

struct FreeRequest : OnOursOrWatched<free_operation, free_watched_receive> {
  static bool watches(const MPI_Request* handle) {
    return OnOursOrWatched::watches(handle) && !core.forget_unless_receiving(*handle);
  }
};

struct StartGeneralized : LeftToMpi {
  static int follow(Hook& /*hook*/, auto... arguments) {
    core.watch_generalized(*last_of(std::tuple{arguments...}));
    return MPI_SUCCESS;
  }
};

struct GetStatus {
  static bool wants(MPI_Request handle, auto...) { return has_ours({&handle, 1}); }
  static int run(Hook& /*hook*/, auto... arguments) { return get_status(arguments...); }
  static bool watches(MPI_Request handle, const int* flag, const MPI_Status* status) {
    return flag != nullptr && is_usable(status) && core.is_any_watched({&handle, 1});
  }
  static int watch(Hook& hook, bool /*is_watched*/, auto... arguments) { return run(hook, arguments...); }
};

// Calls that have no buffer, but from which a program may learn that a freed receive has its message.
struct Synchronizing : LeftToMpi {
  static bool wants(auto...) {
    core.advance();
    return false;
  }
};

}  // namespace

}  // namespace gpuferry::pmpi

using namespace gpuferry::pmpi;

GPUFERRY_INTERCEPT(Wait, 2, Completes<wait_one, native::wait>)
GPUFERRY_INTERCEPT(Test, 3, Completes<test_one, native::test>)
GPUFERRY_INTERCEPT(Waitall, 3, Completes<wait_all, native::wait_all>)
GPUFERRY_INTERCEPT(Waitany, 4, Completes<wait_any, native::wait_any>)
GPUFERRY_INTERCEPT(Waitsome, 5, Completes<wait_some, native::wait_some>)
GPUFERRY_INTERCEPT(Testall, 4, Completes<test_all, native::test_all>)
GPUFERRY_INTERCEPT(Testany, 5, Completes<test_any, native::test_any>)
GPUFERRY_INTERCEPT(Testsome, 5, Completes<test_some, native::test_some>)
GPUFERRY_INTERCEPT(Start, 1, OnOursOrWatched<start_one>)
GPUFERRY_INTERCEPT(Startall, 2, OnOursOrWatched<start_operations>)
GPUFERRY_INTERCEPT(Cancel, 1, OnOursOrWatched<cancel_one, native::cancel>)
GPUFERRY_INTERCEPT(Request_free, 1, FreeRequest)
GPUFERRY_INTERCEPT(Grequest_start, 5, StartGeneralized)
GPUFERRY_INTERCEPT(Request_get_status, 3, GetStatus)
#ifdef GPUFERRY_HAS_MPI_4_1_CALLS
GPUFERRY_INTERCEPT(Request_get_status_all, 4, OnOursOrWatched<get_status_all>)
GPUFERRY_INTERCEPT(Request_get_status_any, 5, OnOursOrWatched<get_status_any>)
GPUFERRY_INTERCEPT(Request_get_status_some, 5, OnOursOrWatched<get_status_some>)
#endif

GPUFERRY_INTERCEPT(Barrier, 1, Synchronizing)
GPUFERRY_INTERCEPT(Win_wait, 1, Synchronizing)
GPUFERRY_INTERCEPT(Win_test, 2, Synchronizing)
