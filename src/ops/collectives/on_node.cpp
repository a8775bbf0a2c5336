#include "ops/collectives/on_node.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "ops/collectives/arithmetic_of.hpp"
#include "ops/collectives/reduction_job.hpp"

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
  capture_ = {};
  plan_.attempt([&] {
    capture_ = PostedCapture(capture_of(stream));
    if (!capture_ || job_.input.bytes == 0) {
      reducer = std::make_shared<Reducer>(*team_, job_, capture_ ? nullptr : mark_for(job_.input, job_.output, stream));
      return;
    }
    require_capturable(job_.input, capture_.get());
    reducer = std::make_shared<Reducer>(*team_, job_, nullptr, capture_.get());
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
  if (capture_) return complete_in_capture(stream, plan_.name);
  reducer_.wait(plan_.name, "this node");
  conclude();
}

bool OnNode::enqueue_on(Enqueuer& enqueuer) {
  Reducer& reducer = *reducer_.get();
  if (!capture_.is_taken_by(enqueuer, reducer.device(), blamed_)) return false;
  const Engine::Lock lock = engine().lock();
  if (!capture_) reducer.enqueuer = &enqueuer;
  if (reducer.capture()) enqueuer.steps()->follow(reducer.capture());  // an earlier call may have enqueued it
  return static_cast<bool>(capture_);
}

bool OnNode::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  begin(stream);
  launch_started_work();
  return false;
}

bool OnNode::finish(Batch& /*batch*/) {
  if (capture_.is_stray()) {
    const Engine::Lock lock = engine().lock();
    reducer_.get()->refuse(completed_outside_capture());
  }
  if (!reducer_.has_ended()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
