// What the scenarios of test_lifecycle share.
#pragma once

#include <map>
#include <source_location>

#include "harness/api.hpp"

#define EXPECT(...) expect((__VA_ARGS__) ? "" : #__VA_ARGS__)
#define EXPECT_ERROR(code, word, ...) expect(unexpected((__VA_ARGS__), GPUFERRY_ERROR_##code, word))

namespace lifecycle {

using namespace harness;

using Scenarios = std::map<std::string, void (*)()>;

Scenarios start_and_end_scenarios();
Scenarios late_call_scenarios();
Scenarios error_scenarios();

inline void expect(const std::string& error, std::source_location at = std::source_location::current()) {
  if (!error.empty()) throw std::runtime_error(at.file_name() + (":" + std::to_string(at.line())) + ": " + error);
}

inline void initialize() {
  int argc = 0;
  char** argv = nullptr;
  start_mpi(argc, argv);
}

inline void exchange(gpuferry_memory kind, MPI_Comm comm = MPI_COMM_WORLD, gpuferry_stream stream = kReady) {
  const Shape shape(kMany / 4, Type::indexed({1, 3}, {7, 0}, MPI_INT));
  const Operand out(kind, shape, mine());
  Operand in(kind, shape, kStale);
  pass_on(out, in, comm, stream);
  expect(in.error_after(payload(shape, theirs())));
}

// Leaves the communicators unfreed, as many programs do.
inline void exchange_on_every_route() {
  for (const Route& route : routes()) {
    alignas(Comm) char storage[sizeof(Comm)];
    if (suits(route, kDevice, spaced_ints(kMany))) exchange(kDevice, *new (storage) Comm(route));
  }
}

inline void check_refuses_mpi_calls(const std::string& word) {
  int value = 0;
  MPI_Datatype view = MPI_DATATYPE_NULL;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  EXPECT_ERROR(STATE, word, gpuferry_send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady));
  EXPECT_ERROR(STATE, word, gpuferry_irecv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, kReady, &request));
  EXPECT_ERROR(STATE, word, gpuferry_wait(&request, MPI_STATUS_IGNORE));
  EXPECT_ERROR(STATE, word, gpuferry_iprobe(0, 0, MPI_COMM_WORLD, &value, MPI_STATUS_IGNORE));
  EXPECT_ERROR(STATE, word, gpuferry_copy(&value, 0, MPI_INT, &value, 0, MPI_INT, MPI_REPLACE, kReady));
  EXPECT_ERROR(STATE, word, gpuferry_type_strided(0, nullptr, nullptr, MPI_INT, &view));
  EXPECT_ERROR(STATE, word, gpuferry_comm_set(MPI_COMM_WORLD, "trace", "1"));
}

}  // namespace lifecycle
