#include "protocols/reduction/division.hpp"

#include <algorithm>
#include <numeric>

#include "layout/arithmetic.hpp"

namespace gpuferry {
namespace {

constexpr int64_t kSlotAlignment = 128;

// Gathering moves fewer bytes, and takes one step more.
bool is_worth_gathering(int64_t bytes, int ranks, const Device* device) {
  constexpr int64_t kOnCpu = 16 << 10;
  constexpr int64_t kOnTwoDevices = 16 << 20;
  if (ranks == 1) return false;
  if (device == nullptr) return bytes > kOnCpu;
  return ranks == 2 ? bytes > kOnTwoDevices : !is_short_reduction(bytes, ranks);
}

int sources_for(const ReductionJob& job, int rank, int size) {
  if (job.only_gathers()) return 0;
  if (job.result == ReductionJob::Result::prefix) return rank + 1;
  if (job.result == ReductionJob::Result::exclusive_prefix) return rank;
  return job.result == ReductionJob::Result::whole_at_root && rank != job.root ? 0 : size;
}

bool is_usable_by(const Device* device, const Region& region, int64_t first) {
  return region.is_dense() && region.device() == device &&
         (device == nullptr || (reinterpret_cast<int64_t>(region.base) + first) % kCombinationAlignment == 0);
}

}  // namespace

int64_t granule_of(Element element) { return std::lcm(element_bytes(element), kSlotAlignment); }

bool is_short_reduction(int64_t bytes, int ranks) {
  constexpr int64_t kMostReadFromOthers = 4 << 20;
  return bytes <= kMostReadFromOthers / std::max(ranks - 1, 1);
}

Division::Division(const ReductionJob& job, int rank, int size, const Device* device, bool pushes)
    : job_(job),
      rank_(rank),
      size_(size),
      pushes_(pushes),
      granule_(granule_of(job.arithmetic.element)),
      gathers_(job.only_gathers() ||
               (job.result == ReductionJob::Result::whole && is_worth_gathering(job.input.bytes, size, device))),
      sources_(sources_for(job, rank, size)),
      longest_(is_split() ? 0 : job.input.bytes + (pushes ? kSlotHeaderBytes : 0)) {
  for (int owner = 0; is_split() && owner < size; ++owner)
    longest_ = std::max(longest_, start_of(owner + 1) - start_of(owner));
  // In place, a share moves to the buffer's start, and a short combination may have to be repeated.
  const bool spoils_input =
      job.is_in_place && (job.result == ReductionJob::Result::share || is_short_reduction(job.input.bytes, size));
  reads_input_ = !spoils_input && is_usable_by(device, job.input, output_shift());
  writes_output_ = job.output.bytes == 0 || job.widens ||
                   (job.only_gathers() ? job.is_in_place : is_usable_by(device, job.output, 0));
  can_publish_ = !is_split() && sources_ != 0 && job.input.bytes <= kMostPublishedBytes && packs_for(rank) &&
                 is_usable_by(device, job.input, 0);
}

bool Division::can_push(const ReductionJob& job, const Device* device) {
  const auto is_plain = [&](const Region& region) { return region.is_dense() && region.device() == device; };
  return job.input.bytes <= kMostShortReductionBytes && !job.only_gathers() &&
         job.result != ReductionJob::Result::share && is_plain(job.input) &&
         (job.output.bytes == 0 || is_plain(job.output));
}

bool Division::is_source_of(int rank) const { return rank_ < sources_for(job_, rank, size_); }

int64_t Division::start_of(int owner) const {
  if (!job_.starts.empty()) return job_.starts[static_cast<size_t>(owner)];
  const int64_t granules = (job_.input.bytes + granule_ - 1) / granule_;
  return std::min((granules + size_ - 1) / size_ * granule_ * owner, job_.input.bytes);
}

bool Division::packs_for(int owner) const {
  if (job_.only_gathers()) return false;
  if (owner != rank_) return is_split();
  if (sources_ > rank_ && !reads_input_) return true;
  if (is_split()) return false;
  if (job_.result == ReductionJob::Result::whole) return size_ > 1;
  return rank_ != (job_.result == ReductionJob::Result::whole_at_root ? job_.root : size_ - 1);
}

Division::Range Division::piece(int owner, int64_t chunk) const {
  const int64_t first = (is_split() ? start_of(owner) : 0) + chunk * slot_bytes;
  const int64_t end = is_split() ? start_of(owner + 1) : job_.input.bytes;
  return {first, std::clamp<int64_t>(end - first, 0, slot_bytes)};
}

Division::Range Division::part_in_output(Range piece) const {
  const int64_t first = std::max(piece.first, output_shift());
  const int64_t end = std::min(piece.first + piece.bytes, output_shift() + job_.output.bytes);
  return {first, std::max<int64_t>(end - first, 0)};
}

}  // namespace gpuferry
