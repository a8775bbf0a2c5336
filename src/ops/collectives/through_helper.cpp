#include "ops/collectives/through_helper.hpp"

#include "base/log.hpp"

namespace gpuferry::collectives {

bool ThroughHelper::suits(const Communicator& comm, const Plan& plan) {
  return may_cross_nodes_on_stream(comm, plan) && has_whole_form(plan) &&
         whole_bytes(plan) <= (plan.is_for_graph ? INT32_MAX : kMostChunkBytes);
}

ThroughHelper::ThroughHelper(Communicator& comm, Plan& plan)
    : plan_(plan),
      channel_(comm.channel),
      blamed_(comm.handle()),
      comms_(plan.is_persistent() ? std::make_shared<HelperComms>(channel_->program.comm) : channel_->helper_comms),
      recipe_(std::make_shared<HostCollective::Recipe>(plan)) {}

void ThroughHelper::begin(gpuferry_stream stream) {
  Runtime& runtime = *channel_->fabric->runtime();
  runtime.helper.start();
  capture_ = {};
  plan_.attempt([&] { capture_ = PostedCapture(capture_of(stream)); });
  const std::optional<Error> earlier = std::exchange(plan_.failure, std::nullopt);
  std::shared_ptr<CapturedCollective> captured;
  if (capture_) {
    task_ = captured = std::make_shared<CapturedCollective>(recipe_, capture_.get(), runtime, earlier);
  } else {
    task_ = std::make_shared<EnqueuedCollective>(recipe_, stream, earlier);
  }
  const Engine::Lock lock = engine().lock();
  task_->blamed = blamed_;
  if (captured != nullptr) captured->enlist();
  task_->begin(channel_->fabric, comms_);
}

void ThroughHelper::conclude() {
  const std::shared_ptr<HelpedTask> done = std::move(task_);
  if (done->result()) throw Error(*done->result());
  count_message(Protocol::pipelined, recipe_->bytes);
  if (channel_->traces())
    print_line(
        concat(plan_.name, ", ", recipe_->bytes, " bytes: pipelined: the helper thread calls MPI on a host copy"));
}

// Only a capture has a blocking one.
void ThroughHelper::run(gpuferry_stream stream) {
  begin(stream);
  complete_in_capture(stream, plan_.name);
}

bool ThroughHelper::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  begin(stream);
  launch_started_work();
  return false;
}

bool ThroughHelper::enqueue_on(Enqueuer& enqueuer) {
  const bool is_far_ahead = !capture_ && Proxied::would_be_too_many(0);
  if (is_far_ahead || !capture_.is_taken_by(enqueuer, task_->device(), blamed_)) return false;
  enqueuer.add_receive(task_);
  const Engine::Lock lock = engine().lock();
  task_->is_for_stream = true;
  return static_cast<bool>(capture_);
}

bool ThroughHelper::finish(Batch& /*batch*/) {
  if (capture_.is_stray()) {
    const Engine::Lock lock = engine().lock();
    task_->note_failure(completed_outside_capture());
  }
  if (!task_->is_done()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
