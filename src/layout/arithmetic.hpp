// What each operator does to each element. Compiles for CPUs and GPUs, and gives the same bits on both.
#pragma once

#include <type_traits>

#include "layout/combination.hpp"
#include "layout/half_float.hpp"

namespace gpuferry {

template <class Part>
struct Complex {
  Part real;
  Part imaginary;
};

#pragma pack(push, 2)
template <class Value, class Index>
struct Located {
  Value value;
  Index index;
};
#pragma pack(pop)

template <class T>
inline constexpr bool kIsHalf = std::is_same_v<T, Float16> || std::is_same_v<T, Bfloat16>;
template <class T>
inline constexpr bool kIsComplex = false;
template <class Part>
inline constexpr bool kIsComplex<Complex<Part>> = true;
template <class T>
inline constexpr bool kIsLocated = false;
template <class Value, class Index>
inline constexpr bool kIsLocated<Located<Value, Index>> = true;

template <class T>
GPUFERRY_PORTABLE constexpr bool takes(Operator op) {
  if (kIsLocated<T>) return op >= Operator::minloc;
  if (kIsComplex<T>) return op <= Operator::product;
  return op <= (std::is_integral_v<T> ? Operator::bxor : Operator::max);
}

// What a running result is kept in.
template <class T>
using Accumulator = std::conditional_t<kIsHalf<T>, float, T>;

template <class T>
GPUFERRY_PORTABLE Accumulator<T> to_accumulator(T element) {
  if constexpr (kIsHalf<T>) {
    return element.widened();
  } else {
    return element;
  }
}

template <class T>
GPUFERRY_PORTABLE bool is_nan(T number) {
  return number != number;  // NOLINT(misc-redundant-expression)
}

template <class Real>
using BitsOf = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

// Processors differ in the NaN that they give, so every one becomes the same.
template <class T>
GPUFERRY_PORTABLE T to_element(Accumulator<T> result) {
  if constexpr (kIsHalf<T>) {
    return T::nearest(to_element<float>(result));
  } else if constexpr (kIsComplex<T>) {
    using Part = decltype(T::real);
    return {to_element<Part>(result.real), to_element<Part>(result.imaginary)};
  } else if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kQuietNan = static_cast<BitsOf<T>>(sizeof(T) == 4 ? 0x7FC00000 : 0x7FF8000000000000);
    return is_nan(result) ? with_bits_of<T>(kQuietNan) : result;
  } else {
    return result;
  }
}

// A product that the compiler cannot fuse with the sum that follows.
template <class Real>
GPUFERRY_PORTABLE Real rounded_product(Real left, Real right) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Real) == 4) {
    return __fmul_rn(left, right);
  } else {
    return __dmul_rn(left, right);
  }
#else
  const volatile Real product = left * right;
  return product;
#endif
}

// Whether `one` is the better minimum or maximum. A NaN beats every number.
template <bool kIsMin, class T>
GPUFERRY_PORTABLE bool beats(T one, T other) {
  return (kIsMin ? one < other : one > other) || (is_nan(one) && !is_nan(other));
}

// -0 counts as less than +0.
template <bool kIsMin, class T>
GPUFERRY_PORTABLE T extreme(T left, T right) {
  if constexpr (std::is_floating_point_v<T>) {
    const auto one = with_bits_of<BitsOf<T>>(left);
    const auto other = with_bits_of<BitsOf<T>>(right);
    if (left == right) return with_bits_of<T>(kIsMin ? one | other : one & other);
  }
  return beats<kIsMin>(right, left) ? right : left;
}

// Sums and products wrap.
template <Operator kOp, class Integer>
GPUFERRY_PORTABLE Integer applied_to_bits(Integer left, Integer right) {
  using Bits = std::conditional_t<sizeof(Integer) == 8, uint64_t, uint32_t>;
  const Bits one = static_cast<std::make_unsigned_t<Integer>>(left);
  const Bits other = static_cast<std::make_unsigned_t<Integer>>(right);
  return static_cast<Integer>(kOp == Operator::sum       ? one + other
                              : kOp == Operator::product ? one * other
                              : kOp == Operator::land    ? Bits{one != 0 && other != 0}
                              : kOp == Operator::lor     ? Bits{one != 0 || other != 0}
                              : kOp == Operator::lxor    ? Bits{(one != 0) != (other != 0)}
                              : kOp == Operator::band    ? one & other
                              : kOp == Operator::bor     ? one | other
                                                         : one ^ other);
}

