/* Files, one-sided calls, partitioned calls and external packing. */
#include <unistd.h>

#include "plain.h"

enum { FILE_FORMS = 14 };

/* Writes or reads the evens at the start of the file, by one of its forms. */
#define TRANSFER(verb, form, file, buffer, status)                                     \
  do {                                                                                 \
    MPI_Request request = MPI_REQUEST_NULL;                                            \
    MPI_File_seek(file, 0, MPI_SEEK_SET), MPI_File_seek_shared(file, 0, MPI_SEEK_SET); \
    if ((form) == 0) MPI_File_##verb(file, buffer, 1, evens, status);                  \
    if ((form) == 1) MPI_File_##verb##_all(file, buffer, 1, evens, status);            \
    if ((form) == 2) MPI_File_##verb##_shared(file, buffer, 1, evens, status);         \
    if ((form) == 3) MPI_File_##verb##_ordered(file, buffer, 1, evens, status);        \
    if ((form) == 4) MPI_File_##verb##_at(file, 0, buffer, 1, evens, status);          \
    if ((form) == 5) MPI_File_##verb##_at_all(file, 0, buffer, 1, evens, status);      \
    if ((form) == 6) MPI_File_i##verb(file, buffer, 1, evens, &request);               \
    if ((form) == 7) MPI_File_i##verb##_all(file, buffer, 1, evens, &request);         \
    if ((form) == 8) MPI_File_i##verb##_shared(file, buffer, 1, evens, &request);      \
    if ((form) == 9) MPI_File_i##verb##_at(file, 0, buffer, 1, evens, &request);       \
    if ((form) == 10) MPI_File_i##verb##_at_all(file, 0, buffer, 1, evens, &request);  \
    if ((form) == 11) MPI_File_##verb##_all_begin(file, buffer, 1, evens);             \
    if ((form) == 12) MPI_File_##verb##_ordered_begin(file, buffer, 1, evens);         \
    if ((form) == 13) MPI_File_##verb##_at_all_begin(file, 0, buffer, 1, evens);       \
    if ((form) == 11) MPI_File_##verb##_all_end(file, buffer, status);                 \
    if ((form) == 12) MPI_File_##verb##_ordered_end(file, buffer, status);             \
    if ((form) == 13) MPI_File_##verb##_at_all_end(file, buffer, status);              \
    if (request != MPI_REQUEST_NULL) MPI_Wait(&request, status);                       \
  } while (0)

void files(void) {
  char name[] = "/tmp/gpuferry-test-XXXXXX";
  MPI_File file;
  MPI_Status status;
  MPI_Datatype thrice;
  int count = 0;
  close(mkstemp(name));
  MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  for (int form = 0; form < FILE_FORMS; ++form) {
    fill(out, in, form);
    TRANSFER(write, form, file, out, &status);
    TRANSFER(read, form, file, in, &status);
    expect(has_evens_of(rank, in, form), "what was written is read", form);
  }

  /* A read that meets the end of the file leaves the rest as it was. */
  fill(out, in, 1);
  MPI_File_set_size(file, 2 * sizeof(int));
  MPI_File_read_at(file, 0, in, N, MPI_INT, &status);
  MPI_Get_count(&status, MPI_INT, &count);
  EXPECT(count == 2 && int_at(in + 1) == value(rank, FILE_FORMS - 1, 2) && int_at(in + 2) == STALE);

  /* A source may name an element several times. */
  MPI_Type_create_hvector(3, 1, 0, MPI_INT, &thrice);
  MPI_Type_commit(&thrice);
  MPI_File_write_at(file, 0, out + 5, 1, thrice, &status);
  MPI_Type_free(&thrice);
  MPI_File_read_at(file, 0, in, 3, MPI_INT, &status);
  EXPECT(int_at(in) == value(rank, 1, 5) && int_at(in + 2) == value(rank, 1, 5));
  MPI_File_close(&file);
}

enum { FENCE, UNLOCK, UNLOCK_ALL, FLUSH, FLUSH_LOCAL, FLUSH_ALL, FLUSH_LOCAL_ALL, COMPLETE, REQUEST, ENDINGS };

