// Any datatype moves the right bytes, and no others.
#include <numeric>

#include "harness/api.hpp"

using namespace harness;

namespace {

void check_transfer(const Route& route, MPI_Comm comm, gpuferry_memory from_kind, const Shape& from,
                    gpuferry_memory to_kind, const Shape& to, size_t misalignment = 0) {
  if (!suits(route, from_kind, from) || !suits(route, to_kind, to)) return;
  INFO("from " << from.text() << " in " << name_of(from_kind) << " memory");
  INFO("to " << to.text() << " in " << name_of(to_kind) << " memory, misaligned by " << misalignment);
  Operand out(from_kind, from, mine(), misalignment);
  Operand in(to_kind, to, kStale, misalignment);
  const MPI_Status status = pass_on(out, in, comm);
  CHECK(in.error_after(payload(from, theirs())) == "");
  CHECK(out.error_if_changed() == "");
  const auto bytes = static_cast<int64_t>(from.packed_size());
  const int64_t size = std::max<int64_t>(to.type().size(), 1);
  CHECK(count_in(status, to.type()) == (bytes % size == 0 ? bytes / size : MPI_UNDEFINED));
}

// What arrives when `count` of `type` are sent from element `first` of 0, 1, 2, ...
std::vector<int> picked(MPI_Comm comm, int first, int count, const Type& type) {
  std::vector<int> numbers(300);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Buffer out(kDevice, bytes_of(numbers));
  const Buffer in(kDevice, static_cast<size_t>(count * type.size()));
  OK(gpuferry_sendrecv(out.data() + first * sizeof(int), count, type, next_rank(), 0, in.data(),
                       static_cast<MPI_Count>(in.size() / sizeof(int)), MPI_INT, previous_rank(), 0, comm, kReady,
                       MPI_STATUS_IGNORE));
  return values_of<int>(in.read());
}

Type absolute_pair(const Buffer& first, size_t first_offset, const Buffer& second) {
  const auto address = [](const uint8_t* pointer) { return reinterpret_cast<MPI_Aint>(pointer); };
  return Type::hindexed_block(2, {address(first.data() + first_offset), address(second.data())}, MPI_INT);
}

}  // namespace

TEST_CASE("the type map's order is kept") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true)) return;
    CHECK(picked(comm, 29, 1, Type::vector(10, 1, -3, MPI_INT)) == std::vector{29, 26, 23, 20, 17, 14, 11, 8, 5, 2});
    CHECK(picked(comm, 0, 1, Type::indexed({2, 2}, {2, 0}, MPI_INT)) == std::vector{2, 3, 0, 1});
    CHECK(picked(comm, 0, 3, Type::resized(0, 4, Type::contiguous(2, MPI_INT))) == std::vector{0, 1, 1, 2, 2, 3});
    CHECK(picked(comm, 5, 1, Type::vector(3, 1, 0, MPI_INT)) == std::vector{5, 5, 5});
  });
}

TEST_CASE("a box of an array is what an index calculation gives") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true)) return;
    for (const int count : {1, 2}) {
      std::vector<int> by_rows;
      std::vector<int> by_columns;
      for (int n = 0; n < 12 * count; ++n) {
        by_rows.push_back(n / 12 * 105 + ((1 + n / 6 % 2) * 7 + 3 + n / 2 % 3) * 3 + n % 2);
        by_columns.push_back(n / 12 * 105 + (n / 6 % 2 * 7 + 3 + n / 2 % 3) * 5 + 1 + n % 2);
      }
      const auto box = [](int order) { return Type::subarray({5, 7, 3}, {2, 3, 2}, {1, 3, 0}, order, MPI_INT); };
      CHECK(picked(comm, 0, count, box(MPI_ORDER_C)) == by_rows);
      CHECK(picked(comm, 0, count, box(MPI_ORDER_FORTRAN)) == by_columns);
    }
  });
}

