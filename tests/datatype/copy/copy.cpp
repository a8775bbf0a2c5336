// gpuferry_copy, and the memory calls.
#include <algorithm>

#include "datatype/copy/mostly_device.hpp"
#include "harness/api.hpp"

using namespace harness;

namespace {

void check_copy(gpuferry_memory from_kind, const Shape& from, gpuferry_memory to_kind, const Shape& to,
                size_t misalignment = 0) {
  INFO("from " << from.text() << " in " << name_of(from_kind) << " memory");
  INFO("to " << to.text() << " in " << name_of(to_kind) << " memory, misaligned by " << misalignment);
  Operand source(from_kind, from, 1, misalignment);
  Operand target(to_kind, to, 2, misalignment * 3 % 16);
  OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, kReady));
  CHECK(target.error_after(source.packed()) == "");
  CHECK(source.error_if_changed() == "");
}

// Small whole numbers, which every type adds exactly.
template <class T>
std::vector<T> numbers(Random& random, size_t bytes) {
  std::vector<T> values(bytes / sizeof(T));
  for (T& value : values) value = static_cast<T>(random.between(-60, 60));
  return values;
}

template <class T>
void check_op(Random& random, MPI_Datatype element, MPI_Op op) {
  const Shape from = random_shape(random, element, false);
  const Shape to = random_destination(random, element, from.packed_size());
  const std::vector<T> incoming = numbers<T>(random, from.packed_size());
  std::vector<T> held = numbers<T>(random, to.packed_size());
  const Buffer source(mostly_device(random), from.unpack(bytes_of(incoming), pattern(from.span(), 1)));
  const Buffer target(mostly_device(random), to.unpack(bytes_of(held), pattern(to.span(), 2)));
  INFO("from " << from.text() << " in " << name_of(source.kind()) << " memory");
  INFO("to " << to.text() << " in " << name_of(target.kind()) << " memory");
  OK(gpuferry_copy(from.address_in(source), from.count(), from.type(), to.address_in(target), to.count(), to.type(), op,
                   kReady));
  std::transform(incoming.begin(), incoming.end(), held.begin(), held.begin(), [&](T one, T other) {
    return op == MPI_SUM ? static_cast<T>(one + other) : op == MPI_MIN ? std::min(one, other) : std::max(one, other);
  });
  CHECK(difference(target.read(), to.unpack(bytes_of(held), pattern(to.span(), 2))) == "");
}

}  // namespace

TEST_CASE("copies go between any two memories") {
  const Shape rows(3, Type::vector(50, 64, 70, MPI_INT));
  const Shape listed(1600, Type::indexed({1, 3, 2}, {9, 0, 4}, MPI_INT));
  const Shape shapes[] = {dense_ints(9600), spaced_ints(9600), rows, listed};
  for (const gpuferry_memory from : memory_kinds()) {
    for (const gpuferry_memory to : memory_kinds()) {
      for (const Shape& shape : shapes) {
        check_copy(from, shape, to, shapes[0]);
        check_copy(from, shapes[0], to, shape);
      }
      check_copy(from, rows, to, listed);
      check_copy(from, spaced_ints(5), to, rows);
    }
  }
}

TEST_CASE("large copies to and from pageable memory") {
  const int count = scaled(1 << 20, 1 << 24) + 3;
  check_copy(kHost, spaced_ints(count), kDevice, dense_ints(count));
  check_copy(kDevice, spaced_ints(count), kHost, spaced_ints(count + 1));
}

TEST_CASE("the CPU packs runs of each length at which its loops change") {
  for (const int length : {4, 32, 33, 64, 128, 129, 512, 513, 544, 577, 1040, 2049, 8191, 8192}) {
    const int runs = length == 4 ? 1003 : 40'000 / length;
    const Shape rows(1, Type::vector(runs, length, length + 9, MPI_BYTE));
    const Shape packed(runs * length, MPI_BYTE);
    for (const size_t misalignment : {0, 1, 8}) {
      check_copy(kHost, rows, kHost, packed, misalignment);
      check_copy(kHost, packed, kHost, rows, misalignment);
    }
  }
}

