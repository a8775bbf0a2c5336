// Error handlers that call MPI, throw or jump out.
#include <csetjmp>

#include "plain.h"

namespace {

enum class Reaction : unsigned char { call_mpi, throw_class, jump };

Reaction reaction;
int handler_calls = 0;
MPI_Request pending = MPI_REQUEST_NULL;
std::jmp_buf way_back;

void pass_to_self() {
  fill(out, in, 4);
  MPI_Sendrecv(out, 1, evens, 0, 0, in, 1, evens, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  EXPECT(has_evens_of(rank, in, 4));
}

void react(MPI_Comm* /*comm*/, int* code, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  ++handler_calls;
  if (reaction == Reaction::throw_class) throw int{*code};
  if (reaction == Reaction::jump) std::longjmp(way_back, 1);  // NOLINT(modernize-avoid-setjmp-longjmp)
  MPI_Cancel(&pending);
  MPI_Wait(&pending, MPI_STATUS_IGNORE);
  pass_to_self();
}

void send_to_nobody(MPI_Comm comm) { MPI_Send(out, 1, MPI_INT, ranks, 0, comm); }

}  // namespace

void error_handlers() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_dup(WORLD, &comm);
  MPI_Comm_create_errhandler(react, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);

  reaction = Reaction::call_mpi;
  MPI_Irecv(in, 1, MPI_INT, previous, 0, comm, &pending);
  send_to_nobody(comm);
  EXPECT(pending == MPI_REQUEST_NULL);

  reaction = Reaction::throw_class;
  int error_class = MPI_SUCCESS;
  try {
    send_to_nobody(comm);
  } catch (int code) {
    MPI_Error_class(code, &error_class);
  }
  EXPECT(error_class == MPI_ERR_RANK);
  pass_to_self();

  reaction = Reaction::jump;
  if (setjmp(way_back) == 0) send_to_nobody(comm);  // NOLINT(modernize-avoid-setjmp-longjmp)
  pass_to_self();
  EXPECT(handler_calls == 3);
  MPI_Comm_free(&comm);
}
