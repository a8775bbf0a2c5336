// The ways that a reduction takes on a fast communicator, and what it promises on each.
#include "reduction.hpp"

using namespace harness;

namespace {

Route small_slabs() { return on_gpus({{"peer_slab", "64K"}, {"shared_slab", "64K"}}); }

}  // namespace

TEST_CASE("every reduction is right at any count, in any form, layout and memory") {
  const Comm comm(on_gpus());
  for (const int count : {0, 3, 2501}) {
    for (const gpuferry_memory memory : {kDevice, kHost, host_on_last_rank()}) check_every_call(comm, count, memory);
  }
  for (const gpuferry_memory memory : memory_kinds())
    Sum{.call = "allreduce", .comm = comm, .count = 99, .memory = memory}.check();
}

TEST_CASE("a vector that the slab cannot hold goes through it in chunks, and takes no other memory", "[many]") {
  settle();
  const int64_t slabs = counter("slab.device_bytes");
  const Comm comm(small_slabs());
  const int64_t pooled = counter("pool.device_bytes") + counter("pool.pinned_bytes");
  CHECK(growth("messages.peer", [&] { check_every_call(comm, 10'007, kDevice); }) == 12);
  CHECK(counter("pool.device_bytes") + counter("pool.pinned_bytes") == pooled);
  CHECK(counter("slab.device_bytes") - slabs <= 2 << 20);  // the least that a slab takes
  CHECK(growth("messages.shared", [&] { check_every_call(comm, 10'007, host_on_last_rank()); }) == 12);
}

TEST_CASE("a long allreduce is combined in shares, which need not be equal") {
  const int count = (world_size() == 2 ? 17 << 18 : 3 << 18) + 5;
  const Comm comm(on_gpus({{"peer_slab", "4M"}}));
  const auto layout = static_cast<Sum::Layout>(2 * world_rank() % 3);
  Sum{.call = "allreduce", .comm = comm, .count = count, .in_place = true, .layout = layout}.check();
}

TEST_CASE("ranks that take turns on one GPU leave a short vector to the CPU", "[.turns]") {
  RUNTIME(take_turns, 1);
  const Comm comm(Route{"turns", true, {}});
  CHECK(growth("messages.shared", [&] { check_every_call(comm, 101, kDevice); }) == 12);
  CHECK(growth("messages.peer", [&] { Sum{"allreduce", comm, 100'000}.check(); }) == 1);
}

TEST_CASE("without slabs on one rank, the CPU combines") {
  for (const char* const shared_slab : {"64K", "0"}) {
    const Comm comm(world_rank() == 0 ? on_gpus({{"peer_slab", "0"}, {"shared_slab", shared_slab}}) : small_slabs());
    CHECK(growth("messages.shared", [&] { check_every_call(comm, 15'001, kDevice); }) == 12);
  }
}

TEST_CASE("where a rank cannot map another's slab, the CPU combines") {
  SKIP_UNLESS(is_emulated() && world_size() > 1, "needs the emulated device, and two ranks");
  const Comm comm(on_gpus({{"peer_slab", "68K"}}));
  // The first call exports this rank's slab, and the second maps another's.
  for (const int64_t nth : {2, -1}) {
    const Failing failing(0, GPUFERRY_TESTING_IPC, nth);
    CHECK(growth("messages.shared", [&] { Sum{"allreduce", comm, 5001, true}.check(); }) == 1);
  }
}

TEST_CASE("a launch that fails is an error on every rank, and the next reduction is right") {
  SKIP_UNLESS(is_emulated(), "needs the emulated device");
  const Comm comm(small_slabs());
  for (const int count : {3000, 50'000}) {
    const Buffer data(kDevice, count * sizeof(int));
    for (const int64_t nth : {1, 2}) {
      const Failing failing(world_size() - 1, GPUFERRY_TESTING_LAUNCH, nth);
      CHECK_ERROR(DEVICE, world_rank() == world_size() - 1 ? "injected" : "failed in the middle",
                  gpuferry_allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, comm, kReady));
    }
    Sum{"allreduce", comm, count}.check();
  }
}

TEST_CASE("a rank that fails before a blocking reduction that is one MPI call leaves no other waiting") {
  SKIP_UNLESS(is_emulated() && world_size() > 1, "needs the emulated device, and several ranks");
  const bool fails = world_rank() == world_size() - 1;
  const gpuferry_stream stream = fails ? gpuferry_stream{Stream()} : kReady;
  MPI_Op keep = MPI_OP_NULL;
  MPI_Op_create([](void*, void*, int*, MPI_Datatype*) {}, 1, &keep);
  const auto check = [&](const Comm& comm, int count, MPI_Op op) {
    const Buffer data(kDevice, filled(count * sizeof(int), 1));
    const auto reduce = [&](gpuferry_stream after) {
      return gpuferry_allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, op, comm, after);
    };
    CHECK_ERROR(DEVICE, fails ? "not a stream" : "failed in the middle", reduce(stream));
    {
      const Failing copy(0, GPUFERRY_TESTING_COPY, 1);
      const Failing launch(0, GPUFERRY_TESTING_LAUNCH, 1);
      CHECK_ERROR(DEVICE, world_rank() == 0 ? "injected" : "failed in the middle", reduce(kReady));
    }
    OK(reduce(kReady));
    CHECK(difference(data.read(), filled(count * sizeof(int), op == keep ? 1 : world_size())) == "");
  };
  check(Comm(on_gpus()), 10, keep);
  check(Comm(on_gpus({{"ranks_per_node", "1"}})), 20'000, MPI_SUM);
  MPI_Op_free(&keep);
}

TEST_CASE("a stream that has failed before a reduction is an error on every rank", "[nodes]") {
  SKIP_UNLESS(is_emulated(), "needs the emulated device");
  constexpr int kCount = 20'000;
  const bool fails = world_rank() == world_size() - 1;
  const char* const words = fails ? "not a stream" : "failed in the middle";
  const Stream sound;
  const gpuferry_stream stream = fails ? gpuferry_stream{Stream()} : gpuferry_stream{sound};
  for (const bool has_nodes : {false, true}) {
    if (has_nodes && world_size() != 4) break;
    const Comm comm(on_gpus({{"ranks_per_node", has_nodes ? "2" : "0"}}));
    for (const gpuferry_memory memory : {kDevice, kHost}) {
      const Buffer data(memory, filled(kCount * sizeof(int), 1));
      CHECK_ERROR(DEVICE, words, gpuferry_allreduce(MPI_IN_PLACE, data.data(), kCount, MPI_INT, MPI_SUM, comm, stream));
      if (has_nodes && !has_threads()) continue;
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_iscan(MPI_IN_PLACE, data.data(), kCount, MPI_INT, MPI_SUM, comm, stream, &request));
      CHECK_ERROR(DEVICE, words, gpuferry_wait(&request, MPI_STATUS_IGNORE));
      OK(gpuferry_exscan_init(MPI_IN_PLACE, data.data(), kCount, MPI_INT, MPI_SUM, comm, stream, MPI_INFO_NULL,
                              &request));
      OK(gpuferry_start(&request));
      CHECK_ERROR(DEVICE, words, gpuferry_wait(&request, MPI_STATUS_IGNORE));
      OK(gpuferry_request_free(&request));
      CHECK(difference(data.read(), filled(kCount * sizeof(int), 1)) == "");
    }
    Sum{"allreduce", comm, kCount}.check();
  }
}

TEST_CASE("counts that differ between ranks are an error on every rank") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  const Comm comm(on_gpus());
  const Buffer data(kDevice, 2 * sizeof(int));
  CHECK_ERROR(ARGUMENT, "bytes, but rank",
              gpuferry_allreduce(MPI_IN_PLACE, data.data(), world_rank() == 0 ? 1 : 2, MPI_INT, MPI_SUM, comm, kReady));
  Sum{"allreduce", comm, 2}.check();
}

TEST_CASE("a non-blocking reduction returns before its stream is done, and ends while its rank is in plain MPI") {
  constexpr int kBytes = 100'000;
  const Stream stream;
  const Comm comm(small_slabs());
  const Buffer data(kDevice, filled(kBytes, 0));
  for (int round = 0; round < 2; ++round) {
    Gate gate;
    gate.shut(stream);
    RUNTIME(queue_fill, stream, data.data(), 1 + round, kBytes);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_iallreduce(MPI_IN_PLACE, data.data(), kBytes, MPI_UINT8_T, MPI_SUM, comm, stream, &request));
    CHECK(gate.open());
    if (world_rank() == 0) MPI_Barrier(MPI_COMM_WORLD);
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    if (world_rank() != 0) MPI_Barrier(MPI_COMM_WORLD);
    CHECK(difference(data.read(), filled(kBytes, (1 + round) * world_size())) == "");
  }
}

TEST_CASE("a rank that waits in a reduction keeps its plain MPI messages moving") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  const Comm comm(on_gpus());
  const Type spaced = Type::vector(1 << 18, 1, 2, MPI_INT);
  std::vector<int> numbers(1 << 19, world_rank());
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank() == 0) MPI_Isend(numbers.data(), 1, spaced, 1, 0, MPI_COMM_WORLD, &request);
  if (world_rank() == 1) MPI_Recv(numbers.data(), 1, spaced, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  Sum{"allreduce", comm, 2}.check();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  CHECK(numbers[1 << 18] == (world_rank() == 1 ? 0 : world_rank()));
}
