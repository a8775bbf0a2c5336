// Communicators that ranks make in different orders, or that are hard to tell apart.
#include "transcript.hpp"

namespace transcript {
namespace {

void use_and_free(MPI_Comm& comm, int label) {
  pass_on(comm, label);
  int sender = rank;
  MPI_Bcast(&sender, 1, MPI_INT, 0, comm);
  Data data(sender, label);
  MPI_Bcast(TRIPLE(data), 0, comm);
  data.note_arrival();
  MPI_Comm_free(&comm);
}

// Messages with one tag on both communicators, which are received in the other order.
void tell_apart(MPI_Comm (&both)[2]) {
  Data data[] = {{0, 20}, {0, 21}};
  MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  for (const int which : {0, 1}) {
    if (rank == 0) MPI_Isend(TRIPLE(data[which]), 1, 0, both[which], &requests[which]);
    if (rank == 1) MPI_Recv(TRIPLE(data[1 - which]), 0, 0, both[1 - which], MPI_STATUS_IGNORE);
  }
  for (const int which : {0, 1}) {
    MPI_Wait(&requests[which], MPI_STATUS_IGNORE);
    if (rank == 1) data[which].note_arrival();
  }
  for (MPI_Comm& comm : both) use_and_free(comm, 22);
}

// Rank 1 starts its duplicate only when rank 0 has come back from starting its own.
void duplicate_without_waiting() {
  note("Comm_idup");
  MPI_Comm made[2];
  MPI_Request requests[2];
  Data data(0, 23);
  if (rank == 1) MPI_Recv(TRIPLE(data), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (const int which : {0, 1}) MPI_Comm_idup(MPI_COMM_WORLD, &made[which], &requests[which]);
  if (rank == 0) MPI_Ssend(TRIPLE(data), 1, 0, MPI_COMM_WORLD);
  if (rank == 1) data.note_arrival();
  for (const int which : {rank % 2, 1 - rank % 2}) {
    for (int is_done = 0; is_done == 0;) MPI_Test(&requests[which], &is_done, MPI_STATUS_IGNORE);
  }
  tell_apart(made);
}

void duplicate_in_different_orders() {
  note("Comm_idup of two parents");
  MPI_Comm parents[2];
  MPI_Comm made[2];
  MPI_Request requests[2];
  for (MPI_Comm& parent : parents) MPI_Comm_dup(MPI_COMM_WORLD, &parent);
  for (const int which : {rank % 2, 1 - rank % 2}) MPI_Comm_idup(parents[which], &made[which], &requests[which]);
  for (int index = 0; index != MPI_UNDEFINED;) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
  for (MPI_Comm& parent : parents) MPI_Comm_free(&parent);
  tell_apart(made);
}

MPI_Comm of_pair(int first, int second) {
  const int pair[] = {first, second};
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Comm_group(MPI_COMM_WORLD, &world);
  MPI_Group_incl(world, 2, pair, &group);
  MPI_Comm_create_group(MPI_COMM_WORLD, group, 0, &made);
  MPI_Group_free(&group);
  MPI_Group_free(&world);
  return made;
}

// Ranks take part in different numbers of these, and must still agree on the duplicates that follow.
void create_from_groups() {
  note("Comm_create_group");
  if (rank != 0) {
    MPI_Comm made = of_pair(2, 1);
    use_and_free(made, 24);
  }
  if (rank != 2) {
    MPI_Comm twins[] = {of_pair(0, 1), of_pair(0, 1)};
    tell_apart(twins);
  }
  MPI_Comm made[2];
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? MPI_UNDEFINED : 0, 0, made);
  if (rank != 0) use_and_free(made[0], 25);
  for (MPI_Comm& comm : made) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  tell_apart(made);
}

// Rank 0 is one side.
void cross(MPI_Comm between) {
  Data data(0, 26);
  MPI_Status status = marked_status();
  if (rank == 0) MPI_Ssend(TRIPLE(data), 1, 0, between);
  if (rank == 2) MPI_Recv(TRIPLE(data), MPI_ANY_SOURCE, MPI_ANY_TAG, between, &status);
  if (rank == 2) data.note_arrival();
  note(text_of(status));
  Data for_all(0, 27);
  MPI_Bcast(TRIPLE(for_all), rank == 0 ? MPI_ROOT : 0, between);
  for_all.note_arrival();
}

void intercommunicators() {
  note("Intercomm_create");
  MPI_Comm side = MPI_COMM_NULL;
  MPI_Comm between[2];
  MPI_Comm merged[2];
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0 ? 0 : 1, 0, &side);
  MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank == 0 ? 1 : 0, 5, &between[0]);
  MPI_Comm_dup(between[0], &between[1]);
  for (const int which : {0, 1}) {
    cross(between[which]);
    MPI_Intercomm_merge(between[which], rank == 0 ? 0 : 1, &merged[which]);
    MPI_Comm_free(&between[which]);
  }
  MPI_Comm_free(&side);
  tell_apart(merged);
}

