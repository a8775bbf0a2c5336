// The part of the module interface for kernels that hand data to each other by flags in device memory, with no host.
//
// A flag counts as raised only while it holds its message's stamp, a random number. So flags need no clearing, and may
// lie in a slab. All addresses are those that a kernel uses.
#pragma once

#include "device/flag.hpp"
#include "layout/combination.hpp"
#include "layout/piece.hpp"

namespace gpuferry {

// Each part of a message has its own, so that no block of a kernel waits for another.
struct alignas(32) PartFlags {
  uint64_t state;   // the sender raises it, and the receiver lowers it
  uint64_t wanted;  // raised while a kernel waits that could read the sender's array
};

// One end of a message.
struct Handover {
  PartFlags* parts;
  StreamFlag* escape;  // the host raises it to end the wait, which leaves the part undone
  uint64_t stamp;      // odd
  bool is_send;
  bool spans_gpus;  // which needs slower fences
  bool has_array;   // the receiver may read the sender's array

  GPUFERRY_PORTABLE uint64_t packed() const { return stamp; }
  GPUFERRY_PORTABLE uint64_t lent() const { return stamp ^ 2; }
};

// What a kernel that waits long leaves in its escape's `waiter`.
GPUFERRY_PORTABLE uint32_t answer_to(uint32_t mark) {
  return mark == StreamFlag::kNobody       ? StreamFlag::kWaits
         : mark == StreamFlag::kSeenByHost ? StreamFlag::kStillWaits
                                           : mark;
}

constexpr int64_t kSmallPartBytes = 8 << 10;

// It is a multiple of kSmallPartBytes.
inline int64_t part_bytes_of(int64_t bytes) {
  constexpr int64_t kMostSmallParts = 32;
  constexpr int64_t kMostParts = 256;
  constexpr int64_t kLargePartBytes = 4 * kSmallPartBytes;
  if (bytes <= kMostSmallParts * kSmallPartBytes) return kSmallPartBytes;
  return ((bytes - 1) / (kMostParts * kLargePartBytes) + 1) * kLargePartBytes;
}

inline uint32_t parts_in(int64_t bytes) { return static_cast<uint32_t>((bytes - 1) / part_bytes_of(bytes) + 1); }

enum class Move : uint8_t {
  wait,
  use_room,    // pack or unpack; then pass the part on
  read_array,  // then pass it on
  lend,        // then wait until it has come back
  end,
};

// A sender lends a part only to a kernel that is already waiting for it, and packs it once it has lost patience. So an
// array's owner never waits for work that may come later. `read` gives the value of a flag.
template <class Read>
GPUFERRY_PORTABLE Move next_move(const Handover& handover, const PartFlags& flags, bool has_lent, bool is_patient,
                                 Read read) {
  const uint64_t state = read(&flags.state);
  const bool is_empty = state != handover.packed() && state != handover.lent();
  if (!handover.is_send) return is_empty ? Move::wait : state == handover.lent() ? Move::read_array : Move::use_room;
  if (!is_empty) return Move::wait;
  if (has_lent) return Move::end;
  if (!handover.has_array) return Move::use_room;
  return read(&flags.wanted) == handover.stamp ? Move::lend : is_patient ? Move::wait : Move::use_room;
}

struct MessageEnd {
  Handover handover;
  Piece piece;   // the whole message, to or from its room
  Side array{};  // for a receive that `has_array`
};

// A slot of a short reduction starts with the flags of its one part.
constexpr int64_t kSlotHeaderBytes = 128;
constexpr int64_t kMostShortReductionBytes = 16 << 10;

// A reduction by one block. Each rank pushes its vector into a slot of every rank that needs it, and then combines its
// own slots.
struct ShortReduction {
  bool pushes;
  bool combines;
  bool spans_gpus;
  int32_t rank;
  int32_t ranks;
  uint64_t stamp;
  StreamFlag* escapes;  // one for each rank

  // Both are contiguous, at any alignment. The result is copied to `output` unless that is `combination.to`.
  const char* input;
  char* output;
  char* pushed_to[kMostSources];  // null for a rank that needs none
  Combination combination;        // it may have no sources

  GPUFERRY_PORTABLE Handover handover_with(int32_t other, bool is_send) const {
    const char* const slot = is_send ? pushed_to[other] : combination.from[other];
    return {reinterpret_cast<PartFlags*>(const_cast<char*>(slot) - kSlotHeaderBytes),
            escapes + other,
            stamp,
            is_send,
            spans_gpus,
            false};
  }
  GPUFERRY_PORTABLE bool sends_to(int32_t other) const {
    return other < ranks && other != rank && pushed_to[other] != nullptr;
  }
  GPUFERRY_PORTABLE bool receives_from(int32_t other) const { return other < combination.sources && other != rank; }
};

}  // namespace gpuferry
