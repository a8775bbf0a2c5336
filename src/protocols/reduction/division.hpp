// Who combines what in a reduction, and where it lies in the ranks' workspaces.
//
// A workspace is a row of equal slots. A long vector goes through them chunk by chunk. If the reduction is split, each
// rank owns a share of the vector, a chunk has a piece of every share, and each rank has a slot for each other's piece.
// Otherwise a chunk is one piece, which every rank that wants it combines for itself.
#pragma once

#include "device/region.hpp"

namespace gpuferry {

// One rank's part of a reduction.
struct ReductionJob {
  // What a rank gets. For `gathered` nothing is combined: each rank's input is its share of the result.
  enum class Result : uint8_t { whole, whole_at_root, share, prefix, exclusive_prefix, gathered };

  bool only_gathers() const { return result == Result::gathered; }
  // It is the same on all ranks.
  int64_t bytes() const { return only_gathers() ? starts.back() - starts.front() : input.bytes; }

  Arithmetic arithmetic{};
  Result result = Result::whole;
  int root = 0;
  bool is_in_place = false;  // for `gathered`: the output has the rank's own share already
  // For a `share` of 16-bit floats: the output is contiguous floats, in host memory that the input's device can write.
  bool widens = false;
  Region input;
  Region output;  // empty if the rank gets nothing
  // Of each rank's share, in bytes, and then their end. They need not cover the whole vector.
  std::vector<int64_t> starts;
  int64_t output_start = 0;  // for `gathered`: the output takes the vector from here on, as far as it reaches
};

// The shares of a vector are best cut at multiples of this many bytes.
int64_t granule_of(Element element);

// Whether latency counts more than bandwidth on a device.
bool is_short_reduction(int64_t bytes, int ranks);

class Division {
 public:
  struct Range {
    int64_t first;
    int64_t bytes;
  };

  // `device` combines; null for the CPU. `job` must outlive this.
  // If it `pushes`, it is a ShortReduction: each rank has a slot for every rank's vector, and each slot has a header.
  Division(const ReductionJob& job, int rank, int size, const Device* device, bool pushes = false);

  // Whether this rank's part suits a ShortReduction.
  static bool can_push(const ReductionJob& job, const Device* device);
  bool pushes() const { return pushes_; }
  bool is_source_of(int rank) const;

  // These two are the same on all ranks. To gather is to fetch the other ranks' shares of the result.
  bool is_split() const { return gathers_ || job_.result == ReductionJob::Result::share; }
  bool gathers() const { return gathers_; }

  // This rank combines the inputs of the ranks below this number.
  int sources() const { return sources_; }
  // Whether it uses the program's buffer as it is, and no slot.
  bool reads_input() const { return reads_input_; }
  bool writes_output() const { return writes_output_; }
  // Whether one kernel can both put the input into its slot and combine.
  bool can_publish() const { return can_publish_; }
  // Whether it puts its input for `owner` into a slot.
  bool packs_for(int owner) const;

  int input_slots() const {
    if (pushes_) return size_;
    return job_.only_gathers() ? 0 : is_split() && size_ > 1 ? size_ - (reads_input_ ? 1 : 0) : 1;
  }
  // The slot of the result, if there is one, comes last.
  int slots() const { return input_slots() + (gathers_ || !writes_output_ ? 1 : 0); }
  // Where `holder` puts its input for `owner`.
  int slot_for(int holder, int owner) const { return is_split() ? (owner - holder - 1 + size_) % size_ : 0; }

  // A slot is a multiple of the first. With the second, one chunk is enough.
  int64_t granule() const { return granule_; }
  int64_t ideal_slot_bytes() const { return (longest_ + granule_ - 1) / granule_ * granule_; }

  // The rest is for once the ranks have agreed on this.
  int64_t slot_bytes = 0;
  int64_t chunks() const { return (longest_ + slot_bytes - 1) / slot_bytes; }
  // In the input. It may be empty.
  Range piece(int owner, int64_t chunk) const;
  // What a position in the input is ahead of that in the output.
  int64_t output_shift() const {
    return job_.result == ReductionJob::Result::share ? start_of(rank_) : job_.output_start;
  }
  // It may be empty.
  Range part_in_output(Range piece) const;

 private:
  int64_t start_of(int owner) const;

  const ReductionJob& job_;
  int rank_;
  int size_;
  bool pushes_;
  int64_t granule_;
  bool gathers_;
  int sources_;
  int64_t longest_;  // of the shares, or the whole vector
  bool reads_input_ = false;
  bool writes_output_ = false;
  bool can_publish_ = false;
};

}  // namespace gpuferry
