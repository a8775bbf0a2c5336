// What cannot be captured is an error at both ends, and no stream waits for ever.
#include <optional>
#include <thread>

#include "protocols/enqueue/common.hpp"
#include "protocols/enqueue/heard.hpp"

using namespace enqueue;

namespace {

// From rank 0 to rank 1.
int transfer(const Operand& data, MPI_Comm comm, gpuferry_stream stream) {
  if (world_rank() == 0) return gpuferry_send(TRIPLE(data), 1, 7, comm, stream);
  return gpuferry_recv(TRIPLE(data), 0, 7, comm, stream, MPI_STATUS_IGNORE);
}

// The communicator still works.
void check_sound(MPI_Comm comm) {
  meet();
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  pass_on(out, in, comm, kReady, 7);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

}  // namespace

TEST_CASE("a message that is captured at one end only is an error at both", "[between-nodes]") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm();
  const Stream stream;
  for (const int capturing : {0, 1}) {
    for (const int count : {kFew, kMany}) {
      CAPTURE(capturing, count);
      const Heard heard(comm);
      Operand data(kDevice, dense_ints(count), mine());
      if (world_rank() == capturing) RUNTIME(begin_capture, stream);
      const bool learns_late = world_rank() == 0 && capturing == 1;
      if (learns_late) {
        OK(transfer(data, comm, stream));
      } else {
        CHECK_ERROR(UNSUPPORTED, "captured in a graph", transfer(data, comm, stream));
      }
      if (world_rank() == capturing) CHECK_FALSE(ends_in_graph(stream));
      CHECK(data.error_if_changed() == "");
      // Word from another node comes only while transfers are under way.
      for (int all_know = 0; all_know == 0;) {
        check_sound(comm);
        all_know = !learns_late || heard.has("was not captured") ? 1 : 0;
        MPI_Allreduce(MPI_IN_PLACE, &all_know, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
      }
    }
  }
}

TEST_CASE("a message that one end cannot capture is an error at both") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm({{"peer_slab", "2M"}, {"shared_slab", "64K"}});
  const Stream stream;
  struct Trouble {
    int rank;
    gpuferry_memory kind;
    int count;
    const char* word;
  };
  for (const auto& [rank, kind, count, word] : {Trouble{0, kHost, kMany, "pageable"},
                                                {1, kHost, kMany, "pageable"},
                                                {1, kDevice, kFew, "truncated"},
                                                {0, kDevice, 1 << 19, "peer_slab"}}) {
    CAPTURE(rank, word);
    const bool is_at_fault = world_rank() == rank;
    const Operand data(is_at_fault ? kind : kDevice, dense_ints(is_at_fault ? count : std::max(count, kMany)), mine());
    RUNTIME(begin_capture, stream);
    CHECK(transfer(data, comm, stream) != GPUFERRY_SUCCESS);
    const std::string error = gpuferry_last_error();
    CHECK(contains(error, is_at_fault ? word : "captur"));
    CHECK_FALSE(ends_in_graph(stream));
    check_sound(comm);
  }
}

TEST_CASE("a request is completed in the capture that it was posted in, or fails") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Operand out(kDevice, dense_ints(kMany), mine());
  const Operand in(kDevice, out.shape(), kStale);
  auto requests = post_exchange(out, in, comm, kReady);
  RUNTIME(begin_capture, stream);
  CHECK_ERROR(IN_STATUS, "not posted in that capture",
              gpuferry_waitall_enqueue(2, requests.data(), stream, MPI_STATUSES_IGNORE));
  CHECK_FALSE(ends_in_graph(stream));

  RUNTIME(begin_capture, stream);
  requests = post_exchange(out, in, comm, stream);
  MPI_Status statuses[2];
  CHECK_ERROR(IN_STATUS, "captur", gpuferry_waitall(2, requests.data(), statuses));
  CHECK(statuses[0].MPI_ERROR != MPI_SUCCESS);
  CHECK(statuses[1].MPI_ERROR != MPI_SUCCESS);
  gpuferry_request sum = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_iallreduce(out.address(), in.address(), 4, MPI_INT, MPI_SUM, comm, stream, &sum));
  CHECK(gpuferry_wait(&sum, MPI_STATUS_IGNORE) != GPUFERRY_SUCCESS);
  ends_in_graph(stream);
  check_sound(comm);
}