TEST_CASE("an empty message writes nothing, launches nothing, and still matches") {
  const Type nothing = Type::contiguous(0, MPI_INT);
  const Shape empties[] = {dense_ints(0),
                           spaced_ints(0),
                           {3, nothing},
                           {2, Type::vector(4, 0, 2, MPI_INT)},
                           {1, Type::indexed({0, 0}, {1, 5}, MPI_INT)},
                           {1, Type::structure({1, 0}, {0, 8}, {nothing, MPI_INT})}};
  for_each_route([&](const Route& route, MPI_Comm comm) {
    const int64_t launches = counter("launches");
    for (const Shape& empty : empties) {
      check_transfer(route, comm, kDevice, empty, kDevice, empty);
      check_transfer(route, comm, kDevice, empty, kDevice, spaced_ints(kFew));
    }
    MPI_Status status;
    OK(gpuferry_sendrecv(nullptr, 0, MPI_INT, next_rank(), 5, nullptr, 0, MPI_INT, previous_rank(), MPI_ANY_TAG, comm,
                         kReady, &status));
    CHECK(status.MPI_TAG == 5);
    CHECK(counter("launches") == launches);
    const Shape holed(2, Type::structure({1, 2, 0, 1}, {0, 4, 8, 12}, {MPI_INT, nothing, MPI_DOUBLE, MPI_INT}));
    check_transfer(route, comm, kDevice, holed, kDevice, holed);
  });
}

TEST_CASE("a struct at an odd address keeps its padding, at sizes around every power of two") {
  const Type record = Type::structure({1, 1, 1}, {0, 4, 16}, {MPI_CHAR, MPI_INT, MPI_DOUBLE});
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (int bytes = 16; bytes <= scaled(1 << 18, 1 << 23); bytes *= 2) {
      for (const int extra : {0, 1}) {
        const Shape shape(bytes / 13 + extra, record);
        check_transfer(route, comm, kDevice, shape, kDevice, shape, 1);
      }
    }
  });
}

TEST_CASE("bytes at sizes around every power of two, between any two memories", "[ranks]") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    Random random(option("TEST_SEED", 1));
    for (int bytes = 1; bytes <= scaled(1 << 20, 1 << 24); bytes *= 2) {
      for (const int extra : {-1, 0, 1}) {
        const Shape shape(bytes + extra, MPI_BYTE);
        const gpuferry_memory from = extra == 0 ? kDevice : random.pick(memory_kinds());
        const gpuferry_memory to = extra == 0 ? kDevice : random.pick(memory_kinds());
        check_transfer(route, comm, from, shape, to, shape, random.pick<size_t>({0, 0, 3, 8}));
      }
    }
  });
}

TEST_CASE("a short message leaves the tail, and its status counts in the user's type") {
  const Type triple = Type::vector(3, 1, 2, MPI_INT);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      for (const int ints : {1, 3, 7, kMany, kMany + 2}) {
        const Shape room(kMany / 2, triple);
        check_transfer(route, comm, kind, dense_ints(ints), kind, dense_ints(kMany + 3));
        if (!suits(route, kind, room)) continue;
        const Operand out(kind, dense_ints(ints), mine());
        Operand in(kind, room, kStale);
        const MPI_Status status = pass_on(out, in, comm);
        CHECK(in.error_after(payload(out.shape(), theirs())) == "");
        CHECK(count_in(status, triple) == (ints % 3 == 0 ? ints / 3 : MPI_UNDEFINED));
        int elements = 0;
        MPI_Get_elements(&status, triple, &elements);
        CHECK(elements == ints);
      }
    }
  });
}

TEST_CASE("named types, with the padding of the pairs") {
  const MPI_Datatype named[] = {MPI_PACKED, MPI_C_BOOL, MPI_WCHAR,     MPI_LONG_DOUBLE, MPI_C_DOUBLE_COMPLEX,
                                MPI_AINT,   MPI_2INT,   MPI_FLOAT_INT, MPI_SHORT_INT,   MPI_DOUBLE_INT};
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (MPI_Datatype type : named) check_transfer(route, comm, kDevice, {37, type}, kDevice, {40, type});
  });
}

