// The promise of fast communicators: what ends with plain MPI ends here, in bounded memory.
#include <thread>

#include "harness/api.hpp"
#include "harness/usage.hpp"

using namespace harness;

namespace {

// Rank 0 sends to rank 1. The other ranks only join the barriers.
struct Pair {
  Pair(gpuferry_memory from, gpuferry_memory to, const Shape& shape, MPI_Comm on)
      : operand(world_rank() == 0 ? from : to, shape, world_rank() == 0 ? seed_of(0, 0) : kStale), comm(on) {}

  void send(decltype(gpuferry_send) call = gpuferry_send) const {
    if (world_rank() == 0) OK(call(TRIPLE(operand), 1, 0, comm, kReady));
  }
  void receive() const {
    if (world_rank() == 1) OK(gpuferry_recv(TRIPLE(operand), 0, 0, comm, kReady, MPI_STATUS_IGNORE));
  }
  void post_send() {
    if (world_rank() == 0) OK(gpuferry_isend(TRIPLE(operand), 1, 0, comm, kReady, &request));
  }
  void post_receive() {
    if (world_rank() == 1) OK(gpuferry_irecv(TRIPLE(operand), 0, 0, comm, kReady, &request));
  }
  void finish() {
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    if (world_rank() != 1) return;
    CHECK(operand.error_after(payload(operand.shape(), seed_of(0, 0))) == "");
    operand.refill(kStale);
  }

  Operand operand;
  MPI_Comm comm;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
};

void for_each_pair(const std::function<void(Pair&)>& body) {
  for_each_fast_route([&](const Route&, MPI_Comm comm) {
    for (const auto& [from, to] : {std::pair{kDevice, kDevice}, {kDevice, kHost}, {kHost, kDevice}}) {
      for (const Shape& shape : {dense_ints(2), dense_ints(kMany), spaced_ints(kMany)}) {
        CAPTURE(from, to, shape.count());
        Pair pair(from, to, shape, comm);
        for (int use = 0; use < 2; ++use) body(pair);  // zero_copy lends an array from its second send on
      }
    }
  });
}

}  // namespace

TEST_CASE("a send ends while its sender is in plain MPI", "[progress]") {
  for_each_pair([](Pair& pair) {
    pair.post_send();
    pair.receive();
    MPI_Barrier(MPI_COMM_WORLD);
    pair.finish();
  });
}

TEST_CASE("a send ends while its receiver is in plain MPI", "[progress]") {
  for_each_pair([](Pair& pair) {
    for (const auto call : {gpuferry_send, gpuferry_ssend}) {
      pair.post_receive();
      pair.send(call);
      MPI_Barrier(MPI_COMM_WORLD);
      pair.finish();
    }
  });
}

TEST_CASE("a receiver that has begun to read may go away", "[progress]") {
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    Pair pair(kDevice, kDevice, spaced_ints(4 * kMany), comm);
    for (int tests = 1; tests < 40; tests *= 3) {
      pair.post_receive();
      pair.post_send();
      MPI_Barrier(MPI_COMM_WORLD);
      int done = 0;
      for (int left = tests; left != 0; --left) OK(gpuferry_request_get_status(pair.request, &done, MPI_STATUS_IGNORE));
      if (world_rank() == 0) OK(gpuferry_wait(&pair.request, MPI_STATUS_IGNORE));
      MPI_Barrier(MPI_COMM_WORLD);
      pair.finish();
    }
  });
}

TEST_CASE("buffered sends arrive with no further call by their sender", "[progress]") {
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    for (const auto& [ints, messages] : {std::pair{kFew, 300}, {kMany, 3}}) {
      Pair pair(kDevice, kDevice, spaced_ints(ints), comm);
      for (int left = messages; left != 0; --left) pair.send(gpuferry_bsend);
      for (int left = messages; left != 0; --left) pair.receive();
      MPI_Barrier(MPI_COMM_WORLD);
      pair.finish();
    }
  });
}

TEST_CASE("a send ends while its sender makes a communicator, or is in a collective on another", "[progress]") {
  const Comm comm({"fast", true, {}});
  Pair pair(kDevice, kDevice, dense_ints(kMany), comm);
  for (const bool makes_communicator : {false, true}) {
    pair.post_send();
    pair.receive();
    if (makes_communicator) {
      const Comm other({"fast", true, {}});
    } else {
      OK(gpuferry_barrier(MPI_COMM_WORLD));
    }
    pair.finish();
  }
}

TEST_CASE("a thread's send ends while all threads wait elsewhere", "[.threads]") {
  REQUIRE(has_threads());
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    Pair pair(kDevice, kDevice, dense_ints(kMany), comm);
    on_threads(2, [&](int thread) { thread == 0 ? static_cast<void>(MPI_Barrier(MPI_COMM_SELF)) : pair.post_send(); });
    pair.receive();
    MPI_Barrier(MPI_COMM_WORLD);
    pair.finish();
  });
}

