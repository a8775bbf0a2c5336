// Floats of 16 bits. The reference works in double, from the formats' definitions.
#include <bit>
#include <cmath>

#include "datatype/half.hpp"
#include "scenario.hpp"

using namespace harness;

namespace {

struct Format {
  gpuferry::Half half;
  int (*get_type)(MPI_Datatype*);
  int fraction_bits;

  MPI_Datatype type() const {
    MPI_Datatype handle = MPI_DATATYPE_NULL;
    OK(get_type(&handle));
    return handle;
  }

  int infinity() const { return 0x7FFF >> fraction_bits << fraction_bits; }

  // For infinity this gives the number at which rounding reaches it.
  double value_of(int bits) const {
    const int exponent = (bits & 0x7FFF) >> fraction_bits;
    const int significand = (bits & ((1 << fraction_bits) - 1)) + (exponent != 0 ? 1 << fraction_bits : 0);
    const int bias = (1 << (14 - fraction_bits)) - 1;
    return std::ldexp(bits > 0x7FFF ? -significand : significand, std::max(exponent, 1) - bias - fraction_bits);
  }

  uint16_t nearest(double number) const {
    int below = 0;
    for (int step = 1 << 14; step != 0; step /= 2) {
      if (below + step <= infinity() && value_of(below + step) <= std::abs(number)) below += step;
    }
    const double middle = (value_of(below) + value_of(below + 1)) / 2;
    const bool is_up =
        below != infinity() && (std::abs(number) > middle || (std::abs(number) == middle && below % 2 == 1));
    return static_cast<uint16_t>((std::signbit(number) ? 0x8000 : 0) + below + (is_up ? 1 : 0));
  }
};

const std::array kFormats{Format{gpuferry::Half::float16, gpuferry_type_float16, 10},
                          Format{gpuferry::Half::bfloat16, gpuferry_type_bfloat16, 7}};

constexpr int kHalfPeriod = 10;

// Rank 0 has a number so large that each of the others' would be lost if it were added alone. So would the sum of ranks
// 2 and 3, if that of ranks 0 and 1 were rounded.
double half_term(const Format& format, int rank, int index) {
  const double sign = index % 2 == 0 ? 1 : -1;
  return sign * (rank == 0 ? std::ldexp(2, format.fraction_bits) + 4 * (index % 5) : std::ldexp(1.5, -rank));
}

// Of the terms of the ranks from `lowest` up to `end`.
Bytes half_sums(const Format& format, int lowest, int end, int first, int count) {
  std::array<uint16_t, kHalfPeriod> sums{};
  for (int index = 0; index < kHalfPeriod; ++index) {
    double sum = 0;
    for (int rank = lowest; rank < end; ++rank) sum += half_term(format, rank, index);
    sums[index] = format.nearest(sum);
  }
  return listed<uint16_t>(count, [&](int index) { return sums[(first + index) % kHalfPeriod]; });
}

void check_half_sums(MPI_Comm comm, int share) {
  const int count = share * world_size();
  const std::vector<int> shares(world_size(), share);
  for (int turn = 0; turn < 4; ++turn) {
    const Format& format = kFormats[turn % 2];
    MPI_Datatype type = format.type();
    const gpuferry_memory kind = (world_rank() + turn / 2) % 2 == 0 ? kDevice : kHost;
    const Bytes terms = half_sums(format, world_rank(), world_rank() + 1, 0, count);
    const Bytes sums = half_sums(format, 0, world_size(), 0, count);
    const Buffer out(kind, terms);
    Buffer in(kind, terms);
    const auto result = [&](int numbers) {
      Bytes got = in.read();
      got.resize(2 * static_cast<size_t>(numbers));
      in.write(terms);
      return got;
    };
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    const void* const from = turn < 2 ? out.data() : MPI_IN_PLACE;

    OK(gpuferry_allreduce(from, in.data(), count, type, MPI_SUM, comm, kReady));
    CHECK(difference(result(count), sums) == "");
    OK(gpuferry_ireduce(next_rank() == 0 ? from : out.data(), in.data(), count, type, MPI_SUM, world_size() - 1, comm,
                        kReady, &request));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(difference(result(count), next_rank() == 0 ? sums : terms) == "");
    OK(gpuferry_reduce_scatter(from, in.data(), shares.data(), type, MPI_SUM, comm, kReady));
    CHECK(difference(result(share), half_sums(format, 0, world_size(), share * world_rank(), share)) == "");
    OK(gpuferry_scan(from, in.data(), count, type, MPI_SUM, comm, kReady));
    CHECK(difference(result(count), half_sums(format, 0, world_rank() + 1, 0, count)) == "");
    OK(gpuferry_exscan(from, in.data(), count, type, MPI_SUM, comm, kReady));
    CHECK(difference(result(count), world_rank() == 0 ? terms : half_sums(format, 0, world_rank(), 0, count)) == "");
    CHECK(difference(out.read(), terms) == "");
  }
}

}  // namespace

