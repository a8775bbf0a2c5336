// The library works in the program's contexts, whichever they are.
#include "harness/api.hpp"

using namespace harness;

namespace {

constexpr uint8_t kLate = 0x5A;

// `before_sending` runs while a fill of the buffer is still queued on `busy`.
void check_late_send(
    MPI_Comm comm, gpuferry_memory kind, const Shape& shape, gpuferry_stream busy, gpuferry_stream given,
    const std::function<void()>& before_sending = [] {}) {
  const Operand out(kind, shape, mine());
  Operand in(kind, shape, kStale);
  RUNTIME(queue_delay, busy, scaled(3, 100));
  RUNTIME(queue_fill, busy, out.buffer().data(), kLate, out.buffer().size());
  before_sending();
  pass_on(out, in, comm, given);
  CHECK(in.error_after(filled(shape.packed_size(), kLate)) == "");
}

void check_every_stream_argument(MPI_Comm comm, gpuferry_memory kind, const Shape& shape) {
  INFO(shape.text() << " in " << name_of(kind) << " memory");
  const Stream stream;
  check_late_send(comm, kind, shape, stream, stream);
  check_late_send(comm, kind, shape, nullptr, nullptr);
  check_late_send(comm, kind, shape, stream, GPUFERRY_STREAM_DEVICE);
  check_late_send(comm, kind, shape, stream, kReady, [&] { RUNTIME(synchronize, stream); });
}

#define NEEDS_CONTEXTS() SKIP_UNLESS(vendor() != GPUFERRY_VENDOR_HIP, "HIP has one context on a device")

}  // namespace

TEST_CASE("no second context is made", "[contexts]") {
  SKIP_UNLESS(device_count() > 1 && vendor() != GPUFERRY_VENDOR_HIP, "it takes a device with no primary context");
  const OwnContext context(1);
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const gpuferry_memory kind : memory_kinds()) {
      if (kind != kHost) check_every_stream_argument(comm, kind, spaced_ints(kFew));
    }
  });
  void* memory = nullptr;
  OK(gpuferry_malloc(8, kDevice, &memory));
  OK(gpuferry_free(memory));
  uint64_t primaries = 0;
  RUNTIME(devices_in_use, &primaries);
  CHECK((primaries & 2) == 0);
}

TEST_CASE("every stream argument holds in a context of the program's own, and in the next after its end",
          "[contexts]") {
  NEEDS_CONTEXTS();
  for (int round = 0; round < 2; ++round) {
    const OwnContext context;
    for_each_route([&](const Route&, MPI_Comm comm) {
      check_every_stream_argument(comm, kDevice, dense_ints(kMany));
      check_every_stream_argument(comm, kDevice, spaced_ints(kMany));
      check_every_stream_argument(comm, GPUFERRY_MEMORY_POOL, spaced_ints(kFew));
      check_every_stream_argument(comm, GPUFERRY_MEMORY_PINNED, dense_ints(kFew));
    });
  }
}

TEST_CASE("a buffer's context need not be the current one", "[contexts]") {
  NEEDS_CONTEXTS();
  const OwnContext first;
  const Stream stream;
  const OwnContext second;
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const auto& [busy, given] : std::vector<std::pair<gpuferry_stream, gpuferry_stream>>{
             {stream, stream}, {nullptr, nullptr}, {stream, GPUFERRY_STREAM_DEVICE}}) {
      first.make_current();
      check_late_send(comm, kDevice, spaced_ints(kMany), busy, given, [&] { second.make_current(); });
    }
  });
}

TEST_CASE("one exchange, and one copy, can join two contexts", "[contexts]") {
  NEEDS_CONTEXTS();
  const OwnContext first;
  const Operand out(kDevice, spaced_ints(kMany), mine());
  const OwnContext second;
  const Stream stream;
  Operand in(kDevice, dense_ints(kMany), kStale);
  for_each_route([&](const Route&, MPI_Comm comm) {
    in.refill(kStale);
    pass_on(out, in, comm, stream);
    CHECK(in.error_after(payload(out.shape(), theirs())) == "");
  });
  OK(gpuferry_copy(TRIPLE(out), TRIPLE(in), MPI_REPLACE, stream));
  CHECK(in.error_after(out.packed()) == "");
}

TEST_CASE("a thread with no context finds that of the memory", "[contexts]") {
  NEEDS_CONTEXTS();
  const OwnContext context;
  const Stream stream;
  for (const gpuferry_memory kind : {GPUFERRY_MEMORY_PINNED, kDevice, GPUFERRY_MEMORY_POOL}) {
    check_late_send(MPI_COMM_WORLD, kind, spaced_ints(kFew), stream, GPUFERRY_STREAM_DEVICE,
                    [] { RUNTIME(set_context, nullptr); });
    context.make_current();
  }
}

TEST_CASE("a receive whose context is destroyed fails, and names that", "[contexts]") {
  NEEDS_CONTEXTS();
  const Comm comm(Route{"staged", false, {{"backend", "staged"}}});
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  void* memory = nullptr;
  {
    const OwnContext context;
    OK(gpuferry_malloc(kFew, kDevice, &memory));
    OK(gpuferry_recv_init(memory, kFew, MPI_BYTE, previous_rank(), 0, comm, nullptr, &request));
  }
  CHECK_ERROR(DEVICE, "context destroyed", gpuferry_start(&request));
  OK(gpuferry_request_free(&request));
  CHECK_ERROR(ARGUMENT, "end of its context", gpuferry_free(memory));
}
