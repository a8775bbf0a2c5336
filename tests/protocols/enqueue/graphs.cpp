// Messages in graphs.
#include <deque>
#include <optional>
#include <thread>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

namespace {

// Launches `graph`, which passes `out` on to `in`, with new data each time.
void check_replays(const Graph& graph, gpuferry_stream stream, Operand& out, Operand& in, int first_round = 0) {
  for (int round = first_round; round < first_round + 3; ++round) {
    out.refill(mine(round));
    graph.launch(stream);
    RUNTIME(synchronize, stream);
    CHECK(in.error_after(payload(in.shape(), theirs(round))) == "");
  }
}

}  // namespace

TEST_CASE("each replay moves the data of that time", "[any-placement]") {
  const Stream stream;
  for (const char* protocol : {"auto", "shared"}) {
    const Comm comm = fast_comm({{"protocol", protocol}});
    for (const gpuferry_memory kind : {kDevice, GPUFERRY_MEMORY_PINNED}) {
      for (const Shape& shape : {dense_ints(kFew), spaced_ints(kMany)}) {
        INFO(protocol << ", " << name_of(kind) << ", " << shape.text());
        Operand out(kind, shape, kStale);
        Operand in(kind, shape, mine(9));
        const Graph graph(stream, [&] { enqueue_exchange(out, in, comm, stream); });
        CHECK(in.error_if_changed() == "");
        check_replays(graph, stream, out, in);
      }
    }
  }
}

TEST_CASE("every way to post a message can be captured", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Stream side;
  const Shape shape = spaced_ints(kMany);
  Operand out(kDevice, shape, kStale);
  Operand in(kDevice, shape, kStale);
  gpuferry_request requests[2];
  MPI_Status status;
  const auto irecv = [&](gpuferry_stream on) {
    OK(gpuferry_irecv(TRIPLE(in), MPI_ANY_SOURCE, MPI_ANY_TAG, comm, on, requests));
  };
  const std::function<void()> ways[] = {
      [&] {
        OK(gpuferry_sendrecv(TRIPLE(out), next_rank(), 3, TRIPLE(in), previous_rank(), 3, comm, stream, &status));
      },
      [&] {
        irecv(stream);
        OK(gpuferry_send(TRIPLE(out), next_rank(), 3, comm, stream));
        OK(gpuferry_wait_enqueue(requests, stream, &status));
      },
      [&] {  // the receive goes into the graph first, and the send must come before it
        OK(gpuferry_issend(TRIPLE(out), next_rank(), 3, comm, stream, &requests[1]));
        OK(gpuferry_recv(TRIPLE(in), previous_rank(), 3, comm, stream, &status));
        OK(gpuferry_wait_enqueue(&requests[1], stream, MPI_STATUS_IGNORE));
      },
      [&] {
        RUNTIME(follow, side, stream);
        irecv(side);
        OK(gpuferry_ibsend(TRIPLE(out), next_rank(), 3, comm, side, &requests[1]));
        OK(gpuferry_wait_enqueue(&requests[1], stream, MPI_STATUS_IGNORE));
        OK(gpuferry_wait_enqueue(requests, stream, &status));
      },
      [&] {
        OK(gpuferry_recv_init(TRIPLE(in), previous_rank(), 3, comm, stream, &requests[0]));
        OK(gpuferry_send_init(TRIPLE(out), next_rank(), 3, comm, stream, &requests[1]));
        MPI_Status both[2];
        OK(gpuferry_startall(2, requests));
        OK(gpuferry_waitall_enqueue(2, requests, stream, both));
        status = both[0];
        for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
      },
  };
  for (size_t way = 0; way < std::size(ways); ++way) {
    CAPTURE(way);
    const Graph graph(stream, ways[way]);
    CHECK(status.MPI_SOURCE == previous_rank());
    CHECK(status.MPI_TAG == 3);
    CHECK(count_in(status, MPI_INT) == kMany);
    check_replays(graph, stream, out, in, 3 * static_cast<int>(way));
  }
  const Graph with_nothing(stream, [&] {
    irecv(stream);
    OK(gpuferry_sendrecv(TRIPLE(out), next_rank(), 3, TRIPLE(in), MPI_PROC_NULL, 3, comm, stream, &status));
    OK(gpuferry_sendrecv(nullptr, 0, MPI_INT, next_rank(), 1, nullptr, 0, MPI_INT, previous_rank(), 1, comm, stream,
                         MPI_STATUS_IGNORE));
    OK(gpuferry_wait_enqueue(requests, stream, MPI_STATUS_IGNORE));
  });
  check_replays(with_nothing, stream, out, in, 30);
}

