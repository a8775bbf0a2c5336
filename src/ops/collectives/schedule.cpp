#include "ops/collectives/schedule.hpp"

#include "ops/collectives/op_check.hpp"

namespace gpuferry::collectives {
namespace {

std::unique_ptr<StandIn> stand_in_for(Plan& plan, Use& use) {
  return use.has_stand_in() ? std::make_unique<StandIn>(plan, use) : nullptr;
}

}  // namespace

template <size_t Row>
void Schedule::Choice::find(const Communicator& comm, const Plan& plan) {
  using Candidate = std::variant_alternative_t<Row, Algorithms>;
  if constexpr (Row + 1 < std::variant_size_v<Algorithms>) {
    if (!Candidate::suits(comm, plan)) return find<Row + 1>(comm, plan);
  }
  shares_failure = Candidate::shares_failure(comm, plan);
  can_be_captured = Candidate::kCanBeCaptured;
  emplace = [](Algorithms& into, Communicator& its_comm, Plan& its_plan) -> Algorithm& {
    return into.emplace<Row>(its_comm, its_plan);
  };
}

void Schedule::Choice::make(Communicator& comm, Plan& plan) {
  if (!shares_failure) plan.throw_failure();
  algorithm = &emplace(held, comm, plan);
}

// A persistent plan cannot know whether it will be captured. This comes first, since ThroughMpi rewrites the plan.
void Schedule::make_choice_for_graphs(Communicator& comm) {
  auto choice = std::make_unique<Choice>();
  plan_.is_for_graph = true;
  choice->find(comm, plan_);
  plan_.is_for_graph = false;
  if (!choice->can_be_captured) return;
  choice->make(comm, plan_);
  for_graphs_ = std::move(choice);
}

Schedule::Schedule(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream)
    : plan_(call, comm, form) {
  plan_.stream = stream;
  if (plan_.is_reduction()) check_op(plan_);
  plan_.attempt([&] {
    input_ = stand_in_for(plan_, plan_.send);
    output_ = stand_in_for(plan_, plan_.receive);
    if (comm.channel != nullptr && comm.channel->has_pipelines() && !plan_.is_persistent() && !has_stand_ins())
      plan_.is_for_graph = is_capturing(stream);
  });
  usual_.find(comm, plan_);
  if (plan_.is_persistent() && !usual_.can_be_captured) make_choice_for_graphs(comm);
  usual_.make(comm, plan_);
  if (plan_.is_persistent()) plan_.throw_failure();
}

// An algorithm that shares the failure meets it again as it starts.
void Schedule::check(gpuferry_stream stream, StartGroup& group) {
  const bool can_be_captured = (usual_.can_be_captured || for_graphs_ != nullptr) && !has_stand_ins();
  plan_.attempt([&] { can_be_captured ? void(group.inspect(stream, nullptr)) : group.check(stream, nullptr); });
  usual_.shares_failure ? plan_.failure.reset() : plan_.throw_failure();
}

gpuferry_stream Schedule::fill_stand_ins(gpuferry_stream stream) {
  plan_.attempt([&] {
    stream = plan_.receive.lagging.stream_to_follow(plan_.send.lagging.stream_to_follow(stream));
    if (input_) input_->fill(stream);
    if (output_) output_->fill(stream);
  });
  if (!current_->shares_failure) plan_.throw_failure();
  return stream;
}

void Schedule::run(gpuferry_stream stream) {
  algorithm().run(fill_stand_ins(stream));
  if (!has_result()) return;
  Batch batch(Lane::in);
  output_->deliver(batch);
  if (!batch.empty()) batch.run_after(ProgramStream(GPUFERRY_STREAM_NONE, nullptr));
}

bool Schedule::start(gpuferry_stream stream, MPI_Request& native) {
  is_delivering_ = false;
  if (for_graphs_ != nullptr) plan_.attempt([&] { current_ = is_capturing(stream) ? for_graphs_.get() : &usual_; });
  return algorithm().start(fill_stand_ins(stream), native);
}

bool Schedule::finish(Batch& batch) {
  if (!is_delivering_) {
    if (algorithm().needs_finishing() && !algorithm().finish(batch)) return false;
    delivered_ = has_result() ? output_->deliver(batch) : nullptr;
    is_delivering_ = true;
  }
  return has_passed(delivered_);
}

}  // namespace gpuferry::collectives
