// Packs and unpacks any layout on the CPU, by descending through its nodes.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "layout/cpu_runs.hpp"

namespace gpuferry::cpu {
namespace {

constexpr int kMostFields = 32;
constexpr int64_t kBlockedElements = 64;
constexpr int64_t kBlockedEntries = 512;
constexpr int64_t kPage = 4096;
constexpr int64_t kFewElements = 8;
constexpr int64_t kRunsAhead = 24;
constexpr int kGroupedRuns = 4;

// Lengths that vary at random defeat the branch predictor, so the middle ones all take the same eight moves.
inline void move_varying(uintptr_t to, uintptr_t from, int64_t bytes) {
  if (bytes < 16 || bytes > kLongestInlineRun) return move(to, from, bytes);
  for (int64_t step = 0; step < kLongestInlineRun; step += 16) {
    const int64_t at = std::min(step, bytes - 16);
    move<16>(to + at, from + at);
  }
}

// `strided` is the address of a node's first byte, and `dense` is where that byte would lie in the packed buffer.
template <bool kPacks>
class Walker {
 public:
  explicit Walker(const Side& side) : side_(side), words_(side.tables.words) {}

  void walk(uintptr_t dense, int64_t first, int64_t end) const {
    visit(0, side_.node, side_.origin, dense, first, end);
  }

 private:
  struct Field {
    int64_t offset;
    int64_t bytes;
  };

  template <class Mover>
  static void transfer(Mover mover, uintptr_t strided, uintptr_t dense) {
    kPacks ? mover(dense, strided) : mover(strided, dense);
  }

  static void transfer_runs(uintptr_t strided, uintptr_t dense, int64_t count, const Step& step, int64_t bytes) {
    kPacks ? copy_runs(dense, strided, {count, step.size, step.stride}, bytes)
           : copy_runs(strided, dense, {count, step.stride, step.size}, bytes);
  }

  // Positions [first, end) of the side's steps from `level` on, over `node`.
  void visit(int level, int32_t node, uintptr_t strided, uintptr_t dense, int64_t first, int64_t end) const {
    if (level < side_.depth) return visit_repeat(side_.steps[level], level + 1, node, strided, dense, first, end);
    if (node == kRun) {
      return kPacks ? move(dense + first, strided + first, end - first)
                    : move(strided + first, dense + first, end - first);
    }
    const Node& at = side_.tables.nodes[node];
    if (at.kind == NodeKind::repeat) return visit_repeat(at.step, level, at.child, strided, dense, first, end);
    at.kind == NodeKind::even_table ? visit_even(at, strided, dense, first, end)
                                    : visit_uneven(at, strided, dense, first, end);
  }

  void visit(int32_t node, uintptr_t strided, uintptr_t dense, int64_t first, int64_t end) const {
    visit(kInlineSteps, node, strided, dense, first, end);
  }

  // Calls part(index, first, end) for the steps that a range cuts, and whole(index, count) for those between.
  template <class Part, class Whole>
  static void split(const Step& step, int64_t first, int64_t end, Part part, Whole whole) {
    int64_t index = steps_before(first, step);
    const int64_t last = steps_before(end, step);
    if (const int64_t begin = index * step.size; first != begin) {
      part(index++, first - begin, std::min(end - begin, step.size));
    }
    if (index < last) whole(index, last - index);
    if (index <= last && end != last * step.size) part(last, 0, end - last * step.size);
  }

  void visit_repeat(const Step& step, int level, int32_t child, uintptr_t strided, uintptr_t dense, int64_t first,
                    int64_t end) const {
    const auto address = [&](int64_t index) { return strided + static_cast<uintptr_t>(index) * step.stride; };
    const auto part = [&](int64_t index, int64_t from, int64_t to) {
      visit(level, child, address(index), dense + index * step.size, from, to);
    };
    split(step, first, end, part, [&](int64_t index, int64_t count) {
      if (level >= side_.depth && child == kRun) {
        return transfer_runs(address(index), dense + index * step.size, count, step, step.size);
      }
      if (count >= kFewElements && by_fields(step, level, child, address(index), dense + index * step.size, count))
        return;
      for (int64_t at = index; at < index + count; ++at) part(at, 0, step.size);
    });
  }

  // Moves an array of small structs a block at a time, and the block field by field. False for larger elements.
  __attribute__((noinline)) bool by_fields(const Step& step, int level, int32_t child, uintptr_t strided,
                                           uintptr_t dense, int64_t count) const {
    if (step.size > kMostFields * kLongestInlineRun) return false;
    Side element = side_;
    element.origin = 0;
    element.node = child;
    element.depth = std::max(side_.depth - level, 0);
    std::copy_n(side_.steps + side_.depth - element.depth, element.depth, element.steps);
    std::array<Field, kMostFields> fields;
    int used = 0;
    for (int64_t position = 0; position < step.size; position += fields[used++].bytes) {
      if (used == kMostFields) return false;
      const Spot spot = locate(element, position);
      fields[used] = {static_cast<int64_t>(spot.address), std::min(spot.run, step.size - position)};
    }
    for (int64_t done = 0; done < count; done += kBlockedElements) {
      uintptr_t packed = dense + done * step.size;
      for (int field = 0; field < used; packed += fields[field++].bytes) {
        transfer_runs(strided + done * step.stride + fields[field].offset, packed,
                      std::min(kBlockedElements, count - done), step, fields[field].bytes);
      }
    }
    return true;
  }