TEST_CASE("replays need no host, and a rank may be many ahead", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Shape shape = spaced_ints(kMany);
  Operand data(kDevice, shape, mine());
  const Graph graph(stream, [&] {
    OK(gpuferry_sendrecv_replace(TRIPLE(data), next_rank(), 0, previous_rank(), 0, comm, stream, MPI_STATUS_IGNORE));
  });
  const int64_t launches = counter("launches");
  RUNTIME(queue_delay, stream, 20 * world_rank());
  for (int replay = 0; replay < 10 * world_size() + 1; ++replay) graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(data.error_after(payload(shape, theirs())) == "");
  CHECK(counter("launches") == launches);
}

TEST_CASE("a sender's replay does not overwrite what its receiver has yet to read", "[any-placement]") {
  SKIP_UNLESS(world_size() > 1, "a sender that is ahead needs two ranks");
  const Comm comm = fast_comm();
  const Stream stream;
  const Shape shape = dense_ints(kMany);
  const Operand data(kDevice, shape, kStale);
  const Graph graph(stream, [&] {
    if (world_rank() == 0) OK(gpuferry_send(TRIPLE(data), 1, 0, comm, stream));
    if (world_rank() == 1) OK(gpuferry_recv(TRIPLE(data), 0, 0, comm, stream, MPI_STATUS_IGNORE));
  });
  std::deque<Operand> rounds;
  for (int round = 0; round < 4; ++round) rounds.emplace_back(kDevice, shape, world_rank() == 0 ? mine(round) : kStale);
  if (world_rank() == 1) RUNTIME(queue_delay, stream, 50);
  for (const Operand& round : rounds) {
    if (world_rank() == 0) queue_copy(stream, data, round);
    graph.launch(stream);
    if (world_rank() == 1) queue_copy(stream, round, data);
  }
  RUNTIME(synchronize, stream);
  for (int round = 0; round < 4; ++round)
    CHECK(rounds[round].error_after(world_rank() == 1 ? payload(shape, seed_of(0, round)) : Bytes{}) == "");
}

TEST_CASE("several graphs and plain transfers share a communicator and a tag", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Shape shape = spaced_ints(kMany);
  std::deque<Operand> data;
  for (int each = 0; each < 6; ++each) data.emplace_back(kDevice, shape, kStale);
  const Graph first(stream, [&] { enqueue_exchange(data[0], data[1], comm, stream); });
  const Graph second(stream, [&] { enqueue_exchange(data[2], data[3], comm, stream); });
  for (int round = 0; round < 20; round += 10) {
    check_replays(second, stream, data[2], data[3], round);
    data[4].refill(mine(round + 3));
    pass_on(data[4], data[5], comm);
    CHECK(data[5].error_after(payload(shape, theirs(round + 3))) == "");
    check_replays(first, stream, data[0], data[1], round + 4);
  }
}

TEST_CASE("a graph outlives its communicator and its datatype", "[any-placement]") {
  const Stream stream;
  const Shape shape = spaced_ints(kMany);
  Operand out(kDevice, shape, kStale);
  Operand in(kDevice, shape, kStale);
  std::optional<Graph> graph;
  {
    const Comm comm = fast_comm({{"peer_slab", "6M"}});
    graph.emplace(stream, [&] { enqueue_exchange(out, in, comm, stream); });
  }
  OK(gpuferry_trim());
  check_replays(*graph, stream, out, in);
}

