// MPI_THREAD_MULTIPLE. Catch2 is not thread-safe, so threads throw.
#include <atomic>

#include "harness/api.hpp"

using namespace harness;

TEST_CASE("threads that never touched the GPU can send and wait", "[.threads]") {
  REQUIRE(has_threads());
  const Stream stream;
  for_each_case([&](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request requests[2];
    const auto on_new_thread = [](const std::function<void()>& action) {
      on_threads(1, [&](int) {
        const int before = current_device();
        action();
        expect_none(current_device() == before ? "" : "the current device changed");
      });
    };
    on_new_thread([&] { OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, nullptr, &requests[0])); });
    on_new_thread([&] { OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, stream, &requests[1])); });
    on_new_thread([&] { OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE)); });
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("a thread that blocks holds up no other", "[.threads]") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand ins[] = {{test.kind, test.shape, kStale}, {test.kind, test.shape, kStale}};
    on_threads(3, [&](int thread) {
      if (thread == 0) OK(gpuferry_recv(TRIPLE(ins[0]), previous_rank(), 0, test.comm, kReady, MPI_STATUS_IGNORE));
      if (thread == 1) {
        MPI_Message message = MPI_MESSAGE_NULL;
        OK(gpuferry_mprobe(previous_rank(), 1, test.comm, &message, MPI_STATUS_IGNORE));
        OK(gpuferry_mrecv(TRIPLE(ins[1]), &message, kReady, MPI_STATUS_IGNORE));
      }
      if (thread == 2) {
        for (const int tag : {1, 0}) OK(gpuferry_ssend(TRIPLE(out), next_rank(), tag, test.comm, kReady));
      }
    });
    for (Operand& in : ins) CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("eight threads with a stream each share a communicator, datatypes and pools", "[.threads]") {
  const int rounds = scaled(6, 100);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    const Shape shapes[] = {
        {50, Type::indexed({1, 3, 2}, {9, 0, 4}, MPI_INT)}, dense_ints(kMany), spaced_ints(kMany / 4)};
    std::atomic<int> exchanges{0};
    on_threads(8, [&](int thread) {
      const Stream stream;
      for (int round = 0; round < rounds; ++round, ++exchanges) {
        const Shape& shape = shapes[(thread + round) % 3];
        const gpuferry_memory kind = (thread + round) % 4 == 0 || !suits(route, kDevice, shape) ? kHost : kDevice;
        const Operand out(kind, shape, mine(round * 8 + thread));
        Operand in(kind, shape, kStale);
        pass_on(out, in, comm, stream, thread);
        expect_none(in.error_after(payload(shape, theirs(round * 8 + thread))));
        if (thread == 0) OK(gpuferry_trim());
      }
    });
    CHECK(exchanges == 8 * rounds);
  });
}

TEST_CASE("each thread has its own last error", "[.threads]") {
  CHECK_ERROR(ARGUMENT, "first", gpuferry_set("first", "1"));
  on_threads(1, [](int) {
    expect_none(gpuferry_last_error());
    expect_none(unexpected(gpuferry_set("second", "1"), GPUFERRY_ERROR_ARGUMENT, "second"));
  });
  CHECK(contains(gpuferry_last_error(), "first"));
}
