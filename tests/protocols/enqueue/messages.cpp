// Messages that are completed on a stream, outside a graph.
#include <deque>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

TEST_CASE("later work on the stream sees what was received, and may overwrite what was sent", "[any-placement]") {
  const Stream stream;
  for_each_case([&](const Case& test) {
    const gpuferry_memory kind = test.kind == kHost ? GPUFERRY_MEMORY_PINNED : test.kind;
    const Operand source(kind, test.shape, mine());
    const Operand spoiler(kind, test.shape, kStale);
    const Operand out(kind, test.shape, kStale);
    const Operand in(kind, test.shape, kStale);
    Operand seen(kind, test.shape, kStale);
    RUNTIME(queue_delay, stream, 3 * world_rank());
    queue_copy(stream, out, source);
    auto requests = post_exchange(out, in, test.comm, stream, 5);
    MPI_Status statuses[2];
    OK(gpuferry_waitall_enqueue(2, requests.data(), stream, statuses));
    queue_copy(stream, seen, in);
    queue_copy(stream, out, spoiler);
    CHECK(requests == std::array<gpuferry_request, 2>{});
    CHECK(statuses[0].MPI_SOURCE == previous_rank());
    CHECK(statuses[0].MPI_TAG == 5);
    CHECK(count_in(statuses[0], MPI_BYTE) == std::ssize(source.packed()));
    RUNTIME(synchronize, stream);
    CHECK(seen.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("steps are enqueued while no rank's stream moves", "[gate][between-nodes]") {
  const Stream stream;
  for (const auto& [name, value] : {std::pair{"protocol", "auto"}, {"protocol", "shared"}, {"zero_copy", "1"}}) {
    const Comm comm = fast_comm({{name, value}});
    for (const Shape& shape : {dense_ints(kFew), spaced_ints(kMany)}) {
      INFO(name << "=" << value << ", " << shape.text());
      // Each step passes on what the last has received.
      std::deque<Operand> ring;
      for (int step = 0; step <= 4; ++step) ring.emplace_back(kDevice, shape, step == 0 ? mine() : kStale);
      gpuferry_request persistent[2];
      OK(gpuferry_recv_init(TRIPLE(ring[4]), previous_rank(), 0, comm, stream, &persistent[0]));
      OK(gpuferry_send_init(TRIPLE(ring[3]), next_rank(), 0, comm, stream, &persistent[1]));
      const Operand scratch(kDevice, shape, kStale);
      for (int warm = 0; warm < 2; ++warm) enqueue_exchange(ring[0], scratch, comm, stream);
      RUNTIME(synchronize, stream);
      Gate gate;
      gate.shut(stream);
      for (int step = 0; step < 3; ++step) enqueue_exchange(ring[step], ring[step + 1], comm, stream);
      OK(gpuferry_startall(2, persistent));
      OK(gpuferry_waitall_enqueue(2, persistent, stream, MPI_STATUSES_IGNORE));
      meet();
      CHECK(gate.open());
      CHECK(ring[4].error_after(payload(shape, seed_of((world_rank() + 4 * world_size() - 4) % world_size(), 0))) ==
            "");
      for (gpuferry_request& request : persistent) OK(gpuferry_request_free(&request));
    }
  }
}

TEST_CASE("the other end may wait on its host", "[any-placement]") {
  const Stream stream;
  for_each_case([&](const Case& test) {
    for (const int parity : {0, 1}) {
      const gpuferry_memory kind = test.kind == kHost ? GPUFERRY_MEMORY_PINNED : test.kind;
      const Operand source(kDevice, test.shape, mine(parity));
      const Operand out(kDevice, test.shape, kStale);
      Operand in(kind, test.shape, kStale);
      RUNTIME(queue_delay, stream, 2);
      queue_copy(stream, out, source);
      auto requests = post_exchange(out, in, test.comm, stream);
      OK(world_rank() % 2 == parity ? gpuferry_waitall_enqueue(2, requests.data(), stream, MPI_STATUSES_IGNORE)
                                    : gpuferry_waitall(2, requests.data(), MPI_STATUSES_IGNORE));
      RUNTIME(synchronize, stream);
      CHECK(in.error_after(payload(test.shape, theirs(parity))) == "");
    }
  });
}

TEST_CASE("a request may be completed on another stream than it was posted on", "[between-nodes]") {
  const Comm comm = fast_comm();
  const Stream posting;
  const Stream completing;
  const Shape shape = spaced_ints(kMany);
  const Operand source(kDevice, shape, mine());
  const Operand out(kDevice, shape, kStale);
  const Operand in(kDevice, shape, mine(1));
  Operand before(kDevice, shape, mine(1));
  Operand after(kDevice, shape, mine(1));
  RUNTIME(queue_delay, posting, 30);
  queue_copy(posting, out, source);
  queue_copy(posting, before, in);
  for (gpuferry_request& request : post_exchange(out, in, comm, posting))
    OK(gpuferry_wait_enqueue(&request, completing, MPI_STATUS_IGNORE));
  queue_copy(completing, after, in);
  RUNTIME(synchronize, completing);
  CHECK(before.error_if_changed() == "");
  CHECK(after.error_after(payload(shape, theirs())) == "");
}

TEST_CASE("a host that runs far ahead stays within the slab") {
  const Comm comm = fast_comm({{"peer_slab", "2M"}, {"protocol", "peer"}});
  const Stream stream;
  const Shape shape = dense_ints(kMany);
  std::array<Operand, 2> both{Operand(kDevice, shape, mine()), Operand(kDevice, shape, mine())};
  RUNTIME(queue_delay, stream, 50);
  enqueue_exchange(both[0], both[1], comm, stream);
  RUNTIME(synchronize, stream);
  both[1].refill(mine());
  const int64_t slab = counter("slab.device_bytes");
  const int64_t pooled = counter("pool.device_bytes") + counter("pool.pinned_bytes");
  int64_t spills = -counter("spill.messages");
  const int steps = 100 * world_size() + 1;
  RUNTIME(queue_delay, stream, 50);
  for (int step = 0; step < steps; ++step) enqueue_exchange(both[step % 2], both[1 - step % 2], comm, stream);
  RUNTIME(synchronize, stream);
  CHECK(both[steps % 2].error_after(payload(shape, theirs())) == "");
  CHECK(counter("slab.device_bytes") <= slab + (world_size() == 1 ? 2 << 20 : 0));  // a rank alone may have needed none
  spills += counter("spill.messages");
  MPI_Allreduce(MPI_IN_PLACE, &spills, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (spills == 0) CHECK(counter("pool.device_bytes") + counter("pool.pinned_bytes") == pooled);
}

TEST_CASE("a truncated message fails its receive, and nothing else", "[between-nodes]") {
  const ReturningErrors where_mpich_raises_truncation;
  const Comm comm = fast_comm();
  const Stream stream;
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kDevice, dense_ints(kMany / 2), kStale);
  RUNTIME(queue_delay, stream, 5);
  auto requests = post_exchange(out, in, comm, stream);
  MPI_Status statuses[2];
  CHECK_ERROR(IN_STATUS, "truncated", gpuferry_waitall_enqueue(2, requests.data(), stream, statuses));
  CHECK(class_of(statuses[0].MPI_ERROR) == MPI_ERR_TRUNCATE);
  CHECK(statuses[1].MPI_ERROR == MPI_SUCCESS);
  RUNTIME(synchronize, stream);
  CHECK(in.error_if_changed() == "");
}

// A driver holds about a thousand operations of a stream, and then blocks the thread that adds one.
TEST_CASE("a host that fills the driver's queue does not keep the helper from its transfers", "[any-placement]") {
  const Comm comm = fast_comm();
  const Comm node = fast_comm({{"ranks_per_node", "0"}});
  const Stream stream;
  Operand out(kDevice, dense_ints(kFew), mine());
  Operand in(kDevice, dense_ints(kFew), kStale);
  const Operand other(kDevice, dense_ints(kFew), kStale);
  const Buffer term(kDevice, bytes_of(std::vector<int>{world_rank()}));
  const auto enqueue_maximum = [&](MPI_Comm among) {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_iallreduce(MPI_IN_PLACE, term.data(), 1, MPI_INT, MPI_MAX, among, stream, &request));
    OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
  };
  const std::function<void()> steps[] = {[&] { enqueue_exchange(out, in, comm, stream); },
                                         [&] { enqueue_maximum(comm); },
                                         [&] { enqueue_maximum(comm), enqueue_maximum(node); }};
  for (const auto& step : steps) {
    for (const auto& [times, between] : {std::pair{2, 3000}, std::pair{300, 7}}) {
      step();
      RUNTIME(queue_delay, stream, 100);
      for (int time = 0; time < (is_emulated() ? 2 : times); ++time) {
        step();
        for (int each = 0; each < (is_emulated() ? 1 : between + time % 5); ++each) queue_copy(stream, other, in);
      }
      RUNTIME(synchronize, stream);
    }
  }
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
  CHECK(term.read() == bytes_of(std::vector<int>{world_size() - 1}));
}
