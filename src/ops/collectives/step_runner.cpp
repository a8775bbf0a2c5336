#include "ops/collectives/step_runner.hpp"

#include "request/late_errors.hpp"

namespace gpuferry::collectives {

void StepRunner::leave_to(Enqueuer& enqueuer, MPI_Comm blamed, int64_t held_bytes) {
  if (is_done()) return;
  enqueuer_ = &enqueuer;
  blamed_ = blamed;
  proxied_.emplace(channel_.fabric, held_bytes);
}

Task::Next StepRunner::advance(Round& round) {
  if (is_done()) return outlast_stream(round);
  for (; !steps_.empty(); steps_ = steps_.subspan(1)) {
    if (!std::visit([&](const auto& step) { return carry_out(round, step); }, steps_.front())) return Next::again;
    current_.emplace();
    round.has_moved = true;
  }
  if (!is_for_stream_on(list_->device()) && !has_caught_up(round)) return Next::again;
  // Another rank of the node may have passed on the result of a crossing that failed.
  channel_.node().collect_announcements();
  if (std::optional<Error> alarm = std::exchange(channel_.program.inbox->alarm, std::nullopt)) note_failure(*alarm);
  enqueuer_ = nullptr;
  end_on_stream = ready;
  levels_.line.leave();
  const Next next = outlast_stream(round);
  finish();
  return next;
}

// The stream and the crossings use the list's memory.
Task::Next StepRunner::outlast_stream(Round& round) {
  if (!has_caught_up(round) || (last_crossing_ != nullptr && !last_crossing_->is_done())) return Next::again;
  if (proxied_) {
    engine().let_go(std::make_shared<Kept>(list_->kept));
    engine().let_go(std::move(column_));
  }
  list_ = nullptr;
  column_ = nullptr;
  proxied_.reset();
  return Next::sleep;
}

bool StepRunner::is_for_stream_on(const Device* device) const {
  return enqueuer_ != nullptr && !failure && device == list_->device();
}

// Only the thread of the call has the stream.
bool StepRunner::has_enqueued(Round& round, const std::function<void(StreamSteps&)>& add_steps) {
  if (current_->is_enqueued || Enqueuer::current() != enqueuer_) return current_->is_enqueued;
  current_->is_enqueued = true;
  round.add_chore(*this, [this, add_steps] {
    StreamSteps& steps = *enqueuer_->steps();
    Engine::Lock lock = engine().lock();
    const SharedStreamWork work = steps.commit(
        [&] {
          steps.wake(*this);
          steps.follow(ready);
          add_steps(steps);
        },
        &lock);
    if (work->failure) throw Error(*work->failure);
    ready = work->end;
  });
  return false;
}

bool StepRunner::carry_out(Round& round, const Copying& copying) {
  const bool packs = copying.lane == Lane::out;
  if (current_->has_begun) return round.has_passed(current_->copied, *this);
  if (is_for_stream_on(copying.region.device())) {
    return has_enqueued(round, [&copying, packs](StreamSteps& steps) {
      const Side side = copying.region.side();
      for (const auto& [range, address] : copying.parts) {
        const Side packed = dense_side(address, range.first);
        steps.copy({packs ? side : packed, packs ? packed : side, range.first, range.bytes}, copying.link);
      }
    });
  }
  if (!has_caught_up(round)) return false;
  if (failure) return true;
  current_->has_begun = true;
  round.add_chore(*this, [this, &copying, packs] {
    Batch batch(copying.lane);
    for (const auto& [range, address] : copying.parts) {
      current_->copied = packs ? copying.region.pack(address, range.first, range.bytes, copying.link, batch)
                               : copying.region.unpack(address, range.first, range.bytes, copying.link, batch);
    }
    batch.launch();
  });
  return false;
}

bool StepRunner::carry_out(Round& round, const CpuWork& work) {
  if (!has_caught_up(round)) return false;
  if (std::exchange(current_->has_begun, true) || failure) return true;
  round.add_chore(*this, work);
  return false;
}

bool StepRunner::carry_out(Round& round, const OwnCombination& step) {
  if (!current_->has_begun && is_for_stream_on(step.device))
    return has_enqueued(round, [&step](StreamSteps& steps) { steps.combine(step.combination); });
  if (!has_caught_up(round)) return false;
  std::optional<Processor>& processor = current_->processor;
  if (!std::exchange(current_->has_begun, true) && !failure)
    processor.emplace(step.device, step.semaphore, false).combine(step.combination, {});
  return !processor || processor->is_idle(round, *this);
}

// A reducer that cannot use the stream after all waits for `ready` by itself.
bool StepRunner::carry_out(Round& round, const ReductionJob& job) {
  Team& team = *levels_.team;
  std::shared_ptr<Reducer>& reducer = current_->reducer;
  if (reducer == nullptr && !failure) {
    round.add_chore(*this, [&, this] { reducer = std::make_shared<Reducer>(team, job, ready); });
    return false;
  }
  if (reducer == nullptr) reducer = std::make_shared<Reducer>(team, job, *failure);
  if (is_for_stream_on(reducer->device())) reducer->enqueuer = enqueuer_;
  if (!std::exchange(current_->has_begun, true)) {
    reducer->is_awaited = is_awaited.load();
    team.join(reducer);
  }
  if (!reducer->is_done()) return false;
  if (reducer->result()) note_failure(*reducer->result());
  if (SharedFence end = reducer->end_on_stream()) ready = std::move(end);
  ways.push_back({reducer->protocol(), reducer->reason(), job.bytes()});
  return true;
}

// By the time of a failure the node's later steps may be enqueued. Its other ranks then hear of it only by an alarm.
void StepRunner::await_crossing(StreamSteps& steps) {
  if (last_crossing_->is_done()) {
    if (last_crossing_->result()) throw Error(*last_crossing_->result());
    return;
  }
  const FlagTable::SharedLease flag = steps.take_flag();
  steps.await({flag->flags, nullptr, "a collective across nodes", std::nullopt}, StreamSteps::Afterwards::stays_raised);
  steps.keep(flag);
  const std::function<void()> alarm = levels_.team ? levels_.team->make_alarm() : nullptr;
  last_crossing_->answer(flag, [blamed = blamed_, alarm](const Error& error) {
    note_late_error(error, blamed);
    if (alarm) alarm();
  });
}

bool StepRunner::carry_out(Round& round, const Crossing& crossing) {
  const bool is_for_stream = crossing.device == nullptr && is_for_stream_on(list_->device());
  if (!current_->has_begun) {
    if (!is_for_stream && !has_caught_up(round)) return false;
    current_->has_begun = true;
    last_crossing_ = std::make_shared<CrossingTask>(crossing, *column_, ready);
    last_crossing_->failure = failure;
    column_->line.join(last_crossing_);
  }
  // No stream may wait for an MPI that has work to do on a GPU.
  if (crossing.device != nullptr && !last_crossing_->is_done()) return false;
  const bool may_have_streams = crossing.plan.form != GPUFERRY_FORM_BLOCKING && column_->calls != nullptr;
  if (may_have_streams && !current_->announcement.has_ended(round, *this, *column_->calls)) return false;
  if (is_for_stream && !failure && (current_->is_enqueued || !last_crossing_->is_done()))
    return has_enqueued(round, [this](StreamSteps& steps) { await_crossing(steps); });
  if (!last_crossing_->is_done()) return false;
  if (last_crossing_->result()) note_failure(*last_crossing_->result());
  return true;
}

void StepRunner::make_blocking_call() {
  Engine::Lock lock = engine().lock();
  const std::shared_ptr<CrossingTask> crossing = last_crossing_;
  lock.unlock();
  if (crossing != nullptr) crossing->make_blocking_call();
}

}  // namespace gpuferry::collectives
