#include "ops/collectives/in_two_levels.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "ops/collectives/left_to_mpi.hpp"
#include "ops/collectives/reduction_job.hpp"

namespace gpuferry::collectives {

bool InTwoLevels::suits(const Communicator& comm, const Plan& plan) {
  if (comm.channel == nullptr || comm.channel->is_one_node()) return false;
  if (plan.is_for_graph || !has_whole_form(plan) || whole_bytes(plan) < kFewestBytesOfLong) return false;
  // Unless the call blocks, it cannot make the levels, and the helper threads must be able to finish it.
  const bool blocks = plan.form == GPUFERRY_FORM_BLOCKING;
  if (!blocks && !comm.channel->has_pipelines()) return false;
  const Levels& levels = *Levels::of(comm);
  if (!levels.exist() || (blocks && levels.are_flat())) return false;
  // A scan of 16-bit floats has steps for the CPU, which a stream could not take.
  const bool is_scan = plan.kind == Kind::scan || plan.kind == Kind::exscan;
  if (is_scan && (!levels.has_consecutive_ranks() || (!blocks && is_widened(plan)))) return false;
  return !is_left_to_mpi(comm, plan);
}

InTwoLevels::InTwoLevels(Communicator& comm, Plan& plan)
    : comm_(comm),
      plan_(plan),
      channel_(comm.channel),
      blamed_(comm.handle()),
      levels_(plan.is_persistent() ? std::make_shared<Levels>(*channel_) : Levels::of(comm)),
      call_(plan),
      runner_(*channel_) {
  make_list();
}

void InTwoLevels::make_list() {
  const bool is_for_streams = plan_.form != GPUFERRY_FORM_BLOCKING && channel_->is_used_on_streams;
  const auto list = [&] {
    list_ = std::make_shared<StepList>(list_steps(comm_, plan_, call_, *levels_, is_for_streams));
  };
  plan_.attempt(list);
  if (plan_.failure) list();
  needs_new_list_ = plan_.failure.has_value();
}

void InTwoLevels::begin(gpuferry_stream stream) {
  if (needs_new_list_ && plan_.is_persistent()) make_list();
  auto runner = std::make_shared<StepRunner>(*levels_, list_);
  plan_.attempt([&] { runner->ready = mark_for(list_->buffers.input, list_->buffers.output, stream); });
  runner->failure = std::exchange(plan_.failure, std::nullopt);
  runner->is_awaited = plan_.form == GPUFERRY_FORM_BLOCKING;
  channel_->fabric->runtime()->helper.start();
  runner_.start(std::move(runner), levels_->line);
}

bool InTwoLevels::enqueue_on(Enqueuer& enqueuer) {
  if (enqueuer.is_capturing() || list_->device() == nullptr) return false;
  channel_->is_used_on_streams = needs_new_list_ = true;
  if (Proxied::would_be_too_many(list_->memory_bytes) || !enqueuer.takes(*list_->device(), blamed_)) return false;
  const Engine::Lock lock = engine().lock();
  runner_.get()->leave_to(enqueuer, blamed_);
  return false;
}

void InTwoLevels::conclude() {
  const std::shared_ptr<StepRunner> done = runner_.take();
  for (const StepRunner::Way& way : done->ways) {
    count_message(way.protocol, way.bytes);
    if (!channel_->traces()) continue;
    print_line(
        concat(plan_.name, " within the node, ", way.bytes, " bytes: ", name_of(way.protocol), ": ", way.reason));
  }
  for (const Step& step : list_->steps) {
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
  launch_started_work();
  return false;
}

bool InTwoLevels::finish(Batch& /*batch*/) {
  if (!runner_.has_ended()) return false;
  conclude();
  return true;
}

}  // namespace gpuferry::collectives
