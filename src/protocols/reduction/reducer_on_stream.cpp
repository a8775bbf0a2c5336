// The steps of a Reducer that differ when any rank completes the reduction on a stream, or captures it.
//
// A rank that waits on its host follows the same steps on a stream of the library's, and waits for their end.
#include "protocols/reduction/reducer.hpp"
#include "protocols/runtime.hpp"

namespace gpuferry {

// Null while this thread is not in the call that has the stream. A captured reduction takes any call in its capture,
// since later ones of its team wait for it.
Enqueuer* Reducer::own_enqueuer() const {
  Enqueuer* const current = Enqueuer::current();
  if (current == nullptr || current->steps() == nullptr) return nullptr;
  return (capture_ ? current->is_in(capture_) : current == enqueuer) ? current : nullptr;
}

void Reducer::choose_streams(Round& round) {
  reason_ = "each rank's stream reads the others' memory, and combines";
  store_ = Store::device_slab;
  pushes_ = all_say(&Note::can_push) && !shares_turns_;
  then(Pause::round, &Reducer::offer_on_stream);
  round.add_chore(*this, [this] { own_flags_ = team_.channel().fabric->runtime()->prepare_for_streams(*device_); });
}

// Room that earlier work on a stream holds comes back by itself.
void Reducer::offer_on_stream(Round& /*round*/) {
  protocol_ = Protocol::peer;
  division_.emplace(job_, team_.rank(), team_.size(), device_, pushes_);
  team_.channel().node().stream_flags().free_retired();
  workspaces_ = nullptr;
  workspaces_ = std::make_shared<Workspaces>(team_, store_, device_, slab_, Workspaces::Use::by_stream);
  Note note = workspaces_->offer(*division_, semaphores_);
  const bool may_wait = !capture_ && team_.channel().node().stream_watch().pending() != 0;
  if (note.bytes < workspaces_->wanted_slot_bytes(*division_) && may_wait) {
    workspaces_ = nullptr;
    return then(Pause::round, &Reducer::offer_on_stream);
  }
  note.objects = note.objects || own_flags_ == nullptr;
  if (!note.objects) note.set_stream_flags(barriers_.emplace(team_, *device_, own_flags_).place());
  then(Pause::work_and_meeting, &Reducer::map_on_stream, note);
}

void Reducer::map_on_stream(Round& round) {
  const bool has_room = !any_says(&Note::objects);
  if (has_room) division_->slot_bytes = workspaces_->read_offers();
  if (pushes_ && (!has_room || division_->chunks() != 1)) {
    pushes_ = false;
    return then(Pause::work, &Reducer::offer_on_stream);
  }
  if (!has_room) return leave_streams(round);
  barriers_->read_places();
  is_on_lane_ = enqueuer == nullptr && !capture_;
  then(Pause::work, &Reducer::report_mapping);
  if (workspaces_->find() && barriers_->find() && !is_on_lane_) return;
  then(Pause::round, &Reducer::report_mapping);
  round.add_chore(*this, [this] {
    workspaces_->open();
    barriers_->open();
    if (is_on_lane_) lane_.emplace(device_->waiting_lane(), device_);
  });
}

// A flag must not be raised in the table of a rank that is about to give it back.
void Reducer::report_mapping(Round& /*round*/) {
  Note note{};
  note.objects = !workspaces_->find() || !barriers_->find();
  note.stamp = team_.channel().node().next_stamp();
  then(Pause::work_and_meeting, &Reducer::begin_on_stream, note);
}

void Reducer::begin_on_stream(Round& round) {
  if (any_says(&Note::objects)) return leave_streams(round);
  if (capture_) barriers_->tie_to_graph(pushes_ ? room_for_pushes() : nullptr);
  stamp_ = team_.note_of(0).stamp;
  processor_.emplace(device_, nullptr, false);
  has_stream_steps_ = true;
  then(Pause::work, pushes_ ? &Reducer::push : &Reducer::exchange);
}

// The other ranks write it, so it must outlast their work too.
std::shared_ptr<const void> Reducer::room_for_pushes() const {
  struct Room {
    std::shared_ptr<Slabs> slabs;
    std::shared_ptr<Workspaces> workspaces;
  };
  return std::make_shared<Room>(Room{team_.channel().slabs, workspaces_});
}

ShortReduction Reducer::short_reduction(bool pushes) const {
  const int own = team_.rank();
  const auto vector_in = [&](int holder, int slot) { return workspaces_->slot(holder, slot) + kSlotHeaderBytes; };
  char* const output = static_cast<char*>(const_cast<void*>(job_.output.base));
  ShortReduction reduction{.pushes = pushes,
                           .combines = !pushes,
                           .spans_gpus = workspaces_->has_several_gpus(),
                           .rank = own,
                           .ranks = team_.size(),
                           .stamp = stamp_,
                           .escapes = barriers_->escapes(),
                           .input = static_cast<const char*>(job_.input.base),
                           .output = output,
                           .pushed_to = {},
                           .combination = {job_.arithmetic, division_->sources(), job_.input.bytes,
                                           division_->writes_output() ? output : vector_in(own, team_.size())}};
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (division_->is_source_of(rank)) reduction.pushed_to[rank] = vector_in(rank, own);
    reduction.combination.from[rank] = vector_in(own, rank);
  }
  return reduction;
}

