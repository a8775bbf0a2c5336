// What collectives refuse, and sizes past 2^31. Every rank makes the same mistake, so that none is left waiting.
#include "scenario.hpp"

using namespace harness;

namespace {

constexpr MPI_Count kPastInt = (MPI_Count{1} << 31) + 5;

int calls = 0;

void count_call(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++calls; }  // NOLINT(cert-dcl50-cpp)

// Memory that is large, of which only a few bytes are ever looked at.
class Vast {
 public:
  explicit Vast(MPI_Count bytes) { OK(gpuferry_malloc(static_cast<size_t>(bytes), kDevice, &base_)); }
  ~Vast() { gpuferry_free(base_); }
  Vast(const Vast&) = delete;
  Vast& operator=(const Vast&) = delete;

  char* at(MPI_Count offset) const { return static_cast<char*>(base_) + offset; }
  void set(MPI_Count offset, int value) const { OK(gpuferry_memcpy(at(offset), &value, sizeof value)); }
  int get(MPI_Count offset) const {
    int value = 0;
    OK(gpuferry_memcpy(&value, at(offset), sizeof value));
    return value;
  }

 private:
  void* base_ = nullptr;
};

}  // namespace

TEST_CASE("bad arguments are refused by name, and the communicator stays usable") {
  const Buffer out(kDevice, 4096);
  const Buffer in(kDevice, 4096);
  const std::vector<int> ones(world_size(), 1);
  const std::vector<int> negative(world_size(), -1);
  const std::vector<MPI_Datatype> no_types(world_size(), MPI_DATATYPE_NULL);
  for_each_route([&](const Route&, MPI_Comm comm) {
    const auto alltoallv = [&](const void* from, const int* counts, const int* displacements) {
      return gpuferry_alltoallv(from, counts, displacements, MPI_INT, in.data(), ones.data(), ones.data(), MPI_INT,
                                comm, kReady);
    };
    CHECK_ERROR(ARGUMENT, "sendcounts is NULL", alltoallv(out.data(), nullptr, ones.data()));
    CHECK_ERROR(ARGUMENT, "sdispls is NULL", alltoallv(out.data(), ones.data(), nullptr));
    CHECK_ERROR(ARGUMENT, "sendcounts[0] is negative", alltoallv(out.data(), negative.data(), ones.data()));
    CHECK_ERROR(ARGUMENT, "sendbuf is NULL", alltoallv(nullptr, ones.data(), ones.data()));
    CHECK_ERROR(ARGUMENT, "sendtypes",
                gpuferry_alltoallw(out.data(), ones.data(), ones.data(), no_types.data(), in.data(), ones.data(),
                                   ones.data(), no_types.data(), comm, kReady));
    CHECK_ERROR(ARGUMENT, "root", gpuferry_bcast(out.data(), 1, MPI_INT, world_size(), comm, kReady));
    CHECK_ERROR(ARGUMENT, "count is negative", gpuferry_bcast(out.data(), -1, MPI_INT, 0, comm, kReady));
    CHECK_ERROR(ARGUMENT, "overflow", gpuferry_bcast(out.data(), INT64_MAX / 2, MPI_INT, 0, comm, kReady));
    CHECK_ERROR(ARGUMENT, "past the end", gpuferry_bcast(out.data(), 1 << 26, MPI_INT, 0, comm, kReady));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_ibcast(out.data(), 1, MPI_INT, 0, comm, kReady, nullptr));
    CHECK_ERROR(ARGUMENT, "recvbuf is MPI_IN_PLACE",
                gpuferry_allreduce(out.data(), MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, comm, kReady));
    CHECK_ERROR(ARGUMENT, "topology",
                gpuferry_neighbor_allgather(out.data(), 1, MPI_INT, in.data(), 1, MPI_INT, comm, kReady));
    Scenario{collective("allgather"), comm, Data::numbers, 3, 0, false, false, false, false, kHost, kHost}.check();
  });
  CHECK(difference(in.read(), filled(4096, Buffer::kBlank)) == "");
}

