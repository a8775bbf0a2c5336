#ifdef GPUFERRY_HIP
#include <hip/hip_runtime.h>
#endif

#include "layout/arithmetic.hpp"
#include "modules/gpu/handover.cuh"
#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/jobs.hpp"

namespace gpuferry::gpu {
namespace {

// Moves a group of elements in the largest words that its size is a multiple of.
struct InWords {
  template <size_t kBytes>
  using Word = std::conditional_t<
      kBytes % 16 == 0, uint4,
      std::conditional_t<kBytes % 4 == 0, uint32_t, std::conditional_t<kBytes % 2 == 0, uint16_t, uint8_t>>>;

  template <class Group>
  static GPUFERRY_PORTABLE void load(Group& group, const char* from) {
    using Unit = Word<sizeof group>;
    constexpr size_t kWords = sizeof(Group) / (sizeof(Unit));
    Unit words[kWords];
    GPUFERRY_UNROLL
    for (size_t at = 0; at < kWords; ++at) words[at] = reinterpret_cast<const Unit*>(from)[at];
    __builtin_memcpy(&group, words, sizeof group);
  }

  template <class Group>
  static GPUFERRY_PORTABLE void store(char* to, const Group& group) {
    using Unit = Word<sizeof group>;
    constexpr size_t kWords = sizeof(Group) / (sizeof(Unit));
    Unit words[kWords];
    __builtin_memcpy(words, &group, sizeof group);
    GPUFERRY_UNROLL
    for (size_t at = 0; at < kWords; ++at) reinterpret_cast<Unit*>(to)[at] = words[at];
  }
};

// Each thread takes whole groups, and the first threads take one each of the elements that are left.
struct CombineOnGpu {
  template <class T, Operator kOp, bool kWidens = false>
  static GPUFERRY_PORTABLE void run(const Combination& combination, const int64_t& thread, const int64_t& threads) {
    if constexpr (kCanWiden<T, kOp> && !kWidens) {
      if (combination.widens) return run<T, kOp, true>(combination, thread, threads);
    }
    constexpr int64_t kSize = sizeof(T);
    // Floats go over the bus, where a warp's stores must be contiguous.
    constexpr int64_t kWordBytes = kWidens ? kCombinationAlignment / 2 : kCombinationAlignment;
    constexpr int64_t kGroupBytes = kWordBytes % kSize == 0 ? kWordBytes : kSize;
    const int64_t grouped = combination.bytes / kGroupBytes * kGroupBytes;
    GPUFERRY_KEEP_LOOP
    for (int64_t offset = thread * kGroupBytes; offset < grouped; offset += threads * kGroupBytes)
      combine_group<T, kOp, kGroupBytes / kSize, InWords, kWidens>(combination, offset);
    if constexpr (kGroupBytes != kSize) {
      if (const int64_t offset = grouped + thread * kSize; offset < combination.bytes)
        combine_group<T, kOp, 1, InWords, kWidens>(combination, offset);
    }
  }
};

// For a kernel of one block, at any alignment. Of the `count` destinations, some may be null.
__device__ inline void copy_vector(char* const* to, int32_t count, const char* from, int64_t bytes) {
  const auto copy_word = [&](auto word, int64_t offset) {
    word = *reinterpret_cast<const decltype(word)*>(from + offset);
    GPUFERRY_KEEP_LOOP
    for (int32_t each = 0; each < count; ++each) {
      if (to[each] != nullptr) *reinterpret_cast<decltype(word)*>(to[each] + offset) = word;
    }
  };
  const auto copy_as = [&](auto word) {
    constexpr int64_t kSize = sizeof word;
    GPUFERRY_KEEP_LOOP
    for (int64_t offset = threadIdx.x * kSize; offset < bytes; offset += kThreads * kSize) copy_word(word, offset);
  };
  uintptr_t bits = reinterpret_cast<uintptr_t>(from) | static_cast<uintptr_t>(bytes);
  for (int32_t each = 0; each < count; ++each) bits |= reinterpret_cast<uintptr_t>(to[each]);
  bits % sizeof(uint4) == 0 ? copy_as(uint4{}) : bits % sizeof(uint32_t) == 0 ? copy_as(uint32_t{}) : copy_as(char{});
}

// For a kernel of one block. The flags are raised by a warp that does not wait for others.
__device__ inline void publish(const Combination& combination, const Handshake& handshake) {
  copy_vector(&combination.published, 1, combination.to_publish, combination.bytes);
  __syncthreads();
  volatile DeviceFlags& flags = *handshake.device;
  if (threadIdx.x == kThreads / 2) {
    release_to_gpu();
    flags.for_this_gpu = handshake.value;
    if (combination.is_for_other_gpus) {
      release_to_system();
      flags.for_any_gpu = handshake.value;
    }
  }
}

// Asking for four blocks at a time leaves each thread the registers that the widest group needs.
__global__ __launch_bounds__(kThreads, 4) void combine_vectors(const GPUFERRY_IN_PLACE Combination combination,
                                                               const GPUFERRY_IN_PLACE Handshake handshake) {
  const int64_t thread = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t threads = int64_t{gridDim.x} * kThreads;
  if (combination.published != nullptr) publish(combination, handshake);
  if (have_flags_risen(handshake)) Elements::visit<CombineOnGpu>(combination.arithmetic, combination, thread, threads);
  signal_when_last(handshake);
}

// Each of the first threads looks after one rank.
template <class Work>
__device__ inline void with_slots(const ShortReduction& reduction, bool is_send, Work work) {
  const auto other = static_cast<int32_t>(threadIdx.x);
  const bool has_slot = is_send ? reduction.sends_to(other) : reduction.receives_from(other);
  const Handover handover = reduction.handover_with(has_slot ? other : reduction.rank, is_send);
  PartWatch watch(handover, 0);
  const bool passes_on = has_slot && watch.await() == Move::use_room;
  __syncthreads();
  work();
  __syncthreads();
  if (passes_on) watch.pass_on();
}

__global__ __launch_bounds__(kThreads) void reduce_in_one_block(const GPUFERRY_IN_PLACE ShortReduction reduction,
                                                                const Handshake /*unused*/) {
  const Combination& combination = reduction.combination;
  if (reduction.pushes) {
    with_slots(reduction, true,
               [&] { copy_vector(reduction.pushed_to, reduction.ranks, reduction.input, combination.bytes); });
  }
  if (!reduction.combines || combination.sources == 0) return;
  with_slots(reduction, false, [&] {
    const int64_t thread = threadIdx.x;
    const int64_t threads = kThreads;
    Elements::visit<CombineOnGpu>(combination.arithmetic, combination, thread, threads);
  });
  if (reduction.output != combination.to) copy_vector(&reduction.output, 1, combination.to, combination.bytes);
}

}  // namespace

const void* short_reduction_symbol() { return reinterpret_cast<const void*>(&reduce_in_one_block); }
const void* combining_symbol() { return reinterpret_cast<const void*>(&combine_vectors); }

}  // namespace gpuferry::gpu
