// The kernels that copy or combine a piece word by word.
#pragma once

#include <type_traits>

#include "modules/gpu/kernels/jobs.hpp"

namespace gpuferry::gpu {

// Each thread has `kWords` loads in flight.
template <class JobType, int kWords>
struct CopyWords {
  using Job = JobType;
  static constexpr size_t kWidest = kWords > 2 ? 4 : sizeof(Wide);  // more would cost too many registers

  static uint32_t blocks(const Job& job) { return blocks_for(words_in(job), kThreads * kWords); }

  template <class Memory>
  static GPUFERRY_PORTABLE void run(const Job& job, uint32_t block, uint32_t thread) {
    const auto share = share_of<kWords>(job, block, thread);
    if (!share.has(0)) return;
    if constexpr (kWidest < sizeof(Wide)) {
      if (share.has(kWords - 1) && job.from_depth == 0) return move_full<Memory, End::to>(job, share.positions[0]);
      if (share.has(kWords - 1) && job.from_depth == job.depth)
        return move_full<Memory, End::from>(job, share.positions[0]);
    }
    uintptr_t from[kWords];
    uintptr_t to[kWords];
    find_addresses<End::from>(job, share.positions, from);
    find_addresses<End::to>(job, share.positions, to);
    const auto move = [&](auto load, auto store) {
      decltype(load(0)) words[kWords];
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) words[word] = load(from[word]);
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) {
        if (share.has(word)) store(to[word], words[word]);
      }
    };
    if constexpr (std::is_same_v<Job, StridedJob> && kWidest == sizeof(Wide)) {
      if (job.yields_cache) {
        return move([](uintptr_t address) { return Memory::load_once(address); },
                    [](uintptr_t address, Wide word) { Memory::store_once(address, word); });
      }
    }
    with_word<kWidest>(job.word_log2, [&](auto type) {
      using Word = decltype(type);
      move([](uintptr_t address) { return Memory::template load<Word>(address); },
           [](uintptr_t address, Word word) { Memory::store(address, word); });
    });
  }

 private:
  // Narrow words are bound by instructions. A full share needs no checks, and its dense side one address.
  template <class Memory, End kStrided>
  static GPUFERRY_PORTABLE void move_full(const Job& job, uint32_t first) {
    constexpr bool kPacks = kStrided == End::from;
    uint32_t positions[kWords];
    GPUFERRY_UNROLL
    for (int word = 0; word < kWords; ++word) positions[word] = first + word * kLanes;
    uintptr_t strided[kWords];
    find_addresses<kStrided>(job, positions, strided);
    with_word<kWidest>(job.word_log2, [&](auto type) {
      using Word = decltype(type);
      const uintptr_t dense = (kPacks ? job.to : job.from) + uint64_t{first} * sizeof(Word);
      Word words[kWords];
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) {
        words[word] = Memory::template load<Word>(kPacks ? strided[word] : dense + sizeof(Word) * kLanes * word);
      }
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) {
        Memory::store(kPacks ? dense + sizeof(Word) * kLanes * word : strided[word], words[word]);
      }
    });
  }
};

// A word holds whole scalars. If it is not `aligned`, it holds one, and is reached byte by byte.
template <class Addresses>
struct CombineJob {
  Addresses addresses;
  Combine combine;
  Scalar scalar;
  bool aligned;
};

template <class Addresses, int kWords>
struct CombineWords {
  using Job = CombineJob<Addresses>;

  static uint32_t blocks(const Job& job) { return blocks_for(words_in(job.addresses), kThreads * kWords); }

  template <class Memory>
  static GPUFERRY_PORTABLE void run(const Job& job, uint32_t block, uint32_t thread) {
    const auto share = share_of<kWords>(job.addresses, block, thread);
    if (!share.has(0)) return;
    uintptr_t from[kWords];
    uintptr_t to[kWords];
    find_addresses<End::from>(job.addresses, share.positions, from);
    find_addresses<End::to>(job.addresses, share.positions, to);
    Wide held[kWords];
    Wide incoming[kWords];
    load<Memory>(job, to, from, held, incoming);
    combine(job, held, incoming);
    GPUFERRY_UNROLL
    for (int word = 0; word < kWords; ++word) {
      if (share.has(word)) store<Memory>(job, to[word], held[word]);
    }
  }

 private:
  template <class Word>
  static GPUFERRY_PORTABLE Wide widened(Word word) {
    Wide wide{};
    __builtin_memcpy(&wide, &word, sizeof word);
    return wide;
  }

  template <class Memory>
  static GPUFERRY_PORTABLE Wide load_bytes(uintptr_t address, uint32_t bytes) {
    uint64_t value = 0;
    for (uint32_t at = 0; at < bytes; ++at) value |= uint64_t{Memory::template load<uint8_t>(address + at)} << (8 * at);
    return widened(value);
  }

  template <class Memory>
  static GPUFERRY_PORTABLE void load(const Job& job, const uintptr_t (&to)[kWords], const uintptr_t (&from)[kWords],
                                     Wide (&held)[kWords], Wide (&incoming)[kWords]) {
    if (!job.aligned) {
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) {
        held[word] = load_bytes<Memory>(to[word], 1U << job.addresses.word_log2);
        incoming[word] = load_bytes<Memory>(from[word], 1U << job.addresses.word_log2);
      }
      return;
    }
    with_word(job.addresses.word_log2, [&](auto type) {
      GPUFERRY_UNROLL
      for (int word = 0; word < kWords; ++word) {
        held[word] = widened(Memory::template load<decltype(type)>(to[word]));
        incoming[word] = widened(Memory::template load<decltype(type)>(from[word]));
      }
    });
  }

  template <class Memory>
  static GPUFERRY_PORTABLE void store(const Job& job, uintptr_t address, Wide wide) {
    if (!job.aligned) {
      const uint64_t value = wide.parts[0] | uint64_t{wide.parts[1]} << 32;
      for (uint32_t at = 0; at < 1U << job.addresses.word_log2; ++at) {
        Memory::store(address + at, static_cast<uint8_t>(value >> (8 * at)));
      }
      return;
    }
    with_word(job.addresses.word_log2, [&](auto word) {
      __builtin_memcpy(&word, &wide, sizeof word);
      Memory::store(address, word);
    });
  }

  static GPUFERRY_PORTABLE void combine(const Job& job, Wide (&held)[kWords], const Wide (&incoming)[kWords]) {
    with_scalar(job.scalar, [&](auto type) {
      constexpr int kScalars = kWords * sizeof(Wide) / sizeof type;
      decltype(type) results[kScalars];
      decltype(type) operands[kScalars];
      __builtin_memcpy(results, held, sizeof held);
      __builtin_memcpy(operands, incoming, sizeof incoming);
      GPUFERRY_UNROLL
      for (int at = 0; at < kScalars; ++at) results[at] = combined(job.combine, results[at], operands[at]);
      __builtin_memcpy(held, results, sizeof held);
    });
  }
};

}  // namespace gpuferry::gpu
