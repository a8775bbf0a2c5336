// Collectives in graphs, and the same ones enqueued beside those.
#include <bit>

#include "protocols/enqueue/collective_run.hpp"

using namespace enqueue;

TEST_CASE("a collective is replayed in a graph", "[any-placement]") {
  const Stream stream;
  // The small slab takes a long reduction in several chunks.
  for (const char* slab : {"128M", "3M"}) {
    const Comm comm = fast_comm({{"peer_slab", slab}});
    for (const Collective& collective : all_collectives()) {
      for (const int count : {4, slab[0] == '3' ? 100'001 : 20'001}) {
        INFO(collective.name << " of " << count << " in a slab of " << slab);
        Run run(collective, count);
        const Graph graph(stream, [&] {
          gpuferry_request request = GPUFERRY_REQUEST_NULL;
          run.post(comm, stream, count == 4 ? nullptr : &request);
          OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
          run.save(stream);
        });
        for (int round = 0; round < 3; ++round) {
          RUNTIME(queue_delay, stream, (world_rank() + round) % 2 * 3);
          run.fill(stream, round);
          graph.launch(stream);
          RUNTIME(synchronize, stream);
          CHECK(run.is_right());
        }
      }
    }
  }
}

TEST_CASE("persistent reductions are enqueued and captured in any order", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Buffer data(kDevice, bytes_of(Ints{1, 0, 0, 0, 2, 0, 0, 0}));
  gpuferry_request requests[2];
  for (int each = 0; each < 2; ++each) {
    OK(gpuferry_allreduce_init(MPI_IN_PLACE, data.data() + 16 * each, 1, MPI_INT, MPI_SUM, comm, stream, MPI_INFO_NULL,
                               &requests[world_rank() % 2 == 0 ? each : 1 - each]));
  }
  const auto step = [&] {
    OK(gpuferry_startall(2, requests));
    OK(gpuferry_waitall_enqueue(2, requests, stream, MPI_STATUSES_IGNORE));
  };
  RUNTIME(queue_delay, stream, 20);
  for (int round = 0; round < 3; ++round) step();
  const Graph graph(stream, step);
  for (int round = 0; round < 4; ++round) graph.launch(stream);
  RUNTIME(synchronize, stream);
  int factor = 1;
  for (int round = 0; round < 7; ++round) factor *= world_size();
  CHECK(data.read() == bytes_of(Ints{factor, 0, 0, 0, 2 * factor, 0, 0, 0}));
  for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
}

