#include "protocols/reduction/reducer.hpp"

#include <algorithm>

namespace gpuferry {
namespace {

// Up to here the CPU is done before ranks that share a GPU have each had two turns on it.
constexpr int64_t kMostBytesForAvoidingTurns = 256 << 10;
// A vector of this length goes through the team's own memory in one chunk.
constexpr int64_t kMostBytesWithoutSlab = 24 << 10;

}  // namespace

Reducer::Reducer(Team& team, const ReductionJob& job, SharedFence ready, const Capture& capture)
    : team_(team), job_(job), ready_(std::move(ready)), capture_(capture) {
  const Channel& channel = team.channel();
  Device* const device = job.input.device();
  if (device == nullptr || (job.output.bytes != 0 && job.output.device() != device && !job.widens)) return;
  const auto wanted = static_cast<Protocol>(channel.settings->number(Setting::protocol));
  if (wanted == Protocol::shared || wanted == Protocol::whole || !team.mapping.is_due()) return;
  semaphores_ = channel.node().semaphores_of(*device);
  if (std::string unused; semaphores_.reductions != nullptr)
    slab_ = channel.slabs->get(Protocol::peer, *device, unused);
  if (slab_.slab != nullptr) device_ = device;
}

void Reducer::then(Pause pause, Step step, const Note& note) {
  pause_ = pause;
  step_ = step;
  note_ = note;
}

Task::Next Reducer::advance(Round& round) {
  if (is_done()) return Next::sleep;
  while (has_paused(round)) {
    if (failure) step_ = &Reducer::end;
    if (has_stream_steps_ && step_ != &Reducer::end) {
      take_step_on_stream(round);
      break;
    }
    (this->*step_)(round);
    if (is_done()) return Next::sleep;
    if (pause_ == Pause::round) break;
  }
  return Next::again;
}

bool Reducer::has_paused(Round& round) {
  if (pause_ == Pause::hearing) return has_heard(round);
  const bool is_idle = !processor_ || processor_->is_idle(round, *this);
  if (!is_idle && (failure || pause_ != Pause::meeting)) return false;
  if (failure ? !owes_meeting_ : pause_ == Pause::round || pause_ == Pause::work) return true;
  note_.has_failed = failure.has_value();
  team_.tell(note_);
  pause_ = Pause::hearing;
  return has_heard(round);
}

bool Reducer::has_heard(Round& round) {
  try {
    if (!team_.has_heard_all(round)) return false;
    for (int rank = 0; rank < team_.size(); ++rank) {
      if (team_.note_of(rank).has_failed)
        fail(GPUFERRY_ERROR_DEVICE, "rank ", team_.in_channel(rank), " failed in the middle of this collective");
    }
  } catch (const Error&) {
    pause_ = Pause::work;
    owes_meeting_ = false;
    throw;
  }
  pause_ = Pause::work;
  return true;
}

bool Reducer::any_says(bool Note::*field) const {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (team_.note_of(rank).*field) return true;
  }
  return false;
}

bool Reducer::all_say(bool Note::*field) const {
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (!(team_.note_of(rank).*field)) return false;
  }
  return true;
}

// Whether a rank that says so has the same GPU as another.
bool Reducer::shares_turns(bool Note::*field) const {
  for (int rank = 0; rank < team_.size(); ++rank) {
    for (int other = 0; team_.note_of(rank).*field && other < team_.size(); ++other) {
      if (other != rank && team_.note_of(other).gpu == team_.note_of(rank).gpu) return true;
    }
  }
  return false;
}

void Reducer::connect(Round& round) {
  owes_meeting_ = team_.connect(round, *this);
  owes_meeting_ ? then(Pause::work, &Reducer::arrive) : then(Pause::round, &Reducer::connect);
}

