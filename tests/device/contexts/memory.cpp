// Memory that is short, that is not all mapped, or that the library has no module for.
#include "device/contexts/fresh_memory.hpp"
#include "harness/api.hpp"

using namespace harness;

TEST_CASE("a message is staged when there is no GPU memory to pack it in", "[short]") {
  const Comm comm({"packed", false, {{"backend", "packed"}}});
  const Operand out(kDevice, spaced_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  for (const size_t room : {out.shape().packed_size() - 1, SIZE_MAX}) {
    RUNTIME(limit_allocations, room);
    const char* const expected = room == SIZE_MAX ? "messages.packed" : "messages.staged";
    const int64_t before = counter(expected);
    in.refill(kStale);
    pass_on(out, in, comm);
    CHECK(in.error_after(payload(in.shape(), theirs())) == "");
    CHECK(counter(expected) == before + 2);

    if (world_rank() != 0) in.refill(kStale);
    const Operand& broadcast = world_rank() == 0 ? out : in;
    OK(gpuferry_bcast(TRIPLE(broadcast), 0, comm, kReady));
    if (world_rank() != 0) CHECK(in.error_after(payload(in.shape(), seed_of(0, 0))) == "");
  }
}

TEST_CASE("blocks that cut the rows of an array are gathered when there is no GPU memory to copy them in", "[short]") {
  constexpr MPI_Count kRow = 1 << 17;
  const std::array<MPI_Count, 2> extents{2, kRow};
  const std::array<MPI_Aint, 2> strides{2 * kRow, 1};
  const std::array<MPI_Count, 2> counts{kRow - 1, kRow + 1};
  const Buffer own(kHost, filled(counts[world_rank()], world_rank() + 1));
  const Buffer all(kDevice, filled(4 * kRow, 0));
  const gpuferry_array out{own.data(), 1, &counts[world_rank()], &strides[1], 1, MPI_BYTE, {}, {}, {}, {}};
  gpuferry_array in{all.data(), 2, extents.data(), strides.data(), 1, MPI_BYTE, {}, {}, {}, {}};
  in.counts = counts.data();
  OK(gpuferry_trim());
  RUNTIME(limit_allocations, kRow);
  const int code = gpuferry_array_collective(GPUFERRY_COLLECTIVE_ALLGATHERV, &out, &in, nullptr, MPI_OP_NULL, 0,
                                             MPI_COMM_WORLD, kReady, GPUFERRY_FORM_BLOCKING, nullptr);
  RUNTIME(limit_allocations, SIZE_MAX);
  OK(code);
  Bytes expected = filled(4 * kRow, 0);
  for (MPI_Count item = 0; item < 2 * kRow; ++item)
    expected[item / kRow * 2 * kRow + item % kRow] = item < counts[0] ? 1 : 2;
  CHECK(difference(all.read(), expected) == "");
}

TEST_CASE("pool_limit holds although large messages keep coming back", "[short]") {
  constexpr int64_t kLimit = 128 << 10;
  const Setting limit("pool_limit", "128K");
  const Operand large(kDevice, spaced_ints(kMany), mine());
  const Operand small(kDevice, dense_ints(kFew), mine());
  const auto send_to_self = [](const Operand& operand, const char* backend) {
    const Setting forced("backend", backend);
    OK(gpuferry_sendrecv_replace(TRIPLE(operand), 0, 0, 0, 0, MPI_COMM_SELF, kReady, MPI_STATUS_IGNORE));
  };
  OK(gpuferry_trim());
  for (const char* const backend : {"staged", "staged", "staged", "packed", "packed"}) {
    const auto held = [] { return std::max(counter("pool.pinned_bytes"), counter("pool.device_bytes")); };
    send_to_self(large, backend);
    CHECK(held() > kLimit);
    for (int step = 0; step < 50; ++step) send_to_self(small, "staged");
    CHECK(held() <= kLimit);
  }
}

TEST_CASE("virtual memory ends with its mappings, not with its reservation", "[mapped]") {
  SKIP_UNLESS(vendor() != GPUFERRY_VENDOR_HIP, "the tests have no VMM memory on HIP");
  constexpr int kBytes = 7 << 19;  // nearly two pages of 2 MiB
  constexpr int kBeyond = kBytes + kBytes / 2;
  const FreshMemory memory(GPUFERRY_MEMORY_VMM, filled(kBytes, 0));
  const Comm comm({"auto", false, {}});
  const auto send = [&](const void* address, int count, MPI_Datatype type) {
    return gpuferry_send(address, count, type, next_rank(), 0, comm, kReady);
  };
  CHECK_ERROR(ARGUMENT, "past the end", send(memory.data(), kBeyond, MPI_BYTE));
  CHECK_ERROR(ARGUMENT, "past the end", send(memory.data(), 1, Type::vector(2, 1, kBeyond, MPI_BYTE)));
  CHECK_ERROR(ARGUMENT, "not mapped", send(memory.data() + kBeyond, 1, MPI_BYTE));
}

TEST_CASE("memory and streams are refused when their module is not loaded", "[missing]") {
  OK(gpuferry_set("device", "auto"));
  const Comm comm({"auto", false, {}});
  const auto send_to_self = [&](const Buffer& buffer, gpuferry_stream stream) {
    return gpuferry_sendrecv_replace(buffer.data(), 8, MPI_BYTE, world_rank(), 0, world_rank(), 0, comm, stream,
                                     MPI_STATUS_IGNORE);
  };
  for (const gpuferry_memory kind : memory_kinds()) {
    const Buffer buffer(kind, 8);
    CHECK_ERROR(DEVICE, "module for emulated", send_to_self(buffer, Stream()));
    for (gpuferry_stream stream : {kReady, gpuferry_stream{}, GPUFERRY_STREAM_DEVICE}) {
      if (kind == kHost) {
        OK(send_to_self(buffer, stream));
      } else {
        CHECK_ERROR(DEVICE, "module for emulated", send_to_self(buffer, stream));
      }
    }
  }
}
