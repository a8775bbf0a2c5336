// Vectors that are combined element by element: the unit of work of a reduction, for the CPU and for a device module.
#pragma once

#include <cstdint>

namespace gpuferry {

enum class Operator : uint8_t { sum, product, min, max, land, lor, lxor, band, bor, bxor, minloc, maxloc };

// A pair is a value and an index, with no padding between or after them.
enum class Element : uint8_t {
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  complex_f32,
  complex_f64,
  i16_and_i32,
  i32_and_i32,
  i64_and_i32,
  f32_and_i32,
  f64_and_i32,
  f32_and_f32,
  f64_and_f64,
};

struct Arithmetic {
  Operator op;
  Element element;
};

constexpr int32_t kMostSources = 32;
constexpr int64_t kCombinationAlignment = 16;
constexpr int64_t kMostPublishedBytes = 8 << 10;

// to = (from[0] op from[1]) op from[2] ..., in this order, and with the same bits on every processor. A single source
// is copied. All vectors are contiguous. A destination may be a source, but must not overlap one otherwise.
struct Combination {
  Arithmetic arithmetic;
  int32_t sources;
  int64_t bytes;  // of each vector
  char* to = nullptr;
  char* also_to = nullptr;  // may be null
  // For sums and products of 16-bit floats, with no `also_to`: the results are not rounded, and `to` holds floats.
  bool widens = false;
  // For a kernel, and at most kMostPublishedBytes: it first copies this vector to `published`, and raises its device
  // flags. Only then does it wait for others'.
  const char* to_publish = nullptr;
  char* published = nullptr;
  bool is_for_other_gpus = false;  // they need a slower fence
  const char* from[kMostSources] = {};
};

// The vectors are host memory, at any alignment.
void combine_on_cpu(const Combination& combination);

}  // namespace gpuferry
