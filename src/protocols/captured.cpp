#include "protocols/captured.hpp"

#include <thread>

namespace gpuferry {
namespace {

// The room of a graph that has just been destroyed comes back when both ends have heard of that.
constexpr std::chrono::milliseconds kPatienceWithRoom{500};
constexpr std::chrono::seconds kPatienceWithVerdict{3};

// For a shorter message, lending takes longer than the copy that it saves.
constexpr int64_t kFewestLentBytes = 256 << 10;

Signalling signalling_between(const LocalNode& node, const Device& device, const Peer& peer, uint64_t peers_gpu) {
  const bool is_same_gpu = peers_gpu == fingerprint_of(device.info());
  if (node.takes_turns_on(device) || (is_same_gpu && !peer.is_self() && device.info().takes_turns))
    return Signalling::by_host_memory;
  return is_same_gpu ? Signalling::within_gpu : Signalling::across_gpus;
}

Link link_to(const Reach& reach, const Region& region) {
  return reach.kind == Reach::Kind::device && region.device() != nullptr ? Link::device : Link::bus;
}

}  // namespace

Error captured_at_one_end(int source, bool is_captured_here) {
  return {GPUFERRY_ERROR_UNSUPPORTED,
          is_captured_here ? concat("this receive is captured in a graph, but the send of rank ", source, " is not")
                           : concat("the send of rank ", source, " is captured in a graph, but this receive is not")};
}

Error sender_could_not_capture(int source) {
  return {GPUFERRY_ERROR_UNSUPPORTED, concat("rank ", source, " could not capture its send")};
}

void fail_without_flags() { fail(GPUFERRY_ERROR_NO_MEMORY, "cannot get pinned shared memory for a graph's flags"); }

CapturedSend::CapturedSend(LocalNode& node, const Envelope& to, Region region, const Capture& capture)
    : node_(node), to_(to), region_(std::move(region)), capture_(capture) {
  try {
    require_capturable(region_, capture);
    side_ = region_.side_on(*capture.device);
    own_flags_ = node.stream_flags().reach(*capture.device);
    if (own_flags_ == nullptr) fail_without_flags();
  } catch (...) {
    note_failure(current_error());
  }
}

void CapturedSend::take_flags() {
  if (failure) return;
  try {
    flags_ = node_.stream_flags().take(kEscapeOfReceiver + 1, own_flags_);
    raise_on_host(flags_->flags.on_host[kEmpty]);
  } catch (const Error& error) {
    note_failure(error);
  }
}

void CapturedSend::enlist() {
  end_of_patience_ = Clock::now() + kPatienceWithVerdict;
  node_.engine().activate(*this);
  if (!failure) node_.add_captured_send(capture_.id, std::static_pointer_cast<CapturedSend>(shared_from_this()));
}

void CapturedSend::conclude() {
  if (is_done()) return;
  node_.remove_captured_send(*this);
  finish();
}

Error CapturedSend::refusal() const {
  return {GPUFERRY_ERROR_UNSUPPORTED,
          concat("this send is captured in a graph, but rank ", to_.peer, " has not captured its receive, or cannot")};
}

bool CapturedSend::give_work(StreamSteps& steps) {
  if (failure) return false;
  const Reach packed = room();
  steps.follow(capture_);
  capture_.stream = steps.handle();
  steps.wake(*this);
  const Piece piece{side_, dense_side(packed.address), 0, region_.bytes};
  FlagWait wait = wait_for_room();
  if (const std::optional<Handover> handover = choose_handover()) {
    wait.flag = flags_->flags + kEscapeOfSender;
    is_zero_copy_ = handover->has_array;
    steps.hand_over({*handover, piece}, std::move(wait));
    return true;
  }
  steps.await(std::move(wait), StreamSteps::Afterwards::lowered);
  steps.copy(piece, link_to(packed, region_));
  steps.raise(flags_->flags + kFull);
  return true;
}

void CapturedSend::note_enqueued(const SharedStreamWork& work) {
  work_ = work;
  node_.engine().activate(*this);
}

CapturedWriter::CapturedWriter(LocalNode& node, Peer& peer, const Envelope& to, Region region, const Capture& capture,
                               std::shared_ptr<Slabs> slabs, const Settings& settings)
    : CapturedSend(node, to, std::move(region), capture), peer_(peer), slabs_(std::move(slabs)) {
  if (failure) return;
  try {
    std::string obstacle;
    node.say_in_use(*capture.device);
    const bool tries_peer =
        static_cast<Protocol>(settings.number(Setting::protocol)) != Protocol::shared && peer.mapping.is_due();
    if (!(tries_peer && find_room(Protocol::peer, obstacle)) && !find_room(Protocol::shared, obstacle)) {
      fail(GPUFERRY_ERROR_NO_MEMORY, "no slab has room for a graph's message of ", region_.bytes, " bytes (", obstacle,
           "): raise peer_slab or shared_slab, of which half holds messages");
    }
    if (part_flags_ != nullptr && settings.enabled(Setting::zero_copy) && !peer.is_self() &&
        region_.bytes >= kFewestLentBytes)
      array_ = node.lend(region_, LentArrays::Recurs::yes);
  } catch (...) {
    note_failure(current_error());
  }
}

// Not under the lock.
bool CapturedWriter::find_room(Protocol protocol, std::string& obstacle) {
  const ReachedSlab slab = slabs_->get(protocol, *capture_.device, obstacle);
  if (slab.slab == nullptr) return false;
  obstacle = slab.reach.kind == Reach::Kind::pageable ? "it cannot be pinned" : "it is full";
  if (slab.reach.kind == Reach::Kind::pageable || region_.bytes > slab.slab->half) return false;
  if (peer_.is_self()) peer_.imports.add_own(slab, *capture_.device);
  for (const auto end = Clock::now() + kPatienceWithRoom;; node_.engine().advance(Driver::helper)) {
    Engine::Lock lock = node_.engine().lock();
    if (Arena::Lease room = slab.slab->offers.take(region_.bytes)) {
      room_ = std::move(room);
      const bool can_hand_over = protocol == Protocol::peer && capture_.device->module().kernels_can_wait &&
                                 !node_.takes_turns_on(*capture_.device);
      part_flags_ = nullptr;
      if (can_hand_over) part_flags_ = slab.slab->offers.take(parts_in(region_.bytes) * int64_t{sizeof(PartFlags)});
      slab_ = slab;
      protocol_ = protocol;
      return true;
    }
    lock.unlock();
    if (Clock::now() > end) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void CapturedWriter::issue(uint64_t context, int rank) {
  take_flags();
  number_ = node_.issue(peer_, context, {rank, to_.tag}, region_.bytes,
                        std::static_pointer_cast<CapturedSend>(shared_from_this()));
  ticket().is_captured = true;
  ticket().has_failed = failure.has_value();
  enlist();
  if (failure) return;
  ticket().set_stream_flags(flags_->place);
  offer();
}

void CapturedWriter::offer() {
  CapturedOffer& captured = ticket().captured;
  captured.signalling = part_flags_ != nullptr ? Signalling::undecided : Signalling::by_host_memory;
  captured.is_borrowed = false;
  captured.part_flags = part_flags_.get_deleter().offset;
  captured.stamp = node_.next_stamp();
  captured.array = array_ != nullptr ? array_->exported->index : kNoExport;
  if (array_ != nullptr) {
    const Side side = region_.side();
    captured.array_offset = static_cast<int64_t>(side.origin - array_->allocation.begin);
    ticket().shape = shape_of(side);
  }
  ticket().offer = {slab_.slab->exported->index, INT32_MAX, room_.get_deleter().offset, region_.bytes};
  ticket().phase = Phase::offered;
}

void CapturedWriter::await_verdict(Round& round) {
  if (receiver_is_done_) throw refusal();
  if (std::exchange(is_stepping_down_, false)) return offer();
  if (ticket().phase != Phase::asks_host) return;
  peer_.mapping.note_failure();
  if (work_ != nullptr) {
    fail(GPUFERRY_ERROR_UNSUPPORTED, "rank ", to_.peer,
         " cannot map this GPU's memory, and said so after the send was in the graph: set protocol=shared");
  }
  is_stepping_down_ = true;
  round.add_chore(*this, [this] {
    if (std::string obstacle; !find_room(Protocol::shared, obstacle)) {
      fail(GPUFERRY_ERROR_NO_MEMORY, "rank ", to_.peer,
           " cannot map this GPU's memory, and shared_slab has no room for ", region_.bytes, " bytes (", obstacle, ")");
    }
  });
}

Task::Next CapturedWriter::advance(Round& round) {
  if (slabs_ == nullptr) return Next::sleep;
  if (std::exchange(has_reply, false)) receiver_is_done_ = true;
  if (work_ != nullptr && work_->failure) note_failure(*work_->failure);
  if (failure || (work_ != nullptr && work_->has_ended)) return close();
  const bool is_taken = ticket().is_taken;
  if (!is_taken) await_verdict(round);
  if (is_taken && protocol_ == Protocol::peer) peer_.has_mapped_for_graph = true;
  if (work_ != nullptr && counts_as_taken()) conclude();
  return is_taken ? Next::sleep : Next::again;
}

// The receiver's graph may read the room until it is destroyed too.
Task::Next CapturedWriter::close() {
  if (!is_done() && !ticket().is_taken) note_failure({GPUFERRY_ERROR_UNSUPPORTED, "its capture has ended without it"});
  ticket().was_in_graph = !failure;
  ticket().has_failed = true;
  conclude();
  if (!receiver_is_done_ || !is_out_of_use()) return Next::sleep;
  room_ = nullptr;
  part_flags_ = nullptr;
  array_ = nullptr;
  flags_ = nullptr;
  slabs_ = nullptr;
  node_.free_ticket(number_);
  return Next::sleep;
}

FlagWait CapturedWriter::wait_for_room() {
  return {flags_->flags + kEmpty, &peer_, "send to", to_.peer, to_.tag, [&record = ticket()] {
            return record.phase == Phase::done;
          }};
}

Reach CapturedWriter::room() const {
  if (is_stepping_down_)
    fail(GPUFERRY_ERROR_UNSUPPORTED, "a send had to go into the graph while it was stepping down: set protocol=shared");
  return {slab_.reach.address + room_.get_deleter().offset, slab_.reach.kind};
}

// A receiver that has not taken the ticket yet may be on any GPU.
std::optional<Handover> CapturedWriter::choose_handover() {
  CapturedOffer& captured = ticket().captured;
  const Signalling guess = signalling_between(node_, *capture_.device, peer_, peer_.board().gpu);
  const Signalling signalling = captured.decide(guess == Signalling::within_gpu ? Signalling::across_gpus : guess);
  if (signalling == Signalling::by_host_memory) return std::nullopt;
  return Handover{reinterpret_cast<PartFlags*>(slab_.reach.address + captured.part_flags),
                  (flags_->flags + kEscapeOfSender).on_device,
                  captured.stamp,
                  true,
                  signalling == Signalling::across_gpus,
                  array_ != nullptr && (!is_taken() || captured.is_borrowed)};
}

bool CapturedReader::advance(Round& round) {
  if (!source && ticket_.has_failed && !(ticket_.was_in_graph && ticket_.phase == Phase::offered))
    to_.task.note_failure(sender_could_not_capture(to_.source));
  if (!source && !to_.task.failure) take_offer(round);
  if (work != nullptr ? !work->has_ended : !to_.task.failure) return false;
  give_back_ticket();
  return true;
}

void CapturedReader::take_ticket(const Import& slab, MappedFlags flags) {
  check_placement(ticket_.offer, ticket_.bytes, slab.bytes);
  protocol = slab.reach.kind == Reach::Kind::device ? Protocol::peer : Protocol::shared;
  Source found{slab.reach.address + ticket_.offer.offset, link_to(slab.reach, to_.region),
               FlagWait{flags + CapturedSend::kFull, &sender_, "receive from", to_.source, ticket_.tag,
                        [&record = ticket_] { return record.has_failed.load(); }},
               flags + CapturedSend::kEmpty};
  CapturedOffer& captured = ticket_.captured;
  const uint64_t senders_gpu = sender_.board().exports[static_cast<size_t>(ticket_.offer.exported)].gpu;
  const Signalling signalling = captured.decide(signalling_between(node_, device_, sender_, senders_gpu));
  if (signalling != Signalling::by_host_memory) {
    const int64_t flag_bytes = parts_in(ticket_.bytes) * int64_t{sizeof(PartFlags)};
    check_placement({ticket_.offer.exported, 1, captured.part_flags, flag_bytes}, flag_bytes, slab.bytes);
    const std::optional<Import> array = sender_.imports.find(captured.array, &device_);
    if (array)
      found.array =
          checked_side(ticket_.shape, captured.array_offset, ticket_.bytes, array->reach.address, array->bytes);
    captured.is_borrowed = is_zero_copy = array.has_value();
    found.packed->flag = flags + CapturedSend::kEscapeOfReceiver;
    found.handover = {reinterpret_cast<PartFlags*>(slab.reach.address + captured.part_flags),
                      found.packed->flag.on_device,
                      captured.stamp,
                      false,
                      signalling == Signalling::across_gpus,
                      is_zero_copy};
  }
  source = std::move(found);
  ticket_.is_taken = true;
}

void CapturedReader::take_offer(Round& round) {
  if (ticket_.phase.load(std::memory_order_acquire) != Phase::offered) return sender_.nudge(round);
  const int32_t exported = ticket_.offer.exported;
  if (std::exchange(opened_, exported) != exported) {
    return round.add_chore(to_.task, [this] {
      open_flags(sender_, ticket_.stream_flags(), device_);
      try {
        sender_.imports.open(opened_, &device_);
        if (ticket_.captured.array != kNoExport) sender_.imports.open(ticket_.captured.array, &device_);
      } catch (const Error& error) {
        obstacle_ = error;
      }
    });
  }
  const std::optional<Import> slab = sender_.imports.find(exported, &device_);
  const std::optional<MappedFlags> flags = find_flags(sender_, ticket_.stream_flags(), device_);
  if (slab && flags && slab->reach.kind != Reach::Kind::pageable) {
    take_ticket(*slab, *flags);
  } else if (sender_.board().exports.at(static_cast<size_t>(opened_)).vendor != GPUFERRY_VENDOR_NONE) {
    ticket_.phase = Phase::asks_host;
  } else {
    throw obstacle_.value_or(Error(GPUFERRY_ERROR_DEVICE, "cannot pin another rank's slab"));
  }
}

}  // namespace gpuferry