TEST_CASE("sticks go through planes that are pages apart") {
  constexpr int kSticks = 515;
  constexpr int kPlane = 2003;
  std::vector<MPI_Aint> places(kSticks);
  for (MPI_Aint at = 0; at < kSticks; ++at) places[at] = at * at % kPlane * 8;
  for (const int planes : {3, 4, 9}) {
    const Shape sticks(1, Type::hindexed_block(1, places, Type::vector(planes, 1, kPlane, MPI_DOUBLE)));
    const Shape packed(kSticks * planes, MPI_DOUBLE);
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      check_copy(kind, sticks, kind, packed);
      check_copy(kind, packed, kind, sticks);
    }
  }
}

TEST_CASE("random layouts agree with the model") {
  for (int round = 0; round < scaled(400, 5000); ++round) {
    const int64_t seed = option("TEST_SEED", 1) + round;
    INFO("TEST_SEED=" << seed);
    Random random(seed);
    const auto element = random.pick<MPI_Datatype>({MPI_DATATYPE_NULL, MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE});
    const bool mixed = element == MPI_DATATYPE_NULL;
    const Shape from = random_shape(random, element, !mixed);
    const Shape to = mixed ? from : random_destination(random, element, from.packed_size());
    const gpuferry_memory kinds[] = {mostly_device(random), mostly_device(random)};
    const auto misalignment = random.pick<size_t>({0, 0, 0, 1, 2, 4, 8});
    check_copy(kinds[0], from, kinds[1], to, misalignment);
    const Shape packed(static_cast<int>(from.packed_size()), MPI_BYTE);
    check_copy(kinds[0], from, kinds[1], packed, misalignment);
    check_copy(kinds[0], packed, kinds[1], to, misalignment);
  }
}

TEST_CASE("sums, minima and maxima of every numeric type") {
  for (int round = 0; round < scaled(4, 50); ++round) {
    const int64_t seed = option("TEST_SEED", 1) + round;
    INFO("TEST_SEED=" << seed);
    Random random(seed);
    for (MPI_Op op : {MPI_SUM, MPI_MIN, MPI_MAX}) {
      INFO((op == MPI_SUM ? "sum" : op == MPI_MIN ? "min" : "max"));
      check_op<int8_t>(random, MPI_SIGNED_CHAR, op);
      check_op<uint8_t>(random, MPI_UINT8_T, op);
      check_op<int16_t>(random, MPI_SHORT, op);
      check_op<uint16_t>(random, MPI_UNSIGNED_SHORT, op);
      check_op<int32_t>(random, MPI_INT, op);
      check_op<uint32_t>(random, MPI_UNSIGNED, op);
      check_op<int64_t>(random, MPI_LONG_LONG, op);
      check_op<uint64_t>(random, MPI_UINT64_T, op);
      check_op<float>(random, MPI_FLOAT, op);
      check_op<double>(random, MPI_DOUBLE, op);
    }
    check_op<float>(random, MPI_C_FLOAT_COMPLEX, MPI_SUM);
    check_op<double>(random, MPI_C_DOUBLE_COMPLEX, MPI_SUM);
  }
}

TEST_CASE("a copy is in stream order") {
  const Stream stream;
  for (const gpuferry_memory kind : {kDevice, GPUFERRY_MEMORY_PINNED, kHost}) {
    for (gpuferry_stream given : {gpuferry_stream{stream}, gpuferry_stream{}, GPUFERRY_STREAM_DEVICE}) {
      INFO("to " << name_of(kind) << " memory on stream " << given);
      gpuferry_stream busy = given == nullptr ? nullptr : gpuferry_stream{stream};
      const Operand source(kDevice, spaced_ints(kMany), 1);
      Operand target(kind, dense_ints(kMany), 2);
      RUNTIME(queue_delay, busy, scaled(5, 100));
      RUNTIME(queue_fill, busy, source.buffer().data(), 7, source.buffer().size());
      OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, given));
      RUNTIME(queue_fill, busy, source.buffer().data(), 8, source.buffer().size());
      if (kind != kHost && given != GPUFERRY_STREAM_DEVICE) RUNTIME(synchronize, busy);
      CHECK(target.error_after(filled(target.shape().packed_size(), 7)) == "");
      RUNTIME(synchronize, busy);
    }
  }
}

