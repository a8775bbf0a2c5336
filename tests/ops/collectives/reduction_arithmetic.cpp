// What a fast communicator computes for each op and type, on the GPU and on the CPU.
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <set>

#include "reduction.hpp"

using namespace harness;

namespace {

// Two whole words of the smallest elements, and a rest.
constexpr int kElements = 237;

using HalfBits = char16_t;

MPI_Comm gpu_comm() {
  static const Comm* const comm = new Comm(on_gpus());  // left to MPI_Finalize
  return *comm;
}

void check_same_on_all_ranks(const Bytes& result) {
  Bytes first = result;
  MPI_Bcast(first.data(), static_cast<int>(first.size()), MPI_BYTE, 0, MPI_COMM_WORLD);
  CHECK(difference(result, first) == "");
}

// The terms are repeated until they go in two levels. `on_one_node` is null if the order changes the result.
void check_across_nodes(MPI_Datatype type, MPI_Op op, const Bytes& terms, const Bytes* on_one_node) {
  static const Comm* const comm = new Comm(on_gpus({{"ranks_per_node", "2"}, {"backend", "staged"}}));
  const int repeats = static_cast<int>(100'000 / terms.size());
  const auto repeated = [&](const Bytes& once) {
    Bytes all;
    for (int repeat = 0; repeat < repeats; ++repeat) all.insert(all.end(), once.begin(), once.end());
    return all;
  };
  const Buffer data(kDevice, repeated(terms));
  const auto reduce = [&] {
    OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), MPI_Count{repeats} * kElements, type, op, *comm, kReady));
  };
  CHECK(growth("messages.peer", reduce) != 0);
  check_same_on_all_ranks(data.read());
  if (on_one_node != nullptr) CHECK(difference(data.read(), repeated(*on_one_node)) == "");
}

// The result of an allreduce, once it has proved to have the same bits on all ranks, on the GPUs and on the CPU.
template <class T, class Term>
std::vector<T> reduced(MPI_Datatype type, MPI_Op op, Term term) {
  std::vector<T> terms(kElements);
  for (int index = 0; index < kElements; ++index) terms[index] = term(world_rank(), index);
  const auto in_memory = [&](gpuferry_memory kind) {
    const Buffer data(kind, bytes_of(terms));
    OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), kElements, type, op, gpu_comm(), kReady));
    return data.read();
  };
  Bytes result;
  CHECK(growth("messages.peer", [&] { result = in_memory(kDevice); }) == 1);
  CHECK(difference(in_memory(world_rank() == 0 ? kHost : kDevice), result) == "");
  check_same_on_all_ranks(result);
  const bool rounds = (op == MPI_SUM || op == MPI_PROD) && (!std::is_integral_v<T> || std::is_same_v<T, HalfBits>);
  if (world_size() == 4) check_across_nodes(type, op, bytes_of(terms), rounds ? nullptr : &result);
  return values_of<T>(result);
}

// `is_right(got, expected)` judges each element against the terms folded by `apply`.
template <class T, class Term, class Apply, class IsRight = std::equal_to<>>
void check_op(MPI_Datatype type, MPI_Op op, Term term, Apply apply, IsRight is_right = {}) {
  const std::vector<T> result = reduced<T>(type, op, term);
  int wrong = 0;
  for (int index = 0; index < kElements; ++index) {
    decltype(apply(term(0, 0), term(0, 0))) expected = term(0, index);
    for (int rank = 1; rank < world_size(); ++rank) expected = apply(expected, term(rank, index));
    wrong += is_right(result[index], expected) ? 0 : 1;
  }
  CHECK(wrong == 0);
}

uint64_t noise(int rank, int index) { return values_of<uint64_t>(pattern(8, seed_of(rank, index)))[0]; }

template <class T>
void check_integers(MPI_Datatype type) {
  INFO(sizeof(T) << " bytes, " << (std::is_signed_v<T> ? "signed" : "unsigned"));
  const auto term = [](int rank, int index) {
    return static_cast<T>((index >> rank) % 3 == 0 ? 0 : noise(rank, index));
  };
  const auto wrapping = [](auto apply) {
    return [=](T left, T right) {
      return static_cast<T>(apply(static_cast<uint64_t>(left), static_cast<uint64_t>(right)));
    };
  };
  check_op<T>(type, MPI_SUM, term, wrapping(std::plus()));
  check_op<T>(type, MPI_PROD, term, wrapping(std::multiplies()));
  check_op<T>(type, MPI_MIN, term, [](T left, T right) { return std::min(left, right); });
  check_op<T>(type, MPI_MAX, term, [](T left, T right) { return std::max(left, right); });
  check_op<T>(type, MPI_LAND, term, wrapping(std::logical_and()));
  check_op<T>(type, MPI_LOR, term, wrapping(std::logical_or()));
  check_op<T>(type, MPI_LXOR, term, [](T left, T right) { return static_cast<T>(!left != !right); });
  check_op<T>(type, MPI_BAND, term, wrapping(std::bit_and()));
  check_op<T>(type, MPI_BOR, term, wrapping(std::bit_or()));
  check_op<T>(type, MPI_BXOR, term, wrapping(std::bit_xor()));
}

// From 0.5 to 1.5, with all bits in use.
template <class Real>
Real real_term(int rank, int index) {
  return static_cast<Real>(0.5 + std::ldexp(static_cast<double>(noise(rank, index)), -64));
}