// Long and empty messages with one tag may now arrive in any order.
void overtake(MPI_Comm comm) {
  constexpr int kMessages = 6;
  const Data out(0, 28);
  MPI_Request requests[kMessages];
  int long_ones = 0;
  for (int index = 0; index < kMessages; ++index) {
    requests[index] = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Isend(out.address(), index % 2 * kLong, MPI_INT, 1, 0, comm, &requests[index]);
    if (rank != 1) continue;
    Data in(0, 28);
    MPI_Status status;
    int ints = 0;
    MPI_Recv(TRIPLE(in), 0, 0, comm, &status);
    MPI_Get_count(&status, MPI_INT, &ints);
    if (ints != 0) in.note_arrival();
    long_ones += ints / kLong;
  }
  for (MPI_Request& request : requests) MPI_Wait(&request, MPI_STATUS_IGNORE);
  note("long messages", long_ones);
  MPI_Comm_free(&comm);
}

void overtaking() {
  note("mpi_assert_allow_overtaking");
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mpi_assert_allow_overtaking", "true");
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, hints, &made);
  overtake(made);
  MPI_Comm_dup(MPI_COMM_WORLD, &made);
  pass_on(made, 29);
  // Open MPI loses a message that travels while only one of its ends has the hint.
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Comm_set_info(made, hints);
  MPI_Barrier(MPI_COMM_WORLD);
  overtake(made);
  MPI_Info_free(&hints);
}

// The next communicator may get the same handle, and carries the same tag.
void free_with_messages_pending() {
  note("Comm_free");
  Data data[] = {{0, 30}, {0, 31}};
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Request second = MPI_REQUEST_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  if (rank == 0) MPI_Isend(TRIPLE(data[0]), 1, 0, comm, &request);
  if (rank == 0) MPI_Issend(TRIPLE(data[1]), 1, 0, comm, &second);
  if (rank == 1) MPI_Irecv(TRIPLE(data[0]), 0, 0, comm, &request);
  if (rank == 1) MPI_Irecv(TRIPLE(data[1]), MPI_ANY_SOURCE, 0, comm, &second);
  MPI_Comm_free(&comm);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  use_and_free(comm, 32);
  MPI_Wait(&second, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank != 1) return;
  for (Data& each : data) each.note_arrival();
}

}  // namespace

void session() {
#ifdef HAS_SESSIONS
  MPI_Session handle = MPI_SESSION_NULL;
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Comm made[2];
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &handle);
  MPI_Group_from_session_pset(handle, "mpi://WORLD", &world);
  MPI_Group_rank(world, &rank);
  MPI_Comm_create_from_group(world, "transcript", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made[0]);
  MPI_Comm_dup(made[0], &made[1]);
  tell_apart(made);
  MPI_Group_free(&world);
  MPI_Session_finalize(&handle);
#endif
}

void communicators() {
  duplicate_without_waiting();
  duplicate_in_different_orders();
  create_from_groups();
  intercommunicators();
  overtaking();
  free_with_messages_pending();
  session();
}

}  // namespace transcript
