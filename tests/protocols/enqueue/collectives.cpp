// Collectives that are completed on a stream, and in graphs.
#include <atomic>
#include <bit>
#include <list>
#include <numeric>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

namespace {

using Ints = std::vector<int>;

Ints input_of(int rank, int round, int count) {
  Ints ints(static_cast<size_t>(count) * static_cast<size_t>(world_size()));
  std::iota(ints.begin(), ints.end(), 1000 * rank + 77 * round);
  return ints;
}

Ints uneven_counts(int count) {
  Ints counts;
  for (int rank = 0; rank < world_size(); ++rank) counts.push_back(count - rank % 2);
  return counts;
}

Ints starts_of_blocks(int count) {
  Ints starts;
  for (int rank = 0; rank < world_size(); ++rank) starts.push_back(rank * count);
  return starts;
}

// Each has buffers of `count` ints for each rank, and the same call of plain MPI's as its reference.
struct Collective {
  const char* name;
  std::function<int(void* in, void* out, int count, MPI_Comm, gpuferry_stream, gpuferry_request*)> post;
  std::function<int(void* in, void* out, int count)> reference;
};

#define COLLECTIVE(name, Name, ...)                                                                                \
  Collective {                                                                                                     \
#name,                                                                                                           \
        []([[maybe_unused]] void* in, void* out, int count, MPI_Comm comm, gpuferry_stream stream, gpuferry_request* request) {       \
          return request != nullptr ? gpuferry_i##name(__VA_ARGS__, comm, stream, request)                           \
                                    : gpuferry_##name(__VA_ARGS__, comm, stream);                                    \
        },                                                                                                           \
        []([[maybe_unused]] void* in, void* out, int count) { return MPI_##Name(__VA_ARGS__, MPI_COMM_WORLD); } \
  }

const std::vector<Collective>& all_collectives() {
  static const std::vector<Collective> all{
      COLLECTIVE(allreduce, Allreduce, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(allreduce, Allreduce, MPI_IN_PLACE, out, count * world_size(), MPI_INT, MPI_SUM),
      COLLECTIVE(reduce, Reduce, in, out, count, MPI_INT, MPI_MAX, world_size() - 1),
      COLLECTIVE(reduce_scatter_block, Reduce_scatter_block, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(scan, Scan, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(exscan, Exscan, in, out, count, MPI_INT, MPI_SUM),
      COLLECTIVE(allgatherv, Allgatherv, in, count - world_rank() % 2, MPI_INT, out, uneven_counts(count).data(),
                 starts_of_blocks(count).data(), MPI_INT),
      COLLECTIVE(allgather, Allgather, MPI_IN_PLACE, 0, MPI_INT, out, count, MPI_INT),
      COLLECTIVE(bcast, Bcast, out, count, MPI_INT, 0),
      COLLECTIVE(gather, Gather, in, count, MPI_INT, out, count, MPI_INT, 0),
      COLLECTIVE(scatter, Scatter, in, count, MPI_INT, out, count, MPI_INT, world_size() - 1),
      COLLECTIVE(allgather, Allgather, in, count, MPI_INT, out, count, MPI_INT),
      COLLECTIVE(alltoall, Alltoall, in, count, MPI_INT, out, count, MPI_INT),
  };
  return all;
}

// The buffers of one collective, which the stream fills before it and saves after it.
class Run {
 public:
  Run(const Collective& collective, int count) : collective_(collective), count_(count) {}

  void fill(gpuferry_stream stream, int round) {
    expected_ = input_of(world_rank(), round + 100, count_);
    Ints input = input_of(world_rank(), round, count_);
    sources_.emplace_back(kDevice, bytes_of(input));
    RUNTIME(queue_copy, stream, in_.data(), sources_.back().data(), in_.size());
    sources_.emplace_back(kDevice, bytes_of(expected_));
    RUNTIME(queue_copy, stream, out_.data(), sources_.back().data(), out_.size());
    collective_.reference(input.data(), expected_.data(), count_);
  }
  void post(MPI_Comm comm, gpuferry_stream stream, gpuferry_request* request) const {
    OK(collective_.post(in_.data(), out_.data(), count_, comm, stream, request));
  }
  void save(gpuferry_stream stream) const {
    RUNTIME(queue_copy, stream, saved_.data(), out_.data(), out_.size());
    RUNTIME(queue_fill, stream, in_.data(), 0xEE, in_.size());
  }
  void enqueue(MPI_Comm comm, gpuferry_stream stream) const {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    post(comm, stream, &request);
    OK(gpuferry_wait_enqueue(&request, stream, MPI_STATUS_IGNORE));
    save(stream);
  }
  bool is_right() const { return saved_.read() == bytes_of(expected_); }

 private:
  size_t size() const { return sizeof(int) * static_cast<size_t>(count_) * static_cast<size_t>(world_size()); }

  const Collective& collective_;
  int count_;
  Buffer in_{kDevice, size()};
  Buffer out_{kDevice, size()};
  Buffer saved_{kDevice, size()};
  std::list<Buffer> sources_;
  Ints expected_;
};

}  // namespace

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
