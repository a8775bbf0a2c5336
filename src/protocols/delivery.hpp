#pragma once

#include "device/region.hpp"
#include "protocols/stream_watch.hpp"
#include "protocols/ticket.hpp"
#include "request/engine.hpp"

namespace gpuferry {

// What a delivery knows of its receive.
struct Destination {
  Task& task;
  const Region& region;
  SharedFence& ready;  // the work that was on the stream
  int source;
  int tag;
  // A thread blocks until the receive is complete, so the GPU may be made to wait too.
  const std::atomic<bool>& is_awaited;
  // A call is completing it for a stream, which is to do the unpacking.
  const bool& is_for_stream;
};

// One way for the bytes of a matched message to come into a receive's buffer.
class Delivery {
 public:
  virtual ~Delivery() = default;

  // Says whether it has ended. Once the task has failed it writes no more, and lets the sender come to its end.
  virtual bool advance(Round& round) = 0;

  virtual const char* state() const = 0;

  // Where a stream finds the whole message.
  struct Source {
    const char* address;
    Link link;
    std::optional<FlagWait> packed{};
    std::optional<MappedFlags> to_raise{};  // once it has been read; `packed` is then lowered
    std::optional<Handover> handover{};     // with this, `packed` is only its escape
    Side array{};
  };
  // For `is_for_stream`: it has a source, or may yet find one, or else unpacks by itself.
  bool is_enqueueable = false;
  std::optional<Source> source;
  // Once the stream has the unpacking.
  SharedStreamWork work;
  // With that: whether it can sleep until the work has ended.
  virtual bool awaits_only_stream() const { return true; }

  // The way that the bytes took, once it has ended.
  Protocol protocol = Protocol::whole;
  bool is_zero_copy = false;
};

inline Error sender_failed(int rank) {
  return {GPUFERRY_ERROR_DEVICE, concat("rank ", rank, " failed in the middle of sending this message")};
}

}  // namespace gpuferry
