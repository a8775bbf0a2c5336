#include "layout/cpu_runs.hpp"

#include <algorithm>
#include <cstdlib>

namespace gpuferry::cpu {
namespace {

constexpr int64_t kPrefetchedBytes = 512;  // of each run

// The processor's own prefetching is slow to pick up after each gap, and stops at the end of a page.
template <class Mover>
void move_along(Mover mover, uintptr_t to, uintptr_t from, Axis axis, int64_t bytes) {
  const auto step = [&] {
    mover(to, from);
    to += axis.to_stride;
    from += axis.from_stride;
  };
  const auto prefetch_run = [&](int64_t ahead, int64_t at) {
    prefetch(to + ahead * axis.to_stride + at);
    prefetch(from + ahead * axis.from_stride + at);
  };
  constexpr int64_t kRunsInLine = 4;
  constexpr int64_t kCloseRunsAhead = 256;
  if (bytes > kLine / 2) {
    const int64_t span = std::min(bytes, kPrefetchedBytes);
    for (const int64_t ahead = std::max<int64_t>(2 * kPrefetchedBytes / bytes, 1); axis.count > ahead; --axis.count) {
      for (int64_t at = 0; at < span; at += kLine) prefetch_run(ahead, at);
      prefetch_run(ahead, span - 1);  // a run that starts within a line ends in one more
      step();
    }
  } else if (std::max(std::abs(axis.to_stride), std::abs(axis.from_stride)) <= kLine / kRunsInLine) {
    for (; axis.count > kCloseRunsAhead; axis.count -= kRunsInLine) {
      prefetch_run(kCloseRunsAhead, 0);
      for (int64_t at = 0; at < kRunsInLine; ++at) step();
    }
  }
  // Short runs that lie far apart have enough loads in flight.
#pragma GCC unroll 4
  for (; axis.count > 0; --axis.count) step();
}

#ifdef __x86_64__
constexpr int64_t kLongRunBytes = 8192;

// For runs of a few KiB, where memcpy spends a fifth of its time on starting and ending. The stores are aligned and
// in order, and each line asks for one that is due later.
__attribute__((target("avx2"))) void stream_along(uintptr_t to, uintptr_t from, Axis axis, int64_t bytes) {
  using Vector = char __attribute__((vector_size(32)));
  constexpr int64_t kVector = sizeof(Vector);
  const int64_t ahead = std::max<int64_t>(4 * kPrefetchedBytes / bytes, 1);
  for (; axis.count > 0; --axis.count, to += axis.to_stride, from += axis.from_stride) {
    const auto move_vector = [&](int64_t at) __attribute__((target("avx2"))) {
      Vector held;
      std::memcpy(&held, reinterpret_cast<const void*>(from + at), kVector);
      std::memcpy(reinterpret_cast<void*>(to + at), &held, kVector);
    };
    const auto prefetch_later_run = [&](int64_t at) {
      prefetch(to + ahead * axis.to_stride + at);
      prefetch(from + ahead * axis.from_stride + at);
    };
    move_vector(0);
    int64_t at = kVector - static_cast<int64_t>(to % kVector);
    for (; at + kLine <= bytes; at += kLine) {
      prefetch_later_run(at);
      move_vector(at);
      move_vector(at + kVector);
    }
    prefetch_later_run(bytes - 1);
    if (at + kVector < bytes) move_vector(at);
    move_vector(bytes - kVector);
  }
}
#endif

}  // namespace

void copy_runs(uintptr_t to, uintptr_t from, const Axis& axis, int64_t bytes) {
#ifdef __x86_64__
  if (bytes > kPrefetchedBytes && bytes < kLongRunBytes && __builtin_cpu_supports("avx2")) {
    return stream_along(to, from, axis, bytes);
  }
#endif
  with_mover(bytes, [&](auto mover) { move_along(mover, to, from, axis, bytes); });
}

}  // namespace gpuferry::cpu