TEST_CASE("a graph that is destroyed gives its room back", "[any-placement]") {
  const Comm comm = fast_comm({{"peer_slab", "2M"}, {"shared_slab", "0"}});
  const Stream stream;
  const Shape shape = dense_ints(100'000);  // two fit
  Operand out(kDevice, shape, kStale);
  Operand in(kDevice, shape, kStale);
  for (int round = 0; round < 18; round += 3) {
    const Graph graph(stream, [&] { enqueue_exchange(out, in, comm, stream); });
    check_replays(graph, stream, out, in, round);
    meet();
  }
}

TEST_CASE("a captured send returns while its receiver is blocked elsewhere", "[any-placement]") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm();
  const Stream stream;
  Operand data(kDevice, spaced_ints(kMany), kStale);
  const Graph graph(stream, [&] {
    gpuferry_request request = nullptr;
    OK(world_rank() == 0 ? gpuferry_send(TRIPLE(data), 1, 0, comm, stream)
                         : gpuferry_irecv(TRIPLE(data), 0, 0, comm, stream, &request));
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank() == 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(200));  // the sender's graph may be gone
    OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
  });
  if (world_rank() == 0) data.refill(mine());
  graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK((world_rank() == 0 ? data.error_if_changed() : data.error_after(payload(data.shape(), theirs()))) == "");
}

TEST_CASE("a rank whose replay waits still receives after its peer has taken memory back") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm({{"zero_copy", "1"}});
  const Stream stream;
  const Stream side;
  const Shape shape = dense_ints(kMany);
  Operand out(kDevice, shape, mine());
  Operand in(kDevice, shape, kStale);
  Operand lent(kDevice, shape, mine(1));
  const auto pass_lent = [&] {
    OK(world_rank() == 1 ? gpuferry_send(TRIPLE(lent), 0, 1, comm, side)
                         : gpuferry_recv(TRIPLE(lent), 1, 1, comm, side, MPI_STATUS_IGNORE));
    meet();
  };
  pass_lent();
  const Graph graph(stream, [&] { enqueue_exchange(out, in, comm, stream); });
  if (world_rank() == 0) graph.launch(stream);
  meet();
  if (world_rank() == 1) OK(gpuferry_trim());
  pass_lent();
  if (world_rank() == 1) graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(in.error_after(payload(shape, theirs())) == "");
  if (world_rank() == 0) CHECK(lent.error_after(payload(shape, theirs(1))) == "");
}

TEST_CASE("a send that was posted before a replay arrives while that waits") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm();
  const Stream stream;
  const Shape shape = spaced_ints(kMany);
  Operand out(kDevice, shape, mine());
  Operand in(kDevice, shape, kStale);
  Operand saved(kDevice, shape, kStale);
  Operand plain(kDevice, shape, mine(1));
  pass_on(out, in, comm);
  const Graph graph(stream, [&] {
    enqueue_exchange(out, in, comm, stream);
    queue_copy(stream, saved, in);
  });
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  if (world_rank() == 0) OK(gpuferry_isend(TRIPLE(plain), 1, 1, comm, stream, &request));
  if (world_rank() == 1) meet();
  if (world_rank() == 1) OK(gpuferry_recv(TRIPLE(plain), 0, 1, comm, stream, MPI_STATUS_IGNORE));
  for (int replay = 0; replay < 3; ++replay) graph.launch(stream);
  if (world_rank() == 0) meet();
  OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
  RUNTIME(synchronize, stream);
  CHECK(in.error_after(payload(shape, theirs())) == "");
  if (world_rank() == 1) CHECK(plain.error_after(payload(shape, theirs(1))) == "");
}
