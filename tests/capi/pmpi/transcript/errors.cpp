// What failed calls return, and which handler they run on which communicator.
#include "completions.hpp"

namespace transcript {
namespace {

template <int kNumber>
void note_error(MPI_Comm* comm, int* code, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  MPI_Comm_get_name(*comm, name, &length);
  note("handler", kNumber, "runs on", name, "with", class_of(*code));
}

void set_handler(MPI_Comm comm, MPI_Comm_errhandler_function* function) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Errhandler found = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(function, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Comm_get_errhandler(comm, &found);
  note("the handler is the one that was set", found == handler);
  MPI_Errhandler_free(&found);
  MPI_Errhandler_free(&handler);
}

void bad_messages(MPI_Comm comm) {
  int word = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Status status;
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(1, MPI_INT, &uncommitted);
  const int nobody = harness::world_size();
  CALL(MPI_Send(&word, -1, MPI_INT, 0, 0, comm));
  CALL(MPI_Send(nullptr, 1, MPI_INT, 0, 0, comm));
  CALL(MPI_Send(nullptr, 0, MPI_INT, nobody, 0, comm));
  CALL(MPI_Send(&word, 0, MPI_INT, 0, MPI_ANY_TAG, comm));
  CALL(MPI_Send(&word, 1, MPI_DATATYPE_NULL, 0, 0, comm));
  CALL(MPI_Ssend(&word, 1, uncommitted, 0, 0, comm));
  CALL(MPI_Send(&word, 0, MPI_INT, 0, 0, MPI_COMM_NULL));
  CALL(MPI_Isend(&word, 0, MPI_INT, -9, 0, comm, &request));
  CALL(MPI_Isend(&word, 0, MPI_INT, 0, 0, comm, nullptr));
  CALL(MPI_Sendrecv(&word, 0, MPI_INT, 0, 0, &word, 0, MPI_INT, nobody, 0, comm, &status));
  CALL(MPI_Send_init(&word, 0, MPI_INT, 0, -5, comm, &request));
  CALL(MPI_Recv(&word, -1, MPI_INT, 0, 0, comm, &status));
  CALL(MPI_Recv(&word, 1, MPI_INT, nobody, 0, comm, &status));
  CALL(MPI_Recv(&word, 1, MPI_INT, 0, -5, comm, &status));
  CALL(MPI_Recv(&word, 1, MPI_INT, 0, 0, MPI_COMM_NULL, &status));
  CALL(MPI_Irecv(&word, 1, MPI_DATATYPE_NULL, 0, 0, comm, &request));
  CALL(MPI_Irecv(&word, 1, uncommitted, 0, 0, comm, &request));
  CALL(MPI_Irecv(nullptr, 1, MPI_INT, 0, 0, comm, &request));
  CALL(MPI_Irecv(&word, 1, MPI_INT, 0, 0, comm, nullptr));
  CALL(MPI_Recv_init(&word, 1, MPI_INT, nobody, 0, comm, &request));
  CALL(MPI_Sendrecv(&word, 0, MPI_INT, nobody, 0, &word, 0, MPI_INT, 0, 0, comm, &status));
  CALL(MPI_Sendrecv_replace(&word, -1, MPI_INT, 0, 0, 0, 0, comm, &status));
  CALL(MPI_Probe(nobody, 0, comm, &status));
  CALL(MPI_Iprobe(0, -5, comm, &word, &status));
  CALL(MPI_Mprobe(nobody, 0, comm, &message, &status));
  CALL(MPI_Improbe(0, -5, comm, &word, &message, &status));
  MPI_Type_free(&uncommitted);
}

void bad_requests() {
  int number = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  CALL(MPI_Wait(nullptr, &status));
  CALL(MPI_Test(&request, nullptr, &status));
  CALL(MPI_Waitall(-1, &request, &status));
  CALL(MPI_Waitall(1, nullptr, &status));
  CALL(MPI_Waitany(1, &request, nullptr, &status));
  CALL(MPI_Testsome(-1, &request, &number, &number, &status));
  CALL(MPI_Request_free(&request));
  CALL(MPI_Cancel(&request));
  CALL(MPI_Start(&request));
  CALL(MPI_Startall(-1, &request));
}

// All ranks make each mistake.
void bad_collectives(MPI_Comm comm) {
  int out[8] = {};
  int in[8] = {};
  const int nobody = harness::world_size();
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm world = MPI_COMM_WORLD;
  CALL(MPI_Barrier(MPI_COMM_NULL));
  CALL(MPI_Bcast(in, 1, MPI_INT, nobody, comm));
  CALL(MPI_Bcast(in, -1, MPI_INT, 0, comm));
  CALL(MPI_Bcast(in, kLong, MPI_DATATYPE_NULL, 0, comm));
  CALL(MPI_Bcast(in, 1, MPI_INT, 0, MPI_COMM_NULL));
  CALL(MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, -9, comm));
  CALL(MPI_Allgather(out, 1, MPI_INT, MPI_IN_PLACE, 1, MPI_INT, comm));
  CALL(MPI_Alltoall(out, -1, MPI_INT, in, -1, MPI_INT, comm));
  CALL(MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, nobody, comm));
  CALL(MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, comm));
  CALL(MPI_Allreduce(out, in, 1, MPI_FLOAT, MPI_BAND, comm));
  CALL(MPI_Allreduce(in, in, 2, MPI_INT, MPI_SUM, comm));
  CALL(MPI_Comm_dup(MPI_COMM_NULL, &made));
  CALL(MPI_Comm_dup(comm, nullptr));
  CALL(MPI_Comm_split(MPI_COMM_NULL, 0, 0, &made));
  CALL(MPI_Comm_create(comm, MPI_GROUP_NULL, &made));
  CALL(MPI_Cart_sub(comm, out, &made));
  CALL(MPI_Comm_free(&made));
  CALL(MPI_Comm_free(&world));
}

