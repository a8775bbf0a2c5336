// Every kind of memory works, and what the library holds is bounded.
#include "harness/api.hpp"
#include "harness/usage.hpp"

using namespace harness;

namespace {

int64_t pooled_bytes() { return counter("pool.pinned_bytes") + counter("pool.device_bytes"); }

gpuferry_memory kind_at(const void* address) {
  gpuferry_memory kind = kHost;
  OK(gpuferry_pointer_info(address, &kind, nullptr, nullptr));
  return kind;
}

}  // namespace

TEST_CASE("every kind of memory can be sent and received") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    for (const gpuferry_memory kind : memory_kinds()) {
      const int most = scaled(1 << 18, kind == GPUFERRY_MEMORY_MANAGED ? 1 << 20 : 1 << 24);
      for (const Shape& shape : {dense_ints(256), spaced_ints(kMany), dense_ints(most)}) {
        if (!suits(route, kind, shape)) continue;
        INFO(shape.text() << " in " << name_of(kind) << " memory");
        const Operand out(kind, shape, mine());
        Operand in(kind, shape, kStale);
        CHECK(kind_at(in.address()) == kind);
        pass_on(out, in, comm);
        CHECK(in.error_after(payload(shape, theirs())) == "");
      }
    }
  });
}

TEST_CASE("a rank can send to itself between any two memories") {
  for_each_route([](const Route&, MPI_Comm comm) {
    const Shape shape = dense_ints(1 << 17);
    for (const auto& [from, to] : {std::pair{kHost, kDevice}, {kDevice, kHost}, {kDevice, kDevice}}) {
      for (const int source : {world_rank(), MPI_ANY_SOURCE}) {
        const Operand out(from, shape, mine());
        Operand in(to, shape, kStale);
        OK(gpuferry_sendrecv(TRIPLE(out), world_rank(), 0, TRIPLE(in), source, 0, comm, kReady, MPI_STATUS_IGNORE));
        CHECK(in.error_after(payload(shape, mine())) == "");
      }
    }
  });
}

TEST_CASE("registered memory, whole or in part") {
  constexpr size_t kPage = 65536;
  const Stream stream;
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const size_t pages : {1, 4}) {
      const Shape shape = spaced_ints(kPage / 4);
      const Buffer out(kHost, pattern(5 * kPage, mine()));
      Operand in(kDevice, shape, kStale);
      const size_t skip = -reinterpret_cast<uintptr_t>(out.data()) % kPage;
      RUNTIME(register, out.data() + skip, pages * kPage);
      OK(gpuferry_sendrecv(out.data() + skip, shape.count(), shape.type(), world_rank(), 0, TRIPLE(in), world_rank(), 0,
                           comm, stream, MPI_STATUS_IGNORE));
      RUNTIME(unregister, out.data() + skip);
      CHECK(in.error_after(shape.pack(Bytes(out.data() + skip, out.data() + skip + shape.span()))) == "");
    }
  });
}

TEST_CASE("buffers whose addresses recur deliver their own data") {
  for_each_route([](const Route&, MPI_Comm comm) {
    const Shape shape = dense_ints(kMany / 2);
    Operand in(kDevice, shape, kStale);
    for (int round = 0; round < scaled(30, 1000); ++round) {
      const Operand out(kDevice, shape, mine(round));
      // A buffer that is sent again is worth mapping.
      for (int again = 0; again < (round % 4 == 0 ? 1 : 3); ++again) pass_on(out, in, comm);
      REQUIRE(in.error_after(payload(shape, theirs(round))) == "");
    }
  });
}

TEST_CASE("an address that comes back as host memory is classified afresh") {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to give an address back");
  for_each_route([](const Route& route, MPI_Comm comm) {
    const Shape shape = spaced_ints(kMany);
    if (!suits(route, kDevice, shape)) return;
    Operand in(kDevice, shape, kStale);
    void* address = nullptr;
    const auto check_send = [&](int round) {
      OK(gpuferry_sendrecv(address, shape.count(), shape.type(), next_rank(), 0, TRIPLE(in), previous_rank(), 0, comm,
                           kReady, MPI_STATUS_IGNORE));
      CHECK(in.error_after(payload(shape, theirs(round))) == "");
    };
    RUNTIME(malloc, shape.span(), kDevice, &address);
    RUNTIME(memcpy, address, pattern(shape.span(), mine(0)).data(), shape.span());
    check_send(0);
    RUNTIME(free_to_host, address);
    std::memcpy(address, pattern(shape.span(), mine(1)).data(), shape.span());
    CHECK(kind_at(address) == kHost);
    check_send(1);
  });
}