TEST_CASE("a reduction that is captured on some ranks only is an error on all") {
  SKIP_UNLESS(world_size() > 1, "some ranks are not all only among several");
  const Comm comm = fast_comm();
  const Stream stream;
  const Buffer data(kDevice, 16);
  if (world_rank() == 0) RUNTIME(begin_capture, stream);
  CHECK_ERROR(UNSUPPORTED, "some ranks only",
              gpuferry_allreduce(MPI_IN_PLACE, data.data(), 4, MPI_INT, MPI_SUM, comm, stream));
  if (world_rank() == 0) CHECK_FALSE(ends_in_graph(stream));
  OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), 4, MPI_INT, MPI_SUM, comm, stream));
}

TEST_CASE("the same holds for a short non-blocking one, also across nodes", "[between-nodes]") {
  SKIP_UNLESS(world_size() > 1, "some ranks are not all only among several");
  const Comm comm = fast_comm();
  const Heard heard(comm);
  const Stream stream;
  const Buffer data(kDevice, 16);
  for (const bool is_captured_once : {true, false}) {
    const bool captures = is_captured_once && world_rank() == 0;
    if (captures) RUNTIME(begin_capture, stream);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_iallreduce(MPI_IN_PLACE, data.data(), 4, MPI_INT, MPI_SUM, comm, stream, &request));
    const int code = captures ? gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE)
                              : gpuferry_wait(&request, MPI_STATUS_IGNORE);
    CHECK((code != GPUFERRY_SUCCESS) == is_captured_once);
    if (captures) CHECK_FALSE(ends_in_graph(stream));
  }
}

TEST_CASE("a replay whose other end has been destroyed ends, and says so", "[between-nodes]") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Comm comm = fast_comm();
  const Stream stream;
  for (const int left : {0, 1}) {
    const Heard heard(comm);
    const Operand data(kDevice, dense_ints(kMany), mine());
    std::optional<Graph> graph(std::in_place, stream, [&] { OK(transfer(data, comm, stream)); });
    // A sender's first replays still find room.
    while (world_rank() == left && !heard.has("destroyed its graph")) {
      graph->launch(stream);
      RUNTIME(synchronize, stream);
    }
    graph.reset();
    check_sound(comm);
  }
}

TEST_CASE("a replay of a reduction that another rank has destroyed ends, and says so", "[between-nodes]") {
  SKIP_UNLESS(world_size() > 1, "another rank is needed");
  const Comm comm = fast_comm();
  const Heard heard(comm);
  const Stream stream;
  const Buffer data(kDevice, 16);
  {
    const Graph graph(stream,
                      [&] { OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), 4, MPI_INT, MPI_SUM, comm, stream)); });
    if (world_rank() == 0) {
      graph.launch(stream);
      RUNTIME(synchronize, stream);
      heard.await("destroyed its graph");
    }
  }
  check_sound(comm);
}

TEST_CASE("a wait in a graph that lasts is reported once", "[between-nodes]") {
  SKIP_UNLESS(world_size() == 2, "it is written for two ranks");
  const Setting stall("stall_seconds", "1");
  const Comm comm = fast_comm();
  const Stream stream;
  const Operand data(kDevice, dense_ints(kFew), mine());
  const Graph graph(stream, [&] { OK(transfer(data, comm, stream)); });
  const std::string said = standard_error_of([&] {
    if (world_rank() == 1) graph.launch(stream);
    meet();
    if (world_rank() == 0) {
      std::this_thread::sleep_for(std::chrono::seconds(3));
      graph.launch(stream);
    }
    RUNTIME(synchronize, stream);
  });
  CHECK(contains(said, "Pending: receive from 0 tag 7") == (world_rank() == 1));
  CHECK(said.find("in a graph has lasted") == said.rfind("in a graph has lasted"));
}