TEST_CASE("a captured reduction may be completed after a later one, and after a message", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Buffer data(kDevice, bytes_of(Ints{1, 0, 0, 0, 2, 0, 0, 0}));
  Operand out(kDevice, dense_ints(kFew), mine());
  Operand in(kDevice, dense_ints(kFew), kStale);
  const Graph graph(stream, [&] {
    gpuferry_request first = GPUFERRY_REQUEST_NULL;
    auto messages = post_exchange(out, in, comm, stream);
    OK(gpuferry_iallreduce(MPI_IN_PLACE, data.data(), 1, MPI_INT, MPI_SUM, comm, stream, &first));
    if (world_rank() == 0) OK(gpuferry_wait_enqueue(&messages[1], stream, MPI_STATUS_IGNORE));
    OK(gpuferry_allreduce(MPI_IN_PLACE, data.data() + 16, 1, MPI_INT, MPI_SUM, comm, stream));
    OK(gpuferry_waitall_enqueue(2, messages.data(), stream, MPI_STATUSES_IGNORE));
    OK(gpuferry_wait_enqueue(&first, stream, MPI_STATUS_IGNORE));
  });
  graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(data.read() == bytes_of(Ints{world_size(), 0, 0, 0, 2 * world_size(), 0, 0, 0}));
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

TEST_CASE("a short reduction is enqueued and captured at any alignment and length", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  for (const size_t count : {1, 7, 4096, 4097}) {
    for (const size_t skipped : {0, 1, 2}) {
      CAPTURE(count, skipped);
      const auto vector_of = [&](int value) {
        Ints all(count + 3, -1);
        std::fill_n(&all[skipped], count, value);
        return bytes_of(all);
      };
      const Buffer data(kDevice, vector_of(1));
      const auto step = [&] {
        gpuferry_request request = GPUFERRY_REQUEST_NULL;
        OK(gpuferry_iallreduce(MPI_IN_PLACE, data.data() + skipped * sizeof(int), static_cast<MPI_Count>(count),
                               MPI_INT, MPI_SUM, comm, stream, &request));
        OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
      };
      RUNTIME(queue_delay, stream, 5);
      step();
      const Graph graph(stream, step);
      for (int replay = 0; replay < 2; ++replay) graph.launch(stream);
      RUNTIME(synchronize, stream);
      CHECK(data.read() == vector_of(world_size() * world_size() * world_size()));
    }
  }
}

TEST_CASE("long persistent collectives run both by calls and in a graph", "[any-placement]") {
  constexpr size_t kCount = 30'000;
  const Comm comm = fast_comm();
  const Stream stream;
  const auto ranks = static_cast<size_t>(world_size());
  const Buffer sums(kDevice, bytes_of(Ints(kCount, 1)));
  const Buffer gathered(kDevice, bytes_of(Ints(kCount * ranks)));
  gpuferry_request requests[2];
  OK(gpuferry_allreduce_init(MPI_IN_PLACE, sums.data(), kCount, MPI_INT, MPI_SUM, comm, stream, MPI_INFO_NULL,
                             requests));
  OK(gpuferry_gather_init(sums.data(), kCount, MPI_INT, gathered.data(), kCount, MPI_INT, 0, comm, stream,
                          MPI_INFO_NULL, &requests[1]));
  const auto step = [&] {
    for (gpuferry_request& request : requests) {
      OK(gpuferry_start(&request));
      OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
    }
  };
  const Graph graph(stream, step);
  int sum = 1;
  for (int round = 0; round < 4; ++round) {
    round % 2 == 0 ? graph.launch(stream) : step();
    RUNTIME(synchronize, stream);
    sum *= world_size();
    CHECK(sums.read() == bytes_of(Ints(kCount, sum)));
    if (world_rank() == 0) CHECK(gathered.read() == bytes_of(Ints(kCount * ranks, sum)));
  }
  for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
}

// In bfloat16, 256 + 1 is 256.
TEST_CASE("streams and graphs sum 16-bit floats as floats", "[gate][any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  OK(gpuferry_type_bfloat16(&type));
  for (const size_t count : {3, 50'003}) {
    const auto as_bfloat16 = [&](int number) {
      const auto bits = std::bit_cast<uint32_t>(static_cast<float>(number));
      return bytes_of(std::vector<uint16_t>(count, static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16)));
    };
    for (const auto& [call, terms] :
         {std::pair{&gpuferry_iallreduce, world_size()}, std::pair{&gpuferry_iscan, world_rank() + 1}}) {
      Buffer data(kDevice, count * sizeof(uint16_t));
      const auto step = [&, call = call] {
        gpuferry_request request = GPUFERRY_REQUEST_NULL;
        OK(call(MPI_IN_PLACE, data.data(), static_cast<MPI_Count>(count), type, MPI_SUM, comm, stream, &request));
        OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
      };
      const Graph graph(stream, step);
      for (int round = 0; round < 3; ++round) {
        CAPTURE(count, terms, round);
        data.write(as_bfloat16(world_rank() == 0 ? 256 : 1));
        Gate gate;
        if (round == 2) gate.shut(stream);
        round == 0 ? graph.launch(stream) : step();
        meet();
        if (round == 2) CHECK(gate.open());
        RUNTIME(synchronize, stream);
        CHECK(difference(data.read(), as_bfloat16(255 + terms)) == "");
      }
    }
  }
}
