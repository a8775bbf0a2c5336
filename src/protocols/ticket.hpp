// A ticket is an empty MPI message that stands for the data of a send. MPI matches it. The record here, which lies in
// the sender's shared memory, says how long the real message is and where to read it.
//
//   posted --> offered ------------------------------+--> done
//          --> lent --> reading ---------------------+
//          --> held                                  |
//   offered, lent, held --> asks_* --> streaming ----+
//   lent, held --(spill)-------------> streaming
//
// The sender leaves `posted` and enters `streaming`. The receiver makes the other moves, and may go to `done` from any
// phase but `asks_*`. It tells the sender of `asks_*` and `done` by a reply.
#pragma once

#include <array>
#include <atomic>

#include "layout/walk.hpp"

namespace gpuferry {

// The values of the setting `protocol`.
enum class Protocol : uint8_t { automatic, inlined, peer, shared, pipelined, whole };

constexpr const char* name_of(Protocol protocol) {
  constexpr std::array kNames{"auto", "inline", "peer", "shared", "pipelined", "whole"};
  return kNames[static_cast<size_t>(protocol)];
}

enum class Phase : uint8_t {
  posted,     // the sender's stream is not ready, or its launch has been put off
  offered,    // the whole message is being packed into a slab
  lent,       // the receiver may read the sender's own array
  held,       // the slab is full, and the data stays where it is
  reading,    // the receiver reads the array
  asks_peer,  // for chunks through the device slab
  asks_host,  // for chunks through host memory
  streaming,  // the chunks come
  done,
};

// A Side of regular steps, without what can be derived.
struct ArrayShape {
  int64_t depth;
  int64_t sizes[kInlineSteps];
  int64_t strides[kInlineSteps];
};

constexpr int32_t kNoExport = -1;

// Where a message's chunks are: chunk n lies at `offset` + (n % `ring`) * `chunk_bytes`.
struct Placement {
  int32_t exported = kNoExport;  // in the sender's table; without one, `offset` is in the sender's file of host data
  int32_t ring = 1;
  int64_t offset = 0;
  int64_t chunk_bytes = 0;
};

constexpr int32_t kNoFlag = -1;

// In its owner's table of stream flags.
struct FlagPlace {
  int32_t exported = kNoExport;
  uint32_t offset = 0;
};

// Where the flags lie by which the two ends of a message in a graph take turns.
enum class Signalling : uint8_t { undecided, by_host_memory, within_gpu, across_gpus };

// The rest of an offer in a graph. The sender fills it in whole.
struct CapturedOffer {
  // The first end to need it decides.
  std::atomic<Signalling> signalling;
  std::atomic<bool> is_borrowed;  // the receiver may read `array`
  int32_t array;                  // the export that `shape` lies in, or kNoExport
  int64_t array_offset;
  int64_t part_flags;  // their offset in the slab
  uint64_t stamp;

  Signalling decide(Signalling wanted) {
    Signalling decided = Signalling::undecided;
    return signalling.compare_exchange_strong(decided, wanted) ? wanted : decided;
  }
};

// Each field has one writer, but for `phase`. What the sender writes is valid from the phase that it belongs to.
struct alignas(64) Ticket {
  uint64_t next_announced;
  uint64_t context;
  int64_t bytes;
  int32_t source;
  int32_t tag;
  uint32_t next_replied;
  uint32_t publication;    // the offer counts once the sender's board has reached this number
  int32_t flag = kNoFlag;  // the offer is packed once this flag has reached `flag_value`
  uint32_t flag_value;
  int32_t device_flags;  // the export that holds the same flag for kernels
  std::atomic<Phase> phase{Phase::posted};
  std::atomic<bool> has_failed{false};    // the sender cannot give the data
  std::atomic<bool> is_taken{false};      // the receiver knows which receive it is for
  std::atomic<bool> was_in_graph{false};  // then its offer stands, though the graph may be gone
  bool is_inline = false;
  bool cannot_map = false;  // why the receiver asks for host memory
  // The packing is on a stream of the sender's program, or in its graph. Then it has stream_flags().
  bool is_enqueued = false;
  bool is_captured = false;

  Placement offer{};  // for `held`, only the slab that chunks would come through
  std::atomic<int64_t> packed_chunks{0};
  std::atomic<int64_t> read_chunks{0};
  Placement stream{};  // for `streaming`

  // These come last, and are left as they were, so that most offers touch only two cache lines.
  ArrayShape shape;  // for `lent`
  CapturedOffer captured;

  static constexpr int kForReading = 0;
  static constexpr int kForWriting = 1;
  template <int kPurpose>
  void prefetch() const {
    __builtin_prefetch(this, kPurpose);
    __builtin_prefetch(&read_chunks, kPurpose);
  }

  // They take the place of the two fields that only `flag` needs.
  FlagPlace stream_flags() const { return {device_flags, flag_value}; }
  void set_stream_flags(FlagPlace place) {
    device_flags = place.exported;
    flag_value = place.offset;
  }

  // False if the other end has moved first.
  bool move(Phase from, Phase to) { return phase.compare_exchange_strong(from, to); }
};

ArrayShape shape_of(const Side& regular);

// The side that `shape` describes, from `offset` of a mapping. Throws unless all of its `bytes` lie in the mapping.
Side checked_side(const ArrayShape& shape, int64_t offset, int64_t bytes, const char* mapping, int64_t mapped_bytes);

// Throws unless a message of `bytes` that is placed so lies within `limit` bytes.
void check_placement(const Placement& placement, int64_t bytes, int64_t limit);

}  // namespace gpuferry
