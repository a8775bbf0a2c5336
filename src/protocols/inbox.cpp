#include "protocols/inbox.hpp"

#include "protocols/local_node.hpp"
#include "request/late_errors.hpp"

namespace gpuferry {
namespace {

// A round asks about no more messages that MPI has yet to deliver.
constexpr int kMostMisses = 16;

bool could_match(const Envelope& wanted, const Envelope& message) {
  return (wanted.peer == message.peer || wanted.peer == MPI_ANY_SOURCE) &&
         (wanted.tag == message.tag || (wanted.tag == MPI_ANY_TAG && message.tag != kVoteTag));
}

}  // namespace

void Inbox::announce(const Envelope& envelope, const Announcement& announcement) {
  if (announcement.bytes == kWithdrawal) return withdraw_last(envelope, announcement);
  announced_.emplace(envelope, announcement);
  if (announcement.bytes != 0) ++announced_with_data_;
  if (has_posted_receive()) await(envelope);
}

// It is gone already if a message that was never announced has been taken for it.
void Inbox::withdraw_last(const Envelope& envelope, const Announcement& withdrawal) {
  const auto [first, end] = announced_.equal_range(envelope);
  if (first != end) give_back(*withdrawal.peer, announced_.extract(std::prev(end)).mapped().ticket);
  give_back(*withdrawal.peer, withdrawal.ticket);
}

void Inbox::note_refusal(int receiver, int64_t tag) const {
  note_late_error({GPUFERRY_ERROR_UNSUPPORTED,
                   concat("a send with tag ", tag, " was not captured in a graph, but its receive on rank ", receiver,
                          " was, so it has not been delivered")},
                  blamed);
}

void Inbox::note_alarm(int sender) {
  note_late_error(alarm.emplace(GPUFERRY_ERROR_DEVICE, concat("a collective across nodes has failed on rank ", sender)),
                  blamed);
}

void Inbox::count_urgent(const PostedReceive& receive, int change) {
  if (!receive.is_urgent_) return;
  urgent_receives_ += change;
  engine_.count_sleepers(change);
}

void Inbox::await(const Envelope& envelope) {
  awaited_.push_back(envelope);
  engine_.activate(*this);
}

void Inbox::post(PostedReceive& receive) {
  receive.is_posted_ = true;
  receive.earlier_ = last_;
  receive.later_ = nullptr;
  (last_ != nullptr ? last_->later_ : first_) = &receive;
  last_ = &receive;
  count_urgent(receive, 1);
  if (!receive.is_urgent_ || announced_.empty()) return;
  const Envelope wanted = receive.wanted();
  if (wanted.peer != MPI_ANY_SOURCE && wanted.tag != MPI_ANY_TAG) {
    if (announced_.contains(wanted)) await(wanted);
  } else if (!settle(receive)) {
    for (auto next = announced_.begin(); next != announced_.end(); next = announced_.upper_bound(next->first)) {
      if (could_match(wanted, next->first)) await(next->first);
    }
  }
}

bool Inbox::has_match(PostedReceive& receive) {
  if (!receive.has_match()) receive.test();
  return receive.has_match();
}

void Inbox::deliver(PostedReceive& receive) {
  (receive.earlier_ != nullptr ? receive.earlier_->later_ : first_) = receive.later_;
  (receive.later_ != nullptr ? receive.later_->earlier_ : last_) = receive.earlier_;
  receive.is_posted_ = false;
  count_urgent(receive, -1);
  if (receive.match_->kind == Match::Kind::plain) return receive.deliver(nullptr);
  const Announcement announcement = take(receive.match_->envelope);
  receive.deliver(&announcement);
}

// Whether the first announcement for the ticket's envelope is that of the ticket, which `receive` has matched, or with
// no receive a probe has found.
bool Inbox::is_first_in_line(const Match& ticket, const PostedReceive* receive) {
  collect_(ticket.kind);
  const Envelope& envelope = ticket.envelope;
  const auto first = announced_.lower_bound(envelope);
  if (first == announced_.end() || first->first != envelope) return false;
  // On a node an announcement is there before its message. So a single one can only be this ticket's, and among those
  // with no data any will do.
  const auto second = std::next(first);
  const bool is_single = second == announced_.end() || second->first != envelope;
  if (ticket.kind == Match::Kind::near_ticket && (is_single || announced_with_data_ == 0)) return true;

  for (PostedReceive* next = first_; next != receive;) {
    PostedReceive& earlier = *std::exchange(next, next->later_);
    if (!could_match(earlier.wanted(), envelope)) continue;
    if (!has_match(earlier)) return false;
    if (earlier.match_->kind != Match::Kind::plain && earlier.match_->envelope != envelope) continue;
    deliver(earlier);
    if (!announced_.contains(envelope)) return false;
  }
  return true;
}

bool Inbox::settle(PostedReceive& receive) {
  if (!receive.is_posted()) return true;
  if (!has_match(receive)) return false;
  if (receive.match_->kind != Match::Kind::plain && !is_first_in_line(*receive.match_, &receive)) return false;
  deliver(receive);
  return true;
}

const Announcement* Inbox::peek(const Match& ticket) {
  return is_first_in_line(ticket, nullptr) ? &announced_.lower_bound(ticket.envelope)->second : nullptr;
}

Announcement Inbox::take(const Envelope& envelope) {
  const Announcement taken = announced_.extract(announced_.lower_bound(envelope)).mapped();
  if (taken.bytes != 0) --announced_with_data_;
  return taken;
}

std::vector<Announcement> Inbox::take_all() {
  std::vector<Announcement> left;
  for (const auto& [envelope, announcement] : std::exchange(announced_, {})) left.push_back(announcement);
  announced_with_data_ = 0;
  awaited_.clear();
  return left;
}

// Says whether no posted receive is left that could take an announcement of this envelope.
bool Inbox::settle_for(const Envelope& envelope) {
  const auto may_take = [&](const PostedReceive& receive) {
    return receive.has_match() ? receive.match_->envelope == envelope : could_match(receive.wanted(), envelope);
  };
  while (announced_.contains(envelope)) {
    PostedReceive* receive = first_;
    while (receive != nullptr && !may_take(*receive)) receive = receive->later_;
    if (receive == nullptr) break;
    if (!settle(*receive)) return false;
  }
  return true;
}

Task::Next Inbox::advance(Round& round) {
  if (!round.may_call_mpi() || round.has_offers) return Next::again;
  int misses = 0;
  for (size_t left = awaited_.size(); left != 0 && misses < kMostMisses; --left) {
    const Envelope envelope = awaited_.front();
    const bool is_settled = settle_for(envelope);
    awaited_.pop_front();
    if (is_settled) continue;
    awaited_.push_back(envelope);
    ++misses;
  }
  return awaited_.empty() ? Next::sleep : Next::again;
}

}  // namespace gpuferry
