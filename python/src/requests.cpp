#include "requests.hpp"

#include <pybind11/stl.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "methods.hpp"

namespace gpuferry::python {
namespace {

// Whether a signal handler has raised in this thread's current wait.
thread_local bool has_raised = false;

// How many of a list a call completes.
enum class Quorum : uint8_t { all, any, some };

// The requests of one call, which has them to itself while it lasts. Those that it completes become null at its end.
class Group {
 public:
  explicit Group(py::handle requests) : requests_(py::reinterpret_borrow<py::object>(requests)) {}
  Group(const Group&) = delete;

  ~Group() {
    for (size_t index = 0; index < transfers.size(); ++index) {
      if (transfers[index] == nullptr) continue;
      transfers[index]->is_busy = false;
      transfers[index]->handle = handles[index];
      if (handles[index] == GPUFERRY_REQUEST_NULL) detach_transfer(PyTuple_GET_ITEM(requests_.ptr(), index));
    }
  }

  // Returns those that are mpi4py's, and not null. They have a null handle here.
  std::vector<py::handle> claim() {
    const MpiClass<MPI_Request>& kind = mpi4py().request;
    std::vector<py::handle> natives;
    transfers.reserve(requests_.size());
    handles.reserve(requests_.size());
    for (const py::handle request : requests_) {
      if (!kind.holds(request)) {
        refuse(PyExc_TypeError, "requests[{}] must be a request of gpuferry or mpi4py, not {!r}", size(), request);
      }
      Transfer* const transfer = transfer_of(request);
      if (transfer == nullptr && *kind.address(request.ptr()) != MPI_REQUEST_NULL) natives.push_back(request);
      if (transfer != nullptr && std::exchange(transfer->is_busy, true)) {
        refuse(PyExc_ValueError, "a request is in the list twice, or in a call on another thread");
      }
      transfers.push_back(transfer);
      handles.push_back(transfer != nullptr ? transfer->handle : GPUFERRY_REQUEST_NULL);
    }
    return natives;
  }

  int size() const { return static_cast<int>(handles.size()); }

  const Transfer* first_captured() const {
    const auto found = std::ranges::find_if(transfers, [](Transfer* each) { return each != nullptr && each->capture; });
    return found != transfers.end() ? *found : nullptr;
  }

  // For the requests at these positions, which are no longer pending.
  void forget_captures(std::span<const int> positions) const {
    for (const int position : positions) {
      if (Transfer* const transfer = transfers[static_cast<size_t>(position)]) transfer->capture.reset();
    }
  }

  std::vector<Transfer*> transfers;
  std::vector<gpuferry_request> handles;

 private:
  py::tuple requests_;
};

// What one test of a group has found.
struct Outcome {
  int code = GPUFERRY_SUCCESS;
  int is_done = 0;
  std::vector<int> positions;  // none, when it is done, says that no request was active
  std::vector<MPI_Status> statuses;

