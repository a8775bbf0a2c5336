#include "ops/collectives/schedule.hpp"

#include "ops/collectives/op_check.hpp"

namespace gpuferry::collectives {
namespace {

std::unique_ptr<StandIn> stand_in_for(Plan& plan, Use& use) {
  return use.has_stand_in() ? std::make_unique<StandIn>(plan, use) : nullptr;
}

}  // namespace

template <size_t Row>
void Schedule::choose(Communicator& comm) {
  using Candidate = std::variant_alternative_t<Row, Algorithms>;
  if constexpr (Row + 1 < std::variant_size_v<Algorithms>) {
    if (!Candidate::suits(comm, plan_)) return choose<Row + 1>(comm);
  }
  shares_failure_ = Candidate::shares_failure(comm, plan_);
  can_be_captured_ = (Candidate::kCanBeCaptured || for_graphs_ != nullptr) && !input_ && !output_;
  if (!shares_failure_) plan_.throw_failure();
  algorithm_ = first_choice_ = &chosen_.emplace<Row>(comm, plan_);
}

// A persistent plan cannot know whether it will be captured, so it gets both. Says whether this one is all it needs.
bool Schedule::choose_for_graphs(Communicator& comm) {
  if (comm.channel == nullptr || comm.channel->helper_comms == nullptr || ThroughHelper::suits(comm, plan_) ||
      ThroughLegs::is_always_suited(plan_))
    return false;
  bool is_captured = false;
  if (!plan_.is_persistent()) plan_.attempt([&] { is_captured = !input_ && !output_ && is_capturing(plan_.stream); });
  if (!is_captured && !plan_.is_persistent()) return false;
  if (ThroughHelper::can_do(comm, plan_)) {
    for_graphs_ = &chosen_for_graphs_.emplace<ThroughHelper>(comm, plan_);
  } else if (ThroughLegs::can_do(plan_)) {
    for_graphs_ = &chosen_for_graphs_.emplace<ThroughLegs>(comm, plan_);
  }
  algorithm_ = for_graphs_;
  return is_captured && for_graphs_ != nullptr;
}

Schedule::Schedule(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream)
    : plan_(call, comm, form) {
  plan_.stream = stream;
  if (plan_.is_reduction()) check_op(plan_);
  plan_.attempt([&] {
    input_ = stand_in_for(plan_, plan_.send);
    output_ = stand_in_for(plan_, plan_.receive);
  });
  if (!choose_for_graphs(comm)) choose(comm);
  if (plan_.is_persistent()) plan_.throw_failure();
}

// An algorithm that shares the failure meets it again as it starts.
void Schedule::check(gpuferry_stream stream, StartGroup& group) {
  plan_.attempt([&] { can_be_captured_ ? void(group.inspect(stream, nullptr)) : group.check(stream, nullptr); });
  shares_failure_ ? plan_.failure.reset() : plan_.throw_failure();
}

gpuferry_stream Schedule::fill_stand_ins(gpuferry_stream stream) {
  plan_.attempt([&] {
    stream = plan_.receive.lagging.stream_to_follow(plan_.send.lagging.stream_to_follow(stream));
    if (input_) input_->fill(stream);
    if (output_) output_->fill(stream);
  });
  if (!shares_failure_) plan_.throw_failure();
  return stream;
}

void Schedule::run(gpuferry_stream stream) {
  algorithm_->run(fill_stand_ins(stream));
  if (!has_result()) return;
  Batch batch(Lane::in);
  output_->deliver(batch);
  if (!batch.empty()) batch.run_after(ProgramStream(GPUFERRY_STREAM_NONE, nullptr));
}

bool Schedule::start(gpuferry_stream stream, MPI_Request& native) {
  is_delivering_ = false;
  if (plan_.is_persistent() && for_graphs_ != nullptr)
    plan_.attempt([&] { algorithm_ = is_capturing(stream) ? for_graphs_ : first_choice_; });
  return algorithm_->start(fill_stand_ins(stream), native);
}

bool Schedule::finish(Batch& batch) {
  if (!is_delivering_) {
    if (algorithm_->needs_finishing() && !algorithm_->finish(batch)) return false;
    delivered_ = has_result() ? output_->deliver(batch) : nullptr;
    is_delivering_ = true;
  }
  return has_passed(delivered_);
}

}  // namespace gpuferry::collectives
