// Long collectives across nodes. Non-blocking and persistent ones go in two levels only under MPI_THREAD_MULTIPLE.
#include "reduction.hpp"

using namespace harness;

namespace {

constexpr int kLong = 20'000;  // ints, which is long enough for two levels
constexpr int kLongBytes = kLong * sizeof(int);

Route nodes_of(int ranks) { return on_gpus({{"ranks_per_node", std::to_string(ranks)}}); }

bool has_equal_nodes() { return world_size() >= 4 && world_size() % 2 == 0; }

// The bytes of device memory that MPI is given while `action` runs.
int64_t given_to_mpi(const std::function<void()>& action) {
  int64_t direct = 0;
  const int64_t staged = growth("bytes.staged", [&] { direct = growth("bytes.direct", action); });
  return staged + direct;
}

// The same for all ranks together.
int64_t crossing(const std::function<void()>& action) {
  int64_t bytes = given_to_mpi(action);
  MPI_Allreduce(MPI_IN_PLACE, &bytes, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
  return bytes;
}

// One collective of each kind that has two levels, each on a buffer of its own, in place.
class SeveralCalls {
 public:
  static constexpr int kCalls = 5;

  SeveralCalls() {
    for (int call = 0; call < kCalls; ++call) buffers_.emplace_back(kDevice, kLongBytes * world_size());
  }

  void fill(int round) {
    round_ = round;
    for (int call = 0; call < kCalls; ++call)
      buffers_[call].write(blocks([&](int) { return term(call, world_rank()); }));
  }

#define POST(name, call, ...)                                                                          \
  OK(is_persistent ? gpuferry_##name##_init(__VA_ARGS__, comm, stream, MPI_INFO_NULL, &requests[call]) \
                   : gpuferry_i##name(__VA_ARGS__, comm, stream, &requests[call]))

  void post(MPI_Comm comm, bool is_persistent, gpuferry_stream stream = kReady) {
    POST(allreduce, 0, MPI_IN_PLACE, buffers_[0].data(), kLong, MPI_INT, MPI_SUM);
    POST(bcast, 1, buffers_[1].data(), kLong, MPI_INT, world_size() - 1);
    POST(allreduce, 2, MPI_IN_PLACE, buffers_[2].data(), kLong, MPI_INT, MPI_SUM);
    POST(allgather, 3, MPI_IN_PLACE, 0, MPI_INT, buffers_[3].data(), kLong, MPI_INT);
    POST(scan, 4, MPI_IN_PLACE, buffers_[4].data(), kLong, MPI_INT, MPI_SUM);
  }

  void wait() { OK(gpuferry_waitall(kCalls, requests.data(), MPI_STATUSES_IGNORE)); }

  void check() const {
    const auto sum = [&](int call, int ranks) { return ranks * term(call, 0) + ranks * (ranks - 1) / 2; };
    const std::array firsts{sum(0, world_size()), term(1, world_size() - 1), sum(2, world_size()), term(3, 0),
                            sum(4, world_rank() + 1)};
    for (int call = 0; call < kCalls; ++call) {
      INFO("call " << call << " of round " << round_);
      const auto expected = [&](int block) {
        return block == 0 ? firsts[call] : term(call, call == 3 ? block : world_rank());
      };
      CHECK(difference(buffers_[call].read(), blocks(expected)) == "");
    }
  }

  std::array<gpuferry_request, kCalls> requests{};

 private:
  int term(int call, int rank) const { return 1000 * call + 100 * round_ + rank; }

  static Bytes blocks(const std::function<int(int)>& value_of) {
    std::vector<int> values;
    for (int block = 0; block < world_size(); ++block) values.insert(values.end(), kLong, value_of(block));
    return bytes_of(values);
  }

  std::vector<Buffer> buffers_;
  int round_ = 0;
};

// Runs `wait` on one rank at a time, while all others are blocked in plain MPI until that rank has finished.
void wait_in_turn(int first, const std::function<void()>& wait) {
  for (int turn = 0; turn < world_size(); ++turn) {
    if (world_rank() == (first + turn) % world_size()) wait();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

}  // namespace

TEST_CASE("across nodes every long reduction is right, in any form, layout and memory", "[many][nodes]") {
  SKIP_UNLESS(world_size() > 2, "needs three ranks");
  for (const int node_size : {2, world_size() / 2}) {
    const Comm comm(nodes_of(node_size));
    check_every_call(comm, 16'411, node_size == 2 ? kDevice : host_on_last_rank());
    if (world_size() == 4) check_every_call(comm, 16'411, world_rank() < 2 ? kHost : host_on_last_rank());
    if (world_size() < 6) break;
  }
}

TEST_CASE("the same holds with one rank on each node", "[nodes]") {
  SKIP_UNLESS(world_size() == 4, "needs four ranks");
  const Comm comm(nodes_of(1));
  for (const gpuferry_memory memory : {kDevice, host_on_last_rank()}) check_every_call(comm, 16'411, memory);
}

TEST_CASE("each byte crosses once for each node, unless the nodes differ in size", "[many][nodes]") {
  SKIP_UNLESS(world_size() > 2, "needs three ranks");
  const Comm comm(nodes_of(2));
  for (const Sum::Form form : {Sum::Form::blocking, Sum::Form::immediate, Sum::Form::persistent}) {
    const bool has_levels = has_equal_nodes() && (form == Sum::Form::blocking || has_threads());
    for (const char* const call : {"allreduce", "reduce", "scan", "exscan"}) {
      INFO(call << ", form " << static_cast<int>(form));
      const int64_t bytes = crossing([&] { Sum{call, comm, kLong, true, form}.check(); });
      CHECK(bytes == int64_t{kLongBytes} * (has_levels ? world_size() / 2 : world_size()));
    }
  }
}

TEST_CASE("several collectives may be under way across nodes, and end while ranks are in plain MPI", "[nodes]") {
  SKIP_UNLESS(has_equal_nodes() && has_threads(), "needs an even number of ranks from four, and TEST_THREADS=1");
  const Comm comm(nodes_of(2));
  const Stream stream;
  SeveralCalls calls;
  for (int round = 0; round < 2; ++round) {
    calls.fill(round);
    Gate gate;
    if (round == 1) gate.shut(stream);
    calls.post(comm, false, stream);
    if (round == 1) CHECK(gate.open());
    // Each node has one vector of each call, and of the allgather all blocks.
    const int64_t bytes = crossing([&] { wait_in_turn(3 * round, [&] { calls.wait(); }); });
    CHECK(bytes == int64_t{kLongBytes} * world_size() / 2 * (4 + world_size()));
    calls.check();
  }
  calls.fill(2);
  calls.post(comm, false);
  Sum{"allreduce", comm, kLong}.check();
  calls.wait();
  calls.check();
}

TEST_CASE("ranks may start persistent collectives across nodes in different orders", "[nodes]") {
  SKIP_UNLESS(has_equal_nodes(), "needs an even number of ranks from four");
  SeveralCalls calls;
  calls.post(Comm(nodes_of(2)), true);
  for (int round = 0; round < 2; ++round) {
    calls.fill(round);
    auto order = calls.requests;
    std::ranges::rotate(order, order.begin() + (world_rank() + round) % SeveralCalls::kCalls);
    for (gpuferry_request& request : order) OK(gpuferry_start(&request));
    has_threads() ? wait_in_turn(round, [&] { calls.wait(); }) : calls.wait();
    calls.check();
  }
  for (gpuferry_request& request : calls.requests) OK(gpuferry_request_free(&request));
}

TEST_CASE("nodes whose ranks alternate have two levels, except in a scan", "[.two-hosts]") {
  const int rank = world_rank() % 2 * 2 + world_rank() / 2;
  OwnedComm alternating;
  MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &alternating.handle);
  const Comm comm(on_gpus({{"backend", "staged"}}), alternating);
  const Buffer own(kDevice, filled(kLongBytes, rank + 1));
  const Buffer one(kDevice, filled(kLongBytes, 0));
  const Buffer all(kDevice, 4 * size_t{kLongBytes});

  CHECK(crossing([&] { OK(gpuferry_reduce(own.data(), one.data(), kLong, MPI_INT, MPI_SUM, 1, comm, kReady)); }) ==
        2 * kLongBytes);
  CHECK(difference(one.read(), filled(kLongBytes, rank == 1 ? 10 : 0)) == "");
  CHECK(crossing([&] { OK(gpuferry_bcast(one.data(), kLong, MPI_INT, 1, comm, kReady)); }) == 2 * kLongBytes);
  CHECK(difference(one.read(), filled(kLongBytes, 10)) == "");
  CHECK(crossing([&] {
          OK(gpuferry_allgather(own.data(), kLong, MPI_INT, all.data(), kLong, MPI_INT, comm, kReady));
        }) == 2 * 4 * kLongBytes);
  CHECK(difference(all.read(), listed<uint8_t>(4 * kLongBytes, [](int index) { return index / kLongBytes + 1; })) ==
        "");
  CHECK(crossing([&] { OK(gpuferry_scan(MPI_IN_PLACE, own.data(), kLong, MPI_INT, MPI_SUM, comm, kReady)); }) ==
        4 * kLongBytes);
  CHECK(difference(own.read(), filled(kLongBytes, (rank + 1) * (rank + 2) / 2)) == "");
}

TEST_CASE("a copy or a launch that fails at any step in two levels leaves no rank waiting or wrong", "[nodes]") {
  SKIP_UNLESS(is_emulated() && world_size() == 4, "needs four ranks on the emulated device");
  const Comm comm(nodes_of(2));
  Buffer data(kDevice, kLongBytes);
  for (const bool is_scan : {false, true}) {
    for (const gpuferry_testing_call kind : {GPUFERRY_TESTING_LAUNCH, GPUFERRY_TESTING_COPY}) {
      for (int nth = 1; nth <= (kind == GPUFERRY_TESTING_COPY ? 2 : is_scan ? 9 : 4); ++nth) {
        INFO((is_scan ? "scan" : "allreduce") << ", call " << nth << " of kind " << kind);
        data.write(filled(kLongBytes, 1));
        int code = GPUFERRY_SUCCESS;
        {
          const Failing failing(2, kind, nth);
          code = (is_scan ? gpuferry_scan : gpuferry_allreduce)(MPI_IN_PLACE, data.data(), kLong, MPI_INT, MPI_SUM,
                                                                comm, kReady);
        }
        if (code == GPUFERRY_SUCCESS) {
          CHECK(difference(data.read(), filled(kLongBytes, is_scan ? world_rank() + 1 : 4)) == "");
        } else {
          CHECK_ERROR(DEVICE, world_rank() == 2 ? "injected" : "failed in the middle", code);
        }
        if (nth == 1 && kind == GPUFERRY_TESTING_LAUNCH) CHECK(code == GPUFERRY_ERROR_DEVICE);
      }
    }
  }
  Sum{"scan", comm, kLong}.check();
}

TEST_CASE("two levels work where one rank is short of GPU memory", "[nodes]") {
  SKIP_UNLESS(is_emulated() && world_size() == 4, "needs four ranks on the emulated device");
  constexpr int kBlock = 1 << 20;
  const Comm comm(on_gpus({{"ranks_per_node", "2"}, {"backend", "staged"}}));
  const Buffer own(kDevice, filled(kBlock, world_rank() + 1));
  const Buffer all(kDevice, filled(4 * kBlock, 0));
  const Buffer sums(kDevice, filled(kBlock, 0));
  OK(gpuferry_trim());
  if (world_rank() == 2) RUNTIME(limit_allocations, kBlock);
  const int gathered = gpuferry_allgather(own.data(), kBlock, MPI_BYTE, all.data(), kBlock, MPI_BYTE, comm, kReady);
  const int scanned = gpuferry_scan(own.data(), sums.data(), kBlock / 8, MPI_INT64_T, MPI_SUM, comm, kReady);
  RUNTIME(limit_allocations, SIZE_MAX);
  OK(gathered);
  OK(scanned);
  CHECK(difference(all.read(), listed<uint8_t>(4 * kBlock, [](int index) { return index / kBlock + 1; })) == "");
  CHECK(difference(sums.read(), filled(kBlock, (world_rank() + 1) * (world_rank() + 2) / 2)) == "");
}

TEST_CASE("a collective across nodes may be longer than it takes at once") {
  SKIP_UNLESS(world_size() == 4 && option("TEST_FULL", 0) != 0, "needs four ranks and TEST_FULL=1");
  if (has_threads()) {
    const Comm flat(nodes_of(1));
    Sum{"exscan", flat, (9 << 20) + 1, false, Sum::Form::immediate}.check();
    Sum{"reduce_scatter", flat, 3 << 20, true, Sum::Form::immediate}.check();
  }
  const Comm comm(on_gpus({{"ranks_per_node", "2"}, {"backend", "staged"}}));
  for (const char* const call : {"allreduce", "exscan"})
    Sum{.call = call, .comm = comm, .count = (9 << 20) + 1, .layout = Sum::Layout::spaced}.check();
  Sum{"reduce_scatter", comm, 3 << 20, true}.check();

  constexpr int kBlock = (9 << 20) + 1;
  Bytes expected;
  for (int rank = 0; rank < 4; ++rank) std::ranges::copy(pattern(kBlock, rank), std::back_inserter(expected));
  const Buffer own(kDevice, pattern(kBlock, world_rank()));
  Buffer all(kDevice, expected.size());
  OK(gpuferry_allgather(own.data(), kBlock, MPI_BYTE, all.data(), kBlock, MPI_BYTE, comm, kReady));
  CHECK(difference(all.read(), expected) == "");
  if (world_rank() != 3) all.write(filled(expected.size(), 0));
  OK(gpuferry_bcast(all.data(), 4 * MPI_Count{kBlock}, MPI_BYTE, 3, comm, kReady));
  CHECK(difference(all.read(), expected) == "");
}
