#include "ops/collectives/in_two_levels.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "ops/collectives/left_to_mpi.hpp"
#include "ops/collectives/reduction_job.hpp"

namespace gpuferry::collectives {

bool InTwoLevels::suits(const Communicator& comm, const Plan& plan) {
  if (comm.channel == nullptr || comm.channel->is_one_node()) return false;
  if (!has_whole_form(plan) || whole_bytes(plan) < kFewestBytesOfLong) return false;
  // Unless the call blocks, it cannot make the levels, and the helper threads must be able to finish it.
  const bool blocks = plan.form == GPUFERRY_FORM_BLOCKING;
  if (!blocks && comm.channel->levels == nullptr) return false;
  const Levels& levels = *Levels::of(comm);
  const bool is_scan = plan.kind == Kind::scan || plan.kind == Kind::exscan;
  return levels.exist() && (blocks || levels.has_helpers_in_mpi) && (!is_scan || levels.has_consecutive_ranks()) &&
         !is_left_to_mpi(comm, plan);
}

InTwoLevels::InTwoLevels(Communicator& comm, Plan& plan)
    : plan_(plan),
      channel_(comm.channel),
      levels_(plan.is_persistent() ? std::make_shared<Levels>(*channel_) : Levels::of(comm)),
      runner_(*channel_) {
  const auto list_steps = [&] { steps_ = std::make_unique<TwoLevelSteps>(comm, plan, *levels_); };
  plan.attempt(list_steps);
  if (plan.failure) list_steps();
}

void InTwoLevels::begin(gpuferry_stream stream) {
  auto runner = std::make_shared<StepRunner>(*levels_, steps_->list());
  plan_.attempt([&] { runner->ready = mark_for(steps_->input(), steps_->output(), stream); });
  runner->failure = std::exchange(plan_.failure, std::nullopt);
  runner->is_awaited = plan_.form == GPUFERRY_FORM_BLOCKING;
  channel_->fabric->runtime()->helper.start();
  runner_.start(std::move(runner), levels_->line);
}

void InTwoLevels::conclude() {
  const std::shared_ptr<StepRunner> done = runner_.take();
  for (const StepRunner::Way& way : done->ways) {
    count_message(way.protocol, way.bytes);
    if (!channel_->traces()) continue;
    print_line(
        concat(plan_.name, " within the node, ", way.bytes, " bytes: ", name_of(way.protocol), ": ", way.reason));
  }
  for (const Step& step : steps_->list()) {
    const auto* const crossing = std::get_if<Crossing>(&step);
    if (crossing == nullptr) continue;
    count_message(crossing->route.backend, crossing->bytes);
    if (!channel_->traces()) continue;
    print_line(concat(plan_.name, " between the nodes, ", crossing->bytes, " bytes: ", explanation(crossing->route)));
  }
}

void InTwoLevels::run(gpuferry_stream stream) {
  begin(stream);
  runner_.wait(plan_.name, "several nodes", [&] { runner_.get()->make_blocking_call(); });
  conclude();
}

bool InTwoLevels::start(gpuferry_stream stream, MPI_Request& /*native*/) {
  begin(stream);
  engine().advance();
  return false;
}

bool InTwoLevels::finish(Batch& /*batch*/) {
  if (!runner_.has_ended()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
