// The receiver's end of a ticket on a node. ticket.hpp has the phases that it goes through.
#pragma once

#include "protocols/chunk_copier.hpp"
#include "protocols/ticket_delivery.hpp"

namespace gpuferry {

class Reader final : public TicketDelivery {
 public:
  Reader(LocalNode& node, const Destination& to, const Announcement& announcement, const Semaphores& semaphores,
         bool traces);

  bool advance(Round& round) override;
  const char* state() const override;

 private:
  void look(Round& round, Phase phase);
  bool find_source(Round& round);
  void take_offer(Round& round, Phase phase);
  void take_stream(Round& round);
  bool has_import(Round& round, int32_t exported);
  void ask(Phase from, Phase what);
  void read_array(Round& round, const Side& array);
  void start_reading(const Placement& placement, const Reach& base, int64_t limit);
  bool read_early(Round& round);
  bool has_read_early(Round& round);
  bool read_chunks(Round& round);
  int64_t packed_of_offer() const;
  int64_t packed_chunks() const {
    return is_offer_ ? packed_of_offer() : ticket_.packed_chunks.load(std::memory_order_acquire);
  }
  bool has_ended(Round& round);
  void wait_for_sender(Round& round);

  int64_t bytes_;
  Semaphores semaphores_;
  bool traces_;

  int32_t imported_ = kNoExport;
  std::optional<Import> import_;
  std::optional<Error> obstacle_;  // why `imported_` cannot be mapped
  FileMapping spill_{nullptr, Unmap{0}};

  std::optional<ChunkCopier> copier_;
  bool has_opened_flags_ = false;
  bool is_offer_ = false;
  bool is_reading_array_ = false;
  SharedFence read_;  // of the array, or the early one
  bool may_read_early_ = false;
  std::optional<uint32_t> early_launch_;
  bool sender_is_dead_ = false;
};

}  // namespace gpuferry