// The ranks meet between the two halves, so that no stream waits for a push that may come behind another wait.
void Reducer::push(Round& /*round*/) {
  processor_->steps->reduce(short_reduction(true));
  then(Pause::work_and_meeting, &Reducer::combine_pushed);
}

void Reducer::combine_pushed(Round& /*round*/) {
  owes_meeting_ = false;
  barriers_->watch_escapes(*processor_->steps);
  processor_->steps->reduce(short_reduction(false));
  then(Pause::work, &Reducer::end);
}

void Reducer::leave_streams(Round& round) {
  barriers_.reset();
  if (!capture_) return step_down(round);
  owes_meeting_ = false;
  fail(GPUFERRY_ERROR_UNSUPPORTED,
       "a graph cannot hold this reduction: a rank has no room in its peer_slab, or cannot map another's");
}

// It does nothing on a thread that does not have the stream, or while a captured send holds it up. The step is a chore,
// since a driver whose queue is full blocks.
void Reducer::take_step_on_stream(Round& round) {
  Enqueuer* const call = own_enqueuer();
  if ((!is_on_lane_ && call == nullptr) || (capture_ && !call->launch_captured_sends())) {
    if (earlier_failure_) throw Error(*earlier_failure_);
    return;
  }
  round.add_chore(*this, [this, call, &round] {
    Engine::Lock lock = engine().lock();
    if (!is_on_lane_) return enqueue_step(round, *call->steps(), lock);
    StreamSteps on_lane(team_.channel().node(), *lane_, *device_, own_flags_, MPI_COMM_NULL);
    enqueue_step(round, on_lane, lock);
  });
}

void Reducer::enqueue_step(Round& round, StreamSteps& steps, Engine::Lock& lock) {
  const auto add_steps = [&] {
    steps.wake(*this);
    for (const Region* region : {&job_.input, &job_.output}) steps.keep(region->layout);
    steps.keep(workspaces_);
    steps.keep(team_.channel().slabs);
    capture_ ? steps.follow(capture_) : steps.follow(std::exchange(ready_, nullptr));
    capture_.stream = steps.handle();
    barriers_->await(steps);
    const bool is_extra = chunk_ == division_->chunks();
    (this->*step_)(round);
    if (pause_ == Pause::work_and_meeting && !pushes_) barriers_->raise(steps, is_extra);
  };
  processor_->steps = &steps;
  work_ = steps.commit(add_steps, &lock);
  processor_->steps = nullptr;
  if (work_->failure) throw Error(*work_->failure);
}

}  // namespace gpuferry
