// Errors that concern the whole process: its settings, its device module, its handler and a dead peer.
#include <csignal>

#include "base/lifecycle/scenario.hpp"

namespace lifecycle {
namespace {

int handler_calls = 0;
void count_handler_call(MPI_Comm* /*comm*/, int* /*code*/, ...) { ++handler_calls; }

// Errors of calls with no communicator reach the world's handler, and are printed where that would end the job.
void errors_without_comm() {
  initialize();
  const auto fail_thrice = [] {
    int value = 0;
    EXPECT_ERROR(ARGUMENT, "to is NULL", gpuferry_memcpy(nullptr, &value, 1));
    EXPECT_ERROR(ARGUMENT, "bakend", gpuferry_set("bakend", "staged"));
    EXPECT_ERROR(TRUNCATED, "4 bytes", gpuferry_copy(&value, 1, MPI_INT, &value, 0, MPI_INT, MPI_REPLACE, kReady));
  };
  const std::string printed = standard_error_of(fail_thrice);
  EXPECT(contains(printed, "gpuferry_memcpy") && contains(printed, "bakend") && contains(printed, "gpuferry_copy"));
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(count_handler_call, &handler);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Errhandler_free(&handler);
  EXPECT(standard_error_of(fail_thrice).empty() && handler_calls == 3);
  MPI_Finalize();
}

int send_to_nobody() {
  const int value = 0;
  return gpuferry_send(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, kReady);
}

void bad_setting() {
  initialize();
  ReturningErrors::set(MPI_ERRORS_RETURN);
  EXPECT_ERROR(ARGUMENT, "GPUFERRY_BACKEND", send_to_nobody());
  EXPECT_ERROR(ARGUMENT, "staged", send_to_nobody());
  MPI_Finalize();
}

void no_device() {
  OK(gpuferry_set("device", "none"));
  initialize();
  for (const Route& route : routes()) exchange(kHost, Comm(route), nullptr);
  void* memory = nullptr;
  EXPECT_ERROR(DEVICE, "device", gpuferry_malloc(1, kDevice, &memory));
  MPI_Finalize();
}

void foreign_module() {
  initialize();
  ReturningErrors::set(MPI_ERRORS_RETURN);
  int value = 0;
  void* memory = nullptr;
  EXPECT_ERROR(DEVICE, "foreign/libgpuferry_emulated.so", gpuferry_malloc(1, kDevice, &memory));
  EXPECT_ERROR(DEVICE, "does not match", gpuferry_send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady));
  MPI_Finalize();
}

void fatal_by_default() {
  initialize();
  gpuferry_send(nullptr, -3, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady);
  throw std::runtime_error("the call returned");
}

// Rank 1 dies with messages on their way. Rank 0 may get them, or an error, until the launcher ends it.
void killed_rank() {
  initialize();
  const Comm comm({"fast-tiny", true, {{"peer_slab", "64K"}, {"shared_slab", "64K"}}});
  exchange(kDevice, comm);
  const Shape shapes[] = {spaced_ints(4096), dense_ints(4096), dense_ints(kMany)};
  std::vector<Operand> operands;
  for (const Shape& shape : shapes) operands.emplace_back(kDevice, shape, mine());
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  if (world_rank() == 1) {
    for (const Operand& out : operands) OK(gpuferry_isend(TRIPLE(out), 0, 0, comm, kReady, &request));
    OK(gpuferry_ssend(nullptr, 0, MPI_INT, 0, 1, comm, kReady));
    std::puts("killing rank 1");
    std::fflush(stdout);
    std::raise(SIGKILL);
  }
  OK(gpuferry_recv(nullptr, 0, MPI_INT, 1, 1, comm, kReady, MPI_STATUS_IGNORE));
  for (Operand& in : operands) {
    if (gpuferry_recv(TRIPLE(in), 1, 0, comm, kReady, MPI_STATUS_IGNORE) != GPUFERRY_SUCCESS) continue;
    expect(in.error_after(payload(in.shape(), theirs())));
  }
}

}  // namespace

Scenarios error_scenarios() {
  return {
      {"errors_without_comm", errors_without_comm},
      {"bad_setting", bad_setting},
      {"no_device", no_device},
      {"foreign_module", foreign_module},
      {"fatal_by_default", fatal_by_default},
      {"killed_rank", killed_rank},
  };
}

}  // namespace lifecycle
