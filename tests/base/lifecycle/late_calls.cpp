// Calls from the program's callbacks inside MPI_Finalize.
#include "base/lifecycle/scenario.hpp"

namespace lifecycle {
namespace {

// Runs `action` from a delete callback of MPI_COMM_SELF.
void when_finalizing(std::function<void()> action) {
  const auto run = [](MPI_Comm /*self*/, int /*key*/, void* value, void* /*extra*/) {
    try {
      (*std::unique_ptr<std::function<void()>>(static_cast<std::function<void()>*>(value)))();
    } catch (const std::exception& error) {
      std::printf("[rank %d] FAILED: %s\n", world_rank(), error.what());
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, run, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, new std::function(std::move(action)));
  MPI_Comm_free_keyval(&key);
}

// On rank 0 the program's callback runs before the library's, and on rank 1 after it. All handles outlive both.
void late_calls() {
  initialize();
  if (world_rank() == 0) OK(gpuferry_comm_set(MPI_COMM_WORLD, "trace", "0"));
  const Buffer out(kDevice, pattern(kMany, mine()));
  const Buffer in(kDevice, out.size());
  const auto count = static_cast<MPI_Count>(out.size());
  const std::array<int, 3> terms{1, 100, 2};
  const Buffer sums(kDevice, sizeof terms);
  OK(gpuferry_memcpy(sums.data(), terms.data(), sizeof terms));
  gpuferry_request pending = GPUFERRY_REQUEST_NULL;
  MPI_Datatype view = MPI_DATATYPE_NULL;
  std::array<int, 3> got{};
  MPI_Comm fast = MPI_COMM_NULL;
  when_finalizing([&] {
    exchange(kDevice, fast);
    const char* backend = nullptr;
    OK(gpuferry_comm_get(MPI_COMM_WORLD, "backend", &backend, nullptr));
    EXPECT(std::string(backend) == "staged");
    OK(gpuferry_send(out.data(), count, MPI_BYTE, next_rank(), 1, MPI_COMM_WORLD, kReady));
    OK(gpuferry_wait(&pending, MPI_STATUS_IGNORE));
    expect(difference(in.read(), pattern(kMany, theirs())));
    OK(gpuferry_allreduce(MPI_IN_PLACE, sums.data(), 1, view, MPI_SUM, MPI_COMM_WORLD, kReady));
    MPI_Type_free(&view);
    OK(gpuferry_memcpy(got.data(), sums.data(), sizeof got));
    exchange(kDevice);
  });
  OK(gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, &fast));
  exchange(kDevice, fast);
  const MPI_Count extent = 2;
  const MPI_Aint stride = 2 * sizeof(int);
  OK(gpuferry_type_strided(1, &extent, &stride, MPI_INT, &view));
  OK(gpuferry_comm_set(MPI_COMM_WORLD, "backend", "staged"));
  OK(gpuferry_irecv(in.data(), count, MPI_BYTE, previous_rank(), 1, MPI_COMM_WORLD, kReady, &pending));
  MPI_Finalize();
  EXPECT(got == std::array{2, 100, 4});
  EXPECT(counter("pool.pinned_bytes") == 0);
  check_refuses_mpi_calls("MPI_Finalize");
}

// Each of rank 0's late calls ends with a release, while rank 1 has yet to finalize, and keeps its slabs mapped.
void late_calls_to_running_peer() {
  initialize();
  MPI_Comm fast = MPI_COMM_NULL;
  int64_t level = 0;
  const auto exchange_often = [&] {
    for (int round = 0; round < 20; ++round) {
      exchange(kDevice, fast);
      EXPECT(counter("slab.device_bytes") <= level);
    }
  };
  if (world_rank() == 0) when_finalizing(exchange_often);
  OK(gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, &fast));
  exchange(kDevice, fast);
  level = counter("slab.device_bytes");
  if (world_rank() != 0) exchange_often();
  MPI_Finalize();
}

void first_call_is_late() {
  initialize();
  when_finalizing([] { exchange(kDevice); });
  MPI_Finalize();
  EXPECT(counter("messages.staged") + counter("messages.packed") == 2);
}

}  // namespace

Scenarios late_call_scenarios() {
  return {
      {"late_calls", late_calls},
      {"late_calls_to_running_peer", late_calls_to_running_peer},
      {"first_call_is_late", first_call_is_late},
  };
}

}  // namespace lifecycle
