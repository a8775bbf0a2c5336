#include "ops/collectives/on_node.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "ops/collectives/arithmetic_of.hpp"
#include "ops/collectives/reduction_job.hpp"
#include "protocols/proxied.hpp"

namespace gpuferry::collectives {

bool OnNode::suits(const Communicator& comm, const Plan& plan) {
  return plan.is_reduction() && comm.channel != nullptr && comm.channel->is_one_node() && plan.size <= kMostSources &&
         arithmetic_of(plan).has_value();
}

OnNode::OnNode(Communicator& comm, Plan& plan)
    : plan_(plan), channel_(comm.channel), blamed_(comm.handle()), reducer_(*channel_) {
  if (channel_->team == nullptr) channel_->team = std::make_shared<Team>(*channel_);
  team_ = plan.is_persistent() ? std::make_shared<Team>(*channel_) : channel_->team;
  plan.attempt([&] { job_ = job_of(plan); });
}

void OnNode::begin(gpuferry_stream stream) {
  std::shared_ptr<Reducer> reducer;
  is_captured_ = is_in_its_capture_ = false;
  plan_.attempt([&] {
    is_captured_ = is_capturing(stream);
    if (!is_captured_ || job_.input.bytes == 0) {
      SharedFence ready = is_captured_ ? nullptr : mark_for(job_.input, job_.output, stream);
      reducer = std::make_shared<Reducer>(*team_, job_, std::move(ready));
      return;
    }
    const Capture capture = capture_of(ProgramStream(stream, nullptr, ProgramStream::Capture::allowed));
    require_capturable(job_.input, capture);
    reducer = std::make_shared<Reducer>(*team_, job_, nullptr, capture);
  });
  if (plan_.failure) reducer = std::make_shared<Reducer>(*team_, job_, *std::exchange(plan_.failure, std::nullopt));
  reducer->is_awaited = plan_.form == GPUFERRY_FORM_BLOCKING;
  channel_->fabric->runtime()->helper.start();
  reducer_.start(std::move(reducer), *team_);
}

void OnNode::conclude() {
  const std::shared_ptr<Reducer> done = reducer_.take();
  count_message(done->protocol(), job_.input.bytes);
  if (!channel_->traces()) return;
  print_line(concat(plan_.name, ", ", job_.input.bytes, " bytes of ", name_of(job_.input.place.kind()),
                    " memory: ", name_of(done->protocol()), ": ", done->reason()));
}

void OnNode::run(gpuferry_stream stream) {
  begin(stream);
  if (is_captured_) return run_in_capture(stream);
  reducer_.wait(plan_.name, "this node");
  conclude();
}

void OnNode::run_in_capture(gpuferry_stream stream) {
  Enqueuer enqueuer(stream);
  if (!enqueue_on(enqueuer)) refuse_outside_capture();
  reducer_.wait(plan_.name, "this node");
  enqueuer.end_capture(reducer_.get()->result().has_value());
  conclude();
}

bool OnNode::enqueue_on(Enqueuer& enqueuer) {
  Reducer& reducer = *reducer_.get();
  Engine::Lock lock = engine().lock();
  const Capture capture = reducer.capture();
  lock.unlock();
  if (!capture && (is_captured_ || enqueuer.is_capturing())) return is_in_its_capture_ = is_captured_;
  // A reducer enqueues under the lock, which a stream that waits for the helper thread must not meet.
  if (!capture && Proxied::exist()) return false;
  Device* const device = capture ? capture.device : reducer.device();
  if (device == nullptr || (capture && !enqueuer.is_in(capture)) || !enqueuer.takes(*device, blamed_)) return false;
  lock.lock();
  reducer.enqueuer = &enqueuer;
  if (capture) enqueuer.steps()->follow(reducer.capture());  // an earlier call may have enqueued it
  return is_in_its_capture_ = is_captured_;
}

void OnNode::refuse_outside_capture() {
  const Engine::Lock lock = engine().lock();
  reducer_.get()->refuse(completed_outside_capture());
}

bool OnNode::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  begin(stream);
  launch_started_work();
  return false;
}

bool OnNode::finish(Batch& /*batch*/) {
  if (is_captured_ && !is_in_its_capture_) refuse_outside_capture();
  if (!reducer_.has_ended()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