TEST_CASE("MPI_BOTTOM is in the memory that its addresses are in") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true) || route.name == "direct") return;
    const Buffer out(kDevice, bytes_of(std::vector{0, 1, 2, 3, 4, 5}));
    Buffer in(kDevice, bytes_of(std::vector(6, -1)));
    const auto exchange = [&](const Type& from) {
      return gpuferry_sendrecv(MPI_BOTTOM, 1, from, next_rank(), 0, MPI_BOTTOM, 1, absolute_pair(in, 12, in),
                               previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE);
    };
    OK(exchange(absolute_pair(out, 16, out)));
    CHECK(values_of<int>(in.read()) == std::vector{0, 1, -1, 4, 5, -1});

    const Buffer other(kDevice, bytes_of(std::vector{6, 7}));
    OK(exchange(absolute_pair(out, 0, other)));
    CHECK(values_of<int>(in.read()) == std::vector{6, 7, -1, 0, 1, -1});

    const Buffer host(kHost, bytes_of(std::vector{8, 9}));
    in.write(bytes_of(std::vector(6, -1)));
    const int code = exchange(absolute_pair(out, 8, host));
    CAPTURE(code, gpuferry_last_error());
    CHECK(values_of<int>(in.read()) ==
          (code == GPUFERRY_SUCCESS ? std::vector{8, 9, -1, 2, 3, -1} : std::vector(6, -1)));
    OK(exchange(absolute_pair(out, 4, out)));
    CHECK(values_of<int>(in.read()) == std::vector{0, 1, -1, 1, 2, -1});
  });
}

TEST_CASE("long blocks in separate allocations, which may adjoin") {
  constexpr int kBytes = 64 << 10;
  std::array<char*, 4> blocks{};
  for (char*& block : blocks) RUNTIME(malloc, kBytes, kDevice, reinterpret_cast<void**>(&block));
  std::sort(blocks.begin(), blocks.end());
  for (size_t index = 0; index < blocks.size(); ++index)
    RUNTIME(memcpy, blocks[index], pattern(kBytes, mine(static_cast<int>(index))).data(), kBytes);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (route.name == "direct") return;
    for (const int second : {1, 3}) {
      const auto address = [&](int index) { return reinterpret_cast<MPI_Aint>(blocks[index]); };
      const Type both = Type::hindexed_block(kBytes, {address(0), address(second)}, MPI_BYTE);
      Operand in(kDevice, {2 * kBytes, MPI_BYTE}, kStale);
      OK(gpuferry_sendrecv(MPI_BOTTOM, 1, both, next_rank(), 0, TRIPLE(in), previous_rank(), 0, comm, kReady,
                           MPI_STATUS_IGNORE));
      Bytes expected = pattern(kBytes, theirs(0));
      const Bytes tail = pattern(kBytes, theirs(second));
      expected.insert(expected.end(), tail.begin(), tail.end());
      CHECK(in.error_after(expected) == "");
    }
  });
  for (char* block : blocks) RUNTIME(free, block, kBytes, kDevice);
}

TEST_CASE("two elements 5 GiB apart") {
  constexpr size_t kApart = size_t{5} << 30;
  uint8_t* memory = nullptr;
  RUNTIME(malloc, kApart + 16, kDevice, reinterpret_cast<void**>(&memory));
  const Type pair = Type::hvector(2, 1, kApart, MPI_DOUBLE);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true)) return;
    RUNTIME(memcpy, memory, pattern(16, mine()).data(), 16);
    RUNTIME(memcpy, memory + kApart, pattern(16, mine(1)).data(), 16);
    OK(gpuferry_sendrecv(memory, 1, pair, next_rank(), 0, memory + 8, 1, pair, previous_rank(), 0, comm, kReady,
                         MPI_STATUS_IGNORE));
    Bytes got(8);
    for (const int element : {0, 1}) {
      RUNTIME(memcpy, got.data(), memory + element * kApart + 8, 8);
      CHECK(got == pattern(8, theirs(element)));
    }
  });
  RUNTIME(free, memory, kApart + 16, kDevice);
}

