// Random copies between random layouts, and their right results by locate() alone.
#pragma once

#include <optional>

#include "harness/type_model.hpp"
#include "layout/layout.hpp"
#include "layout/piece.hpp"

namespace engine {

using gpuferry::Piece;
using gpuferry::Side;
using harness::Bytes;

// `count` elements of a layout in a buffer of their own.
struct Operand {
  std::optional<gpuferry::Layout> layout;  // none for contiguous bytes
  int64_t count = 1;
  size_t misalignment = 0;
  int64_t span = 0;
  Bytes contents;  // empty until the scenario is filled

  // The layout in a copy of `contents`, whose first element is at `position` of the stream.
  Side side(const void* buffer, int64_t position) const;
};

struct Range {
  int64_t first;
  int64_t bytes;
};

struct Scenario {
  Operand from;
  Operand to;
  gpuferry::Combine combine = gpuferry::Combine::replace;
  gpuferry::Scalar scalar = gpuferry::Scalar::none;
  int64_t position = 0;                      // some begin beyond 2^32
  std::vector<std::vector<Range>> launches;  // in no order, and with some bytes left out

  // Of about `bytes` in the stream.
  Scenario(uint64_t seed, int bytes);
  void fill(uint64_t seed);

  std::vector<Piece> pieces(const std::vector<Range>& launch, const Side& source, const Side& target) const;
  Bytes expected() const;
};

// Calls `visit(to, from, bytes)` for each stretch that is contiguous on both sides.
void for_each_run(const Piece& piece, const std::function<void(uint8_t*, const uint8_t*, size_t)>& visit);

}  // namespace engine