TEST_CASE("more sends than pool_limit holds can be posted before any receive") {
  const Setting limit("pool_limit", "64K");
  for_each_route([](const Route& route, MPI_Comm comm) {
    const Shape shape = spaced_ints(kMany);
    if (!suits(route, kDevice, shape)) return;
    std::vector<Operand> outs;
    std::vector<gpuferry_request> sends(12);
    for (int round = 0; round < 12; ++round) {
      const Operand& out = outs.emplace_back(kDevice, shape, mine(round));
      OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, kReady, &sends[round]));
    }
    Operand in(kDevice, shape, kStale);
    for (int round = 0; round < 12; ++round) {
      OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
      CHECK(in.error_after(payload(shape, theirs(round))) == "");
    }
    OK(gpuferry_waitall(12, sends.data(), MPI_STATUSES_IGNORE));
  });
}

TEST_CASE("a steady loop allocates nothing, even above pool_limit") {
  const Setting limit("pool_limit", "0");
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    const Operand in(test.kind, test.shape, kStale);
    for (int round = 0; round < 5; ++round) pass_on(out, in, test.comm);
    const int64_t allocations = counter("pool.allocations");
    int64_t spills = -counter("spill.messages");
    MPI_Barrier(MPI_COMM_WORLD);
    for (int round = 0; round < scaled(15, 500); ++round) pass_on(out, in, test.comm);
    // A rank that loses its core makes its peer spill, which takes one more buffer at each end.
    spills += counter("spill.messages");
    MPI_Allreduce(MPI_IN_PLACE, &spills, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(counter("pool.allocations") - allocations <= spills);
  });
}

TEST_CASE("trim gives back idle memory, and only that") {
  const Comm comm({"staged", false, {{"backend", "staged"}}});
  const Operand out(kDevice, spaced_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  gpuferry_request send = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, kReady, &send));
  OK(gpuferry_trim());
  CHECK(pooled_bytes() >= static_cast<int64_t>(out.shape().packed_size()));
  OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
  OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
  OK(gpuferry_trim());
  CHECK(counter("pool.pinned_bytes") == 0);
}

TEST_CASE("without memory a transfer fails before anything is posted") {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to run out of memory");
  const Comm comm({"staged", false, {{"backend", "staged"}}});
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  OK(gpuferry_trim());
  RUNTIME(fail, GPUFERRY_TESTING_ALLOCATION, -1);
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  CHECK_ERROR(NO_MEMORY, "gpuferry_isend", gpuferry_isend(TRIPLE(in), next_rank(), 0, comm, kReady, &request));
  CHECK_ERROR(NO_MEMORY, "gpuferry_irecv", gpuferry_irecv(TRIPLE(out), previous_rank(), 0, comm, kReady, &request));
  RUNTIME(fail, GPUFERRY_TESTING_ALLOCATION, 0);
  pass_on(out, in, comm);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

TEST_CASE("memory and descriptors level off with fresh buffers and datatypes") {
  for_each_route([](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, true)) return;
    const auto exchange = [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        const Shape shape(1 + round % 2 * 60, Type::indexed({1, 3, 2}, {9 + round % 5, 0, 4}, MPI_INT));
        const Operand out(kDevice, shape, mine(round));
        Operand in(kDevice, shape, kStale);
        pass_on(out, in, comm);
        REQUIRE(in.error_after(payload(shape, theirs(round))) == "");
      }
    };
    exchange(scaled(50, 1000));
    const Usage before = Usage::now();
    exchange(scaled(150, 10000));
    CHECK(Usage::now().growth_since(before) == "");
  });
}

TEST_CASE("startall packs all of its sends in one launch") {
  const Comm comm({"staged", false, {{"backend", "staged"}}});
  constexpr int kFaces = 6;
  const Operand out(kDevice, spaced_ints(kFew), mine());
  gpuferry_request sends[kFaces];
  for (gpuferry_request& send : sends) OK(gpuferry_send_init(TRIPLE(out), next_rank(), 0, comm, kReady, &send));
  const int64_t launches = counter("launches");
  OK(gpuferry_startall(kFaces, sends));
  CHECK(counter("launches") == launches + 1);
  for (int face = 0; face < kFaces; ++face) {
    Operand in(kHost, dense_ints(kFew), kStale);
    MPI_Recv(TRIPLE(in), previous_rank(), 0, comm, MPI_STATUS_IGNORE);
    CHECK(in.error_after(payload(out.shape(), theirs())) == "");
  }
  OK(gpuferry_waitall(kFaces, sends, MPI_STATUSES_IGNORE));
  for (gpuferry_request& send : sends) OK(gpuferry_request_free(&send));
}