TEST_CASE("an enqueued copy does not wait, and outlives its datatype", "[gate]") {
  const Stream stream;
  Gate gate;
  const auto listed = [](int first) { return Shape(100, Type::indexed({1, 3, 2}, {first, 0, 4}, MPI_INT)); };
  const Operand source(kDevice, listed(9), 1);
  Operand target(kDevice, dense_ints(600), 2);
  OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, stream));
  RUNTIME(synchronize, stream);
  target.refill(2);
  const Operand other_source(kDevice, listed(7), 3);
  Operand other_target(kDevice, dense_ints(600), 4);

  gate.shut(stream);
  OK(gpuferry_copy(source.address(), 100, listed(9).type(), TRIPLE(target), MPI_REPLACE, stream));
  OK(gpuferry_copy(TRIPLE(other_source), TRIPLE(other_target), MPI_REPLACE, kReady));
  CHECK(target.error_if_changed() == "");
  CHECK(gate.open());
  CHECK(target.error_after(source.packed()) == "");
  CHECK(other_target.error_after(other_source.packed()) == "");
}

TEST_CASE("a copy can be captured once its layouts have been used") {
  const Stream stream;
  for (const Shape& shape :
       {dense_ints(600), spaced_ints(600), Shape(100, Type::indexed({1, 3, 2}, {9, 0, 4}, MPI_INT))}) {
    INFO(shape.text());
    Operand source(kDevice, shape, 1);
    Operand target(GPUFERRY_MEMORY_PINNED, dense_ints(600), 2);
    const Operand pageable(kHost, dense_ints(600), 3);
    const Operand unused(kDevice, {100, Type::indexed({2, 3, 1}, {9, 0, 4}, MPI_INT)}, 4);
    OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, kReady));
    target.refill(2);

    void* graph = nullptr;
    RUNTIME(begin_capture, stream);
    OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, stream));
    CHECK_ERROR(UNSUPPORTED, "captur", gpuferry_copy(TRIPLE(source), TRIPLE(pageable), MPI_REPLACE, stream));
    CHECK_ERROR(UNSUPPORTED, "captur", gpuferry_copy(TRIPLE(unused), TRIPLE(target), MPI_REPLACE, stream));
    RUNTIME(end_capture, stream, &graph);
    CHECK(target.error_if_changed() == "");
    OK(gpuferry_trim());
    for (const int round : {5, 6}) {
      source.refill(round);
      RUNTIME(launch_graph, graph, stream);
      RUNTIME(synchronize, stream);
      CHECK(target.error_after(source.packed()) == "");
    }
    RUNTIME(destroy_graph, graph);
  }
}

TEST_CASE("a copy goes between two devices") {
  SKIP_UNLESS(device_count() > 1, "a copy between devices needs two of them");
  const Operand source(kDevice, spaced_ints(kMany), 1);
  RUNTIME(set_device, 1);
  Operand target(kDevice, {kMany / 4, Type::indexed({1, 3}, {9, 0}, MPI_INT)}, 2);
  RUNTIME(set_device, 0);
  OK(gpuferry_copy(TRIPLE(source), TRIPLE(target), MPI_REPLACE, nullptr));
  CHECK(target.error_after(source.packed()) == "");
  CHECK(current_device() == 0);
}

