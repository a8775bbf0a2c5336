#include "ops/lifetime.hpp"

#include <algorithm>

#include "base/lifecycle.hpp"
#include "ops/drop_in/completion.hpp"
#include "ops/drop_in/host_receives.hpp"
#include "request/freed.hpp"

namespace gpuferry {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... cause) {
  throw Error(GPUFERRY_ERROR_ARGUMENT, concat(cause...), MPI_ERR_REQUEST);
}

class AdoptedRequest : public Request {
 public:
  explicit AdoptedRequest(MPI_Request taken) : Request(Kind::adopted, MPI_COMM_WORLD) { native() = taken; }

  // MPI leaves only a persistent request's handle in place when it completes.
  bool is_persistent() const override { return !is_pending() && native() != MPI_REQUEST_NULL; }

  void start(StartGroup& /*group*/) override {
    check_mpi(MPI_Start(&native()), "MPI_Start");
    enter_mpi();
  }
};

void require_startable(Requests requests) {
  for (size_t index = 0; index < requests.size(); ++index) {
    const Request* request = request_of(requests[index]);
    const char* problem = request == nullptr                             ? "is GPUFERRY_REQUEST_NULL"
                          : !request->is_persistent()                    ? "is not persistent"
                          : request->state() != Request::State::inactive ? "is active already"
                                                                         : nullptr;
    if (problem != nullptr) refuse(requests.size() == 1 ? "request" : concat("requests[", index, "]"), " ", problem);
  }
  if (requests.size() < 2) return;
  std::vector sorted(requests.begin(), requests.end());
  std::sort(sorted.begin(), sorted.end());
  if (std::adjacent_find(sorted.begin(), sorted.end()) != sorted.end()) refuse("requests holds one request twice");
}

}  // namespace

void start_all(Requests requests) {
  require_startable(requests);
  StartGroup group;
  for (gpuferry_request_s* handle : requests) request_of(handle)->prepare(group);
  group.run();
  for (gpuferry_request_s* handle : requests) request_of(handle)->start(group);
  launch_started_work();
}

void start_captured(Request& request, gpuferry_stream stream) {
  gpuferry_request_s* const handle = &request;
  const ProgramStream capture(stream, nullptr, ProgramStream::Capture::allowed);
  if (!capture.is_capturing()) fail(GPUFERRY_ERROR_ARGUMENT, "the stream is not capturing a graph");
  if (request.has_null_peer()) return start_all({&handle, 1});
  gpuferry_stream* const own = request.capturable_stream();
  if (own == nullptr) return capture.refuse_capture();
  const auto restore = [usual = std::exchange(*own, stream)](gpuferry_stream* place) { *place = usual; };
  const std::unique_ptr<gpuferry_stream, decltype(restore)> borrowed(own, restore);
  start_all({&handle, 1});
}

void cancel(Request& request) {
  if (request.kind() == Request::Kind::collective) refuse("request is a collective's, which cannot be cancelled");
  request.cancel();
  request.is_being_cancelled = request.is_pending();
}

void free_request(Request* request) {
  const Request::Kind kind = request->kind();
  if (kind == Request::Kind::receive && request->is_being_cancelled) wait_for(*request);
  if (request->is_pending() && kind == Request::Kind::collective)
    refuse("request is an active collective, which cannot be freed: complete it first");
  OwnedRequest owned(request);
  const bool is_message = kind == Request::Kind::send || kind == Request::Kind::receive;
  if (is_message && request->state() != Request::State::inactive) keep_until_done(std::move(owned));
}

OwnedRequest adopt(MPI_Request native) {
  return drop_in::is_any_watched({&native, 1}) ? drop_in::adopt_watched(native)
                                               : std::make_unique<AdoptedRequest>(native);
}

}  // namespace gpuferry