template <Operator kOp, class T>
GPUFERRY_PORTABLE T applied(T left, T right) {
  if constexpr (kIsLocated<T>) {
    constexpr bool kIsMin = kOp == Operator::minloc;
    if (beats<kIsMin>(left.value, right.value)) return left;
    return beats<kIsMin>(right.value, left.value) || right.index < left.index ? right : left;
  } else if constexpr (kIsComplex<T>) {
    if (kOp == Operator::sum) return {left.real + right.real, left.imaginary + right.imaginary};
    return {rounded_product(left.real, right.real) - rounded_product(left.imaginary, right.imaginary),
            rounded_product(left.real, right.imaginary) + rounded_product(left.imaginary, right.real)};
  } else if constexpr (kOp == Operator::min || kOp == Operator::max) {
    return extreme<kOp == Operator::min>(left, right);
  } else if constexpr (std::is_integral_v<T>) {
    return applied_to_bits<kOp>(left, right);
  } else {
    return kOp == Operator::sum ? left + right : left * right;
  }
}

// Calls `Action::run<T, op>(arguments...)`, with the C++ type of the element. False if that does not take the operator.
template <class Action, class T, Operator kOp = Operator::sum, class... Arguments>
GPUFERRY_PORTABLE bool with_operator(Operator op, Arguments&... arguments) {
  if constexpr (takes<T>(kOp)) {
    if (op == kOp) return Action::template run<T, kOp>(arguments...), true;
  }
  if constexpr (kOp == Operator::maxloc) {
    return false;
  } else {
    return with_operator<Action, T, static_cast<Operator>(static_cast<int>(kOp) + 1)>(op, arguments...);
  }
}

template <class... Types>
struct ElementList {
  template <class Action, class... Arguments>
  static GPUFERRY_PORTABLE bool visit(Arithmetic arithmetic, Arguments&... arguments) {
    int index = 0;
    return ((index++ == static_cast<int>(arithmetic.element) &&
             with_operator<Action, Types>(arithmetic.op, arguments...)) ||
            ...);
  }

  static constexpr int64_t kSizes[] = {sizeof(Types)...};
};

// In the order of Element.
using Elements = ElementList<int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, Float16,
                             Bfloat16, float, double, Complex<float>, Complex<double>, Located<int16_t, int32_t>,
                             Located<int32_t, int32_t>, Located<int64_t, int32_t>, Located<float, int32_t>,
                             Located<double, int32_t>, Located<float, float>, Located<double, double>>;

inline int64_t element_bytes(Element element) { return Elements::kSizes[static_cast<int>(element)]; }

struct DoNothing {
  template <class T, Operator kOp>
  static GPUFERRY_PORTABLE void run() {}
};

inline bool is_defined(Arithmetic arithmetic) { return Elements::visit<DoNothing>(arithmetic); }

template <class T, Operator kOp>
inline constexpr bool kCanWiden = (kOp <= Operator::product) && kIsHalf<T>;

// Combines `kCount` elements at `offset` of each vector. `Memory` loads and stores an array of them.
template <class T, Operator kOp, int kCount, class Memory, bool kWidens>
GPUFERRY_PORTABLE void combine_group(const Combination& combination, int64_t offset) {
  T elements[kCount];
  Memory::load(elements, combination.from[0] + offset);
  if (kWidens || combination.sources > 1) {
    Accumulator<T> results[kCount];
    GPUFERRY_UNROLL
    for (int at = 0; at < kCount; ++at) results[at] = to_accumulator(elements[at]);
    GPUFERRY_KEEP_LOOP
    for (int32_t source = 1; source < combination.sources; ++source) {
      Memory::load(elements, combination.from[source] + offset);
      GPUFERRY_UNROLL
      for (int at = 0; at < kCount; ++at) results[at] = applied<kOp>(results[at], to_accumulator(elements[at]));
    }
    if constexpr (kWidens) {
      Memory::store(combination.to + 2 * offset, results);
    } else {
      GPUFERRY_UNROLL
      for (int at = 0; at < kCount; ++at) elements[at] = to_element<T>(results[at]);
    }
  }
  if constexpr (!kWidens) {
    Memory::store(combination.to + offset, elements);
    if (combination.also_to != nullptr) Memory::store(combination.also_to + offset, elements);
  }
}

}  // namespace gpuferry
