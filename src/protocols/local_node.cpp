#include "protocols/local_node.hpp"

#include <algorithm>
#include <random>
#include <thread>

#include "protocols/proxied.hpp"

namespace gpuferry {
namespace {

constexpr uint32_t kTicketsAtATime = 256;
constexpr std::chrono::seconds kPatienceWithImporters{1};

FileMapping new_board(const SharedFile& file) {
  file.allocate(0, board_bytes(0));
  return file.map(0, board_bytes(kMostTickets));
}

}  // namespace

uint64_t random_token() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>(1)(random);
}

LocalNode::LocalNode(Engine& engine)
    : engine_(engine),
      board_(new_board(board_file_)),
      address_{random_token(), board_file_.address(), data_file_.address()},
      exports_(board(), data_file_, [this] { tell_peers_of_retirement(); }) {
  const Engine::Lock lock = engine_.lock();
  engine_.add_poller(*this);
}

LocalNode::~LocalNode() {
  const Engine::Lock lock = engine_.lock();
  engine_.remove_poller(*this);
}

Peer* LocalNode::connect(const NodeAddress& other) {
  const std::lock_guard lock(mutex_);
  for (const auto& peer : peers()) {
    if (peer->token() == other.token) return peer.get();
  }
  const size_t index = peer_count_;
  if (other.token == 0 || index == kMostPeers) return nullptr;
  try {
    peers_[index] = std::make_unique<Peer>(other, board().peers[index], other.token == address_.token);
  } catch (const Error&) {
    return nullptr;
  }
  peer_count_ = index + 1;
  board().peers[index].token = other.token;
  return peers_[index].get();
}

LocalNode::Sharers LocalNode::sharers_of(const Device& device) const {
  const uint64_t gpu = fingerprint_of(device.info());
  Sharers sharers;
  for (const auto& peer : peers()) {
    if (peer->is_self()) continue;
    const uint64_t theirs = peer->board().gpu.load(std::memory_order_relaxed);
    sharers.known += theirs == gpu ? 1 : 0;
    sharers.possible += theirs == gpu || theirs == 0 ? 1 : 0;
  }
  return sharers;
}

Semaphores LocalNode::semaphores_of(Device& device) {
  const auto* const known = std::find_if(semaphores_.begin(), semaphores_.end(),
                                         [&](const DeviceSemaphores& flags) { return flags.device == &device; });
  const Semaphores found = known != semaphores_.end() ? known->view : add_semaphores(device);
  if (board().gpu.load(std::memory_order_relaxed) != found.gpu) board().gpu = found.gpu;
  return found;
}

Semaphores LocalNode::add_semaphores(Device& device) {
  Semaphores view{.gpu = fingerprint_of(device.info())};
  if (!device.has_kernels()) return view;
  const std::lock_guard lock(mutex_);
  auto* const entry = std::find_if(semaphores_.begin(), semaphores_.end(), [&](const DeviceSemaphores& flags) {
    return flags.device == nullptr || flags.device == &device;
  });
  if (entry == semaphores_.end()) return view;
  if (entry->device != nullptr) return entry->view;
  if (!making_semaphores_.is_due()) return view;
  try {
    if (flags_ == nullptr) flags_ = host_segment(board_file_.map(0, sizeof(Board::flags)));
    const Reach reach = flags_->reach(&device);
    if (reach.kind != Reach::Kind::pinned) return view;
    const auto first = kSemaphoresPerDevice * static_cast<size_t>(entry - semaphores_.begin());
    const SharedExport memory = exports_.add_device_memory(device, kPageBytes, std::nullopt);
    entry->owned.clear();
    const auto make = [&](size_t index) {
      return &entry->owned.emplace_back(device, board().flags[first + index],
                                        reach.address + (first + index) * sizeof(LaneFlags),
                                        memory->memory->reach(&device).address + index * sizeof(DeviceFlags));
    };
    view = {make(0),       make(1), make(2), make(Semaphores::kReductions), static_cast<int32_t>(first),
            memory->index, view.gpu};
    entry->memory = memory;
  } catch (const Error&) {
    making_semaphores_.note_failure();
    return view;  // events serve instead
  }
  entry->view = view;
  entry->device = &device;
  return view;
}

std::shared_ptr<Slabs> LocalNode::slabs_of(Slabs::Sizes sizes) {
  const std::lock_guard lock(mutex_);
  for (const auto& slabs : slabs_) {
    if (slabs->sizes() == sizes) return slabs;
  }
  return slabs_.emplace_back(std::make_shared<Slabs>(exports_, sizes));
}

