// Which ticket an empty message stands for.
//
// Between two ranks that use tickets, every empty message is announced before it is sent, also one with no data behind
// it. MPI keeps the order of messages with one source and tag, so the n-th of them that is matched is the n-th that was
// announced. To know n, the earlier receives that could have matched the message are settled first. By MPI's rule they
// have been matched already, whatever order MPI completes them in.
#pragma once

#include <mpi.h>

#include <deque>
#include <map>

#include "request/engine.hpp"

namespace gpuferry {

class Peer;

struct Envelope {
  int peer;
  int tag;

  auto operator<=>(const Envelope&) const = default;
};

// A matching context is a number with its kind in the lowest bits.
enum class ContextKind : uint8_t {
  program,     // of a fast communicator, whose ranks have all made it before any sends
  collective,  // its collectives
  open,        // of one of the program's own, which a rank may still be making when a ticket comes
};
constexpr uint64_t kContextKindMask = 3;

constexpr uint64_t context_of(uint64_t name, ContextKind kind) {
  return (name & ~kContextKindMask) | static_cast<uint64_t>(kind);
}
constexpr ContextKind kind_of_context(uint64_t context) { return static_cast<ContextKind>(context & kContextKindMask); }

// The tag of an announcement with no message. It tells a sender that a captured receive has refused its send, whose tag
// is in `bytes`.
constexpr int kRefusalTag = INT32_MIN;

// The same for a vote on a collective, which is in `bytes`.
constexpr int kVoteTag = INT32_MIN + 1;

// The same for a collective that has failed on the sender, after the streams of its node had been given their work.
constexpr int kAlarmTag = INT32_MIN + 2;

// The `bytes` of an announcement that takes back the last one of its envelope, whose empty message MPI has refused.
constexpr int64_t kWithdrawal = -1;

// What a ticket from another node stands for.
enum class FarKind : int64_t { chunks, small, captured, not_captured_after_all };

struct Announcement {
  int64_t bytes;
  Peer* peer;  // null for a rank of another node
  uint32_t ticket;
  // From another node: how the chunks come.
  int32_t chunk_tag;
  int64_t chunk_bytes;
  FarKind kind;
};

// A message that MPI has matched.
struct Match {
  enum class Kind : uint8_t { plain, near_ticket, far_ticket };

  Envelope envelope;
  Kind kind;
};

// A receive that MPI holds.
class PostedReceive {
 public:
  // When a ticket that it has matched is looked for.
  enum class Urgency : bool { in_every_round, when_completed };

  explicit PostedReceive(const Envelope& wanted, Urgency urgency = Urgency::in_every_round)
      : wanted_(wanted), is_urgent_(urgency == Urgency::in_every_round) {}

  const Envelope& wanted() const { return wanted_; }
  bool is_posted() const { return is_posted_; }
  // Whether MPI has completed it.
  bool has_match() const { return match_.has_value(); }
  void set_match(const Match& match) { match_ = match; }

 protected:
  ~PostedReceive() = default;

  // Before it is posted again.
  void forget_match() { match_.reset(); }

  // Asks MPI once, and calls set_match() if it is complete. A failed or cancelled receive counts as plain.
  virtual void test() = 0;
  // It has left the inbox, which does not touch it again. `announcement` is null for a plain message.
  virtual void deliver(const Announcement* announcement) = 0;

 private:
  friend class Inbox;

  Envelope wanted_;
  bool is_urgent_;
  std::optional<Match> match_;
  bool is_posted_ = false;
  PostedReceive* earlier_ = nullptr;
  PostedReceive* later_ = nullptr;
};

// The receives and the announcements of one matching context. It needs the engine's lock. As a task it settles the
// receives that tickets have been announced for, so that they move although nobody waits for them.
class Inbox final : public Task {
 public:
  // `collect` gives announce() all that has come by the way that a kind of ticket takes.
  Inbox(Engine& engine, std::function<void(Match::Kind)> collect) : engine_(engine), collect_(std::move(collect)) {}

  void announce(const Envelope& envelope, const Announcement& announcement);

  // In the order in which MPI gets them, under one hold of the lock. Below MPI_THREAD_MULTIPLE, one that is not urgent
  // needs no lock for this, nor for settle() with a plain match.
  void post(PostedReceive& receive);

  bool has_posted_receive() const { return urgent_receives_ != 0; }

  // Delivers the receive if it can, and says whether it has been delivered.
  bool settle(PostedReceive& receive);

  // The announcement of a ticket that a probe has found; null if that cannot be known yet.
  const Announcement* peek(const Match& ticket);
  bool has_announcement(const Envelope& envelope) const { return announced_.contains(envelope); }
  // Removes the first announcement of the envelope, which is what peek() has just given.
  Announcement take(const Envelope& envelope);

  // Removes the announcements that no receive has taken.
  std::vector<Announcement> take_all();

  Next advance(Round& round) override;

  void note_refusal(int receiver, int64_t tag) const;
  void note_alarm(int sender);
  MPI_Comm blamed = MPI_COMM_NULL;  // the program's handle, whose error handler hears of those two
  std::optional<Error> alarm;       // the last one, until a collective has failed with it

 private:
  bool has_match(PostedReceive& receive);
  bool is_first_in_line(const Match& ticket, const PostedReceive* receive);
  void deliver(PostedReceive& receive);
  void await(const Envelope& envelope);
  void withdraw_last(const Envelope& envelope, const Announcement& withdrawal);
  void count_urgent(const PostedReceive& receive, int change);
  bool settle_for(const Envelope& envelope);

  Engine& engine_;
  std::function<void(Match::Kind)> collect_;
  std::multimap<Envelope, Announcement> announced_;  // equal envelopes stay in the order of their coming
  size_t announced_with_data_ = 0;
  int urgent_receives_ = 0;
  PostedReceive* first_ = nullptr;
  PostedReceive* last_ = nullptr;
  std::deque<Envelope> awaited_;  // those of announcements that a posted receive may be about to take
};

}  // namespace gpuferry
