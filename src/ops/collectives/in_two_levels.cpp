#include "ops/collectives/in_two_levels.hpp"

#include "base/log.hpp"
#include "base/names.hpp"
#include "ops/collectives/left_to_mpi.hpp"
#include "ops/collectives/reduction_job.hpp"
#include "ops/collectives/through_helper.hpp"

namespace gpuferry::collectives {

bool InTwoLevels::suits(const Communicator& comm, const Plan& plan) {
  if (comm.channel == nullptr || comm.channel->is_one_node()) return false;
  if (plan.is_for_graph || !has_whole_form(plan) || whole_bytes(plan) < kFewestBytesOfLong) return false;
  // Unless the call blocks, it cannot make the levels, and the helper threads must be able to finish it.
  const bool blocks = plan.form == GPUFERRY_FORM_BLOCKING;
  if (!blocks && !comm.channel->has_pipelines()) return false;
  const Levels& levels = *Levels::of(comm);
  if (!levels.exist() || (blocks && levels.are_flat())) return false;
  if ((plan.kind != Kind::scan && plan.kind != Kind::exscan) || levels.are_flat()) return !is_left_to_mpi(comm, plan);
  // A scan of 16-bit floats has steps for the CPU, which a stream cannot take.
  const bool prefers_helper = is_widened(plan) && ThroughHelper::suits(comm, plan);
  return levels.has_consecutive_ranks() && !prefers_helper;
}

InTwoLevels::InTwoLevels(Communicator& comm, Plan& plan)
    : comm_(comm),
      plan_(plan),
      channel_(comm.channel),
      blamed_(comm.handle()),
      levels_(plan.is_persistent() ? std::make_shared<Levels>(*channel_) : Levels::of(comm)),
      call_(plan),
      runner_(*channel_) {
  plan.attempt([&] { make_list(); });
  if (plan.failure) make_list();
}

void InTwoLevels::make_list() {
  is_list_for_streams_ = plan_.form != GPUFERRY_FORM_BLOCKING && channel_->is_used_on_streams;
  list_ = std::make_shared<StepList>(list_steps(comm_, plan_, call_, *levels_, is_list_for_streams_));
}

// A stream may still be using the list's memory.
void InTwoLevels::follow_last_run(gpuferry_stream stream) {
  const SharedFence end = std::exchange(last_end_, nullptr);
  if (end == nullptr) return;
  const ProgramStream order(stream, list_->device());
  if (const std::optional<StreamHandle> handle = order.handle_on(*list_->device())) {
    if (!end->is_on(order.id())) end->hold_up(*handle);
    return;
  }
  const auto describe = [&] { return concat("the last ", plan_.name, ", which was completed on a stream"); };
  for (Patience patience; !end->has_passed(); patience.pause(describe)) engine().advance();
}

void InTwoLevels::begin(gpuferry_stream stream) {
  plan_.attempt([&] { follow_last_run(stream); });
  if (plan_.is_persistent() && !is_list_for_streams_ && channel_->is_used_on_streams && !plan_.failure) {
    try {
      make_list();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the old list serves, and the host waits
    }
  }
  auto runner = std::make_shared<StepRunner>(*channel_, *levels_, list_);
  plan_.attempt([&] { runner->ready = mark_for(list_->buffers.input, list_->buffers.output, stream); });
  runner->failure = std::exchange(plan_.failure, std::nullopt);
  runner->is_awaited = plan_.form == GPUFERRY_FORM_BLOCKING;
  channel_->fabric->runtime()->helper.start();
  runner_.start(std::move(runner), levels_->line);
}

bool InTwoLevels::enqueue_on(Enqueuer& enqueuer) {
  constexpr bool kIsInGraph = false;
  if (enqueuer.is_capturing() || list_->device() == nullptr) return kIsInGraph;
  channel_->is_used_on_streams = true;
  const int64_t held_bytes = plan_.is_persistent() ? 0 : list_->memory_bytes;
  if (!Proxied::would_be_too_many(held_bytes) && enqueuer.takes(*list_->device(), blamed_)) {
    const Engine::Lock lock = engine().lock();
    runner_.get()->leave_to(enqueuer, blamed_, held_bytes);
  }
  return kIsInGraph;
}

void InTwoLevels::conclude() {
  last_end_ = runner_.get()->end_on_stream;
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