void Reducer::arrive(Round& round) {
  if (earlier_failure_) note_failure(*earlier_failure_);
  const bool is_for_stream = capture_ ? own_enqueuer() != nullptr : enqueuer != nullptr;
  if ((!is_for_stream && (capture_ || !round.has_passed(ready_, *this))) || failure)
    return then(Pause::round, &Reducer::arrive);
  const int64_t bytes = job_.bytes();
  Note note{};
  note.bytes = bytes;
  note.is_for_stream = is_for_stream;
  note.is_captured = static_cast<bool>(capture_);
  note.has_data = bytes <= team_.most_data_bytes() && job_.input.device() == nullptr &&
                  job_.output.device() == nullptr && !job_.only_gathers() && !job_.widens;
  if (device_ != nullptr) {
    note.is_on_device = true;
    note.gpu = semaphores_.gpu;
    note.takes_turns = device_->info().takes_turns;
    note.avoids_turns = note.takes_turns && bytes <= std::min(kMostBytesForAvoidingTurns,
                                                              team_.channel().settings->number(Setting::turn_limit));
    note.can_wait = is_awaited && device_->module().kernels_can_wait && team_.size() - 1 <= kMostFlagWaits &&
                    is_short_reduction(bytes, team_.size()) && !job_.only_gathers() && team_.waiting.is_due();
    note.can_push = device_->module().kernels_can_wait && Division::can_push(job_, device_);
  }
  std::array<char, Team::kMostDataBytes> data;
  if (Batch unused(Lane::in); note.has_data) job_.input.pack(data.data(), 0, bytes, Link::bus, unused);
  team_.tell(note, {data.data(), note.has_data ? static_cast<size_t>(bytes) : 0});
  then(Pause::hearing, &Reducer::choose);
}

void Reducer::choose(Round& round) {
  const int64_t bytes = job_.bytes();
  for (int rank = 0; rank < team_.size(); ++rank) {
    if (team_.note_of(rank).bytes == bytes) continue;
    owes_meeting_ = false;
    refuse_as(MPI_ERR_COUNT, "this rank has ", bytes, " bytes, but rank ", team_.in_channel(rank), " has ",
              team_.note_of(rank).bytes);
  }
  if (any_says(&Note::is_captured) && !(all_say(&Note::is_captured) && all_say(&Note::is_on_device))) {
    owes_meeting_ = false;
    fail(GPUFERRY_ERROR_UNSUPPORTED,
         all_say(&Note::is_captured)
             ? "a graph cannot hold this reduction: each rank needs device memory, and the protocol peer"
             : "this reduction is captured in a graph on some ranks only");
  }
  if (all_say(&Note::has_data)) return combine_notes();
  shares_turns_ = shares_turns(&Note::takes_turns);
  if (any_says(&Note::is_for_stream) && all_say(&Note::is_on_device)) return choose_streams(round);
  const bool are_on_devices = all_say(&Note::is_on_device);
  if (are_on_devices && !shares_turns(&Note::avoids_turns)) {
    reason_ = "each rank's GPU reads the others' memory, and combines";
    is_early_ = all_say(&Note::can_wait) && !shares_turns_;
    return use(round, Store::device_slab);
  }
  reason_ = are_on_devices ? "the ranks take turns on one GPU, so the CPU combines a short vector"
                           : "not all ranks can use a GPU for it, so the CPU combines";
  use(round, bytes <= kMostBytesWithoutSlab ? Store::team : Store::host_slab);
}

void Reducer::combine_notes() {
  owes_meeting_ = false;
  protocol_ = Protocol::inlined;
  reason_ = "it is a short vector in host memory on all ranks";
  then(Pause::work, &Reducer::end);
  if (job_.output.bytes == 0) return;
  const Division division(job_, team_.rank(), team_.size(), nullptr);
  std::array<char, Team::kMostDataBytes> result;
  Combination combination{job_.arithmetic, division.sources(), job_.output.bytes, result.data()};
  for (int rank = 0; rank < division.sources(); ++rank) {
    combination.from[rank] = team_.data_of(rank) + division.output_shift();
    // Each line is in another core's cache, and fetching them one by one would take longer than all else.
    for (int64_t line = 0; line < job_.output.bytes; line += kCacheLineBytes)
      __builtin_prefetch(combination.from[rank] + line);
  }
  combine_on_cpu(combination);
  Batch unused(Lane::in);
  job_.output.unpack(result.data(), 0, job_.output.bytes, Link::bus, unused);
}