  void test(Quorum quorum, Group& group) {
    gpuferry_request* const handles = group.handles.data();
    int count = 0;
    if (quorum == Quorum::all) {
      code = gpuferry_testall(group.size(), handles, &is_done, statuses.data());
      count = group.size();
      if (is_done != 0) std::iota(positions.begin(), positions.end(), 0);
    } else if (quorum == Quorum::any) {
      positions[0] = MPI_UNDEFINED;
      code = gpuferry_testany(group.size(), handles, positions.data(), &is_done, statuses.data());
      count = positions[0] != MPI_UNDEFINED ? 1 : 0;
    } else {
      code = gpuferry_testsome(group.size(), handles, &count, positions.data(), statuses.data());
      is_done = count != 0 ? 1 : 0;
    }
    if (is_done != 0) positions.resize(count == MPI_UNDEFINED ? 0 : static_cast<size_t>(count));
  }
};

[[noreturn]] void refuse_native_in_capture() {
  fail(GPUFERRY_ERROR_UNSUPPORTED, "the stream is capturing a graph, which cannot hold a request of mpi4py",
       MPI_ERR_UNSUPPORTED_OPERATION);
}

// Leaves all of the group to `stream`. Outside a capture, the arrays are kept until that has passed.
void enqueue(Quorum quorum, Group& group, gpuferry_stream stream, Outcome& outcome) {
  const bool is_captured = is_capturing(stream);
  if (!is_captured) reap_orphans();
  {
    const py::gil_scoped_release released;
    gpuferry_request* const handles = group.handles.data();
    outcome.code = quorum == Quorum::any
                       ? gpuferry_wait_enqueue(handles, stream, outcome.statuses.data())
                       : gpuferry_waitall_enqueue(group.size(), handles, stream, outcome.statuses.data());
  }
  outcome.is_done = 1;
  outcome.positions.resize(group.handles.size());
  std::iota(outcome.positions.begin(), outcome.positions.end(), 0);
  if (is_captured) return;
  std::vector<const Array*> arrays;
  arrays.reserve(2 * group.transfers.size());
  for (const Transfer* transfer : group.transfers) {
    if (transfer != nullptr) arrays.insert(arrays.end(), {transfer->arrays.data(), &transfer->arrays[1]});
  }
  hold_for_stream(arrays, stream);
}

// The stream that a wait for the whole group is left to; GPUFERRY_STREAM_NONE leaves it to the host.
gpuferry_stream stream_for_wait(const Group& group, GivenStream given) {
  gpuferry_stream stream = given.value_or(GPUFERRY_STREAM_NONE);
  if (stream != GPUFERRY_STREAM_NONE && stream != GPUFERRY_STREAM_DEVICE) return stream;
  const Transfer* const captured = group.first_captured();
  return captured != nullptr ? stream_to_complete(*captured) : GPUFERRY_STREAM_NONE;
}

// As in mpi4py, a list grows to hold a status for each request that completed.
void report(std::span<const MPI_Status> found, py::handle statuses) {
  const auto given = py::reinterpret_borrow<py::sequence>(statuses);
  for (size_t index = 0; index < found.size(); ++index) {
    if (index == given.size()) {
      if (!PyList_Check(statuses.ptr())) return;
      statuses.attr("append")(mpi4py().module.attr("Status")());
    }
    *status_of(py::object(given[index])) = found[index];
  }
}

// The positions of the requests that it completed, or None for "not yet". NotImplemented if any is mpi4py's.
py::object complete(py::handle /*module*/, py::handle how, py::handle requests, py::handle statuses,
                    py::handle blocking, py::handle stream) {
  const auto quorum = static_cast<Quorum>(to_int(how, "how"));
  const bool blocks = blocking.ptr() == Py_True;
  if (!statuses.is_none()) {
    if (PySequence_Check(statuses.ptr()) == 0) refuse(PyExc_TypeError, "statuses must be a list, not {!r}", statuses);
    for (const py::handle each : statuses) mpi4py().status.of(each, "status");
  }
  Group group(requests);
  const bool is_mixed = !group.claim().empty();
  const bool wants_all = quorum == Quorum::all || group.size() == 1;
  gpuferry_stream order = blocks && wants_all ? stream_for_wait(group, to_stream(stream)) : GPUFERRY_STREAM_NONE;
  if (is_mixed && is_capturing(order)) refuse_native_in_capture();
  if (is_mixed) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
  Outcome outcome;
  outcome.positions.resize(group.handles.size() + 1);
  outcome.statuses.resize(group.handles.size() + 1);
  if (order != GPUFERRY_STREAM_NONE) {
    enqueue(quorum, group, order, outcome);
  } else {
    const py::gil_scoped_release released;
    do {
      if (blocks) outcome.code = gpuferry_await(group.size(), group.handles.data(), wants_all ? 1 : 0, is_interrupted);
      if (outcome.code != GPUFERRY_SUCCESS || has_raised) break;  // nothing is released, so the wait can be repeated
      outcome.test(quorum, group);
    } while (blocks && outcome.is_done == 0 && outcome.code == GPUFERRY_SUCCESS);
  }
  raise_if_interrupted();
  if (outcome.is_done != 0) group.forget_captures(outcome.positions);
  if (outcome.is_done != 0 && !statuses.is_none()) {
    report({outcome.statuses.data(), quorum == Quorum::any ? 1 : outcome.positions.size()}, statuses);
  }
  check(outcome.code);
  return outcome.is_done != 0 ? py::cast(outcome.positions) : py::none();
}

// Makes a call on one of gpuferry's requests.
template <class Call>
void apply(py::handle request, Call call) {
  Group group(py::make_tuple(request));
  group.claim();
  unlocked([&] { return call(group.handles.data()); });
}

bool get_status(py::handle request, py::handle status) {
  int flag = 0;
  apply(request, [&, wanted = status_of(status)](gpuferry_request* handle) {
    return gpuferry_request_get_status(*handle, &flag, wanted);
  });
  return flag != 0;
}

void free_request(py::handle request) {
  if (get_status(request, py::none())) return apply(request, gpuferry_request_free);
  detach_transfer(request);
}

// Starts gpuferry's requests. Returns those of mpi4py, which it has not started.
py::object start(py::handle /*module*/, py::handle requests) {
  Group group(requests);
  const std::vector<py::handle> natives = group.claim();
  std::vector<gpuferry_request> own = group.handles;
  if (!natives.empty()) std::erase(own, GPUFERRY_REQUEST_NULL);
  const GivenStream capture = prepare_start(group.transfers);
  if (!capture) {
    unlocked([&] { return gpuferry_startall(static_cast<int>(own.size()), own.data()); });
    return py::cast(natives);
  }
  if (!natives.empty()) refuse_native_in_capture();
  for (Transfer* transfer : group.transfers) {
    if (transfer == nullptr) refuse(PyExc_ValueError, "a null request cannot be started");
    const gpuferry_stream stream = transfer->given.value_or(*capture);
    require_same_capture(*capture, stream);
    unlocked([&] { return gpuferry_start_captured(&transfer->handle, stream); });
    note_capture(*transfer, stream);
  }
  return py::cast(natives);
}

}  // namespace

int is_interrupted() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBetweenChecks{20};
  thread_local Clock::time_point last_check = Clock::now();
  const Clock::time_point now = Clock::now();
  if (now - last_check < kBetweenChecks) return 0;
  last_check = now;
  const py::gil_scoped_acquire held;
  has_raised = PyErr_CheckSignals() != 0;
  return has_raised ? 1 : 0;
}