template <class Real>
void check_reals(MPI_Datatype real, MPI_Datatype complex) {
  using Wide = std::complex<long double>;
  const auto is_close = [](auto got, auto expected) {
    return std::abs(Wide(got) - expected) <=
           2 * world_size() * std::numeric_limits<Real>::epsilon() * std::abs(expected);
  };
  const auto complex_term = [](int rank, int index) {
    return std::complex(real_term<Real>(rank, index), real_term<Real>(rank, index + kElements));
  };
  check_op<Real>(real, MPI_SUM, real_term<Real>, std::plus<long double>(), is_close);
  check_op<Real>(real, MPI_PROD, real_term<Real>, std::multiplies<long double>(), is_close);
  check_op<std::complex<Real>>(complex, MPI_SUM, complex_term, std::plus<Wide>(), is_close);
  check_op<std::complex<Real>>(complex, MPI_PROD, complex_term, std::multiplies<Wide>(), is_close);
  // Exactly, so in the order of the ranks.
  check_op<Real>(real, MPI_SUM, real_term<Real>, std::plus<Real>());
}

// In the order that a minimum follows, after the NaN.
template <class Real>
void check_extremes(MPI_Datatype type) {
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  const std::array<Real, 6> values{std::numeric_limits<Real>::quiet_NaN(), -kInfinity, -0.0, 0.0, 1, kInfinity};
  const auto place = [](int rank, int index) { return index < 100 ? 2 + (index >> rank) % 2 : noise(rank, index) % 6; };
  for (MPI_Op op : {MPI_MIN, MPI_MAX}) {
    std::vector<Real> expected;
    for (int index = 0; index < kElements; ++index) {
      std::set<uint64_t> places;
      for (int rank = 0; rank < world_size(); ++rank) places.insert(place(rank, index));
      expected.push_back(values[op == MPI_MIN || places.contains(0) ? *places.begin() : *places.rbegin()]);
    }
    const auto term = [&](int rank, int index) { return values[place(rank, index)]; };
    CHECK(difference(bytes_of(reduced<Real>(type, op, term)), bytes_of(expected)) == "");
  }
}

template <class Value, class Index>
void check_locations(MPI_Datatype type) {
  struct Pair {
    Value value;
    Index index;
  };
  // As bytes, so that the padding is the same on all ranks.
  using Stored = std::array<uint8_t, sizeof(Pair)>;
  const auto stored = [](Value value, Index index) {
    Stored bytes{};
    std::memcpy(bytes.data(), &value, sizeof value);
    std::memcpy(&bytes[offsetof(Pair, index)], &index, sizeof index);
    return bytes;
  };
  const auto term = [&](int rank, int index) {
    const auto random = static_cast<int>(noise(rank, index) % 3000);
    return stored(static_cast<Value>(random % 3 - 1), static_cast<Index>(random));
  };
  for (const int sign : {1, -1}) {
    const auto order_of = [&](const Stored& bytes) {
      const auto pair = std::bit_cast<Pair>(bytes);
      return std::pair(sign * pair.value, pair.index);
    };
    check_op<Stored>(type, sign == 1 ? MPI_MINLOC : MPI_MAXLOC, term, [&](const Stored& left, const Stored& right) {
      return order_of(right) < order_of(left) ? right : left;
    });
  }
}

}  // namespace

TEST_CASE("every op on integers of every size") {
  check_integers<int8_t>(MPI_INT8_T);
  check_integers<uint8_t>(MPI_UINT8_T);
  check_integers<int16_t>(MPI_SHORT);
  check_integers<uint16_t>(MPI_UINT16_T);
  check_integers<int32_t>(MPI_INT);
  check_integers<uint32_t>(MPI_UNSIGNED);
  check_integers<int64_t>(MPI_LONG_LONG);
  check_integers<uint64_t>(MPI_UINT64_T);
  const auto bit = [](int rank, int index) { return static_cast<uint8_t>((index >> rank) % 2); };
  check_op<uint8_t>(MPI_C_BOOL, MPI_LXOR, bit, std::bit_xor<uint8_t>());
  check_op<uint8_t>(MPI_BYTE, MPI_BOR, bit, std::bit_or<uint8_t>());
}

TEST_CASE("sums and products of floats are close to those in higher precision, and have one order", "[many]") {
  check_reals<float>(MPI_FLOAT, MPI_C_FLOAT_COMPLEX);
  check_reals<double>(MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX);
}

TEST_CASE("a NaN wins a minimum and a maximum, and -0 is less than +0") {
  check_extremes<float>(MPI_FLOAT);
  check_extremes<double>(MPI_DOUBLE);
}

TEST_CASE("any 16-bit floats give the same bits on the GPU and on the CPU") {
  for (const auto get_type : {gpuferry_type_float16, gpuferry_type_bfloat16}) {
    MPI_Datatype type = MPI_DATATYPE_NULL;
    OK(get_type(&type));
    for (MPI_Op op : {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX})
      reduced<HalfBits>(type, op, [](int rank, int index) { return static_cast<HalfBits>(noise(rank, index)); });
  }
}

TEST_CASE("MINLOC and MAXLOC take the lowest index among equals, and leave the padding") {
  check_locations<short, int>(MPI_SHORT_INT);
  check_locations<int, int>(MPI_2INT);
  check_locations<long, int>(MPI_LONG_INT);
  check_locations<float, int>(MPI_FLOAT_INT);
  check_locations<double, int>(MPI_DOUBLE_INT);
  check_locations<float, float>(MPI_2REAL);
  check_locations<double, double>(MPI_2DOUBLE_PRECISION);
}
