#include "ops/collectives/through_helper.hpp"

#include "base/log.hpp"
#include "request/patience.hpp"

namespace gpuferry::collectives {

bool ThroughHelper::can_do(const Communicator& comm, const Plan& plan) {
  return comm.channel != nullptr && comm.channel->helper_comms != nullptr && has_whole_form(plan) &&
         whole_bytes(plan) <= INT32_MAX;
}

bool ThroughHelper::suits(const Communicator& comm, const Plan& plan) {
  return plan.form != GPUFERRY_FORM_BLOCKING && can_do(comm, plan) && whole_bytes(plan) != 0 &&
         whole_bytes(plan) < kFewestBytesOfLong;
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
  is_in_its_capture_ = false;
  plan_.attempt([&] { capture_ = capture_of(ProgramStream(stream, nullptr, ProgramStream::Capture::allowed)); });
  const std::optional<Error> earlier = std::exchange(plan_.failure, std::nullopt);
  std::shared_ptr<CapturedCollective> captured;
  if (capture_) {
    task_ = captured = std::make_shared<CapturedCollective>(recipe_, capture_, runtime, earlier);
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
  Enqueuer enqueuer(stream);
  enqueue_on(enqueuer);
  Batch unused(Lane::in);
  const auto describe = [&] { return concat(plan_.name, " among the ranks of several nodes"); };
  try {
    for (Patience patience; !enqueuer.launch_what_is_ready() || !finish(unused); patience.pause(describe))
      engine().advance();
  } catch (...) {
    enqueuer.end_capture(true);
    throw;
  }
  enqueuer.end_capture(false);
}

bool ThroughHelper::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  begin(stream);
  launch_started_work();
  return false;
}

bool ThroughHelper::enqueue_on(Enqueuer& enqueuer) {
  const bool is_in_place = capture_ ? enqueuer.is_in(capture_) : !enqueuer.is_capturing();
  if (!is_in_place || task_->device() == nullptr || !enqueuer.takes(*task_->device(), blamed_)) return false;
  enqueuer.add_receive(task_);
  const Engine::Lock lock = engine().lock();
  task_->is_for_stream = true;
  return is_in_its_capture_ = static_cast<bool>(capture_);
}

bool ThroughHelper::finish(Batch& /*batch*/) {
  if (capture_ && !is_in_its_capture_) {
    const Engine::Lock lock = engine().lock();
    task_->note_failure(completed_outside_capture());
  }
  if (!task_->is_done()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
