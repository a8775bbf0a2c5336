// Stands between the drop-in library and MPI, and gives any MPICH a quirk of release 5: MPI_Request_get_status makes a
// persistent receive inactive once it is complete.
#include <dlfcn.h>
#include <mpi.h>

#include <atomic>

#pragma GCC visibility push(default)

std::atomic<MPI_Request> request_to_forget{MPI_REQUEST_NULL};

#ifdef MPICH
extern "C" int PMPI_Request_get_status(MPI_Request request, int* flag, MPI_Status* status) {
  static auto* const look = reinterpret_cast<decltype(&PMPI_Request_get_status)>(dlsym(RTLD_NEXT, __func__));
  static auto* const test = reinterpret_cast<decltype(&PMPI_Test)>(dlsym(RTLD_NEXT, "PMPI_Test"));
  return request == request_to_forget ? test(&request, flag, status) : look(request, flag, status);
}
#endif

#pragma GCC visibility pop
