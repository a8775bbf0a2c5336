// What persistent collectives promise beyond their values, which the matrix checks.
#include "scenario.hpp"

using namespace harness;

namespace {

void for_each_automatic_route(const std::function<void(MPI_Comm)>& body) {
  for_each_route([&](const Route& route, MPI_Comm comm) {
    if (route.name.ends_with("auto")) body(comm);
  });
}

int attribute_copies = 0;

int count_copy(MPI_Comm /*comm*/, int /*key*/, void* /*extra*/, void* /*in*/, void* /*out*/, int* flag) {
  ++attribute_copies;
  *flag = 0;
  return MPI_SUCCESS;
}

}  // namespace

TEST_CASE("ranks may start persistent collectives in different orders") {
  constexpr int kCount = 3000;
  constexpr int kCalls = 4;
  for_each_automatic_route([&](MPI_Comm comm) {
    std::vector<Buffer> buffers;
    std::array<gpuferry_request, kCalls + 1> requests{};
    for (int call = 0; call < kCalls; ++call) {
      void* const data = buffers.emplace_back(kDevice, kCount * sizeof(int)).data();
      OK(call < 2 ? gpuferry_allreduce_init(MPI_IN_PLACE, data, kCount, MPI_INT, MPI_SUM, comm, kReady, MPI_INFO_NULL,
                                            &requests[call])
                  : gpuferry_bcast_init(data, kCount, MPI_INT, 0, comm, kReady, MPI_INFO_NULL, &requests[call]));
    }
    OK(gpuferry_barrier_init(comm, MPI_INFO_NULL, &requests[kCalls]));
    for (int round = 0; round < 3; ++round) {
      const auto all = [&](int value) { return listed<int>(kCount, [&](int) { return value; }); };
      for (int call = 0; call < kCalls; ++call) buffers[call].write(all(100 * call + 10 * round + world_rank()));
      auto order = requests;
      if ((world_rank() + round) % 2 == 1) std::reverse(order.begin(), order.end());
      OK(gpuferry_startall(kCalls, order.data()));
      OK(gpuferry_barrier(comm));
      OK(gpuferry_start(&order[kCalls]));
      OK(gpuferry_waitall(kCalls + 1, requests.data(), MPI_STATUSES_IGNORE));
      for (int call = 0; call < kCalls; ++call) {
        const int base = 100 * call + 10 * round;
        CHECK(difference(buffers[call].read(), all(call < 2 ? base * world_size() + sum_of_ranks() : base)) == "");
      }
    }
    for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
  });
}

TEST_CASE("a persistent collective outlives its datatypes and its communicator, and copies no attribute") {
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, nullptr);
  for (const Route& route : routes()) {
    if (!route.name.ends_with("auto")) continue;
    for (const gpuferry_memory kind : {kDevice, kHost}) {
      const Buffer out(kind, listed<int>(3, [](int index) { return 10 * world_rank() + index; }));
      const Buffer in(kind, 2 * sizeof(int) * world_size());
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      {
        const Comm comm(route);
        MPI_Comm_set_attr(comm, key, nullptr);
        OK(gpuferry_allgather_init(out.data(), 1, Type::vector(2, 1, 2, MPI_INT), in.data(), 1,
                                   Type::contiguous(2, MPI_INT), comm, kReady, MPI_INFO_NULL, &request));
      }
      const std::array others{Type::vector(3, 1, 5, MPI_CHAR), Type::contiguous(7, MPI_CHAR)};
      OK(gpuferry_start(&request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      OK(gpuferry_request_free(&request));
      CHECK(in.read() == listed<int>(2 * world_size(), [](int index) { return 10 * (index / 2) + 2 * (index % 2); }));
    }
  }
  CHECK(attribute_copies == 0);
  MPI_Comm_free_keyval(&key);
}

TEST_CASE("each start of a persistent collective comes after the work on its stream, and allocates nothing") {
  const Stream stream;
  for_each_automatic_route([&](MPI_Comm comm) {
    const Buffer data(kDevice, filled(4096, 0));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_allreduce_init(MPI_IN_PLACE, data.data(), 4096, MPI_UINT8_T, MPI_MAX, comm, stream, MPI_INFO_NULL,
                               &request));
    const auto round = [&](int value) {
      RUNTIME(queue_delay, stream, world_rank() == value % world_size() ? 3 : 0);
      RUNTIME(queue_fill, stream, data.data(), 10 * value + world_rank(), 4096);
      OK(gpuferry_start(&request));
      CHECK_ERROR(ARGUMENT, "active already", gpuferry_start(&request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      CHECK(difference(data.read(), filled(4096, 10 * value + world_size() - 1)) == "");
    };
    round(1);
    CHECK(growth("pool.allocations", [&] { round(2); }) == 0);
    OK(gpuferry_request_free(&request));
  });
}
