#include "layout/engine/scenario.hpp"

#include <cmath>
#include <numeric>

#include "layout/builder.hpp"

namespace engine {
namespace {

using gpuferry::Combine;
using gpuferry::LayoutBuilder;
using gpuferry::Scalar;
using gpuferry::Shape;
using harness::Random;

template <class T>
void shuffle(std::vector<T>& items, Random& random) {
  for (int at = static_cast<int>(items.size()) - 1; at > 0; --at) std::swap(items[at], items[random.between(0, at)]);
}

// No layout overlaps itself. Runs are multiples of `unit`, and gaps of `alignment`.
class LayoutMaker {
 public:
  LayoutMaker(Random& random, int unit, int alignment) : random_(random), unit_(unit), alignment_(alignment) {}

  gpuferry::Layout nested(int bytes, bool regular) && {
    const int longest = random_.pick<int>({1, 1, 3, 8, 40, 700, 6000});
    return finish(nest(random_.between(0, regular ? 4 : 7), bytes, std::max(1, longest / unit_), regular));
  }

  // An array whose dimensions, innermost first in the stream, lie in memory in any order and direction.
  gpuferry::Layout permuted(const std::vector<int>& extents, int element) && {
    std::vector<size_t> order(extents.size());
    std::iota(order.begin(), order.end(), 0);
    shuffle(order, random_);
    std::vector<int64_t> strides(extents.size());
    int64_t stride = element;
    for (const size_t dimension : order) {
      strides[dimension] = random_.one_in(6) ? -stride : stride;
      stride = stride * extents[dimension] + gap();
    }
    Shape shape = LayoutBuilder::run(element);
    for (size_t at = 0; at < extents.size(); ++at) shape = builder_.repeat(shape, extents[at], strides[at]);
    return finish(shape);
  }

 private:
  int64_t gap() { return int64_t{alignment_} * random_.between(0, 2); }
  int64_t pitch(const Shape& shape) { return shape.high - shape.low + gap(); }

  gpuferry::Layout finish(const Shape& shape) {
    const int64_t extent = pitch(shape);
    return std::move(builder_).finish(LayoutBuilder::moved(shape, -shape.low), extent);
  }

  Shape nest(int depth, int bytes, int longest, bool regular) {
    if (depth == 0) return LayoutBuilder::run(int64_t{unit_} * random_.between((longest + 1) / 2, longest));
    const int kind = regular ? 0 : random_.between(0, 4);
    if (kind == 4) {
      std::vector<Shape> members(random_.between(2, 4));
      for (Shape& member : members) member = nest(random_.between(0, depth - 1), bytes / 4, longest, regular);
      return scattered(members);
    }
    const Shape child = nest(depth - 1, bytes / 3, longest, regular);
    const int count = random_.between(2, static_cast<int>(std::clamp<int64_t>(bytes / child.size, 2, 40)));
    if (child.size > bytes) return child;
    if (kind < 2) return builder_.repeat(child, count, random_.one_in(5) ? -pitch(child) : pitch(child));
    const int64_t extent = pitch(child);
    std::vector<Shape> blocks(count);
    for (Shape& block : blocks) block = builder_.repeat(child, kind == 2 ? 1 : random_.between(2, 4), extent);
    return scattered(blocks);
  }

  Shape scattered(std::vector<Shape> entries) {
    int64_t next = 0;
    for (Shape& entry : entries) {
      entry = LayoutBuilder::moved(entry, next - entry.low);
      next += pitch(entry);
    }
    shuffle(entries, random_);
    return builder_.sequence(static_cast<int64_t>(entries.size()), [&](int64_t at) { return entries[at]; });
  }

  Random& random_;
  int unit_;
  int alignment_;
  LayoutBuilder builder_;
};

template <class T>
void combine_run(Combine combine, uint8_t* to, const uint8_t* from, size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(T)) {
    T held;
    T incoming;
    std::memcpy(&held, to + at, sizeof held);
    std::memcpy(&incoming, from + at, sizeof held);
    if (combine != Combine::sum) {
      held = combine == Combine::min ? std::min(held, incoming) : std::max(held, incoming);
    } else if constexpr (std::is_integral_v<T>) {
      __builtin_add_overflow(held, incoming, &held);
    } else {
      held += incoming;
    }
    std::memcpy(to + at, &held, sizeof held);
  }
}

int64_t element_size(const Operand& operand) { return operand.layout ? operand.layout->size() : 1; }

void size_for(Operand& operand, int64_t bytes) {
  operand.count = (bytes - 1) / element_size(operand) + 1;
  operand.span = operand.layout ? operand.layout->bounds(operand.count).high : bytes;
}

std::vector<std::vector<Range>> cut(Random& random, int64_t position, int64_t bytes, int unit) {
  std::vector<int64_t> cuts{0, bytes};
  for (int more = random.pick<int>({0, 0, 0, 1, 2, 5, 12, 12, 70}); more > 0; --more) {
    cuts.push_back(int64_t{unit} * random.between(0, static_cast<int>(bytes / unit)));
  }
  std::sort(cuts.begin(), cuts.end());
  std::vector<Range> ranges;
  for (size_t at = 1; at < cuts.size(); ++at) {
    if (cuts[at] != cuts[at - 1]) ranges.push_back({position + cuts[at - 1], cuts[at] - cuts[at - 1]});
  }
  shuffle(ranges, random);
  if (ranges.size() > 2) ranges.pop_back();
  std::vector<std::vector<Range>> launches(random.one_in(3) ? ranges.size() : 1);
  for (size_t at = 0; at < ranges.size(); ++at) launches[at % launches.size()].push_back(ranges[at]);
  return launches;
}

}  // namespace