TEST_CASE("sends to an absent rank do not hold up those to another", "[progress]") {
  SKIP_UNLESS(world_size() > 2, "it needs a third rank");
  constexpr int kPending = 12;
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    Pair pair(kDevice, kDevice, dense_ints(kMany), comm);
    const Operand out(kDevice, pair.operand.shape(), seed_of(0, 1));
    std::vector<Operand> ins;
    std::vector<gpuferry_request> pending(kPending, GPUFERRY_REQUEST_NULL);
    ins.reserve(kPending);
    for (gpuferry_request& request : pending) {
      if (world_rank() == 0) OK(gpuferry_isend(TRIPLE(out), 2, 0, comm, kReady, &request));
      if (world_rank() != 2) continue;
      const Operand& in = ins.emplace_back(kDevice, out.shape(), kStale);
      OK(gpuferry_irecv(TRIPLE(in), 0, 0, comm, kReady, &request));
    }
    pair.send();
    pair.receive();
    MPI_Barrier(MPI_COMM_WORLD);
    pair.finish();
    OK(gpuferry_waitall(kPending, pending.data(), MPI_STATUSES_IGNORE));
    for (Operand& in : ins) CHECK(in.error_after(payload(out.shape(), seed_of(0, 1))) == "");
  });
}

TEST_CASE("a producer that is far ahead is held back") {
  constexpr int kMessages = 600;
  const Comm comm({"fast", true, {{"peer_slab", "1M"}, {"shared_slab", "1M"}}});
  Pair pair(kDevice, kDevice, dense_ints(16 << 10), comm);
  const auto usage_after = [&](int messages) {
    for (int left = messages; left != 0; --left) pair.send();
    if (world_rank() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(200));
    pair.receive();
    const Usage usage = Usage::now();
    for (int left = messages - 1; left != 0; --left) pair.receive();
    pair.finish();
    return usage;
  };
  Usage warm = usage_after(20);
  warm.pooled_bytes += 2 << 20;  // how many staging blocks are in use at once depends on timing
  CHECK(usage_after(kMessages).growth_since(warm) == "");
}

TEST_CASE("a producer of small messages is held back too") {
  constexpr int kMessages = 2500;  // 20 MiB
  constexpr int kMostAhead = 1200;
  for (const bool blocks : {true, false}) {
    CAPTURE(blocks);
    const Comm comm({"fast", true, {{"shared_slab", blocks ? "16M" : "4M"}}});
    Pair pair(kDevice, kDevice, dense_ints(2 << 10), comm);
    // A receiver that is kept from running for a second is no longer waited for.
    const auto attempt = [&] {
      MPI_Request last_sent = MPI_REQUEST_NULL;
      if (world_rank() == 1) MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &last_sent);
      int lead = 0;
      for (int left = kMessages; left != 0; --left) {
        blocks ? pair.send() : pair.post_send();
        OK(gpuferry_wait(&pair.request, MPI_STATUS_IGNORE));
        pair.receive();
        if (world_rank() == 1) std::this_thread::sleep_for(std::chrono::microseconds(200));
        // Each test lets MPI take in what has come.
        for (int tests = 0, done = 0; last_sent != MPI_REQUEST_NULL && tests < 4; ++tests) {
          MPI_Test(&last_sent, &done, MPI_STATUS_IGNORE);
          if (done != 0) lead = left;
        }
      }
      if (world_rank() == 0) MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
      MPI_Wait(&last_sent, MPI_STATUS_IGNORE);
      pair.finish();
      return lead < kMostAhead;
    };
    CHECK(holds_when_undisturbed(attempt));
  }
}

TEST_CASE("two ranks may each send many small messages before they receive") {
  constexpr int kMessages = 10000;  // more than a receiver that stays away is waited for
  const Comm comm({"fast", true, {}});
  const Operand out(kDevice, dense_ints(250), mine());
  Operand in(kDevice, out.shape(), kStale);
  for (int left = kMessages; left != 0; --left) OK(gpuferry_send(TRIPLE(out), next_rank(), 0, comm, kReady));
  for (int left = kMessages; left != 0; --left)
    OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
  CHECK(in.error_after(payload(out.shape(), theirs())) == "");
}

TEST_CASE("a long wait says once what is pending") {
  const Setting patience("stall_seconds", "1");
  const Comm comm({"fast", true, {}});
  const Operand operand(kDevice, dense_ints(kMany), mine());
  std::string text;
  REQUIRE(holds_when_undisturbed([&] {  // rank 0 may be kept from waiting until the message is nearly due
    text = standard_error_of([&] {
      if (world_rank() == 0) OK(gpuferry_recv(TRIPLE(operand), 1, 7, comm, kReady, MPI_STATUS_IGNORE));
      if (world_rank() != 1) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(2500));
      OK(gpuferry_send(TRIPLE(operand), 0, 7, comm, kReady));
    });
    return world_rank() != 0 || !text.empty();
  }));
  if (world_rank() != 0) return;
  INFO(text);
  CHECK(contains(text, "receive from 1 tag 7 (not yet matched)"));
  CHECK(text.find("a wait has lasted") == text.rfind("a wait has lasted"));
}
