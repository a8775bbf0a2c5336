// A message in a graph, between two ranks of a node. It is matched once, by a ticket that says so. From then on
// it has its room in the sender's slab and two flags, and each replay is:
//
//   sender    wait for `empty` and lower it; pack; raise `full`
//   receiver  wait for `full` and lower it; unpack; raise `empty`
//
// These flags lie in host memory. Where kernels can wait for each other, flags in the slab serve instead, and one
// kernel does all of a call's messages: see device/exchange.hpp.
//
// The receiver takes the ticket, asks for host memory, or gives it back. Both ends live until their graphs are
// destroyed.
#pragma once

#include "base/settings.hpp"
#include "protocols/enqueuer.hpp"
#include "protocols/ticket_delivery.hpp"

namespace gpuferry {

// The sender's end. It is done once it is in the graph and its ticket is taken. A receiver that is blocked elsewhere
// may need this call to return first, so after a while that is taken for granted, and a refusal fails the replays. It
// needs the engine's lock, but for its constructor. Whatever keeps the message out of the graph becomes its failure,
// which the receiver learns too.
class CapturedSend : public TicketTask, public Enqueueable {
 public:
  static constexpr int kFull = 0;
  static constexpr int kEmpty = 1;
  static constexpr int kEscapeOfSender = 2;
  static constexpr int kEscapeOfReceiver = 3;

  // Announces it; `rank` is the sender's.
  virtual void issue(uint64_t context, int rank) = 0;
  const Capture& capture() const { return capture_; }
  Protocol protocol() const { return protocol_; }
  bool is_zero_copy() const { return is_zero_copy_; }

  bool is_ready() const final { return failure || counts_as_taken(); }
  bool give_work(StreamSteps& steps) final;
  void note_enqueued(const SharedStreamWork& work) final;

 protected:
  CapturedSend(LocalNode& node, const Envelope& to, Region region, const Capture& capture);

  virtual bool is_taken() const = 0;
  virtual FlagWait wait_for_room() = 0;
  virtual Reach room() const = 0;
  // None where the flags in host memory serve.
  virtual std::optional<Handover> choose_handover() { return std::nullopt; }

  bool counts_as_taken() const { return is_taken() || Clock::now() > end_of_patience_; }

  // The two halves of issue().
  void take_flags();
  void enlist();
  // Lets the request complete.
  void conclude();
  // Whether no graph can use its room any more.
  bool is_out_of_use() const { return work_ != nullptr ? work_->has_ended : failure.has_value(); }
  Error refusal() const;

  LocalNode& node_;
  Envelope to_;
  Region region_;
  Capture capture_;
  Protocol protocol_ = Protocol::peer;
  bool is_zero_copy_ = false;
  FlagTable::SharedLease flags_;
  SharedStreamWork work_;

 private:
  Clock::time_point end_of_patience_;
  Side side_{};
  char* own_flags_ = nullptr;
};

class CapturedWriter final : public CapturedSend {
 public:
  CapturedWriter(LocalNode& node, Peer& peer, const Envelope& to, Region region, const Capture& capture,
                 std::shared_ptr<Slabs> slabs, const Settings& settings);

  // Its room is fixed from then on, so the receiver must be known to reach it.
  bool may_go_early() const override {
    return is_ready() || (!is_stepping_down_ && (protocol_ != Protocol::peer || peer_.has_mapped_for_graph));
  }
  bool lends() const { return array_ != nullptr; }
  void issue(uint64_t context, int rank) override;
  Next advance(Round& round) override;

 private:
  bool is_taken() const override { return ticket().is_taken; }
  FlagWait wait_for_room() override;
  Reach room() const override;
  std::optional<Handover> choose_handover() override;
  bool find_room(Protocol protocol, std::string& obstacle);
  void offer();
  void await_verdict(Round& round);
  Next close();
  Ticket& ticket() const { return node_.board().ticket(number_); }

  Peer& peer_;
  std::shared_ptr<Slabs> slabs_;  // null once it has ended
  ReachedSlab slab_;
  Arena::Lease room_{nullptr, {0, 0}};
  Arena::Lease part_flags_{nullptr, {0, 0}};
  std::shared_ptr<LentArrays::Array> array_;
  uint32_t number_ = 0;
  bool is_stepping_down_ = false;
  bool receiver_is_done_ = false;
};

class CapturedReader final : public TicketDelivery {
 public:
  CapturedReader(LocalNode& node, const Destination& to, const Announcement& announcement, Device& device)
      : TicketDelivery(node, to, announcement), device_(device) {}

  bool advance(Round& round) override;
  const char* state() const override { return "matched in a capture"; }

 private:
  void take_offer(Round& round);
  void take_ticket(const Import& slab, MappedFlags flags);

  Device& device_;
  int32_t opened_ = kNoExport;
  std::optional<Error> obstacle_;
};

// The receiver's error where only one end is captured.
Error captured_at_one_end(int source, bool is_captured_here);
Error sender_could_not_capture(int source);
[[noreturn]] void fail_without_flags();

}  // namespace gpuferry