Side Operand::side(const void* buffer, int64_t position) const {
  if (!layout) return gpuferry::dense_side(buffer, position);
  Side placed = layout->side(buffer, position == 0 ? count : count + 1);
  placed.origin -= static_cast<uintptr_t>(position / layout->size() * layout->extent());
  return placed;
}

Scenario::Scenario(uint64_t seed, int bytes) {
  Random random(seed);
  int scalar_size = 1;
  if (random.one_in(4)) {
    combine = random.pick<Combine>({Combine::sum, Combine::min, Combine::max});
    scalar = static_cast<Scalar>(random.between(static_cast<int>(Scalar::i8), static_cast<int>(Scalar::f64)));
    gpuferry::with_scalar(scalar, [&](auto value) { scalar_size = sizeof value; });
  }
  const int unit = std::max(scalar_size, 1 << random.between(0, 4));
  const int alignment = random.one_in(5) ? 1 << random.between(0, 4) : unit;

  const int family = random.between(0, 2);
  const int element = unit * random.pick<int>({1, 1, 1, 2, 3});
  std::vector<int> extents(random.pick<int>({2, 2, 3, 3, 4}));
  const int side = static_cast<int>(std::pow(bytes / element, 1.0 / static_cast<double>(extents.size()))) + 1;
  for (int& extent : extents) extent = random.one_in(8) ? random.between(2, 5) : random.between(side * 3 / 4 + 1, side);
  const int dense = random.between(0, 2);
  for (Operand* operand : {&from, &to}) {
    operand->misalignment = static_cast<size_t>(alignment) * random.between(0, 15);
    if (dense == (operand == &from ? 0 : 1)) continue;
    LayoutMaker maker(random, unit, alignment);
    operand->layout.emplace(family == 0 ? std::move(maker).permuted(extents, element)
                                        : std::move(maker).nested(bytes, family == 1));
  }

  const int64_t total = family == 0 && random.one_in(2)
                            ? element_size(dense == 0 ? to : from)
                            : int64_t{unit} * random.between(bytes / unit / 2 + 1, bytes / unit + 1);
  size_for(from, total);
  size_for(to, total);
  if (random.one_in(6)) {
    const int64_t period = std::lcm(element_size(from), element_size(to));
    position = (random.pick<int64_t>({int64_t{1} << 31, int64_t{1} << 37}) - total / 2) / period * period;
  }
  launches = cut(random, position, total, random.one_in(5) ? scalar_size : unit);
}

void Scenario::fill(uint64_t seed) {
  from.contents = harness::pattern(static_cast<size_t>(from.span), 2 * seed);
  to.contents = harness::pattern(static_cast<size_t>(to.span), 2 * seed + 1);
  if (scalar < Scalar::f32) return;
  for (Bytes* contents : {&from.contents, &to.contents}) {
    for (uint8_t& byte : *contents) byte &= 0xBF;  // keeps every number finite
  }
}

std::vector<Piece> Scenario::pieces(const std::vector<Range>& launch, const Side& source, const Side& target) const {
  std::vector<Piece> result;
  result.reserve(launch.size());
  for (const Range& range : launch) result.push_back({source, target, range.first, range.bytes, combine, scalar});
  return result;
}

Bytes Scenario::expected() const {
  Bytes result = to.contents;
  for (const auto& launch : launches) {
    for (const Piece& piece :
         pieces(launch, from.side(from.contents.data(), position), to.side(result.data(), position))) {
      for_each_run(piece, [&](uint8_t* target, const uint8_t* source, size_t bytes) {
        if (combine == Combine::replace) std::memcpy(target, source, bytes);
        gpuferry::with_scalar(scalar, [&](auto type) { combine_run<decltype(type)>(combine, target, source, bytes); });
      });
    }
  }
  return result;
}

void for_each_run(const Piece& piece, const std::function<void(uint8_t*, const uint8_t*, size_t)>& visit) {
  for (int64_t at = piece.first, end = piece.first + piece.bytes; at < end;) {
    const gpuferry::Spot from = locate(piece.from, at);
    const gpuferry::Spot to = locate(piece.to, at);
    const int64_t bytes = std::min({from.run, to.run, end - at});
    visit(reinterpret_cast<uint8_t*>(to.address), reinterpret_cast<const uint8_t*>(from.address), bytes);
    at += bytes;
  }
}

}  // namespace engine
