#include "protocols/reader.hpp"

#include "base/log.hpp"
#include "protocols/captured.hpp"

namespace gpuferry {

Reader::Reader(LocalNode& node, const Destination& to, const Announcement& announcement, const Semaphores& semaphores,
               bool traces)
    : TicketDelivery(node, to, announcement), bytes_(announcement.bytes), semaphores_(semaphores), traces_(traces) {
  if (ticket_.is_captured) to_.task.note_failure(captured_at_one_end(to_.source, false));
  node_.watch(sender_);
  ticket_.prefetch<Ticket::kForReading>();
}

const char* Reader::state() const {
  if (to_.ready != nullptr) return "matched, and waiting for its stream";
  return copier_ || is_reading_array_ ? "being copied" : "matched, and waiting for the sender's stream";
}

bool Reader::advance(Round& round) {
  if (work == nullptr && !copier_ && !is_reading_array_) {
    source.reset();
    const Phase phase = ticket_.phase.load(std::memory_order_acquire);
    if ((phase == Phase::asks_peer || phase == Phase::asks_host) && !sender_is_dead_) {
      wait_for_sender(round);
      return false;
    }
    if (ticket_.has_failed) to_.task.note_failure(sender_failed(to_.source));
    if (!to_.task.failure) look(round, phase);
  }
  if (!has_ended(round)) return false;
  // A sender whose launch fails says so before a later one raises its flag.
  if ((is_offer_ || work != nullptr) && ticket_.has_failed) to_.task.note_failure(sender_failed(to_.source));
  give_back_ticket();
  if (spill_ != nullptr) sender_.board().ring();  // so that the spill is freed at once
  return true;
}

bool Reader::has_ended(Round& round) {
  if (work != nullptr) return work->has_ended;
  if (is_reading_array_) return round.has_passed(read_, to_.task);
  if (early_launch_) return has_read_early(round);
  return copier_ ? read_chunks(round) : to_.task.failure.has_value();
}

void Reader::wait_for_sender(Round& round) {
  try {
    sender_.nudge(round);
  } catch (const Error&) {
    sender_is_dead_ = true;
    to_.task.note_failure({GPUFERRY_ERROR_MPI, concat("rank ", to_.source, " has died in the middle of this message")});
  }
}

void Reader::look(Round& round, Phase phase) {
  const bool is_published =
      phase == Phase::streaming || (phase != Phase::posted && has_reached(sender_.published, ticket_.publication));
  if (!is_published) {
    node_.watch(sender_);
    return wait_for_sender(round);
  }
  if (phase != Phase::offered) ticket_.is_taken.store(true, std::memory_order_relaxed);
  if (is_enqueueable && to_.is_for_stream && phase == Phase::offered && find_source(round)) return;
  if (to_.is_for_stream) is_enqueueable = false;
  if (!round.has_passed(to_.ready, to_.task) || to_.task.failure) return;
  is_enqueueable = false;
  phase == Phase::streaming ? take_stream(round) : take_offer(round, phase);
}

// False while the export is being mapped. Afterwards there is `import_`, or else `obstacle_`.
bool Reader::has_import(Round& round, int32_t exported) {
  if (std::exchange(imported_, exported) == exported) return true;
  obstacle_.reset();
  import_ = sender_.imports.find(exported, to_.region.device());
  if (import_) return true;
  round.add_chore(to_.task, [this] {
    try {
      Device* const device = to_.region.device();
      import_ = sender_.imports.open(imported_, device);
      if (ticket_.flag != kNoFlag && import_->reach.kind == Reach::Kind::device)
        sender_.imports.open(ticket_.device_flags, device);
    } catch (const Error& error) {
      obstacle_ = error;
    }
  });
  return false;
}

// False if no stream can read the offer. A stream waits for the flag of the sender's stream. The sender's own launch
// has nothing before it, so that is waited for here.
bool Reader::find_source(Round& round) {
  const Placement offer = ticket_.offer;
  Device& device = *to_.region.device();
  if (!has_import(round, offer.exported)) return true;
  if (obstacle_ || import_->reach.kind == Reach::Kind::pageable) return false;
  check_placement(offer, bytes_, import_->bytes);
  const bool is_on_device = import_->reach.kind == Reach::Kind::device;
  Source found{import_->reach.address + offer.offset, is_on_device ? Link::device : link_to_host(device)};
  if (ticket_.is_enqueued) {
    const FlagPlace place = ticket_.stream_flags();
    const std::optional<MappedFlags> flag = find_flags(sender_, place, device);
    if (!flag && std::exchange(has_opened_flags_, true)) return false;
    if (!flag) {
      round.add_chore(to_.task, [this, place, &device] {
        try {
          open_flags(sender_, place, device);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the host waits instead
        }
      });
      return true;
    }
    found.packed = FlagWait{*flag, &sender_, "receive from", to_.source, ticket_.tag};
  } else if (packed_of_offer() < chunks_in(bytes_, offer.chunk_bytes)) {
    wait_for_sender(round);
    return true;
  }
  source = std::move(found);
  protocol = ticket_.is_inline ? Protocol::inlined : is_on_device ? Protocol::peer : Protocol::shared;
  return true;
}

void Reader::ask(Phase from, Phase what) {
  ticket_.cannot_map = obstacle_.has_value();
  if (!ticket_.move(from, what)) return;
  sender_.reply(number_);
  sender_.restart_nudging();
  if (traces_ && obstacle_) {
    print_line(
        concat("receive from ", to_.source, " tag ", ticket_.tag, ": steps down from peer: ", obstacle_->what()));
  }
}

void Reader::take_offer(Round& round, Phase phase) {
  const Placement& offer = ticket_.offer;
  Device* const device = to_.region.device();
  if (phase == Phase::lent && sender_.is_self()) {
    const auto& own = *reinterpret_cast<const Region*>(offer.offset);
    return own.device() == device ? read_array(round, own.side()) : ask(phase, Phase::asks_host);
  }
  if (offer.exported == kNoExport) return ask(phase, Phase::asks_host);
  const bool is_on_device =
      sender_.board().exports.at(static_cast<size_t>(offer.exported)).vendor != GPUFERRY_VENDOR_NONE;
  if (is_on_device && device == nullptr) return ask(phase, Phase::asks_host);
  if (!has_import(round, offer.exported)) return;
  if (obstacle_ && !is_on_device) throw Error(*obstacle_);
  if (obstacle_) return ask(phase, Phase::asks_host);
  if (phase == Phase::held) return ask(phase, Phase::asks_peer);
  if (phase == Phase::lent)
    return read_array(round, checked_side(ticket_.shape, offer.offset, bytes_, import_->reach.address, import_->bytes));
  is_offer_ = true;
  may_read_early_ = ticket_.flag != kNoFlag && semaphores_.in != nullptr && device->module().kernels_can_wait;
  start_reading(offer, import_->reach, import_->bytes);
}

void Reader::take_stream(Round& round) {
  Placement stream = ticket_.stream;
  if (stream.exported != kNoExport) {
    if (!has_import(round, stream.exported)) return;
    if (obstacle_) throw Error(*obstacle_);
    return start_reading(stream, import_->reach, import_->bytes);
  }
  if (spill_ == nullptr)
    return round.add_chore(to_.task, [this] { spill_ = sender_.data().map(ticket_.stream.offset, bytes_); });
  stream.offset = 0;
  start_reading(stream, {spill_.get()}, bytes_);
}

void Reader::read_array(Round& round, const Side& array) {
  const Piece piece{array, to_.region.side(), 0, bytes_};
  if (!ticket_.move(Phase::lent, Phase::reading)) return;
  Device& device = *to_.region.device();
  read_ = round.in.add(device, piece, Link::device);
  if (semaphores_.in != nullptr) round.in.signal(device, *semaphores_.in);
  is_reading_array_ = is_zero_copy = true;
  protocol = Protocol::peer;
}

void Reader::start_reading(const Placement& placement, const Reach& base, int64_t limit) {
  check_placement(placement, bytes_, limit);
  const ChunkCopier::Ring ring{{base.address + placement.offset, base.kind}, placement.chunk_bytes, placement.ring};
  copier_.emplace(to_.region, ChunkCopier::Direction::unpack, bytes_, ring, semaphores_.in);
  protocol = ticket_.is_inline                  ? Protocol::inlined
             : base.kind == Reach::Kind::device ? Protocol::peer
                                                : Protocol::shared;
}

// The sender's GPU raises a flag when it has packed an offer, so that its host is not in the way.
int64_t Reader::packed_of_offer() const {
  const int64_t packed = ticket_.packed_chunks.load(std::memory_order_acquire);
  if (packed != 0 || ticket_.flag == kNoFlag) return packed;
  return has_reached(read_flag(sender_.board().flags.at(static_cast<size_t>(ticket_.flag)).ended), ticket_.flag_value)
             ? 1
             : 0;
}

// A launch takes longer than most copies. So the unpacking is launched while the sender's launch is still on its way,
// and waits for the flag on the GPU.
bool Reader::read_early(Round& round) {
  // Waiting blocks hold their places on the GPU, which the sender's may need.
  constexpr int64_t kMostEarlyBytes = int64_t{7} << 20;
  Device& device = *to_.region.device();
  Semaphore& semaphore = *semaphores_.early;
  const Handshake* const begun = round.early.handshake_of(device);
  if (!to_.is_awaited || (begun == nullptr && (semaphore.waiting_readers != 0 || packed_chunks() != 0))) return false;
  may_read_early_ = false;
  const bool is_same_gpu = sender_.board().exports[static_cast<size_t>(imported_)].gpu == semaphores_.gpu;
  const std::optional<Import> flags = sender_.imports.find(ticket_.device_flags, &device);
  if (!flags || (is_same_gpu && device.info().takes_turns) || round.early_bytes + bytes_ > kMostEarlyBytes ||
      (begun == nullptr && !sender_.reading_early.is_due()))
    return false;

  const auto* const theirs = reinterpret_cast<const DeviceFlags*>(flags->reach.address);
  const uint32_t* const flag = is_same_gpu ? &theirs->for_this_gpu : &theirs->for_any_gpu;
  const Piece piece{dense_side(copier_->address_of(0)), to_.region.side(), 0, bytes_};
  Handshake& handshake = round.early.signal(device, semaphore);
  const auto wait = static_cast<uint32_t>(std::find(handshake.awaited, handshake.awaited + handshake.waits, flag) -
                                          handshake.awaited);
  if (wait == kMostFlagWaits) return false;
  if (wait == handshake.waits || has_reached(ticket_.flag_value, handshake.awaited_values[wait])) {
    handshake.awaited[wait] = flag;
    handshake.awaited_values[wait] = ticket_.flag_value;
    if (wait == handshake.waits) ++handshake.waits;
  }
  early_launch_ = handshake.value;
  read_ = round.early.add(device, piece, Link::device);
  round.early_bytes += bytes_;
  ++semaphore.waiting_readers;
  return round.has_moved = true;
}

// If the kernel has given up, the copy is made again in the usual way.
bool Reader::has_read_early(Round& round) {
  if (!round.has_passed(read_, to_.task)) return false;
  const bool has_given_up = semaphores_.early->has_given_up(*std::exchange(early_launch_, std::nullopt));
  if (--semaphores_.early->waiting_readers == 0)
    has_given_up ? sender_.reading_early.note_failure() : sender_.reading_early.note_success();
  return !has_given_up;
}

bool Reader::read_chunks(Round& round) {
  if (may_read_early_ && copier_->started() == 0 && !to_.task.failure && read_early(round)) return false;
  const int64_t before = copier_->copied();
  const int64_t packed = packed_chunks();
  if (ticket_.has_failed) to_.task.note_failure(sender_failed(to_.source));
  copier_->advance(round, to_.task, packed);
  if (copier_->is_complete() || (to_.task.failure && copier_->is_idle())) return true;
  if (copier_->copied() != before) ticket_.read_chunks.store(copier_->copied(), std::memory_order_release);
  if (packed < copier_->chunks() && !sender_is_dead_) wait_for_sender(round);
  return false;
}

}  // namespace gpuferry
