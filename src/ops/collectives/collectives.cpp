#include "ops/collectives/collectives.hpp"

#include "ops/collectives/known_failures.hpp"
#include "ops/collectives/schedule.hpp"

namespace gpuferry::collectives {
namespace {

class CollectiveRequest : public Request {
 public:
  CollectiveRequest(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream)
      : Request(Kind::collective, comm),
        schedule_(comm, call, form, stream),
        stream_(stream),
        collective_(call.kind),
        is_persistent_(form == GPUFERRY_FORM_PERSISTENT) {}

  bool is_persistent() const override { return is_persistent_; }
  void prepare(StartGroup& group) override { schedule_.check(stream_, group); }
  void start(StartGroup& /*group*/) override { launch(); }
  gpuferry_stream* capturable_stream() override { return &stream_; }
  void await() override { schedule_.await(); }
  bool enqueue_on(Enqueuer& enqueuer) override { return is_pending() && schedule_.enqueue_on(enqueuer); }
  bool needs_finishing() const override { return schedule_.needs_finishing(); }

  void launch() { schedule_.start(stream_, native()) ? enter_mpi() : enter_library(); }
  OwnedRequest take_request() { return schedule_.take_request(); }

 private:
  Device* device_for_mpi() const override { return schedule_.device_for_mpi(); }
  bool finish(Batch& batch) override { return schedule_.finish(batch); }
  const char* advice() const override { return advice_on_truncation(collective_); }

  Schedule schedule_;
  gpuferry_stream stream_;
  collectives::Kind collective_;
  bool is_persistent_;
};

}  // namespace

void prepare_for_collectives(const Communicator& fast) {
  if (!fast.channel->has_pipelines()) return;
  Levels::of(fast);
  fast.channel->helper_comms = std::make_shared<HelperComms>(fast.channel->program.comm);
}

void run(Communicator& comm, const Call& call, gpuferry_stream stream) {
  Schedule(comm, call, GPUFERRY_FORM_BLOCKING, stream).run(stream);
}

OwnedRequest request_for(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream) {
  auto request = std::make_unique<CollectiveRequest>(comm, call, form, stream);
  if (request->is_persistent()) return request;
  request->launch();
  if (OwnedRequest rest = request->take_request()) return rest;
  return request;
}

}  // namespace gpuferry::collectives
