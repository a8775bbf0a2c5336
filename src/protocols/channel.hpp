// What lets tickets travel on a communicator: a space in which they match, and the way to each of its ranks.
//
// A fast communicator's channel has a private communicator. An open one uses the program's own, so that its messages
// match those of plain MPI calls. The drop-in library makes those.
#pragma once

#include "base/counters.hpp"
#include "base/settings.hpp"
#include "protocols/fabric.hpp"
#include "request/mpi_progress.hpp"

namespace gpuferry {

class Communicator;
class Team;
struct Ballots;
struct HelperComms;
struct Levels;

// One space in which messages match.
struct Endpoint {
  MPI_Comm comm = MPI_COMM_NULL;
  uint64_t context = 0;  // names it in announcements
  std::shared_ptr<Inbox> inbox;
  // The last long message into device memory from a rank that has tickets was a plain one.
  std::atomic<bool> expects_data{false};
  // MPI failed to send a ticket that had been announced, so later ones would be mistaken for it.
  bool is_broken = false;
};

constexpr int64_t kLargestInlineLimit = int64_t{1} << 20;

// A name that follows from `seed` and `number`. The mixing is SplitMix64's.
constexpr uint64_t mixed(uint64_t seed, uint64_t number) {
  uint64_t bits = seed + (number + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

class Channel {
 public:
  // Collective. `name` is the same on all ranks, and that of no other channel.
  Channel(MPI_Comm parent, std::shared_ptr<Fabric> shared, uint64_t name);
  // An open one, which is ready at once. It makes no MPI call.
  Channel(const Communicator& own, std::shared_ptr<Fabric> shared, uint64_t name);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // What the ranks have agreed on.
  struct Terms {
    int64_t inline_limit;
    int64_t ranks_per_node;
    int collective_tag;
  };
  void set_terms(const Terms& agreed, std::shared_ptr<const Settings> in_force);

  bool is_open() const { return kind_of_context(program.context) == ContextKind::open; }
  // For an open one: the program has freed its communicator, which persistent requests still need.
  void take_over(MPI_Comm handle) { comm_ = PrivateComm::owning(handle); }
  std::unique_ptr<MpiProgress> make_mpi_progress() const;

  // Null for a rank that shares no memory with this one.
  Peer* peer(int other) const;
  // The ranks that have one, in order.
  std::vector<int> near_ranks() const;
  bool is_one_node() const;
  // Whether ranks that share no memory use tickets too. It is the same on all ranks.
  bool has_pipelines() const { return has_pipelines_; }
  // What an empty message from `source` is.
  Match::Kind kind_of_empty_message(int source) const {
    return peer(source) != nullptr ? Match::Kind::near_ticket
           : has_pipelines()       ? Match::Kind::far_ticket
                                   : Match::Kind::plain;
  }

  // The same for one that has come, under the engine's lock. On an open channel a call that the library never saw may
  // have sent it, with no announcement.
  Match::Kind kind_of_arrival(const Envelope& envelope) const;

  LocalNode& node() const { return fabric->runtime()->node; }
  bool traces() const { return settings->enabled(Setting::trace); }
  Protocol plain_protocol(int64_t bytes) const {
    return bytes <= terms.inline_limit ? Protocol::inlined : Protocol::whole;
  }

  const std::shared_ptr<Fabric> fabric;
  int rank = 0;
  int size = 0;
  Terms terms{};
  std::shared_ptr<const Settings> settings;
  std::shared_ptr<Slabs> slabs;
  std::atomic<bool> has_lent_arrays{false};
  std::atomic<int> persistent_requests{0};
  // The program has given hints under which this rank must send its data as it is.
  std::atomic<bool> forbids_tickets{false};
  // A transfer across its nodes has been completed for a stream. From then on, the non-blocking ones that a stream
  // could take give MPI no device memory.
  std::atomic<bool> is_used_on_streams{false};
  Endpoint program;
  Endpoint collective;
  std::shared_ptr<Team> team;                 // of the reductions that are not persistent; null until the first
  std::shared_ptr<Levels> levels;             // null until a collective across nodes asks
  std::shared_ptr<Ballots> ballots;           // null until the ranks vote on a collective
  std::shared_ptr<HelperComms> helper_comms;  // null unless it has pipelines
  int teams = 0;                              // how many teams have been made

 private:
  void add_inbox(Endpoint& endpoint);
  void drop_unreceived() const;

  PrivateComm comm_;
  bool has_pipelines_ = false;
};

// Counts a request among its channel's persistent ones.
class PersistentUse {
 public:
  PersistentUse(Channel& channel, bool is_persistent) : channel_(is_persistent ? &channel : nullptr) {
    if (channel_ != nullptr) ++channel_->persistent_requests;
  }
  ~PersistentUse() {
    if (channel_ != nullptr) --channel_->persistent_requests;
  }
  PersistentUse(const PersistentUse&) = delete;
  PersistentUse& operator=(const PersistentUse&) = delete;

 private:
  Channel* channel_;
};

inline void count_message(Protocol protocol, int64_t bytes, bool is_zero_copy = false) {
  count_message(Counter::first_protocol, static_cast<size_t>(protocol) - 1, bytes);
  if (is_zero_copy) add_to(Counter::zero_copy_messages, 1);
}

}  // namespace gpuferry