TEST_CASE("every 16-bit float widens exactly, and floats narrow to the nearest, with ties to even") {
  for (const Format& format : kFormats) {
    int wrong = 0;
    for (int bits = world_rank(); bits <= 0xFFFF; bits += world_size()) {
      auto half = static_cast<uint16_t>(bits);
      float number = 0;
      gpuferry::widen(format.half, &half, &number, 1);
      const auto narrowed = [&](float wide) {
        gpuferry::narrow(format.half, &wide, &half, 1);
        return static_cast<int>(half);
      };
      const int size = bits & 0x7FFF;
      bool is_right = false;
      if (size > format.infinity()) {
        is_right = std::isnan(number) && (narrowed(number) & 0x7FFF) > format.infinity();
      } else if (size == format.infinity()) {
        is_right = std::isinf(number) && narrowed(number) == bits;
      } else {
        const auto middle = static_cast<float>((format.value_of(bits) + format.value_of(bits + 1)) / 2);
        is_right = number == format.value_of(bits) && narrowed(number) == bits && narrowed(middle) == bits + bits % 2 &&
                   narrowed(std::nextafter(middle, 0.0F)) == bits &&
                   narrowed(std::nextafter(middle, 2 * middle)) == bits + 1;
      }
      wrong += is_right ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("sums of 16-bit floats accumulate in float, in every reduction") {
  for_each_route([](const Route&, MPI_Comm comm) { check_half_sums(comm, 5); });
}

TEST_CASE("across nodes, sums of 16-bit floats go in two levels, and are still rounded once", "[nodes]") {
  SKIP_UNLESS(world_size() == 4, "needs four ranks");
  const Comm comm(Route{"nodes", true, {{"ranks_per_node", "2"}}});
  check_half_sums(comm, 8501);
  constexpr int kCount = 1 << 15;
  for (const Format& format : kFormats) {
    // For float16, each node's own sum is out of range.
    const uint16_t term = format.nearest(world_rank() < 2 ? 60'000 : world_rank() == 2 ? -60'000 : -30'000);
    const Buffer data(kDevice, bytes_of(std::vector(kCount, term)));
    const int64_t staged = growth("bytes.staged", [&] {
      OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), kCount, format.type(), MPI_SUM, comm, kReady));
    });
    CHECK(staged == kCount / 2 * sizeof(float));
    CHECK(difference(data.read(), bytes_of(std::vector(kCount, format.nearest(30'000)))) == "");
  }
}

TEST_CASE("16-bit floats are ordered as numbers, also in views and in persistent reductions") {
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (!route.name.ends_with("auto")) return;
    for (const Format& format : kFormats) {
      const auto spaced = [&](double first, double second) {
        return bytes_of(std::vector<uint16_t>{format.nearest(first), 7, format.nearest(second)});
      };
      Buffer data(kDevice, 6);
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_allreduce_init(MPI_IN_PLACE, data.data(), 1, View({2}, {4}, format.type()), MPI_MAX, comm, kReady,
                                 MPI_INFO_NULL, &request));
      for (int round = 1; round < 3; ++round) {
        data.write(spaced(-round - world_rank(), world_rank() - 0.5));
        OK(gpuferry_start(&request));
        OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
        CHECK(difference(data.read(), spaced(-round, world_size() - 1.5)) == "");
      }
      OK(gpuferry_request_free(&request));
    }
  });
}

TEST_CASE("an op that does not fit its type is the same error on every rank") {
  const Buffer data(kDevice, filled(64, 0));
  const Type pair = Type::contiguous(2, MPI_INT);
  const View doubles({2}, {16}, MPI_DOUBLE);
  for_each_route([&](const Route&, MPI_Comm comm) {
    const auto check = [&](MPI_Datatype type, MPI_Op op, const char* words) {
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      CHECK_ERROR(ARGUMENT, words, gpuferry_scan(MPI_IN_PLACE, data.data(), 1, type, op, comm, kReady));
      CHECK_ERROR(ARGUMENT, words,
                  gpuferry_ireduce(data.data(), data.data() + 32, 0, type, op, 0, comm, kReady, &request));
      CHECK_ERROR(
          ARGUMENT, words,
          gpuferry_allreduce_init(MPI_IN_PLACE, data.data(), 1, type, op, comm, kReady, MPI_INFO_NULL, &request));
    };
    check(doubles, MPI_BAND, "op is MPI_BAND, which does not fit MPI_DOUBLE");
    check(MPI_INT, MPI_MAXLOC, "op is MPI_MAXLOC, which does not fit MPI_INT");
    check(MPI_INT, MPI_REPLACE, "op is MPI_REPLACE, which does not fit MPI_INT");
    check(MPI_INT, MPI_OP_NULL, "op is MPI_OP_NULL");
    check(pair, MPI_SUM, "op is MPI_SUM, which does not fit a derived datatype");
    check(kFormats[1].type(), MPI_BXOR, "op is MPI_BXOR, which does not fit bfloat16");
  });
  const ReturningErrors returning;
  CHECK_ERROR(
      ARGUMENT, "numeric type",
      gpuferry_copy(data.data(), 1, kFormats[0].type(), data.data() + 32, 1, kFormats[0].type(), MPI_SUM, kReady));
}
