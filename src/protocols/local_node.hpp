// What a process keeps for the others of its node: its board, their boards, and the memory that it lets them map.
#pragma once

#include <list>
#include <random>
#include <span>

#include "protocols/inbox.hpp"
#include "protocols/lent_arrays.hpp"
#include "protocols/peer.hpp"
#include "protocols/slabs.hpp"
#include "protocols/stream_watch.hpp"

namespace gpuferry {

class Enqueueable;

// A number that is never 0, and that no other process draws.
uint64_t random_token();

// The sender's end of a ticket.
class TicketTask : public Task {
 public:
  // Set, and the task activated, when the receiver has replied.
  bool has_reply = false;
};

// The flags that the batches of a round raise on one device. A null one could not be had.
struct Semaphores {
  static constexpr size_t kReductions = 3;  // the place of its flags in `device_flags`

  Semaphore* out = nullptr;
  Semaphore* in = nullptr;
  Semaphore* early = nullptr;
  Semaphore* reductions = nullptr;  // its launches are made at once, on Lane::in
  int32_t out_flag = kNoFlag;
  int32_t device_flags = kNoExport;  // it starts with those of `out`
  uint64_t gpu = 0;
};

class LocalNode final : public Poller {
 public:
  // Throws where the system gives no shared memory.
  explicit LocalNode(Engine& engine);
  ~LocalNode();
  LocalNode(const LocalNode&) = delete;
  LocalNode& operator=(const LocalNode&) = delete;

  Engine& engine() const { return engine_; }
  Board& board() const { return *reinterpret_cast<Board*>(board_.get()); }
  const NodeAddress& address() const { return address_; }

  void say_in_use(const Device& device) const { board().gpu = fingerprint_of(device.info()); }
  // The ranks that have said that they use the GPU of `device`, this one included; and with those that have said
  // nothing yet.
  struct Sharers {
    int32_t known = 1;
    int32_t possible = 1;
  };
  Sharers sharers_of(const Device& device) const;
  // Then a kernel that waits keeps the others from running.
  bool takes_turns_on(const Device& device) const { return device.info().takes_turns && sharers_of(device).known > 1; }

  // These may take long, and must not be called under the engine's lock.

  // Null if the other's board cannot be opened. The peer lives as long as this.
  Peer* connect(const NodeAddress& other);
  // Also tells the peers that this process uses `device`.
  Semaphores semaphores_of(Device& device);
  std::shared_ptr<Slabs> slabs_of(Slabs::Sizes sizes);
  std::shared_ptr<LentArrays::Array> lend(const Region& region,
                                          LentArrays::Recurs recurs = LentArrays::Recurs::unknown);
  ExportTable& exports() { return exports_; }
  FlagTable& stream_flags() { return stream_flags_; }
  StreamWatch& stream_watch() { return stream_watch_; }

  // Unmaps the arrays that peers have retired, and from MPI_Finalize on all that they have. If asked, retires the lent
  // arrays that the program has freed. Says whether any are still lent.
  bool tend(bool looks_for_freed_arrays);
  // Has the peers unmap the program's arrays, so that it may free them. UCX could not map new memory at their address.
  void take_back_arrays();
  // Unmaps all that peers have retired. Gives back the slabs that no communicator uses, once peers have unmapped them.
  void trim();
  // Gives back all that it can, and makes it again on demand. False while it still needs the devices.
  bool release();

  // The rest needs the engine's lock.

  void add_inbox(uint64_t context, Inbox& inbox);
  // The tickets that no receive has taken are given back to their senders.
  void remove_inbox(uint64_t context);
  Inbox* find_inbox(uint64_t context) const;
  bool has_posted_receive() const;
  void collect_announcements();