TEST_CASE("a bad copy is refused, and writes nothing") {
  Type deep = MPI_INT;
  for (int level = 0; level < 40; ++level) deep = Type::structure({1, 1}, {4 + 4 * (level % 2), 0}, {deep, MPI_INT});
  for (const gpuferry_memory kind : {kHost, kDevice}) {
    INFO(name_of(kind));
    check_copy(kind, {2, deep}, kind, dense_ints(82));
    const Operand source(kind, dense_ints(64), 1);
    Operand target(kind, dense_ints(64), 2);
    const auto copy = [&](MPI_Count count, MPI_Datatype from, MPI_Count room, MPI_Datatype to,
                          MPI_Op op = MPI_REPLACE) {
      return gpuferry_copy(source.address(), count, from, target.address(), room, to, op, kReady);
    };
    const Type mixed = Type::structure({1, 1}, {0, 4}, {MPI_INT, MPI_FLOAT});
    CHECK_ERROR(ARGUMENT, "count", copy(-1, MPI_INT, 4, MPI_INT));
    CHECK_ERROR(ARGUMENT, "count", copy(4, MPI_INT, -1, MPI_INT));
    CHECK_ERROR(ARGUMENT, "MPI_DATATYPE_NULL", copy(4, MPI_INT, 4, MPI_DATATYPE_NULL));
    CHECK_ERROR(ARGUMENT, "overflow", copy(MPI_Count{1} << 62, MPI_INT, MPI_Count{1} << 62, MPI_INT));
    CHECK_ERROR(ARGUMENT, "NULL", gpuferry_copy(nullptr, 1, MPI_INT, TRIPLE(target), MPI_REPLACE, kReady));
    CHECK_ERROR(TRUNCATED, "20", copy(5, MPI_INT, 4, MPI_INT));
    CHECK_ERROR(ARGUMENT, "overlap", copy(4, MPI_INT, 1, Type::vector(4, 1, 0, MPI_INT)));
    CHECK_ERROR(ARGUMENT, "overlap", copy(6, MPI_INT, 3, Type::resized(0, 4, Type::contiguous(2, MPI_INT))));
    CHECK_ERROR(ARGUMENT, "overlap", copy(5, MPI_INT, 1, Type::indexed({2, 1, 2}, {0, 7, 1}, MPI_INT)));
    CHECK_ERROR(ARGUMENT, "type", copy(2, mixed, 2, mixed, MPI_SUM));
    CHECK_ERROR(ARGUMENT, "type", copy(2, MPI_INT, 2, MPI_FLOAT, MPI_SUM));
    CHECK_ERROR(ARGUMENT, "op", copy(2, MPI_BYTE, 2, MPI_BYTE, MPI_SUM));
    CHECK_ERROR(ARGUMENT, "op", copy(2, MPI_C_DOUBLE_COMPLEX, 2, MPI_C_DOUBLE_COMPLEX, MPI_MAX));
    CHECK_ERROR(ARGUMENT, "op", copy(2, MPI_INT, 2, MPI_INT, MPI_PROD));
    CHECK_ERROR(ARGUMENT, "op", copy(2, MPI_INT, 2, MPI_INT, MPI_OP_NULL));
    OK(copy(0, MPI_INT, 4, MPI_INT));
    OK(gpuferry_copy(nullptr, 0, MPI_INT, nullptr, 0, MPI_INT, MPI_SUM, kReady));
    CHECK(target.error_if_changed() == "");
  }
}

TEST_CASE("nesting past the limit is refused") {
  Type deep = MPI_INT;
  for (int level = 0; level < 1100; ++level) deep = Type::contiguous(1, deep);
  const Operand source(kDevice, dense_ints(1), 1);
  const Operand target(kDevice, dense_ints(1), 2);
  CHECK_ERROR(UNSUPPORTED, "nest", gpuferry_copy(source.address(), 1, deep, TRIPLE(target), MPI_REPLACE, kReady));
}

TEST_CASE("programs with no runtime can allocate, copy and free") {
  const Bytes data = pattern(100000, 1);
  for (const gpuferry_memory kind : memory_kinds()) {
    if (kind == kHost) continue;
    INFO(name_of(kind));
    uint8_t* memory = nullptr;
    OK(gpuferry_malloc(data.size(), kind, reinterpret_cast<void**>(&memory)));
    gpuferry_memory found = kHost;
    gpuferry_vendor maker = GPUFERRY_VENDOR_NONE;
    int device = -1;
    OK(gpuferry_pointer_info(memory + data.size() - 1, &found, &maker, &device));
    CHECK((found == kind && maker == vendor() && device == 0));
    Bytes back(data.size());
    OK(gpuferry_memcpy(memory, data.data(), data.size()));
    OK(gpuferry_memcpy(back.data(), memory, data.size()));
    CHECK(difference(back, data) == "");
    CHECK_ERROR(ARGUMENT, "gpuferry_malloc", gpuferry_free(memory + 1));
    OK(gpuferry_free(memory));
    CHECK_ERROR(ARGUMENT, "gpuferry_malloc", gpuferry_free(memory));
  }
  void* memory = &memory;
  OK(gpuferry_malloc(0, kDevice, &memory));
  CHECK(memory == nullptr);
  OK(gpuferry_free(nullptr));
  CHECK_ERROR(NO_MEMORY, "gpuferry_malloc", gpuferry_malloc(size_t{1} << 50, kDevice, &memory));
  CHECK_ERROR(ARGUMENT, "kind", gpuferry_malloc(1, kHost, &memory));
  CHECK_ERROR(ARGUMENT, "pointer", gpuferry_malloc(1, kDevice, nullptr));
  CHECK_ERROR(ARGUMENT, "NULL", gpuferry_memcpy(nullptr, data.data(), 1));
}
