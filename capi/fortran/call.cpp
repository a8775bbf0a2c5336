#include "call.hpp"

#include <cstdio>
#include <cstdlib>

#include "base/mpi_says.hpp"
#include "sentinels.hpp"

namespace gpuferry::fortran {
namespace {

bool has_world() { return mpi_says(MPI_Initialized) && !mpi_says(MPI_Finalized); }

// Before MPI_Init, only a session can have made a communicator that is not predefined.
bool is_of_session([[maybe_unused]] const MPI_Fint* comm) {
#ifdef MPI_SESSION_NULL
  return comm != nullptr && !is_predefined_comm(*comm) && !mpi_says(MPI_Finalized);
#else
  return false;
#endif
}

int raise(const Call& call, gpuferry_error code, const char* cause) {
  const bool has_handler = call.needs == Needs::error_handler && (has_world() || is_of_session(call.comm));
  if (!has_handler) return gpuferry_raise_error(code, call.name, cause, nullptr);
  MPI_Comm comm = call.comm != nullptr ? MPI_Comm_f2c(*call.comm) : MPI_COMM_WORLD;
  return gpuferry_raise_error(code, call.name, cause, &comm);
}

[[noreturn]] void stop_program() {
  std::fprintf(stderr, "%s\n", gpuferry_last_error());
  if (has_world()) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
  std::exit(EXIT_FAILURE);
}

}  // namespace

void Call::run(int (*invoke)(const void*), const void* body) const noexcept {
  int code = GPUFERRY_SUCCESS;
  try {
    // Converting a handle is an MPI call, so this cannot be left to the library.
    if (needs != Needs::nothing && gpuferry_mpi_is_usable() == 0 && !has_world() && !is_of_session(comm)) {
      throw Refusal(GPUFERRY_ERROR_STATE, "MPI is not running: call this between MPI_Init and MPI_Finalize");
    }
    code = invoke(body);
  } catch (const Failure& failure) {
    code = failure.code;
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

GPUFERRY_ENTRY void* gpuferry_fortran_in_place_ptr() { return MPI_IN_PLACE; }

}  // namespace gpuferry::fortran