  // Fills in a ticket, and announces it. Without a task it stands for no data. Throws if all tickets are in use.
  uint32_t issue(Peer& to, uint64_t context, const Envelope& from, int64_t bytes, std::shared_ptr<TicketTask> task);
  // So many tickets are unreceived that the next should be synchronous.
  bool is_far_ahead() const { return issued_.size() - free_tickets_.size() > kMostTickets / 16; }
  bool has_replies() const { return board().replied.load(std::memory_order_relaxed) != 0; }
  // Once the receiver has replied `done`.
  void free_ticket(uint32_t number);
  // Whether a peer that is still running MPI may yet read data of this process's.
  bool has_readers() const;

  // The sends that have been posted in a capture, until they are in its graph.
  void add_captured_send(uint64_t capture, std::shared_ptr<Enqueueable> send) {
    captured_sends_.emplace_back(capture, std::move(send));
  }
  void remove_captured_send(const Enqueueable& send);
  std::vector<std::shared_ptr<Enqueueable>> captured_sends(uint64_t capture) const;

  // Tells the peers that this rank is at work, so that they do not wake its helper thread.
  void beat();

  // For flags in a slab: see device/exchange.hpp.
  uint64_t next_stamp() { return stamps_() | 1; }

  // The publication that this round's offers belong to.
  uint32_t next_publication() const { return board().published.value.load(std::memory_order_relaxed) + 1; }
  // Has the next round note what `peer` has published, before it looks for announcements. So it sees all or none of the
  // offers of one launch, and unpacks them in one launch too.
  void watch(Peer& peer);

  // The device sends that have been posted since the last launch.
  struct Departure {
    int64_t bytes = 0;
    bool has_short_runs = false;
  } departure;

  // Readers need the mappings until they end.
  int64_t readers = 0;

  void before_tasks(Round& round) override;
  void before_launches(Round& round) override;

 private:
  struct Issued {
    Peer* to = nullptr;
    std::shared_ptr<TicketTask> task;
  };

  static constexpr size_t kSemaphoresPerDevice = 4;

  struct DeviceSemaphores {
    std::atomic<Device*> device{nullptr};
    SharedExport memory;
    std::deque<Semaphore> owned;
    Semaphores view;
  };

  void collect_replies();
  void add_tickets();
  std::span<const std::unique_ptr<Peer>> peers() const { return {peers_.data(), peer_count_}; }
  void tell_peers_of_retirement() const;
  Semaphores add_semaphores(Device& device);
  bool free_exports();

  Engine& engine_;
  SharedFile board_file_;
  SharedFile data_file_;
  FileMapping board_;
  NodeAddress address_;
  ExportTable exports_;
  LentArrays arrays_{exports_};
  FlagTable stream_flags_{exports_};
  StreamWatch stream_watch_{engine_, board()};
  std::atomic<bool> has_lent_arrays_{false};
  std::atomic<uint32_t> retirements_seen_{0};
  bool has_late_importer_ = false;

  std::mutex mutex_;  // for adding to the next ones
  std::array<std::unique_ptr<Peer>, kMostPeers> peers_;
  std::atomic<size_t> peer_count_{0};
  std::list<std::shared_ptr<Slabs>> slabs_;
  std::unique_ptr<Segment> flags_;
  Backoff making_semaphores_;
  std::array<DeviceSemaphores, kMostFlags / kSemaphoresPerDevice> semaphores_;

  std::unordered_map<uint64_t, Inbox*> inboxes_;
  std::multimap<uint64_t, std::pair<Envelope, Announcement>> early_;  // for open contexts that have no inbox yet
  std::mt19937_64 stamps_{random_token()};
  std::vector<Issued> issued_;
  std::vector<uint32_t> free_tickets_;
  std::vector<uint64_t> announcements_;
  std::vector<Peer*> watched_;
  std::vector<std::pair<uint64_t, std::shared_ptr<Enqueueable>>> captured_sends_;
};

// For a receiver that wants no more of a ticket.
inline void give_back(Peer& sender, uint32_t number) {
  sender.board().ticket(number).phase = Phase::done;
  sender.reply(number);
}

}  // namespace gpuferry
