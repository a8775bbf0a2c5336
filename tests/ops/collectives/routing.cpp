// The rules of routing that only a GPU-aware MPI, or a second node or device, would otherwise show.
#include "backends/routing.hpp"

#include "scenario.hpp"

using namespace harness;

namespace {

gpuferry::Verdicts claiming(std::initializer_list<gpuferry_memory> kinds) {
  gpuferry::Verdicts verdicts;
  for (auto& of_operation : verdicts.cells) {
    for (const gpuferry_memory kind : kinds) of_operation[kind].level = GPUFERRY_VERDICT_CLAIMED;
  }
  return verdicts;
}

gpuferry::RouteQuery reduction_of(gpuferry_memory kind, const gpuferry::Verdicts& verdicts) {
  return {gpuferry::Wanted::automatic, false, &verdicts, GPUFERRY_OPERATION_REDUCTION, kind, true, 1 << 20};
}

}  // namespace

TEST_CASE("auto stages what the MPI would stage itself, and nothing overrules a need for host memory") {
  const gpuferry::Verdicts aware = claiming({kDevice});
  gpuferry::RouteQuery query = reduction_of(kDevice, aware);
  CHECK(choose_route(query).backend == GPUFERRY_BACKEND_DIRECT);
  query.mpi_stages = true;
  CHECK(choose_route(query).backend == GPUFERRY_BACKEND_STAGED);
  query.wanted = gpuferry::Wanted::direct;
  CHECK(choose_route(query).backend == GPUFERRY_BACKEND_DIRECT);
  query.is_dense = false;
  query.need = gpuferry::Need::no_gaps;
  CHECK(choose_route(query).backend == GPUFERRY_BACKEND_PACKED);
  query.need = gpuferry::Need::host_memory;
  CHECK(choose_route(query).backend == GPUFERRY_BACKEND_STAGED);
}

TEST_CASE("no setting gives device memory to an MPI that may write it with the CPU") {
  const gpuferry::Verdicts aware = claiming({kDevice});
  gpuferry::RouteQuery query = reduction_of(kDevice, aware);
  query.cpu_may_write = true;
  for (const auto wanted : {gpuferry::Wanted::automatic, gpuferry::Wanted::direct, gpuferry::Wanted::packed}) {
    query.wanted = wanted;
    CHECK(choose_route(query).backend == GPUFERRY_BACKEND_STAGED);
  }
}

TEST_CASE("auto gives managed memory only to an MPI that takes device memory too") {
  constexpr gpuferry_memory kManaged = GPUFERRY_MEMORY_MANAGED;
  CHECK(choose_route(reduction_of(kManaged, claiming({kManaged}))).backend == GPUFERRY_BACKEND_STAGED);
  CHECK(choose_route(reduction_of(kManaged, claiming({kManaged, kDevice}))).backend == GPUFERRY_BACKEND_DIRECT);
}

TEST_CASE("a fast communicator leaves short broadcasts and allgathers between nodes to MPI") {
  SKIP_UNLESS(world_size() > 1, "needs two ranks");
  for (const bool is_one_node : {true, false}) {
    const Comm comm(Route{"nodes", true, {{"backend", "staged"}, {"ranks_per_node", is_one_node ? "0" : "1"}}});
    for (const std::string name : {"bcast", "allgather", "alltoall"}) {
      INFO(name << (is_one_node ? " on one node" : " between nodes"));
      const int64_t before = counter("messages.inline");
      Scenario{collective(name), comm}.check();
      CHECK((counter("messages.inline") > before) == (name == "alltoall" || is_one_node));
    }
  }
}

TEST_CASE("the two buffers may be on two devices, but one buffer may not") {
  SKIP_UNLESS(device_count() > 1, "needs two devices");
  const Grid ring({world_size()}, true);
  const int original = current_device();
  const Buffer first(kDevice, bytes_of(std::vector{1}));
  RUNTIME(set_device, original == 1 ? 0 : 1);
  const Buffer second(kDevice, sizeof(int));
  RUNTIME(set_device, std::max(original, 0));
  OK(gpuferry_allreduce(first.data(), second.data(), 1, MPI_INT, MPI_SUM, ring, nullptr));
  CHECK(values_of<int>(second.read()) == std::vector{world_size()});

  MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
  std::array<int, 2> host{};
  const std::array counts{1, 1};
  const std::array types{MPI_INT, MPI_INT};
  const std::array<MPI_Aint, 2> places{0, sizeof(int)};
  const auto send_from = [&](const void* below, const void* above) {
    const std::array at{reinterpret_cast<MPI_Aint>(below), reinterpret_cast<MPI_Aint>(above)};
    return gpuferry_neighbor_alltoallw(MPI_BOTTOM, counts.data(), at.data(), types.data(), host.data(), counts.data(),
                                       places.data(), types.data(), ring, kReady);
  };
  CHECK_ERROR(ARGUMENT, "two devices", send_from(first.data(), second.data()));
  CHECK_ERROR(ARGUMENT, "partly in host memory", send_from(counts.data(), first.data()));
}

TEST_CASE("a long broadcast or allgather crosses once to each node", "[nodes]") {
  SKIP_UNLESS(world_size() == 4, "needs four ranks");
  const Comm comm(Route{"nodes", true, {{"backend", "staged"}, {"ranks_per_node", "2"}}});
  int turn = 0;
  for (const std::string name : {"bcast", "allgather"}) {
    for (const Data data : {Data::numbers, Data::spaced, Data::views, Data::numbers}) {
      Scenario scenario{collective(name), comm, data, 20'000, turn % world_size()};
      scenario.immediate = has_threads();
      scenario.persistent = has_threads() && turn % 2 == 1;
      scenario.in_place = name == "allgather" && turn % 4 >= 2;
      if (turn++ % 3 == world_rank()) scenario.receive_memory = kHost;
      scenario.check();
    }
  }
  const Buffer data(kDevice, 100'000);
  const int64_t staged =
      growth("bytes.staged", [&] { OK(gpuferry_bcast(data.data(), 100'000, MPI_BYTE, 1, comm, kReady)); });
  CHECK(staged == (world_rank() % 2 == 1 ? 100'000 : 0));
}
