// Each call to the device fails in turn, on a stream and in a capture: nobody hangs, and wrong data comes with an
// error.
#include "harness/faults.hpp"

#include "protocols/enqueue/common.hpp"
#include "protocols/enqueue/heard.hpp"

using namespace enqueue;

namespace {

using Requests = std::vector<gpuferry_request>;

// One transfer, with new data in each round.
struct Transfer {
  std::function<void(int round)> fill;
  std::function<void(MPI_Comm, gpuferry_stream, Requests&)> post;
  std::function<bool(int round)> is_right;
};

// Its type is new, so that the type's table is made under the fault.
Transfer ring_exchange(int blocks) {
  const Shape shape(blocks, Type::indexed({1, 3, 2}, {9, 0, 4}, MPI_INT));
  const auto out = std::make_shared<Operand>(kDevice, shape, kStale);
  const auto in = std::make_shared<Operand>(kDevice, shape, kStale);
  return {[=](int round) { out->refill(mine(round)), in->refill(kStale); },
          [=](MPI_Comm comm, gpuferry_stream stream, Requests& requests) {
            requests.resize(2);
            with_retry([&] { return gpuferry_irecv(TRIPLE(*in), previous_rank(), 0, comm, stream, &requests[0]); });
            with_retry([&] { return gpuferry_isend(TRIPLE(*out), next_rank(), 0, comm, stream, &requests[1]); });
          },
          [=](int round) { return in->error_after(payload(shape, theirs(round))).empty(); }};
}

Transfer sum_in_place(size_t count) {
  const auto data = std::make_shared<Buffer>(kDevice, count * sizeof(int));
  return {[=](int round) { data->write(bytes_of(std::vector<int>(count, round + world_rank()))); },
          [=](MPI_Comm comm, gpuferry_stream stream, Requests& requests) {
            requests.resize(1);
            with_retry([&] {
              return gpuferry_iallreduce(MPI_IN_PLACE, data->data(), static_cast<MPI_Count>(count), MPI_INT, MPI_SUM,
                                         comm, stream, requests.data());
            });
          },
          [=](int round) {
            const int total = round * world_size() + world_size() * (world_size() - 1) / 2;
            return data->read() == bytes_of(std::vector<int>(count, total));
          }};
}

bool enqueue_transfer(const Transfer& transfer, MPI_Comm comm, gpuferry_stream stream) {
  Requests requests;
  transfer.post(comm, stream, requests);
  return gpuferry_waitall_enqueue(static_cast<int>(requests.size()), requests.data(), stream, MPI_STATUSES_IGNORE) ==
         GPUFERRY_SUCCESS;
}

// For a transfer whose calls have succeeded. The test hangs if its data is wrong and no error ever comes.
bool ends_well(const Transfer& transfer, int round, gpuferry_stream stream, const Heard& heard) {
  RUNTIME(synchronize, stream);
  if (transfer.is_right(round)) return true;
  heard.await("had been completed");
  return false;
}

bool survives_on_stream(const Transfer& transfer, MPI_Comm comm) {
  const Heard heard(comm);
  const Stream stream;
  transfer.fill(1);
  const bool succeeded = enqueue_transfer(transfer, comm, stream) && ends_well(transfer, 1, stream, heard);
  RUNTIME(synchronize, stream);
  meet();
  return succeeded;
}

// A rank that has got a graph launches it, whether the others have one or not.
bool survives_in_graph(const Transfer& transfer, MPI_Comm comm) {
  const Heard heard(comm);
  const Stream stream;
  RUNTIME(begin_capture, stream);
  bool succeeded = enqueue_transfer(transfer, comm, stream);
  if (succeeded) {
    void* graph = nullptr;
    RUNTIME(end_capture, stream, &graph);
    for (int round = 1; round <= 2 && succeeded; ++round) {
      transfer.fill(round);
      RUNTIME(launch_graph, graph, stream);
      succeeded = ends_well(transfer, round, stream, heard);
    }
    RUNTIME(destroy_graph, graph);
  } else {
    CHECK_FALSE(ends_in_graph(stream));
  }
  meet();
  return succeeded;
}

void try_faults(bool (*survives)(const Transfer&, MPI_Comm), const std::function<Transfer()>& make) {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to fail");
  const ReturningErrors late_errors_of_freed_communicators;
  const FaultTrial trial{[&](MPI_Comm comm) { return survives(make(), comm); },
                         [&](MPI_Comm comm) { return survives_on_stream(make(), comm); }};
  trial.run({"fast-peer", true, {{"protocol", "peer"}}});
}

}  // namespace

TEST_CASE("device faults in messages on a stream", "[.faults]") {
  for (const int blocks : {4, 700}) try_faults(survives_on_stream, [&] { return ring_exchange(blocks); });
}

TEST_CASE("device faults in messages in a graph", "[.faults]") {
  try_faults(survives_in_graph, [] { return ring_exchange(700); });
}

// The long vector takes several chunks.
TEST_CASE("device faults in reductions on a stream", "[.faults]") {
  for (const size_t count : {4, kMany}) try_faults(survives_on_stream, [&] { return sum_in_place(count); });
}

TEST_CASE("device faults in reductions in a graph", "[.faults]") {
  for (const size_t count : {4, kMany}) try_faults(survives_in_graph, [&] { return sum_in_place(count); });
}

TEST_CASE("device faults in what the helper thread does across nodes", "[.faults-apart]") {
  for (const auto survives : {survives_on_stream, survives_in_graph}) {
    try_faults(survives, [] { return sum_in_place(4); });
    try_faults(survives, [] { return ring_exchange(700); });
  }
}

TEST_CASE("device faults in two levels on a stream", "[.faults-nodes]") {
  try_faults(survives_on_stream, [] { return sum_in_place(kMany); });
}

// The GPU stays lost, so this needs a job of its own.
TEST_CASE("a GPU that is lost after two levels have been enqueued brings an error to every rank", "[.lost-gpu]") {
  SKIP_UNLESS(is_emulated(), "only the emulated device goes on with its streams after a fault");
  const ReturningErrors late_errors_of_freed_communicators;
  const Comm comm = fast_comm();
  // Nothing can be freed on a lost GPU.
  static const auto& transfer = *new Transfer(sum_in_place(kMany));
  static const auto& stream = *new Stream;
  static const auto& gate = *new Buffer(GPUFERRY_MEMORY_PINNED, Bytes(sizeof(int)));
  REQUIRE(survives_on_stream(transfer, comm));
  const Heard heard(comm);
  int& is_open = *reinterpret_cast<int*>(gate.data());
  RUNTIME(queue_gate, stream, &is_open, INT32_MAX);
  if (world_rank() == 0) RUNTIME(queue_fill, stream, gate.data(), 0, size_t{1} << 30);
  CHECK(enqueue_transfer(transfer, comm, stream));
  meet();
  std::atomic_ref(is_open).store(1);
  heard.await("had been completed");
  meet();
}