// Only a short message: the MPIs do not all survive a long one.
void truncations(MPI_Comm comm) {
  int words[2 * kEager] = {};
  for (int way = -1; way < kCompletions; ++way) {
    std::vector<MPI_Request> requests(2, MPI_REQUEST_NULL);
    if (rank == 1 && way >= 0) {
      MPI_Irecv(words, way % 2, MPI_INT, 0, 1, comm, &requests[0]);
      MPI_Irecv(words + kEager, kEager, MPI_INT, 0, 2, comm, &requests[1]);
    }
    MPI_Barrier(comm);
    if (rank == 0) MPI_Send(words, kEager, MPI_INT, 1, 1, comm);
    if (rank == 0 && way >= 0) MPI_Send(words, 0, MPI_INT, 1, 2, comm);
    flush_messages(comm);
    if (rank != 1) continue;
    MPI_Status status = marked_status();
    if (way < 0) {
      CALL(MPI_Recv(words, 1, MPI_INT, 0, 1, comm, &status));
      note(text_of(status));
      continue;
    }
    complete(way, requests);
    for (MPI_Request& request : requests) CALL(MPI_Wait(&request, MPI_STATUS_IGNORE));
  }
}

}  // namespace

void errors() {
  MPI_Comm own = MPI_COMM_NULL;
  MPI_Comm heir = MPI_COMM_NULL;
  set_handler(MPI_COMM_WORLD, note_error<0>);
  set_handler(MPI_COMM_SELF, note_error<1>);
  MPI_Comm_dup(MPI_COMM_WORLD, &own);
  set_handler(own, note_error<2>);
  MPI_Comm_dup(own, &heir);
  MPI_Comm_set_name(own, "own");
  MPI_Comm_set_name(heir, "heir");
  bad_requests();
  for (MPI_Comm comm : {MPI_COMM_WORLD, heir}) {
    bad_messages(comm);
    bad_collectives(comm);
    truncations(comm);
    pass_on(comm, 0);
  }
  CALL(MPI_Comm_call_errhandler(own, MPI_ERR_OTHER));
  MPI_Comm_free(&heir);
  MPI_Comm_free(&own);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

}  // namespace transcript
