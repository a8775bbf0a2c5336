#include "ops/on_stream.hpp"

#include <algorithm>

#include "protocols/enqueuer.hpp"
#include "protocols/proxied.hpp"
#include "protocols/runtime.hpp"

namespace gpuferry {
namespace {

// A host that is further ahead of its GPU waits. The drivers' own queues hold about a thousand operations.
constexpr int kMostPendingLaunches = 128;

void hold_back() {
  const Runtime* const runtime = Runtime::find();
  if (runtime == nullptr) return;
  const auto describe = [] { return "earlier transfers that were completed on a stream"; };
  for (Patience patience; Runtime::find()->node.stream_watch().pending() > kMostPendingLaunches;
       patience.pause(describe))
    engine().advance();
}

}  // namespace

void complete_on_stream(Requests requests, gpuferry_stream stream) {
  Enqueuer enqueuer(stream);
  std::vector<Request*> outside_graph;
  for (gpuferry_request_s* handle : requests) {
    Request* const request = request_of(handle);
    if (request == nullptr || request->state() == Request::State::inactive) continue;
    if (!request->enqueue_on(enqueuer) && enqueuer.is_capturing()) outside_graph.push_back(request);
  }
  const auto describe = [&] { return describe_pending(requests); };
  for (Patience patience; !enqueuer.launch_what_is_ready(); patience.pause(describe))
    advance_requests(requests, Blocking::no);
  complete_all(requests);
  if (!enqueuer.is_capturing()) {
    hold_back();
    if (Proxied::exist()) Runtime::find()->helper.take_over();
    return;
  }

  for (Request* request : outside_graph) {
    request->fail_if_sound({GPUFERRY_ERROR_UNSUPPORTED,
                            "the stream is capturing a graph, but this request was not posted in that capture"});
  }
  const auto has_failed = [](gpuferry_request_s* handle) {
    return handle != nullptr && request_of(handle)->error() != nullptr;
  };
  enqueuer.end_capture(std::ranges::any_of(requests, has_failed));
}

void complete_blocking(Requests requests, gpuferry_stream stream) {
  const auto is_captured = [](gpuferry_request_s* handle) { return request_of(handle)->is_captured; };
  std::ranges::any_of(requests, is_captured) ? complete_on_stream(requests, stream) : complete_all(requests);
}

}  // namespace gpuferry
