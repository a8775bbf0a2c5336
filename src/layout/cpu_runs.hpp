// The innermost loops of the CPU packer: many runs of one length, each moved by a few instructions.
#pragma once

#include <cstring>

#include "layout/piece.hpp"

namespace gpuferry::cpu {

template <size_t kBytes>
inline void move(uintptr_t to, uintptr_t from) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), kBytes);
}

inline void move(uintptr_t to, uintptr_t from, int64_t bytes) {
  std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), static_cast<size_t>(bytes));
}

inline void prefetch(uintptr_t address) { __builtin_prefetch(reinterpret_cast<const void*>(address)); }

constexpr int64_t kLine = 64;
constexpr int64_t kLongestInlineRun = 128;

// Calls `loop` with a function (to, from) that moves `bytes`. Between powers of two it makes two moves that overlap.
template <size_t kPower = 1, class Loop>
void with_mover(int64_t bytes, Loop loop) {
  if constexpr (kPower > kLongestInlineRun) {
    loop([bytes](uintptr_t to, uintptr_t from) { move(to, from, bytes); });
  } else if (bytes == kPower) {
    loop([](uintptr_t to, uintptr_t from) { move<kPower>(to, from); });
  } else if (kPower > 1 && kPower < kLongestInlineRun && bytes < static_cast<int64_t>(2 * kPower)) {
    loop([rest = static_cast<size_t>(bytes) - kPower](uintptr_t to, uintptr_t from) {
      move<kPower>(to, from);
      move<kPower>(to + rest, from + rest);
    });
  } else {
    with_mover<2 * kPower>(bytes, loop);
  }
}

// One dimension of a copy.
struct Axis {
  int64_t count;
  int64_t to_stride;
  int64_t from_stride;
};

// Runs of `bytes` along an axis.
void copy_runs(uintptr_t to, uintptr_t from, const Axis& axis, int64_t bytes);

// False, with nothing done, unless both sides are regular and their steps divide each other.
bool copy_regular(const Piece& piece);

// One side must be dense.
void copy_by_tables(const Piece& piece);

}  // namespace gpuferry::cpu