TEST_CASE("an error that MPI finds reaches the handler once, and nothing is unpacked") {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_call, &handler);
  const Buffer out(kDevice, filled(8, 0));
  const Buffer in(kDevice, 8);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (!route.takes(kDevice, false, GPUFERRY_OPERATION_REDUCTION)) return;
    const auto and_of_doubles = [&] {
      return gpuferry_allreduce(out.data(), in.data(), 1, MPI_DOUBLE, MPI_BAND, comm, kReady);
    };
    CHECK_ERROR(ARGUMENT, "MPI", and_of_doubles());
    CHECK(difference(in.read(), filled(8, Buffer::kBlank)) == "");
    const Buffer kept(kDevice, 8);
    MPI_Comm_set_errhandler(comm, handler);
    calls = 0;
    gpuferry_allreduce(out.data(), kept.data(), 1, MPI_DOUBLE, MPI_BAND, comm, kReady);
    CHECK(calls == 1);
  });
  MPI_Errhandler_free(&handler);
}

TEST_CASE("a collective on an ordinary communicator refuses a capturing stream") {
  const Stream stream;
  const Buffer data(kDevice, 8);
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (route.fast) return;
    void* graph = nullptr;
    RUNTIME(begin_capture, stream);
    CHECK_ERROR(UNSUPPORTED, "capturing", gpuferry_bcast(data.data(), 8, MPI_BYTE, 0, comm, stream));
    CHECK_ERROR(UNSUPPORTED, "capturing",
                gpuferry_allreduce(MPI_IN_PLACE, data.data(), 2, MPI_INT, MPI_SUM, comm, stream));
    RUNTIME(end_capture, stream, &graph);
    RUNTIME(destroy_graph, graph);
  });
}

TEST_CASE("without memory for staging, a collective fails before anything is posted") {
  SKIP_UNLESS(is_emulated(), "needs the emulated device's faults");
  const Comm comm(Route{"staged", false, {{"backend", "staged"}}});
  const Buffer data(kDevice, pattern(kMany, mine()));
  OK(gpuferry_trim());
  RUNTIME(fail, GPUFERRY_TESTING_ALLOCATION, -1);
  if (world_rank() == 0) CHECK_ERROR(NO_MEMORY, "", gpuferry_bcast(data.data(), kMany, MPI_BYTE, 0, comm, kReady));
  RUNTIME(fail, GPUFERRY_TESTING_ALLOCATION, 0);
  OK(gpuferry_bcast(data.data(), kMany, MPI_BYTE, 0, comm, kReady));
  CHECK(difference(data.read(), pattern(kMany, seed_of(0, 0))) == "");
}

TEST_CASE("displacements past 2^31 work, or are refused where MPI 3 cannot say them") {
  const ReturningErrors returning;
  const std::unique_ptr<char[]> untouched(new char[kPastInt + 8]);  // NOLINT(*-c-arrays): a vector would fill it
  const MPI_Count count = 4;
  const MPI_Aint near = 0;
  const MPI_Aint far = kPastInt;
  MPI_Datatype type = MPI_CHAR;
  const Buffer out(kDevice, bytes_of(std::vector<char>{'f', 'a', 'r', 0}));
  OK(gpuferry_alltoallw_c(out.data(), &count, &near, &type, untouched.get(), &count, &far, &type, MPI_COMM_SELF,
                          kReady));
  CHECK(std::string(&untouched[far]) == "far");

  untouched[far] = 0;
  const auto gather = [&] {
    return gpuferry_gatherv_c(out.data(), count, type, untouched.get(), &count, &far, type, 0, MPI_COMM_SELF, kReady);
  };
#if MPI_VERSION >= 4
  OK(gather());
  CHECK(std::string(&untouched[far]) == "far");
#else
  CHECK_ERROR(UNSUPPORTED, "MPI 4", gather());
  CHECK_ERROR(UNSUPPORTED, "MPI 4",
              gpuferry_allreduce(MPI_IN_PLACE, untouched.get(), kPastInt, MPI_INT8_T, MPI_SUM, MPI_COMM_SELF, kReady));
#endif
}

