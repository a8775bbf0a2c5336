// Transfers that must go on while one of their ends is elsewhere.
#include <unistd.h>

#include "transcript.hpp"

namespace transcript {
namespace {

using Call = std::function<void()>;

// One end posts its half and enters `meeting`. The other gets there only when its own half is complete.
void transfer_across(const char* name, const Call& meeting) {
  note("across", name);
  for (const int away : {0, 1}) {
    for (const int ints : {kEager, kLong}) {
      Data data(0, away, ints);
      MPI_Request request = MPI_REQUEST_NULL;
      if (rank == 0 && away == 0) MPI_Isend(TRIPLE(data), 1, 0, MPI_COMM_WORLD, &request);
      if (rank == 1 && away == 0) MPI_Recv(TRIPLE(data), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (rank == 0 && away == 1) MPI_Ssend(TRIPLE(data), 1, 0, MPI_COMM_WORLD);
      if (rank == 1 && away == 1) MPI_Irecv(TRIPLE(data), 0, 0, MPI_COMM_WORLD, &request);
      meeting();
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      if (rank == 1) data.note_arrival();
    }
  }
}

void broadcast(int root, MPI_Comm comm) {
  Data data(root, 2);
  MPI_Bcast(TRIPLE(data), root, comm);
  data.note_arrival();
}

// Three equal terms leave one.
void reduce_equal_terms(MPI_Comm comm) {
  Data data(0, 3);
  MPI_Bcast(TRIPLE(data), 0, comm);
  MPI_Allreduce(MPI_IN_PLACE, TRIPLE(data), MPI_BXOR, comm);
  data.note_arrival();
}

void transfers_across_collectives() {
  transfer_across("Barrier", [] { MPI_Barrier(MPI_COMM_WORLD); });
  transfer_across("Bcast", [] { broadcast(2, MPI_COMM_WORLD); });
  transfer_across("Allreduce", [] {
    const Data data(rank, 4);
    MPI_Allreduce(MPI_IN_PLACE, TRIPLE(data), MPI_MAX, MPI_COMM_WORLD);
  });
  transfer_across("Alltoall", [] {
    const Data out(rank, 5);
    const Data in(rank, 6);
    MPI_Alltoall(out.address(), kLong / 3, MPI_INT, in.address(), kLong / 3, MPI_INT, MPI_COMM_WORLD);
  });
  transfer_across("Comm_split", [] {
    MPI_Comm made = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &made);
    MPI_Comm_free(&made);
  });
}

void transfers_across_other_calls() {
  transfer_across("a sleep", [] { usleep(10000); });

  MPI_Win window = MPI_WIN_NULL;
  void* base = nullptr;
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, static_cast<void*>(&base), &window);
  transfer_across("Win_fence", [&] { MPI_Win_fence(0, window); });
  MPI_Win_free(&window);

  char name[] = "/tmp/gpuferry-test-XXXXXX";
  if (rank == 0) close(mkstemp(name));
  MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
  MPI_File file = MPI_FILE_NULL;
  CALL(MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file));
  transfer_across("File_write_ordered", [&] {
    const Data data(rank, 7, kEager);
    CALL(MPI_File_write_ordered(file, TRIPLE(data), MPI_STATUS_IGNORE));
  });
  MPI_File_close(&file);
}

// Rank 0 finishes its non-blocking collective only after a blocking one, which the others enter once theirs is done.
void collective_across_collective() {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &other);
  for (MPI_Comm second : {MPI_COMM_WORLD, other}) {
    Data data(0, 8);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(TRIPLE(data), 0, MPI_COMM_WORLD, &request);
    if (rank != 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
    reduce_equal_terms(second);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    data.note_arrival();
  }

  // Non-blocking ones wait for nobody, so ranks may start them in different orders.
  Data data[] = {{0, 9}, {0, 10}};
  MPI_Request requests[2];
  for (const int which : {rank % 2, 1 - rank % 2})
    MPI_Ibcast(TRIPLE(data[which]), 0, which == 0 ? MPI_COMM_WORLD : other, &requests[which]);
  for (const int which : {0, 1}) {
    MPI_Wait(&requests[which], MPI_STATUS_IGNORE);
    data[which].note_arrival();
  }
  MPI_Comm_free(&other);
}

void synchronous_send_waits_for_its_receive() {
  Data data(0, 11);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank == 0) MPI_Issend(TRIPLE(data), 1, 0, MPI_COMM_WORLD, &request);
  if (rank == 1) MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  int is_done = 0;
  MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  note("is done", is_done);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) MPI_Recv(TRIPLE(data), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 1) data.note_arrival();
}

int exchange_in_callback(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  pass_on(MPI_COMM_WORLD, 12);
  reduce_equal_terms(MPI_COMM_WORLD);
  // Rank 0 goes on into MPI_Finalize with its send freed.
  static auto* const last = new Data(0, 13);
  if (rank == 0) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(TRIPLE(*last), 1, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
  }
  if (rank != 1) return MPI_SUCCESS;
  usleep(20000);
  MPI_Recv(TRIPLE(*last), 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  last->note_arrival();
  return MPI_SUCCESS;
}

}  // namespace

void progress() {
  transfers_across_collectives();
  transfers_across_other_calls();
  collective_across_collective();
  synchronous_send_waits_for_its_receive();
}

void leave_work_to_finalize() {
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, exchange_in_callback, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

}  // namespace transcript
