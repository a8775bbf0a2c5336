// Collectives that are completed on a stream, outside a graph.
#include <atomic>

#include "protocols/enqueue/collective_run.hpp"

using namespace enqueue;

TEST_CASE("a collective is completed on a stream, on all ranks or on some", "[any-placement]") {
  const Stream stream;
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const Collective& collective : all_collectives()) {
      for (const int count : {4, 20'001}) {
        INFO(collective.name << " of " << count);
        Run run(collective, count);
        for (const int waits_on_host : {-1, 0}) {
          RUNTIME(queue_delay, stream, 2 * world_rank());
          run.fill(stream, waits_on_host);
          gpuferry_request request = GPUFERRY_REQUEST_NULL;
          run.post(comm, stream, &request);
          OK(world_rank() == waits_on_host ? gpuferry_wait(&request, MPI_STATUS_IGNORE)
                                           : gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
          run.save(stream);
          RUNTIME(synchronize, stream);
          CHECK(run.is_right());
        }
      }
    }
  });
}

// The first round loads the kernels, and tells a communicator over a GPU-aware MPI that streams complete its requests.
TEST_CASE("a collective is enqueued while no rank's stream moves", "[gate][any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  for (const Collective& collective : all_collectives()) {
    for (const int count : {1001, 20'001}) {
      INFO(collective.name << " of " << count);
      Run run(collective, count);
      for (const bool is_shut : {false, true}) {
        Gate gate;
        run.fill(stream, is_shut ? 1 : 0);
        if (is_shut) gate.shut(stream);
        run.enqueue(comm, stream);
        meet();
        if (is_shut) CHECK(gate.open());
        RUNTIME(synchronize, stream);
        CHECK(run.is_right());
      }
    }
  }
}

TEST_CASE("collectives of all kinds follow each other on a stream that stands still", "[gate][any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  std::list<Run> runs;
  for (const Collective& collective : all_collectives()) {
    for (const int count : {20'001, 3}) runs.emplace_back(collective, count);
  }
  for (const bool is_shut : {false, true}) {
    Gate gate;
    for (Run& run : runs) run.fill(stream, is_shut ? 1 : 0);
    if (is_shut) gate.shut(stream);
    for (const Run& run : runs) run.enqueue(comm, stream);
    meet();
    if (is_shut) CHECK(gate.open());
    RUNTIME(synchronize, stream);
    for (const Run& run : runs) CHECK(run.is_right());
  }
}

TEST_CASE("a reduction within a node is enqueued behind one across nodes", "[gate][any-placement]") {
  const Comm all = fast_comm();
  const Comm near = fast_comm({{"ranks_per_node", "0"}});
  const Stream stream;
  for (const bool is_shut : {false, true}) {
    Run first(all_collectives()[0], 4);
    Run second(all_collectives()[0], 20'001);
    first.fill(stream, 0);
    second.fill(stream, 1);
    Gate gate;
    if (is_shut) gate.shut(stream);
    first.enqueue(all, stream);
    second.enqueue(near, stream);
    meet();
    if (is_shut) CHECK(gate.open());
    RUNTIME(synchronize, stream);
    CHECK(first.is_right());
    CHECK(second.is_right());
  }
}

// A driver whose queue is full blocks until the stream moves, and that needs the helper thread.
TEST_CASE("reductions within and across nodes go on while the host fills the driver's queue", "[any-placement]") {
  constexpr int kRounds = 40;
  const Comm all = fast_comm();
  const Comm near = fast_comm({{"ranks_per_node", "0"}});
  const Stream stream;
  const Buffer scratch(kDevice, 16);
  std::list<Run> runs;
  for (int round = 0; round < kRounds; ++round)
    runs.emplace_back(all_collectives()[0], round % 4 < 2 ? 4 : 20'001).fill(stream, round);
  for (int round = 0; const Run& run : runs) {
    RUNTIME(queue_delay, stream, 2);
    run.enqueue(round % 2 == 0 ? all : near, stream);
    for (int filler = 0; filler < 100 + round; ++filler) RUNTIME(queue_fill, stream, scratch.data(), 0, scratch.size());
    ++round;
  }
  RUNTIME(synchronize, stream);
  for (const Run& run : runs) CHECK(run.is_right());
}

TEST_CASE("a long collective on a stream outlives its communicator and its datatype", "[gate][any-placement]") {
  constexpr int kCount = 40'000;
  const Stream stream;
  for (const bool is_shut : {false, true}) {
    const Buffer data(kDevice, bytes_of(Ints(2 * kCount, world_rank() + 1)));
    std::optional<Comm> comm(std::in_place, Route{"fast", true, {}});
    const MPI_Count extent = kCount;
    const MPI_Aint stride = 2 * sizeof(int);
    MPI_Datatype view = MPI_DATATYPE_NULL;
    OK(gpuferry_type_strided(1, &extent, &stride, MPI_INT, &view));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_allreduce_init(MPI_IN_PLACE, data.data(), 1, view, MPI_SUM, *comm, stream, MPI_INFO_NULL, &request));
    MPI_Type_free(&view);
    Gate gate;
    for (int round = 0; round < 3; ++round) {
      if (is_shut && round == 1) gate.shut(stream);
      OK(gpuferry_start(&request));
      OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
    }
    meet();
    if (is_shut) CHECK(gate.open());
    OK(gpuferry_request_free(&request));
    comm.reset();
    RUNTIME(synchronize, stream);
    Ints expected(2 * kCount, world_rank() + 1);
    for (size_t index = 0; index < expected.size(); index += 2)
      expected[index] = world_size() * (world_size() + 1) / 2 * world_size() * world_size();
    CHECK(difference(data.read(), bytes_of(expected)) == "");
  }
}

TEST_CASE("pageable terms may be overwritten once the call that enqueues has returned", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Buffer sum(kDevice, bytes_of(Ints{0}));
  int term = 1;
  RUNTIME(queue_delay, stream, 20);
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_iallreduce(&term, sum.data(), 1, MPI_INT, MPI_SUM, comm, stream, &request));
  OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
  std::atomic_ref(term).store(1000);
  RUNTIME(synchronize, stream);
  CHECK(sum.read() == bytes_of(Ints{world_size()}));
}
