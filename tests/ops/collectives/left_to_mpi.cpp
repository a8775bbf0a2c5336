// Which MPI calls a fast communicator makes for the collectives that it may leave to a GPU-aware MPI.
#include "scenario.hpp"

using namespace harness;

namespace {

std::string* noted_calls = nullptr;

void note_call(const char* name) {
  if (noted_calls != nullptr) *noted_calls += name;
}

// The blocking collectives below that `action` makes, after "direct " if MPI was given device memory.
std::string mpi_calls_in(const std::function<void()>& action) {
  static std::string names;
  names.clear();
  noted_calls = &names;
  const bool is_direct = growth("messages.direct", action) != 0;
  noted_calls = nullptr;
  return (is_direct ? "direct " : "") + names;
}

}  // namespace

[[gnu::visibility("default")]] int MPI_Allreduce(const void* sendbuf, void* recvbuf, int count, MPI_Datatype datatype,
                                                 MPI_Op op, MPI_Comm comm) {
  note_call("Allreduce");
  return PMPI_Allreduce(sendbuf, recvbuf, count, datatype, op, comm);
}

[[gnu::visibility("default")]] int MPI_Allgather(const void* sendbuf, int sendcount, MPI_Datatype sendtype,
                                                 void* recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm) {
  note_call("Allgather");
  return PMPI_Allgather(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm);
}

[[gnu::visibility("default")]] int MPI_Bcast(void* buffer, int count, MPI_Datatype datatype, int root, MPI_Comm comm) {
  note_call("Bcast");
  return PMPI_Bcast(buffer, count, datatype, root, comm);
}

TEST_CASE("a long allgather or broadcast of two ranks is MPI's own only if that takes every rank's memory", "[votes]") {
  SKIP_UNLESS(world_size() == 2, "needs two ranks");
  constexpr int kBlock = 2 << 20;
  const bool is_aware = Route{"direct", false, {}}.takes(kDevice, false, GPUFERRY_OPERATION_COLLECTIVE);
  const Comm comm(Route{"fast", true, {{"backend", is_aware ? "direct" : "staged"}}});
  Bytes both = filled(kBlock, 1);
  both.resize(2 * size_t{kBlock}, 2);
  for (const bool has_host_rank : {false, true, false}) {
    const bool is_mpis = is_aware && !has_host_rank;
    const Buffer own(kDevice, filled(kBlock, 1 + world_rank()));
    Buffer all(has_host_rank && world_rank() == 1 ? kHost : kDevice, both.size());
    CHECK(mpi_calls_in([&] {
            OK(gpuferry_allgather(own.data(), kBlock, MPI_BYTE, all.data(), kBlock, MPI_BYTE, comm, kReady));
          }) == (is_mpis ? "direct Allgather" : ""));
    CHECK(difference(all.read(), both) == "");
    if (world_rank() == 0) all.write(filled(both.size(), 0));
    CHECK(mpi_calls_in([&] { OK(gpuferry_bcast(all.data(), 2 * MPI_Count{kBlock}, MPI_BYTE, 1, comm, kReady)); }) ==
          (is_mpis ? "direct Bcast" : ""));
    CHECK(difference(all.read(), both) == "");
  }
}

TEST_CASE("across nodes the ranks agree only once that MPI takes their long allgathers", "[votes]") {
  SKIP_UNLESS(world_size() == 4, "needs four ranks");
  constexpr int kBlock = 1 << 15;
  const bool is_aware = Route{"direct", false, {}}.takes(kDevice, false, GPUFERRY_OPERATION_COLLECTIVE);
  const Comm comm(Route{"fast", true, {{"backend", is_aware ? "direct" : "staged"}, {"ranks_per_node", "2"}}});
  const Buffer own(kDevice, filled(kBlock, 1 + world_rank()));
  const Buffer all(kDevice, 4 * size_t{kBlock});
  const auto gather = [&] {
    OK(gpuferry_allgather(own.data(), kBlock, MPI_BYTE, all.data(), kBlock, MPI_BYTE, comm, kReady));
  };
  gather();
  CHECK(mpi_calls_in(gather) == (is_aware ? "direct Allgather" : "Allgather"));
  CHECK(growth("bytes.direct", gather) == (is_aware ? 5 * kBlock : 0));
  CHECK(difference(all.read(), listed<uint8_t>(4 * kBlock, [](int index) { return 1 + index / kBlock; })) == "");
}
