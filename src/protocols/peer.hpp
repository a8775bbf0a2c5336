#pragma once

#include "protocols/backoff.hpp"
#include "protocols/imports.hpp"
#include "protocols/pacer.hpp"
#include "request/engine.hpp"

namespace gpuferry {

// A process of this node whose board is mapped; it may be this process. It needs the engine's lock, but for `imports`,
// `pacer`, `mapping` and what only reads the board.
class Peer {
 public:
  // `entry` is this process's for the peer. Throws if the board cannot be opened.
  Peer(const NodeAddress& address, PeerEntry& entry, bool is_self);

  uint64_t token() const { return address_.token; }
  bool is_self() const { return is_self_; }
  Board& board() const { return *reinterpret_cast<Board*>(board_.get()); }
  const SharedFile& data() const { return data_; }
  bool is_alive() const { return address_.board.is_reachable(); }

  // Finds the peer's entry for the process `own_token`, once the peer has connected to it. Tickets need that.
  void find_own_entry(uint64_t own_token);

  bool receives_on_host() const { return board().peers[own_entry_].receives_on_host.load(std::memory_order_relaxed); }
  void tell_where_received(bool on_host) const;

  // Tells the peer of a ticket of this process's.
  void announce(Ticket& ticket, uint32_t number) const;
  // Tells the peer that one of its tickets has come to `asks_*` or `done`.
  void reply(uint32_t number) const;

  // For a task that waits for the peer. If that has left the library, its helper thread is woken. Throws if it has
  // died.
  void nudge(Round& round);
  // A new wait begins, which earlier ones must not delay.
  void restart_nudging() {
    next_look_ = {};
    interval_ = {};
  }

  // What the peer had published when the round began, if LocalNode::watch was called in the round before.
  uint32_t published = 0;
  bool is_watched = false;

  // The peer could not map this process's device slab.
  Backoff mapping;
  bool has_mapped_for_graph = false;
  // A kernel gave up waiting for the peer's.
  Backoff reading_early;
  Pacer pacer;

 private:
  NodeAddress address_;
  PeerEntry& entry_;
  bool is_self_;
  std::atomic<size_t> own_entry_{0};
  FileMapping board_;
  SharedFile data_;

  uint32_t last_heartbeat_ = 0;
  Clock::duration interval_{};
  Clock::time_point next_look_{};
  Clock::time_point silent_since_{};

 public:
  Imports imports;
};

}  // namespace gpuferry
