#include "call.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "../../src/base/mpi_errors.hpp"

namespace gpuferry::fortran {
namespace {

// Plain characters: they need no allocation, and no destructor that could run before a late call.
using Message = std::array<char, 1024>;

// The binding's last refusal is the newest error for as long as the library's stays what it was then.
thread_local Message last_refusal{};
thread_local Message library_error_then{};

const char* last_error() {
  const bool is_newest = last_refusal[0] != '\0' && std::strcmp(library_error_then.data(), gpuferry_last_error()) == 0;
  return is_newest ? last_refusal.data() : gpuferry_last_error();
}

int raise(const Call& call, int code, const char* cause) {
  std::snprintf(last_refusal.data(), last_refusal.size(), "%s: %s", call.name, cause);
  std::snprintf(library_error_then.data(), library_error_then.size(), "%s", gpuferry_last_error());
  if (call.needs == Needs::error_handler && mpi_is_running()) {
    MPI_Comm comm = call.comm != nullptr ? MPI_Comm_f2c(*call.comm) : MPI_COMM_NULL;
    if (comm == MPI_COMM_NULL || comm == MPI_Comm{}) comm = MPI_COMM_WORLD;
    print_if_fatal(MPI_Comm_get_errhandler, comm, last_refusal.data());
    MPI_Comm_call_errhandler(comm, error_with_text(last_refusal.data()));
  }
  return code;
}

[[noreturn]] void stop_program() {
  std::fprintf(stderr, "%s\n", last_error());
  if (mpi_is_running()) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::exit(EXIT_FAILURE);
}

}  // namespace

void check(int code) {
  if (code != GPUFERRY_SUCCESS) throw Refusal(code, gpuferry_last_error());
}

void check_mpi(int code, const char* call) {
  if (code != MPI_SUCCESS) throw Refusal(GPUFERRY_ERROR_MPI, text_of(call) + " failed");
}

bool mpi_is_running() {
  int has_begun = 0;
  int has_ended = 0;
  MPI_Initialized(&has_begun);
  MPI_Finalized(&has_ended);
  return has_begun != 0 && has_ended == 0;
}

void Call::run(int (*invoke)(const void*), const void* body) const noexcept {
  int code = GPUFERRY_SUCCESS;
  try {
    // Converting a handle is an MPI call, so this cannot be left to the library.
    if (needs != Needs::nothing && !mpi_is_running()) {
      throw Refusal(GPUFERRY_ERROR_STATE, "MPI is not running: call this between MPI_Init and MPI_Finalize");
    }
    code = invoke(body);
    if (code != GPUFERRY_SUCCESS) last_refusal[0] = '\0';
  } catch (const Refusal& refusal) {
    code = raise(*this, refusal.code(), refusal.what());
  } catch (const std::bad_alloc&) {
    code = raise(*this, GPUFERRY_ERROR_NO_MEMORY, "out of host memory");
  } catch (const std::exception& error) {
    code = raise(*this, GPUFERRY_ERROR_INTERNAL, error.what());
  }
  if (ierr != nullptr) {
    *ierr = code;
  } else if (code != GPUFERRY_SUCCESS) {
    stop_program();
  }
}

GPUFERRY_ENTRY const char* gpuferry_fortran_last_error() { return last_error(); }
GPUFERRY_ENTRY void* gpuferry_fortran_in_place_ptr() { return MPI_IN_PLACE; }

}  // namespace gpuferry::fortran