  void visit_even(const Node& table, uintptr_t strided, uintptr_t dense, int64_t first, int64_t end) const {
    const int64_t* const offsets = words_ + table.offsets;
    const int64_t size = table.step.size;
    const auto part = [&](int64_t index, int64_t from, int64_t to) {
      visit(table.child, strided + offsets[index], dense + index * size, from, to);
    };
    split(table.step, first, end, part, [&](int64_t index, int64_t count) {
      if (table.child == kRun) {
        return scatter_runs<1>(offsets + index, count, table.step, strided, dense + index * size, size);
      }
      const Node& child = side_.tables.nodes[table.child];
      if (child.kind != NodeKind::repeat || child.child != kRun) {
        for (int64_t at = index; at < index + count; ++at) part(at, 0, size);
        return;
      }
      scatter_repeats(offsets + index, count, child.step, strided, dense + index * size, size);
    });
  }

  // Where an entry's runs are pages apart, a block of entries goes a few runs at a time. That stays on fewer pages than
  // whole entries do, and visits each line of the packed buffer less often than single runs would.
  static void scatter_repeats(const int64_t* offsets, int64_t count, const Step& step, uintptr_t strided,
                              uintptr_t dense, int64_t size) {
    const int64_t runs = steps_before(size, step);
    if (std::abs(step.stride) < kPage || step.size > kLongestInlineRun || count < kFewElements) {
      for (int64_t at = 0; at < count; ++at)
        transfer_runs(strided + offsets[at], dense + at * size, runs, step, step.size);
      return;
    }
    for (int64_t at = 0; at < count; at += kBlockedEntries) {
      const int64_t entries = std::min(kBlockedEntries, count - at);
      for (int64_t run = 0; run < runs;) {
        const bool grouped = run + kGroupedRuns <= runs;
        (grouped ? scatter_runs<kGroupedRuns> : scatter_runs<1>)(offsets + at, entries, step,
                                                                 strided + run * step.stride,
                                                                 dense + at * size + run * step.size, size);
        run += grouped ? kGroupedRuns : 1;
      }
    }
  }

  // The first kRuns steps of each entry. Entries are `pitch` apart in the packed buffer.
  template <int kRuns>
  static void scatter_runs(const int64_t* offsets, int64_t count, const Step& step, uintptr_t strided, uintptr_t dense,
                           int64_t pitch) {
    with_mover(step.size, [=, stride = step.stride, bytes = step.size](auto mover) {
      constexpr int64_t kAhead = kRunsAhead / kRuns;
      for (int64_t at = 0; at < count; ++at) {
        const uintptr_t later = strided + offsets[std::min(at + kAhead, count - 1)];
        const uintptr_t entry = strided + offsets[at];
        for (int run = 0; run < kRuns; ++run) prefetch(later + run * stride);
        for (int run = 0; run < kRuns; ++run) transfer(mover, entry + run * stride, dense + at * pitch + run * bytes);
      }
    });
  }

  void visit_uneven(const Node& table, uintptr_t strided, uintptr_t dense, int64_t first, int64_t end) const {
    const int64_t* const offsets = words_ + table.offsets;
    const int64_t* const starts = words_ + table.starts;
    const auto part = [&](int64_t entry) {
      const int64_t start = starts[entry];
      visit(table.children == kAbsent ? table.child : static_cast<int32_t>(words_[table.children + entry]),
            strided + offsets[entry], dense + start, std::max(first, start) - start,
            std::min(end, starts[entry + 1]) - start);
    };
    int64_t entry = first == 0 ? 0 : entry_at(table, words_, first);
    const int64_t last = end == starts[table.count] ? table.count - 1 : entry_at(table, words_, end - 1);
    part(entry++);
    if (table.children == kAbsent && table.child == kRun) {
      for (; entry < last; ++entry) {
        const auto mover = [&](uintptr_t to, uintptr_t from) {
          move_varying(to, from, starts[entry + 1] - starts[entry]);
        };
        transfer(mover, strided + offsets[entry], dense + starts[entry]);
      }
    }
    for (; entry <= last; ++entry) part(entry);
  }

  const Side& side_;
  const int64_t* words_;
};

}  // namespace

void copy_by_tables(const Piece& piece) {
  const int64_t end = piece.first + piece.bytes;
  if (is_dense(piece.to)) {
    Walker<true>(piece.from).walk(piece.to.origin, piece.first, end);
  } else {
    Walker<false>(piece.to).walk(piece.from.origin, piece.first, end);
  }
}

}  // namespace gpuferry::cpu