void raise_if_interrupted() {
  if (std::exchange(has_raised, false)) throw py::error_already_set();
}

void wait_or_abandon(std::unique_ptr<Transfer> transfer, MPI_Status* status) {
  try {
    unlocked([&] {
      if (transfer->capture) return gpuferry_wait_enqueue(&transfer->handle, *transfer->capture, status);
      const int code = gpuferry_await(1, &transfer->handle, 1, is_interrupted);
      return code != GPUFERRY_SUCCESS || has_raised ? code : gpuferry_wait(&transfer->handle, status);
    });
    raise_if_interrupted();
  } catch (...) {
    // The receive must not take a later message, and the send must not hold up MPI_Finalize.
    const bool is_send = std::exchange(transfer->is_send, false);
    if (!is_send && transfer->handle != GPUFERRY_REQUEST_NULL) gpuferry_cancel(&transfer->handle);
    make_orphan(std::move(transfer));
    throw;
  }
}

void bind_requests(py::module_& module) {
  module.attr("ALL") = static_cast<int>(Quorum::all);
  module.attr("ANY") = static_cast<int>(Quorum::any);
  module.attr("SOME") = static_cast<int>(Quorum::some);
  define(module, "complete", "", &complete, Parameter{"how"}, Parameter{"requests"}, Parameter{"statuses"},
         Parameter{"blocks"}, Parameter{"stream", py::none()});
  module.def("get_status", &get_status);
  module.def("free_request", &free_request);
  module.def("cancel", [](py::handle request) { apply(request, gpuferry_cancel); });
  define(module, "start", "", &start, Parameter{"requests"});
  module.def("progress", [] { unlocked(gpuferry_progress); });
}

}  // namespace gpuferry::python