void Reducer::use(Round& round, Store store) {
  store_ = store;
  then(store == Store::host_slab ? Pause::round : Pause::work, &Reducer::offer);
  if (store != Store::host_slab) return;
  round.add_chore(*this, [this] {
    std::string unused;
    slab_ = team_.channel().slabs->get_for_cpu(unused);
  });
}

// A rank that had hoped to leave the work to its stream has not waited for that yet.
void Reducer::offer(Round& round) {
  if (!round.has_passed(ready_, *this) || failure) return then(Pause::round, &Reducer::offer);
  Device* const device = store_ == Store::device_slab ? device_ : nullptr;
  protocol_ = device != nullptr ? Protocol::peer : Protocol::shared;
  division_.emplace(job_, team_.rank(), team_.size(), device);
  workspaces_ = nullptr;
  workspaces_ = std::make_shared<Workspaces>(team_, store_, device, slab_);
  processor_.emplace(device, device != nullptr ? semaphores_.reductions : nullptr, shares_turns_);
  then(Pause::work_and_meeting, &Reducer::map, workspaces_->offer(*division_, semaphores_));
}

void Reducer::map(Round& round) {
  if (any_says(&Note::objects)) return step_down(round);
  division_->slot_bytes = workspaces_->read_offers();
  is_early_ = is_early_ && division_->chunks() == 1;
  const bool is_mapped = workspaces_->find();
  if (is_mapped && !processor_->needs_preparing(job_)) return exchange(round);
  then(Pause::round, &Reducer::begin);
  round.add_chore(*this, [this, is_mapped] {
    if (!is_mapped) workspaces_->open();
    if (processor_->needs_preparing(job_)) processor_->prepare(job_, *division_, team_.size());
  });
}

void Reducer::begin(Round& round) {
  if (workspaces_->find()) return exchange(round);
  Note note{};
  note.objects = true;
  then(Pause::work_and_meeting, &Reducer::step_down, note);
}

void Reducer::step_down(Round& round) {
  if (store_ == Store::device_slab) reason_ = "a rank cannot have or map a device slab, so the CPU combines";
  is_early_ = false;
  use(round, store_ == Store::device_slab ? Store::host_slab : Store::team);
}

void Reducer::add_packing() {
  for (int owner = 0; owner < team_.size(); ++owner) {
    if (!division_->packs_for(owner)) continue;
    processor_->pack(job_.input, division_->piece(owner, chunk_),
                     workspaces_->slot(team_.rank(), division_->slot_for(team_.rank(), owner)));
  }
}

// Each rank begins with itself, so that they do not all begin with the same.
void Reducer::add_delivery(int64_t chunk) {
  for (int step = division_->writes_output() ? 1 : 0; step < (division_->gathers() ? team_.size() : 1); ++step) {
    const int owner = (team_.rank() + step) % team_.size();
    const Division::Range piece = division_->piece(owner, chunk);
    const Division::Range wanted = division_->part_in_output(piece);
    if (wanted.bytes == 0) continue;
    processor_->unpack(workspaces_->result_of(owner) + (wanted.first - piece.first), job_.output,
                       {wanted.first - division_->output_shift(), wanted.bytes});
  }
}

void Reducer::exchange(Round& /*round*/) {
  if (is_early_) return announce_packing();
  if (chunk_ != 0) add_delivery(chunk_ - 1);
  if (chunk_ != division_->chunks()) add_packing();
  processor_->launch(false);
  then(Pause::work_and_meeting, &Reducer::combine);
}

void Reducer::start_combination(const Handshake& waits, bool publishes) {
  const Division& division = *division_;
  const int own = team_.rank();
  const Division::Range piece = division.piece(own, chunk_);
  if (piece.bytes == 0 || division.sources() == 0) return;
  Combination combination{job_.arithmetic, division.sources(), piece.bytes};
  for (int rank = 0; rank < division.sources(); ++rank) {
    combination.from[rank] = rank == own && division.reads_input()
                                 ? static_cast<const char*>(job_.input.base) + piece.first
                                 : workspaces_->slot(rank, division.slot_for(rank, own));
  }
  char* const output = static_cast<char*>(const_cast<void*>(job_.output.base));
  combination.to = workspaces_->slot(own, division.input_slots());
  if (division.writes_output()) {
    if (division.gathers()) combination.also_to = combination.to;
    combination.to = output + (piece.first - division.output_shift()) * (job_.widens ? 2 : 1);
    combination.widens = job_.widens;
  }
  if (publishes) {
    combination.to_publish = static_cast<const char*>(job_.input.base);
    combination.published = workspaces_->slot(own, 0);
    combination.is_for_other_gpus = workspaces_->has_several_gpus();
  }
  processor_->combine(combination, waits);
}