/* Gets the evens from the next rank, and says whether they were there as soon as the operation was complete. */
static int delivers_a_get(int ending, MPI_Win window) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Datatype type;
  MPI_Group all;
  MPI_Type_dup(evens, &type);
  MPI_Win_get_group(window, &all);
  const int is_locked = ending != FENCE && ending != UNLOCK && ending != COMPLETE;
  if (ending == FENCE) MPI_Win_fence(0, window);
  if (ending == UNLOCK) MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
  if (ending == COMPLETE) MPI_Win_post(all, 0, window), MPI_Win_start(all, 0, window);
  if (is_locked) MPI_Win_lock_all(0, window);
  if (ending == REQUEST || ending == FLUSH) {
    MPI_Rget(in, 1, type, next, 0, N / 2, MPI_INT, window, &request);
  } else {
    MPI_Get(in, 1, type, next, 0, N / 2, MPI_INT, window);
  }
  MPI_Type_free(&type);
  if (ending == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  if (ending == UNLOCK) MPI_Win_unlock(next, window);
  if (ending == UNLOCK_ALL) MPI_Win_unlock_all(window);
  if (ending == FLUSH) MPI_Win_flush(next, window);
  if (ending == FLUSH_LOCAL) MPI_Win_flush_local(next, window);
  if (ending == FLUSH_ALL) MPI_Win_flush_all(window);
  if (ending == FLUSH_LOCAL_ALL) MPI_Win_flush_local_all(window);
  if (ending == COMPLETE) MPI_Win_complete(window), MPI_Win_wait(window);
  if (ending == REQUEST) MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (ending == REQUEST && kind == GPUFERRY_MEMORY_HOST) MPI_Win_flush_local(next, window); /* for MPICH 4.0 */
  const int has_come = has_evens_of(rank, in, 1);
  fill(out, in, 1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (is_locked && ending != UNLOCK_ALL) MPI_Win_unlock_all(window);
  MPI_Group_free(&all);
  MPI_Barrier(WORLD);
  return has_come && int_at(in) == STALE; /* and they came only once */
}

void one_sided(void) {
  int* exposed = NULL;
  MPI_Win window;
  MPI_Win_allocate(N * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, (void*)&exposed, &window);
  fill(out, in, 1);
  MPI_Win_fence(0, window);
  MPI_Put(out, 1, evens, next, 0, N / 2, MPI_INT, window);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
  EXPECT(exposed[1] == value(previous, 1, 2));
  for (int ending = 0; ending < ENDINGS; ++ending) expect(delivers_a_get(ending, window), "a get is delivered", ending);

  const int first = value(rank, 1, 0);
  const int second = value(rank, 1, 1);
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
  MPI_Accumulate(out + 1, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Fetch_and_op(out + 1, in, MPI_INT, next, 0, MPI_SUM, window);
  MPI_Get_accumulate(NULL, 0, MPI_INT, in + 1, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_NO_OP, window);
  MPI_Win_unlock(next, window);
  EXPECT(int_at(in) == first + second && int_at(in + 1) == first + 2 * second && int_at(in + 2) == STALE);
  MPI_Win_free(&window);

  if (kind != GPUFERRY_MEMORY_MANAGED) return;
  fill(out, in, 2);
  MPI_Win_create(in, N * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(0, window);
  MPI_Put(out, 1, evens, next, 0, 1, evens, window);
  MPI_Win_fence(0, window);
  EXPECT(has_evens(in, 2));
  MPI_Win_free(&window);
}

void partitioned(void) {
#ifdef HAS_MPI_4_CALLS
  enum { PARTS = 4, EACH = N / PARTS };
  int last[1] = {PARTS - 1};
  MPI_Request requests[2];
  MPI_Precv_init(in, PARTS, EACH, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[0]);
  MPI_Psend_init(out, PARTS, EACH, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[1]);
  for (int round = 0; round < 2; ++round) {
    static int host[N];
    fill(host, in, round);
    MPI_Startall(2, requests);
    gpuferry_memcpy(out, host, sizeof host); /* partitions are filled after the start */
    MPI_Pready(0, requests[1]);
    MPI_Pready_range(1, PARTS - 2, requests[1]);
    MPI_Pready_list(1, last, requests[1]);
    for (int has_arrived = 0; !has_arrived;) MPI_Parrived(requests[0], 1, &has_arrived);
    EXPECT(int_at(in + EACH) == value(previous, round, EACH));
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    gpuferry_memcpy(host, in, sizeof host);
    int wrong = 0;
    for (int index = 0; index < N; ++index) wrong += host[index] != value(previous, round, index);
    EXPECT(wrong == 0);
  }
  MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
#endif
}

void external_packing(void) {
  MPI_Aint position = sizeof(int);
  fill(out, in, 3);
  MPI_Pack_external("external32", out, 1, evens, in, N * sizeof(int), &position);
  EXPECT(position == sizeof(int) * (1 + N / 2) && int_at(in) == STALE && int_at(in + 1 + N / 2) == STALE);
  unsigned char big_endian[4];
  gpuferry_memcpy(big_endian, in + 2, sizeof big_endian);
  EXPECT(big_endian[3] == value(rank, 3, 2) && big_endian[0] == 0);
  static int unused[N];
  fill(unused, out, 0);
  position = sizeof(int);
  MPI_Unpack_external("external32", in, N * sizeof(int), &position, out, 1, evens);
  EXPECT(has_evens_of(rank, out, 3));
}