TEST_CASE("more than 2^31 bytes of device memory", "[.huge]") {
  SKIP_UNLESS(world_size() == 2, "needs two ranks");
  const Comm comm(Route{"staged", false, {{"backend", "staged"}}});
  const Vast data(kPastInt + 8);
  const MPI_Count last = kPastInt - 4;
  const int other = 1 - world_rank();

  for (const MPI_Count offset : {MPI_Count{0}, last, kPastInt}) data.set(offset, 7 + world_rank());
  OK(gpuferry_bcast(data.at(0), kPastInt, MPI_BYTE, 0, comm, kReady));
  CHECK(std::vector{data.get(0), data.get(last), data.get(kPastInt)} == std::vector{7, 7, 7 + world_rank()});

  // The user's displacements fit an int, but those of the staged blocks do not.
  constexpr int kInts = (1 << 29) + 1;
  const Vast in(kPastInt + 8);
  const Type after = Type::hindexed({1}, {MPI_Aint{4} * kInts}, MPI_INT);
  const std::array displacements{0, 0};
  const std::array<MPI_Datatype, 2> types{world_rank() == 0 ? static_cast<MPI_Datatype>(after) : MPI_INT,
                                          world_rank() == 0 ? MPI_INT : static_cast<MPI_Datatype>(after)};
  const std::array counts{world_rank() == 0 ? 1 : kInts, world_rank() == 0 ? kInts : 1};
  data.set(kPastInt - 5, 20 + world_rank());
  data.set(kPastInt - 1, 30 + world_rank());
  OK(gpuferry_alltoallw(data.at(0), counts.data(), displacements.data(), types.data(), in.at(0), counts.data(),
                        displacements.data(), types.data(), comm, kReady));
  CHECK(std::vector{in.get(kPastInt - 5), in.get(kPastInt - 1)} == std::vector{20 + other, 30 + world_rank()});

  constexpr int kShare = (1 << 28) + 1;
  data.set(MPI_Count{4} * (2 * MPI_Count{kShare} - 1), 100 + world_rank());
  data.set(MPI_Count{4} * (kShare - 1), 200 + world_rank());
  OK(gpuferry_reduce_scatter_block(data.at(0), in.at(0), kShare, MPI_UNSIGNED, MPI_SUM, comm, kReady));
  CHECK(in.get(MPI_Count{4} * (kShare - 1)) == (world_rank() == 0 ? 401 : 201));
}

// Two ranks are one node, and four are two.
TEST_CASE("a fast communicator reduces more than 2^31 bytes", "[.huge]") {
  SKIP_UNLESS(world_size() == 2 || world_size() == 4, "needs two or four ranks");
  const Comm fast(Route{"fast", true, {{"ranks_per_node", "2"}}});
  constexpr MPI_Count kBytes = kPastInt + 3;
  const Vast data(kBytes + 4);
  const std::array<MPI_Count, 3> places{0, kBytes / 2, kBytes - 4};
  for (const MPI_Count offset : places) data.set(offset, 7 + world_rank());
  data.set(kBytes, world_rank());
  // In bytes the count is past 2^31 too.
  const bool is_in_bytes = world_size() == 2;
  OK(gpuferry_allreduce(MPI_IN_PLACE, data.at(0), is_in_bytes ? kBytes : kBytes / 4,
                        is_in_bytes ? MPI_UINT8_T : MPI_UNSIGNED, MPI_SUM, fast, kReady));
  for (const MPI_Count offset : places) CHECK(data.get(offset) == 7 * world_size() + sum_of_ranks());
  CHECK(data.get(kBytes) == world_rank());
}