std::shared_ptr<LentArrays::Array> LocalNode::lend(const Region& region, LentArrays::Recurs recurs) {
  std::shared_ptr<LentArrays::Array> array = arrays_.lend(region, recurs);
  if (array != nullptr && !has_lent_arrays_ && !has_lent_arrays_.exchange(true)) board().ring();
  return array;
}

void LocalNode::tell_peers_of_retirement() const {
  for (const auto& peer : peers()) {
    ++peer->board().retirements;
    peer->board().ring();
  }
}

bool LocalNode::tend(bool looks_for_freed_arrays) {
  if (const uint32_t retirements = board().retirements;
      !Proxied::forbids_unmapping() && retirements_seen_.exchange(retirements) != retirements) {
    const auto which = board().has_finalized ? Imports::Which::retired : Imports::Which::retired_arrays;
    for (const auto& peer : peers()) peer->imports.close(which);
  }
  if (looks_for_freed_arrays && has_lent_arrays_.exchange(false) && arrays_.retire_freed()) has_lent_arrays_ = true;
  return has_lent_arrays_;
}

// A send that has spilled is complete, but holds its array until the receiver has come.
void LocalNode::take_back_arrays() {
  for (const auto end = Clock::now() + kPatienceWithImporters; Clock::now() < end;) {
    engine_.advance(Driver::helper);  // ends the tickets that name them
    const bool are_held = arrays_.retire_all() && live_graphs == 0;
    if (!are_held && !exports_.is_retired_array_mapped()) return;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

void LocalNode::trim() {
  engine_.advance(Driver::helper);  // it may be called outside MPI
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(slabs_, [](const auto& slabs) { return slabs.use_count() == 1; });
  }
  arrays_.retire_all();
  for (const auto& peer : peers()) peer->imports.close(Imports::Which::retired);
  exports_.free_retired();
}

bool LocalNode::release() {
  trim();
  {
    const Engine::Lock lock = engine_.lock();
    const auto has_task = [](const Issued& ticket) { return ticket.task != nullptr; };
    if (engine_.is_busy() || readers != 0 || !stream_watch_.is_empty() || !stream_flags_.free_retired() ||
        std::any_of(issued_.begin(), issued_.end(), has_task))
      return false;
  }
  for (const auto& peer : peers()) peer->imports.close(Imports::Which::all);
  {
    const std::lock_guard lock(mutex_);
    for (const auto& slabs : slabs_) slabs->clear();
    for (DeviceSemaphores& flags : semaphores_) {
      flags.device = nullptr;
      flags.owned.clear();
      flags.memory = nullptr;
    }
    flags_ = nullptr;
  }
  stream_flags_.clear();
  return free_exports();
}

// Peers unmap when they finalize too. A late one is waited for only once, since each late call ends here again. The
// memory that it maps keeps its device, so that it can still be used or freed.
bool LocalNode::free_exports() {
  for (const auto end = Clock::now() + kPatienceWithImporters; !exports_.free_retired();) {
    if (has_late_importer_) {
      Device::trim_all();
      return false;
    }
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    has_late_importer_ = Clock::now() >= end;
  }
  return true;
}

void LocalNode::add_inbox(uint64_t context, Inbox& inbox) {
  inboxes_[context] = &inbox;
  const auto [first, last] = early_.equal_range(context);
  for (auto each = first; each != last; ++each) inbox.announce(each->second.first, each->second.second);
  early_.erase(first, last);
}

void LocalNode::remove_inbox(uint64_t context) {
  const auto entry = inboxes_.extract(context);
  if (!entry) return;
  for (const Announcement& left : entry.mapped()->take_all()) {
    if (left.peer != nullptr) give_back(*left.peer, left.ticket);
  }
}

Inbox* LocalNode::find_inbox(uint64_t context) const {
  const auto found = inboxes_.find(context);
  return found != inboxes_.end() ? found->second : nullptr;
}

bool LocalNode::has_posted_receive() const {
  return std::ranges::any_of(inboxes_, [](const auto& entry) { return entry.second->has_posted_receive(); });
}

void LocalNode::collect_announcements() {
  if (board().announced.load(std::memory_order_acquire) == 0) return;
  const auto sender_of = [&](uint64_t link) -> Peer& { return *peers()[link >> 32]; };
  const auto number_of = [](uint64_t link) { return static_cast<uint32_t>(link) - 1; };
  announcements_.clear();
  for (uint64_t link = board().announced.exchange(0, std::memory_order_acquire); link != 0;) {
    announcements_.push_back(link);
    link = sender_of(link).board().ticket(number_of(link)).next_announced;
  }
  std::for_each(announcements_.rbegin(), announcements_.rend(), [&](uint64_t link) {
    Peer& sender = sender_of(link);
    const Ticket& ticket = sender.board().ticket(number_of(link));
    const Envelope envelope{ticket.source, ticket.tag};
    const Announcement announcement{ticket.bytes, &sender, number_of(link), 0, 0, {}};
    Inbox* const inbox = find_inbox(ticket.context);
    const bool is_notice = ticket.tag == kRefusalTag || ticket.tag == kAlarmTag;
    if (inbox != nullptr && !is_notice) return inbox->announce(envelope, announcement);
    if (inbox != nullptr)
      ticket.tag == kAlarmTag ? inbox->note_alarm(ticket.source) : inbox->note_refusal(ticket.source, ticket.bytes);
    if (kind_of_context(ticket.context) != ContextKind::open) return give_back(sender, number_of(link));
    early_.emplace(ticket.context, std::pair{envelope, announcement});
  });
}

void LocalNode::collect_replies() {
  if (!has_replies()) return;
  for (uint32_t link = board().replied.exchange(0, std::memory_order_acquire); link != 0;) {
    const uint32_t number = link - 1;
    link = board().ticket(number).next_replied;
    if (TicketTask* const task = issued_[number].task.get()) {
      task->has_reply = true;
      engine_.activate(*task);
    } else {
      free_ticket(number);
    }
  }
}

void LocalNode::add_tickets() {
  const auto first = static_cast<uint32_t>(issued_.size());
  if (first == kMostTickets)
    fail(GPUFERRY_ERROR_NO_MEMORY, kMostTickets,
         " device messages or empty messages of this rank are still unreceived");
  board_file_.allocate(board_bytes(first), kTicketsAtATime * sizeof(Ticket));
  issued_.resize(first + kTicketsAtATime);
  for (uint32_t left = kTicketsAtATime; left != 0; --left) free_tickets_.push_back(first + left - 1);
}

uint32_t LocalNode::issue(Peer& to, uint64_t context, const Envelope& from, int64_t bytes,
                          std::shared_ptr<TicketTask> task) {
  if (free_tickets_.empty()) collect_replies();
  if (free_tickets_.empty()) add_tickets();
  const uint32_t number = free_tickets_.back();
  free_tickets_.pop_back();
  issued_[number] = {&to, std::move(task)};
  Ticket& ticket = *new (&board().ticket(number)) Ticket;
  ticket.context = context;
  ticket.bytes = bytes;
  ticket.source = from.peer;
  ticket.tag = from.tag;
  to.announce(ticket, number);
  // The last receiver still has the next ticket's cache lines.
  if (!free_tickets_.empty()) board().ticket(free_tickets_.back()).prefetch<Ticket::kForWriting>();
  beat();
  return number;
}

void LocalNode::free_ticket(uint32_t number) {
  issued_[number] = {};
  free_tickets_.push_back(number);
}

bool LocalNode::has_readers() const {
  return std::any_of(issued_.begin(), issued_.end(), [](const Issued& ticket) {
    return ticket.task != nullptr && !ticket.to->board().has_finalized && ticket.to->is_alive();
  });
}

void LocalNode::remove_captured_send(const Enqueueable& send) {
  std::erase_if(captured_sends_, [&](const auto& entry) { return entry.second.get() == &send; });
}

std::vector<std::shared_ptr<Enqueueable>> LocalNode::captured_sends(uint64_t capture) const {
  std::vector<std::shared_ptr<Enqueueable>> found;
  for (const auto& [id, send] : captured_sends_) {
    if (id == capture) found.push_back(send);
  }
  return found;
}

void LocalNode::watch(Peer& peer) {
  if (!std::exchange(peer.is_watched, true)) watched_.push_back(&peer);
}

void LocalNode::beat() {
  std::atomic<uint32_t>& heartbeat = board().heartbeat.value;
  heartbeat.store(heartbeat.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void LocalNode::before_tasks(Round& round) {
  if (round.driver == Driver::program) beat();
  for (Peer* peer : watched_) {
    peer->published = peer->board().published.value.load(std::memory_order_acquire);
    peer->is_watched = false;
  }
  watched_.clear();
  collect_announcements();
  collect_replies();
  stream_watch_.look(round);
}

void LocalNode::before_launches(Round& round) {
  if (round.has_moved) beat();
  if (!round.has_offers) return;
  departure = {};
  std::atomic<uint32_t>& published = board().published.value;
  published.store(published.load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

}  // namespace gpuferry