TEST_CASE("2^31 + 5 bytes", "[.huge]") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  constexpr size_t kBytes = (size_t{1} << 31) + 5;
  constexpr size_t kSample = 4099;
  const size_t places[] = {0, size_t{1} << 30, kBytes - kSample};
  uint8_t* memory = nullptr;
  RUNTIME(malloc, kBytes + kSample, kDevice, reinterpret_cast<void**>(&memory));
  int round = 0;
  for_each_route([&](const Route&, MPI_Comm comm) {
    ++round;
    for (const size_t at : places) RUNTIME(memcpy, memory + at, pattern(kSample, mine(round) + at).data(), kSample);
    RUNTIME(memcpy, memory + kBytes, pattern(kSample, mine()).data(), kSample);
    if (world_rank() == 0) return OK(gpuferry_send(memory, kBytes, MPI_BYTE, 1, 0, comm, kReady));
    MPI_Status status;
    OK(gpuferry_recv(memory, kBytes + 3, MPI_BYTE, 0, 0, comm, kReady, &status));
    MPI_Count count = 0;
    MPI_Get_elements_x(&status, MPI_BYTE, &count);
    CHECK(count == MPI_Count{kBytes});
    Bytes got(kSample);
    for (const size_t at : places) {
      RUNTIME(memcpy, got.data(), memory + at, kSample);
      CHECK(difference(got, pattern(kSample, theirs(round) + at)) == "");
    }
    RUNTIME(memcpy, got.data(), memory + kBytes, kSample);
    CHECK(difference(got, pattern(kSample, mine())) == "");
  });
  RUNTIME(free, memory, kBytes + kSample, kDevice);
  OK(gpuferry_trim());
}

TEST_CASE("random nested datatypes agree with the model", "[ranks]") {
  struct Pairing {
    int64_t seed;
    Shape from;
    Shape to;
    gpuferry_memory kinds[2];
    size_t misalignment;
  };
  std::vector<Pairing> pairings;
  for (int round = 0; round < scaled(40, 600); ++round) {
    const int64_t seed = option("TEST_SEED", 1) + round;
    Random random(seed);
    const auto element =
        random.pick<MPI_Datatype>({MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_CHAR, MPI_INT, MPI_DOUBLE});
    const bool mixed = element == MPI_DATATYPE_NULL;
    const Shape from = random_shape(random, element, !mixed);
    const Shape to = mixed ? from : random_destination(random, element, from.packed_size());
    const auto kind = [&] { return random.one_in(3) ? random.pick(memory_kinds()) : kDevice; };
    pairings.push_back({seed, from, to, {kind(), kind()}, random.pick<size_t>({0, 0, 0, 1, 4, 8})});
  }
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (const Pairing& pair : pairings) {
      INFO("TEST_SEED=" << pair.seed);
      check_transfer(route, comm, pair.kinds[0], pair.from, pair.kinds[1], pair.to, pair.misalignment);
    }
  });
}

TEST_CASE("a view travels as its elements") {
  const MPI_Count extents[] = {3, 4};
  const MPI_Aint strides[] = {4, -12};
  MPI_Datatype view = MPI_DATATYPE_NULL;
  OK(gpuferry_type_strided(2, extents, strides, MPI_INT, &view));
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      if (!route.takes(kind, true)) continue;
      const Buffer out(kind, bytes_of(std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
      const Buffer in(kHost, out.size());
      OK(gpuferry_sendrecv(out.data() + 36, 1, view, next_rank(), 0, in.data(), 12, MPI_INT, previous_rank(), 0, comm,
                           kReady, MPI_STATUS_IGNORE));
      CHECK(values_of<int>(in.read()) == std::vector{9, 6, 3, 0, 10, 7, 4, 1, 11, 8, 5, 2});
    }
  });
  MPI_Type_free(&view);
}
