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
  can_be_captured_ = Candidate::kCanBeCaptured && !input_ && !output_;
  if (!shares_failure_) plan_.throw_failure();
  algorithm_ = &chosen_.emplace<Row>(comm, plan_);
}

Schedule::Schedule(Communicator& comm, const Call& call, gpuferry_form form, gpuferry_stream stream)
    : plan_(call, comm, form) {
  plan_.stream = stream;
  if (plan_.is_reduction()) check_op(plan_);
  plan_.attempt([&] {
    input_ = stand_in_for(plan_, plan_.send);
    output_ = stand_in_for(plan_, plan_.receive);
  });
  choose(comm);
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
