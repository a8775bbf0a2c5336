#include "protocols/writer.hpp"

#include <algorithm>

#include "base/counters.hpp"

namespace gpuferry {
namespace {

constexpr int64_t kSmallestRingChunk = 256;
constexpr int64_t kSpillChunk = 1 << 20;

// Waiting for as long as a spill would take at most doubles the loss.
Clock::duration spill_time(int64_t bytes) { return std::chrono::milliseconds(1) + std::chrono::nanoseconds(bytes / 4); }

// A receiver that has taken the ticket is only waiting for its stream, or mapping memory.
constexpr std::chrono::milliseconds kPatienceWithReceiver{100};

}  // namespace

bool Writer::reserve() {
  if (plan_.slab.slab != nullptr) offer_ = plan_.slab.slab->offers.take(region_.bytes);
  return offer_ != nullptr;
}

void Writer::issue(uint64_t context, const Envelope& from) {
  number_ =
      node_.issue(*plan_.peer, context, from, region_.bytes, std::static_pointer_cast<Writer>(shared_from_this()));
  node_.departure.bytes += region_.bytes;
  node_.departure.has_short_runs = node_.departure.has_short_runs || plan_.has_short_runs;
  node_.engine().activate(*this);
  node_.engine().count_sleepers(1);
}

void Writer::note_match() {
  is_matched_ = true;
  if (!is_done()) node_.engine().activate(*this);
}

const char* Writer::state() const {
  if (step_ == Step::await_stream) return "waiting for its stream";
  if (step_ == Step::await_receiver) return "matched, and waiting for the receiver to read it";
  return "being copied";
}

void Writer::release_region() {
  if (is_done()) return;
  protocol_ = plan_.protocol;
  node_.engine().count_sleepers(-1);
  finish();
}

Task::Next Writer::advance(Round& round) {
  if (std::exchange(has_reply, false)) {
    const Phase phase = ticket().phase;
    receiver_is_done_ = phase == Phase::done;
    if (!receiver_is_done_) asked_ = phase;
    round.has_moved = true;
  }
  if (step_ == Step::on_stream) {
    if (!work_->has_ended) return Next::sleep;
    if (work_->failure) note_failure(*work_->failure);
    if (!failure) ticket().packed_chunks.store(1, std::memory_order_release);
    note_packed();
  }
  if (!failure && !receiver_is_done_) {
    const Next next = take_step(round);
    if (!failure) return next;
  }
  return wind_down(round);
}

// After a failure, or once the receiver needs no more.
Task::Next Writer::wind_down(Round& round) {
  if (copier_) copier_->advance(round, *this, 0);
  if (failure) {
    ticket().has_failed = true;
    if (packed_flag_ != nullptr) raise_on_host(*packed_flag_->flags.on_host);
    if (std::exchange(asked_, Phase::posted) != Phase::posted) ticket().phase = Phase::streaming;
  }
  if (copier_ && !copier_->is_idle()) return Next::again;
  release_region();
  if (!receiver_is_done_) return Next::sleep;
  copier_.reset();
  packed_flag_ = nullptr;
  offer_ = nullptr;
  ring_ = nullptr;
  plan_ = {};
  if (spill_.memory != nullptr) {
    round.add_chore(*this, [this] { spill_ = {}; });
    return Next::again;
  }
  node_.free_ticket(number_);
  return Next::sleep;
}

Task::Next Writer::take_step(Round& round) {
  switch (step_) {
    case Step::await_stream:
      if (!round.has_passed(ready_, *this) || failure) return Next::again;
      offer(round);
      return Next::again;
    case Step::pack:
      if (!pack(round, copier_->chunks())) return Next::again;
      note_packed();
      [[fallthrough]];
    case Step::on_stream:
    case Step::await_receiver:
      return await_receiver(round);
    case Step::find_room:
      find_room(round);
      return Next::again;
    case Step::spill:
      if (std::exchange(spill_has_failed_, false)) {
        step_ = Step::await_receiver;
        waiting_since_ = round.now() + kPatienceWithReceiver;
        return Next::again;
      }
      start_stream(spill_.memory->reach(nullptr), {kNoExport, INT32_MAX, spill_.offset,
                                                   chunk_size_for(region_.host_side(), region_.bytes, kSpillChunk)});
      return Next::again;
    case Step::stream:
      break;
  }
  const int64_t allowed = ticket().read_chunks.load(std::memory_order_acquire) + ticket().stream.ring;
  if (pack(round, allowed)) {
    release_region();
    return Next::sleep;
  }
  if (copier_->is_idle()) plan_.peer->nudge(round);
  return Next::again;
}

void Writer::note_packed() {
  release_region();
  copier_.reset();
  region_ = {plan_.slab.reach.address + offer_.get_deleter().offset, region_.bytes, region_.bytes, nullptr,
             Place{.device = region_.device()}};
  step_ = Step::await_receiver;
}

void Writer::use_slab(const ReachedSlab& slab) {
  Arena::Lease room = slab.slab->offers.take(region_.bytes);
  if (room == nullptr) return;
  offer_ = std::move(room);
  plan_.slab = slab;
  plan_.protocol = Protocol::peer;
}

void Writer::choose_slab() {
  const LocalNode::Departure& all = node_.departure;
  if (offer_ != nullptr && plan_.device_slab.slab != nullptr && (all.has_short_runs || all.bytes > plan_.shared_up_to))
    use_slab(plan_.device_slab);
}

bool Writer::give_work(StreamSteps& steps) {
  if (!can_be_enqueued() || offer_ == nullptr) return false;
  choose_slab();
  if (plan_.slab.reach.kind == Reach::Kind::pageable) return false;
  steps.follow(ready_);
  packed_flag_ = steps.flag_of_step();
  steps.copy({region_.side(), dense_side(plan_.slab.reach.address + offer_.get_deleter().offset), 0, region_.bytes},
             plan_.protocol == Protocol::peer ? Link::device : link_to_host(*region_.device()));
  steps.wake(*this);
  return true;
}

void Writer::note_enqueued(const SharedStreamWork& work) {
  node_.departure = {};
  if (work->failure) return can_be_enqueued() ? note_failure(*work->failure) : void();
  work_ = work;
  ready_ = nullptr;
  step_ = Step::on_stream;
  Ticket& record = ticket();
  record.publication = node_.next_publication() - 1;
  record.is_inline = plan_.protocol == Protocol::inlined;
  record.is_enqueued = true;
  record.set_stream_flags(packed_flag_->place);
  record.offer = {plan_.slab.slab->exported->index, INT32_MAX, offer_.get_deleter().offset, region_.bytes};
  record.move(Phase::posted, Phase::offered);
  release_region();
}

bool Writer::pack(Round& round, int64_t allowed) {
  const int64_t before = copier_->copied();
  copier_->advance(round, *this, allowed);
  if (copier_->copied() != before) ticket().packed_chunks.store(copier_->copied(), std::memory_order_release);
  return copier_->is_complete();
}

void Writer::offer(Round& round) {
  Ticket& record = ticket();
  record.publication = node_.next_publication();
  round.has_offers = true;
  round.has_moved = true;
  step_ = Step::await_receiver;
  if (plan_.slab.slab == nullptr) return lend();

  choose_slab();
  const bool is_on_device = plan_.protocol == Protocol::peer;
  record.is_inline = plan_.protocol == Protocol::inlined;
  if (offer_ == nullptr) {
    if (is_on_device) record.offer.exported = plan_.slab.slab->exported->index;
    record.move(Phase::posted, Phase::held);
    return;
  }
  // Across the bus a long message goes in chunks, so that the two directions overlap.
  const bool is_whole = is_on_device || region_.bytes <= 2 * plan_.chunk_size;
  record.offer = {plan_.slab.slab->exported->index, INT32_MAX, offer_.get_deleter().offset,
                  is_whole ? region_.bytes : chunk_size_for(region_.host_side(), region_.bytes, plan_.chunk_size)};
  const Reach reach{plan_.slab.reach.address + record.offer.offset, plan_.slab.reach.kind};
  copier_.emplace(region_, ChunkCopier::Direction::pack, region_.bytes,
                  ChunkCopier::Ring{reach, record.offer.chunk_bytes, record.offer.ring}, plan_.semaphores.out);
  step_ = Step::pack;
  pack(round, 1);
  if (is_on_device && plan_.semaphores.out != nullptr) {
    record.flag = plan_.semaphores.out_flag;
    record.device_flags = plan_.semaphores.device_flags;
    record.flag_value = plan_.semaphores.out->promised();
  }
  record.move(Phase::posted, Phase::offered);
}

void Writer::lend() {
  Ticket& record = ticket();
  if (plan_.peer->is_self()) {
    record.offer.offset = reinterpret_cast<int64_t>(&region_);
  } else {
    const Side side = region_.side();
    record.offer.exported = plan_.array->exported->index;
    record.offer.offset = static_cast<int64_t>(side.origin - plan_.array->allocation.begin);
    record.shape = shape_of(side);
  }
  is_zero_copy_ = true;
  record.move(Phase::posted, Phase::lent);
}

bool Writer::has_waited(Round& round, Clock::duration patience) {
  if (waiting_since_ == Clock::time_point{}) waiting_since_ = round.now();
  return round.now() - waiting_since_ > patience + spill_time(region_.bytes);
}

Task::Next Writer::await_receiver(Round& round) {
  if (asked_ != Phase::posted) {
    if (ticket().cannot_map) (plan_.array != nullptr ? plan_.array->mapping : plan_.peer->mapping).note_failure();
    step_ = Step::find_room;
    waiting_since_ = std::max(waiting_since_, round.now());
    round.add_chore(*this, [this] { find_slab(); });
    return Next::again;
  }
  if (is_done() || !is_matched_) return Next::sleep;
  const Phase phase = ticket().phase;
  if (phase != Phase::lent && phase != Phase::held) {
    plan_.peer->nudge(round);
  } else if (has_waited(round, ticket().is_taken ? kPatienceWithReceiver : Clock::duration{})) {
    start_spill(round);
  }
  return Next::again;
}

void Writer::find_slab() {
  region_.device()->require_alive();
  std::string unused;
  const Protocol protocol = asked_ == Phase::asks_peer ? Protocol::peer : Protocol::shared;
  chunk_slab_ = plan_.slabs->get(protocol, *region_.device(), unused);
}

// The other streams end by themselves, but one whose process is stopped must not hold this one up.
void Writer::find_room(Round& round) {
  SendSlab* const slab = chunk_slab_.slab;
  if (slab == nullptr || has_waited(round, {})) return start_spill(round);
  const int64_t share = slab->half / kChunksInFlight;
  const int64_t wanted = asked_ == Phase::asks_peer ? share : std::min(share, plan_.chunk_size);
  for (int64_t largest = std::max(wanted, kSmallestRingChunk); largest >= kSmallestRingChunk; largest /= 4) {
    const int64_t chunk_bytes = chunk_size_for(region_.host_side(), region_.bytes, largest);
    ring_ = slab->chunks.take(std::min(region_.bytes, kChunksInFlight * chunk_bytes));
    if (ring_ == nullptr) continue;
    const int64_t offset = ring_.get_deleter().offset;
    round.has_moved = true;
    return start_stream({chunk_slab_.reach.address + offset, chunk_slab_.reach.kind},
                        {slab->exported->index, kChunksInFlight, offset, chunk_bytes});
  }
}

// Where the system has no memory for it, waiting still delivers the message, unless there is no slab for its chunks.
void Writer::start_spill(Round& round) {
  const Step before = std::exchange(step_, Step::spill);
  if (spill_.memory != nullptr) return;
  round.add_chore(*this, [this, before] {
    try {
      spill_ = node_.exports().allocate_host(region_.bytes);
    } catch (const Error&) {
      if (before == Step::find_room && chunk_slab_.slab == nullptr) throw;
      spill_has_failed_ = true;
    }
  });
}

void Writer::start_stream(const Reach& reach, const Placement& placement) {
  Ticket& record = ticket();
  record.stream = placement;
  record.packed_chunks = 0;
  // The receiver may have come while the spill was being allocated.
  const Phase from = asked_ != Phase::posted ? asked_ : plan_.slab.slab == nullptr ? Phase::lent : Phase::held;
  if (!record.move(from, Phase::streaming)) {
    step_ = Step::await_receiver;
    return;
  }
  asked_ = Phase::posted;
  if (placement.exported == kNoExport) add_to(Counter::spill_messages, 1);
  if (!is_done()) {
    is_zero_copy_ = false;
    if (plan_.protocol != Protocol::inlined)
      plan_.protocol = reach.kind == Reach::Kind::device ? Protocol::peer : Protocol::shared;
  }
  copier_.emplace(region_, ChunkCopier::Direction::pack, region_.bytes,
                  ChunkCopier::Ring{reach, placement.chunk_bytes, placement.ring}, plan_.semaphores.out);
  plan_.peer->restart_nudging();
  step_ = Step::stream;
}

}  // namespace gpuferry
