// Copies between regular nests on the CPU. A range of the stream is a few boxes, and a box may go in any order.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "layout/cpu_runs.hpp"

namespace gpuferry::cpu {
namespace {

constexpr int kMostAxes = 2 * kInlineSteps;
constexpr int64_t kTileRowBytes = 256;
constexpr int64_t kTileRows = 64;
constexpr int64_t kShortAxis = 8;
constexpr int64_t kBlockedRuns = 128;

Axis part_of(const Axis& axis, int64_t first, int64_t most) {
  return {std::min(most, axis.count - first), axis.to_stride, axis.from_stride};
}

// The source is fastest along `reading`, and the destination along `writing`. Going through a tile lets both use
// whole cache lines at once, whatever sets their strides map to.
void transpose(uintptr_t to, uintptr_t from, const Axis& reading, const Axis& writing, int64_t run) {
  constexpr int64_t kPitch = kTileRowBytes + kLine;
  alignas(kLine) char storage[kTileRows * kPitch];
  const auto tile = reinterpret_cast<uintptr_t>(storage);
  const int64_t width = kTileRowBytes / run;
  for (int64_t column = 0; column < reading.count; column += width) {
    const int64_t columns = part_of(reading, column, width).count;
    for (int64_t row = 0; row < writing.count; row += kTileRows) {
      const int64_t rows = part_of(writing, row, kTileRows).count;
      const uintptr_t source = from + column * reading.from_stride + row * writing.from_stride;
      const uintptr_t target = to + column * reading.to_stride + row * writing.to_stride;
      if (reading.from_stride == run) {
        copy_runs(tile, source, {rows, kPitch, writing.from_stride}, columns * run);
      } else {
        for (int64_t at = 0; at < rows; ++at) {
          copy_runs(tile + at * kPitch, source + at * writing.from_stride, {columns, run, reading.from_stride}, run);
        }
      }
      for (int64_t at = 0; at < columns; ++at) {
        copy_runs(target + at * reading.to_stride, tile + at * run, {rows, writing.to_stride, kPitch}, run);
      }
    }
  }
}

void copy_plane(uintptr_t to, uintptr_t from, const Axis& outer, const Axis& inner, int64_t run) {
  if (run < kLine && inner.count < kShortAxis && outer.count > inner.count) {
    for (int64_t first = 0; first < outer.count; first += kBlockedRuns) {
      for (int64_t at = 0; at < inner.count; ++at) {
        copy_runs(to + first * outer.to_stride + at * inner.to_stride,
                  from + first * outer.from_stride + at * inner.from_stride, part_of(outer, first, kBlockedRuns), run);
      }
    }
  } else if (run < kLine && std::abs(outer.from_stride) < kLine && std::abs(inner.from_stride) >= kLine &&
             outer.count >= kShortAxis) {
    transpose(to, from, outer, inner, run);
  } else {
    for (int64_t at = 0; at < outer.count; ++at) {
      copy_runs(to + at * outer.to_stride, from + at * outer.from_stride, inner, run);
    }
  }
}

void copy_box(uintptr_t to, uintptr_t from, const Axis* axes, int count, int64_t run) {
  if (count == 1) return copy_runs(to, from, axes[0], run);
  if (count == 2) return copy_plane(to, from, axes[0], axes[1], run);
  for (int64_t at = 0; at < axes->count; ++at) {
    copy_box(to + at * axes->to_stride, from + at * axes->from_stride, axes + 1, count - 1, run);
  }
}

// Puts the destination's fastest axis last, and the source's before it.
void order_axes(Axis* axes, int count) {
  const auto sink = [&](int end, int64_t Axis::*stride) {
    int fastest = end - 1;
    for (int at = end - 2; at >= 0; --at) {
      if (axes[at].count > 1 && std::abs(axes[at].*stride) < std::abs(axes[fastest].*stride)) fastest = at;
    }
    std::rotate(axes + fastest, axes + fastest + 1, axes + end);
  };
  sink(count, &Axis::to_stride);
  if (count > 2) sink(count - 1, &Axis::from_stride);
}

// The steps of both sides in one nest, outermost first.
class JointNest {
 public:
  bool join(const Side& to, const Side& from) {
    int next_to = 0;
    int next_from = 0;
    while (next_to < to.depth || next_from < from.depth) {
      const int64_t to_size = next_to < to.depth ? to.steps[next_to].size : 0;
      const int64_t from_size = next_from < from.depth ? from.steps[next_from].size : 0;
      const int64_t size = std::max(to_size, from_size);
      if (depth_ > 0 && sizes_[depth_ - 1] % size != 0) return false;
      axes_[depth_] = {depth_ > 0 ? sizes_[depth_ - 1] / size : 0, stride_of(to, size), stride_of(from, size)};
      sizes_[depth_++] = size;
      next_to += to_size == size ? 1 : 0;
      next_from += from_size == size ? 1 : 0;
    }
    return true;
  }

  // Positions [first, end) of one step of the level outside `level`.
  void copy(int level, uintptr_t to, uintptr_t from, int64_t first, int64_t end) const {
    if (level == depth_) return move(to + first, from + first, end - first);
    const Axis& axis = axes_[level];
    const int64_t size = sizes_[level];
    while (first < end) {
      const int64_t index = first / size;
      const int64_t within = first % size;
      const uintptr_t target = to + static_cast<uintptr_t>(index) * axis.to_stride;
      const uintptr_t source = from + static_cast<uintptr_t>(index) * axis.from_stride;
      const int64_t whole = within == 0 ? (end - first) / size : 0;
      const int64_t bytes = whole > 0 ? whole * size : std::min(size - within, end - first);
      if (whole > 1) {
        copy_steps(level, target, source, whole);
      } else {
        copy(level + 1, target, source, within, within + bytes);
      }
      first += bytes;
    }
  }

 private:
  static int64_t stride_of(const Side& side, int64_t size) {
    return static_cast<int64_t>(locate(side, size).address - side.origin);
  }

  void copy_steps(int level, uintptr_t to, uintptr_t from, int64_t count) const {
    std::array<Axis, kMostAxes> axes;
    std::copy(axes_.begin() + level, axes_.begin() + depth_, axes.begin());
    axes[0].count = count;
    const int64_t run = sizes_[depth_ - 1];
    if (run < kLine) order_axes(axes.data(), depth_ - level);
    copy_box(to, from, axes.data(), depth_ - level, run);
  }

  int depth_ = 0;
  std::array<int64_t, kMostAxes> sizes_;
  std::array<Axis, kMostAxes> axes_;
};

}  // namespace

bool copy_regular(const Piece& piece) {
  JointNest nest;
  if (!is_regular(piece.to) || !is_regular(piece.from) || !nest.join(piece.to, piece.from)) return false;
  nest.copy(0, piece.to.origin, piece.from.origin, piece.first, piece.first + piece.bytes);
  return true;
}

}  // namespace gpuferry::cpu