void Reducer::offer_share() {
  const Division::Range piece = division_->piece(team_.rank(), chunk_);
  processor_->pack(job_.input, {piece.first - job_.starts[static_cast<size_t>(team_.rank())], piece.bytes},
                   workspaces_->slot(team_.rank(), 0));
  processor_->launch(false);
}

void Reducer::combine(Round& round) {
  if (any_says(&Note::objects)) return step_down(round);
  if (chunk_ == division_->chunks()) {
    owes_meeting_ = false;
    return then(Pause::work, &Reducer::end);
  }
  job_.only_gathers() ? offer_share() : start_combination();
  const bool is_last_meeting = ++chunk_ == division_->chunks() && !division_->gathers();
  then(Pause::work_and_meeting, is_last_meeting ? &Reducer::deliver_last : &Reducer::exchange);
}

// A launch takes longer than a short combination. So that is launched while the ranks' packing is still on its way, and
// waits for their flags on the GPU. The shortest packs for itself, and its flag is then that of the next launch.
void Reducer::announce_packing() {
  if (!division_->can_publish()) add_packing();
  processor_->launch(true);
  Note note{};
  note.flag_value = semaphores_.reductions->promised() + (division_->can_publish() ? 1 : 0);
  note.has_data = division_->can_publish() || processor_->has_launches();
  then(Pause::meeting, &Reducer::combine_early, note);
}

void Reducer::combine_early(Round& /*round*/) {
  if (any_says(&Note::objects)) return then(Pause::work, &Reducer::step_down);
  Handshake waits{};
  for (int rank = 0; rank < division_->sources(); ++rank) {
    if (rank == team_.rank() || !team_.note_of(rank).has_data) continue;
    waits.awaited[waits.waits] = workspaces_->flag_of(rank);
    waits.awaited_values[waits.waits++] = team_.note_of(rank).flag_value;
  }
  // Another team's launch may have come in between, and its flag may mislead the others.
  const bool publishes = division_->can_publish();
  must_repeat_ = !processor_->can_wait() ||
                 (publishes && team_.note_of(team_.rank()).flag_value != semaphores_.reductions->promised() + 1);
  if (!must_repeat_) {
    start_combination(waits, publishes);
  } else if (publishes) {
    add_packing();
    processor_->launch(true);
  }
  then(Pause::work, &Reducer::report_early);
}

void Reducer::report_early(Round& /*round*/) {
  Note note{};
  note.objects = must_repeat_ || processor_->has_given_up();
  then(Pause::work_and_meeting, &Reducer::repeat_if_needed, note);
}

void Reducer::repeat_if_needed(Round& round) {
  if (!any_says(&Note::objects)) {
    team_.waiting.note_success();
    return deliver_last(round);
  }
  team_.waiting.note_failure();
  start_combination();
  then(Pause::work_and_meeting, &Reducer::deliver_last);
}

void Reducer::deliver_last(Round& /*round*/) {
  owes_meeting_ = false;
  add_delivery(division_->chunks() - 1);
  processor_->launch(false);
  then(Pause::work, &Reducer::end);
}

void Reducer::end(Round& /*round*/) {
  if (failure && barriers_) barriers_->abandon(pushes_ ? room_for_pushes() : nullptr);
  barriers_.reset();
  if (is_on_lane_ && work_ != nullptr && !work_->has_ended) return then(Pause::round, &Reducer::end);
  if (is_on_lane_ && work_ != nullptr && work_->failure) note_failure(*work_->failure);
  workspaces_ = nullptr;
  processor_.reset();
  team_.leave();
  finish();
}

}  // namespace gpuferry
