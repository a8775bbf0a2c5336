/* A plain MPI program on device memory; gpuferry only stands in for cudaMalloc and cudaMemcpy. Its argument is the
 * kind of memory: device, pool or host. It prints "right" if every check has passed. */
#include <gpuferry.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { N = 6000, STALE = -7 };
#define WORLD MPI_COMM_WORLD
#define EXPECT(condition) expect(condition, #condition, __LINE__)

int MPIX_Query_cuda_support(void) __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

static int rank, ranks, next, previous, failures;
static gpuferry_memory kind;
static int *out, *in;      /* N ints each, of that kind */
static MPI_Datatype evens; /* every other one of N ints */

static void expect(int condition, const char* text, int line) {
  if (condition) return;
  printf("rank %d, line %d: %s\n", rank, line, text);
  ++failures;
}

static int* allocate(void) {
  void* memory = NULL;
  if (kind == GPUFERRY_MEMORY_HOST) return malloc(N * sizeof(int));
  if (gpuferry_malloc(N * sizeof(int), kind, &memory) != GPUFERRY_SUCCESS) exit(77);
  return memory;
}

static int value(int of_rank, int round, int index) { return index * 64 + round * 4 + of_rank; }

static void fill(int* mine, int* theirs, int round) {
  static int host[N];
  for (int index = 0; index < N; ++index) host[index] = value(rank, round, index);
  gpuferry_memcpy(mine, host, sizeof host);
  for (int index = 0; index < N; ++index) host[index] = STALE;
  gpuferry_memcpy(theirs, host, sizeof host);
}

/* Whether `theirs` holds the previous rank's even elements, and nothing else. */
static int has_evens(const int* theirs, int round) {
  static int host[N];
  gpuferry_memcpy(host, theirs, sizeof host);
  for (int index = 0; index < N; ++index) {
    if (host[index] != (index % 2 == 0 ? value(previous, round, index) : STALE)) return 0;
  }
  return 1;
}

static void send_modes(void) {
  static char attached[N * sizeof(int) + MPI_BSEND_OVERHEAD];
  int (*const sends[])(const void*, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend,
                                                                              MPI_Rsend};
  MPI_Buffer_attach(attached, sizeof attached);
  for (int mode = 0; mode < 4; ++mode) {
    MPI_Request request;
    MPI_Status status;
    int count = 0;
    fill(out, in, mode);
    MPI_Irecv(in, 1, evens, MPI_ANY_SOURCE, mode, WORLD, &request);
    MPI_Barrier(WORLD);
    sends[mode](out, 1, evens, next, mode, WORLD);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    EXPECT(has_evens(in, mode) && request == MPI_REQUEST_NULL && status.MPI_SOURCE == previous && count == N / 2);
  }
  void* detached = NULL;
  int size = 0;
  MPI_Buffer_detach((void*)&detached, &size);
}

/* Completes the four requests by one of eight ways, and counts how often each was reported. */
static void complete(int way, MPI_Request* requests, int* reports, int* tags) {
  MPI_Status statuses[4];
  int indices[4] = {0, 1, 2, 3};
  for (int left = 4; left > 0;) {
    int flag = 1;
    int count = 4;
    if (way == 0) MPI_Waitall(4, requests, statuses);
    if (way == 1) MPI_Testall(4, requests, &flag, statuses);
    if (way == 2) MPI_Waitsome(4, requests, &count, indices, statuses);
    if (way == 3) MPI_Testsome(4, requests, &count, indices, statuses);
    if (way >= 4) count = 1, indices[0] = 4 - left;
    if (way == 4) MPI_Waitany(4, requests, indices, statuses);
    if (way == 5) MPI_Testany(4, requests, indices, &flag, statuses);
    if (way == 6) MPI_Test(&requests[indices[0]], &flag, statuses);
    if (way == 7) MPI_Request_get_status(requests[indices[0]], &flag, statuses);
    if (way == 7 && flag) MPI_Wait(&requests[indices[0]], MPI_STATUS_IGNORE);
    for (int each = 0; flag && each < count; ++each, --left) {
      ++reports[indices[each]];
      tags[indices[each]] = statuses[each].MPI_TAG;
    }
  }
}

static void mixed_requests(int is_persistent) {
  static int host_out[N];
  static int host_in[N];
  MPI_Request requests[4];
  for (int way = 0; way < 8; ++way) {
    int reports[4] = {0};
    int tags[4] = {0};
    int index = 0;
    fill(out, in, way);
    fill(host_out, host_in, way + 1);
    if (!is_persistent || way == 0) {
      (is_persistent ? MPI_Recv_init : MPI_Irecv)(in, 1, evens, previous, 1, WORLD, &requests[0]);
      (is_persistent ? MPI_Recv_init : MPI_Irecv)(host_in, 1, evens, previous, 2, WORLD, &requests[1]);
      (is_persistent ? MPI_Send_init : MPI_Isend)(host_out, 1, evens, next, 2, WORLD, &requests[2]);
      (is_persistent ? MPI_Ssend_init : MPI_Issend)(out, 1, evens, next, 1, WORLD, &requests[3]);
    }
    if (is_persistent) MPI_Start(&requests[0]), MPI_Startall(3, &requests[1]);
    complete(way, requests, reports, tags);
    EXPECT(reports[0] == 1 && reports[1] == 1 && reports[2] == 1 && reports[3] == 1 && tags[0] == 1 && tags[1] == 2);
    EXPECT(has_evens(in, way) && has_evens(host_in, way + 1));
    EXPECT((requests[0] != MPI_REQUEST_NULL) == is_persistent && (requests[3] != MPI_REQUEST_NULL) == is_persistent);
    MPI_Waitany(4, requests, &index, MPI_STATUS_IGNORE);
    EXPECT(index == MPI_UNDEFINED);
  }
  for (int each = 0; is_persistent && each < 4; ++each) MPI_Request_free(&requests[each]);
  EXPECT(requests[0] == MPI_REQUEST_NULL);
}

static void other_point_to_point(void) {
  MPI_Request request;
  MPI_Message message;
  MPI_Status status;
  int is_cancelled = 0;
  fill(out, in, 1);
  MPI_Irecv(in, 1, evens, previous, 9, WORLD, &request);
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &is_cancelled);
  EXPECT(is_cancelled);

  MPI_Isend(out, 1, evens, next, 3, WORLD, &request);
  MPI_Request_free(&request);
  MPI_Mprobe(previous, 3, WORLD, &message, MPI_STATUS_IGNORE);
  MPI_Mrecv(in, 1, evens, &message, MPI_STATUS_IGNORE);
  EXPECT(has_evens(in, 1));
  MPI_Barrier(WORLD);

  MPI_Aint address = 0;
  MPI_Datatype absolute;
  fill(out, in, 2);
  MPI_Get_address(in, &address);
  MPI_Type_create_hindexed_block(1, 1, &address, evens, &absolute);
  MPI_Type_commit(&absolute);
  MPI_Sendrecv(out, 1, evens, next, 4, MPI_BOTTOM, 1, absolute, previous, 4, WORLD, MPI_STATUS_IGNORE);
  MPI_Type_free(&absolute);
  EXPECT(has_evens(in, 2));

#if MPI_VERSION >= 4
  fill(out, in, 3);
  MPI_Sendrecv_c(out, 1, evens, next, 5, in, 1, evens, previous, 5, WORLD, MPI_STATUS_IGNORE);
  EXPECT(has_evens(in, 3));
  if (kind == GPUFERRY_MEMORY_HOST) { /* MPICH 4.0's own MPI_Isendrecv frees a derived type once too often */
    MPI_Sendrecv(out, 1, evens, next, 6, in, 1, evens, previous, 6, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(out, 1, evens, next, 7, previous, 7, WORLD, MPI_STATUS_IGNORE);
    return;
  }
  fill(out, in, 3);
  MPI_Isendrecv(out, 1, evens, next, 6, in, 1, evens, previous, 6, WORLD, &request);
  for (int flag = 0; !flag;) MPI_Test(&request, &flag, MPI_STATUS_IGNORE);
  EXPECT(has_evens(in, 3));
  MPI_Isendrecv_replace(out, 1, evens, next, 7, previous, 7, WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  int pair[2];
  gpuferry_memcpy(pair, out + 2, sizeof pair);
  EXPECT(pair[0] == value(previous, 3, 2) && pair[1] == value(rank, 3, 3));
#endif
}

enum { CALLS = 25, MOST_RANKS = 8 };

static void collective(int which, int* from, int* to, MPI_Comm ring) {
  const int each = N / MOST_RANKS;
  const int root = ranks - 1;
  int counts[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS], position = 4;
  MPI_Aint offsets[MOST_RANKS];
  MPI_Datatype types[MOST_RANKS];
  MPI_Request request = MPI_REQUEST_NULL;
  for (int peer = 0; peer < MOST_RANKS; ++peer) {
    counts[peer] = each - 3, places[peer] = peer * each, types[peer] = MPI_INT;
    offsets[peer] = bytes[peer] = places[peer] * (int)sizeof(int);
  }
  int* const at_root = rank == root ? to : NULL;
  /* clang-format off */
  switch (which) {
    case 0: MPI_Bcast(rank == root ? from : to, 1, evens, root, WORLD); break;
    case 1: MPI_Gather(from, each, MPI_INT, at_root, each, rank == root ? MPI_INT : MPI_DATATYPE_NULL, root, WORLD); break;
    case 2: MPI_Igatherv(from, *counts, MPI_INT, at_root, counts, places, MPI_INT, root, WORLD, &request); break;
    case 3: MPI_Iscatter(from, each, MPI_INT, to, each, MPI_INT, root, WORLD, &request); break;
    case 4: MPI_Scatterv(from, counts, places, MPI_INT, to, *counts, MPI_INT, root, WORLD); break;
    case 5: MPI_Allgather(from, each, MPI_INT, to, each, MPI_INT, WORLD); break;
    case 6: MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, to, counts, places, MPI_INT, WORLD); break;
    case 7: MPI_Ialltoall(from, each, MPI_INT, to, each, MPI_INT, WORLD, &request); break;
    case 8: MPI_Alltoallv(from, counts, places, MPI_INT, to, counts, places, MPI_INT, WORLD); break;
    case 9: MPI_Alltoallw(from, counts, bytes, types, to, counts, bytes, types, WORLD); break;
    case 10: MPI_Neighbor_allgather(from, each, MPI_INT, to, each, MPI_INT, ring); break;
    case 11: MPI_Neighbor_allgatherv(from, *counts, MPI_INT, to, counts, places, MPI_INT, ring); break;
    case 12: MPI_Ineighbor_alltoall(from, each, MPI_INT, to, each, MPI_INT, ring, &request); break;
    case 13: MPI_Neighbor_alltoallv(from, counts, places, MPI_INT, to, counts, places, MPI_INT, ring); break;
    case 14: MPI_Neighbor_alltoallw(from, counts, offsets, types, to, counts, offsets, types, ring); break;
    case 15: MPI_Reduce(from, at_root, N, MPI_INT, MPI_MAX, root, WORLD); break;
    case 16: MPI_Iallreduce(from, to, N, MPI_INT, MPI_SUM, WORLD, &request); break;
    case 17: MPI_Reduce_scatter(from, to, counts, MPI_INT, MPI_SUM, WORLD); break;
    case 18: MPI_Reduce_scatter_block(from, to, each, MPI_INT, MPI_BXOR, WORLD); break;
    case 19: MPI_Scan(from, to, N, MPI_INT, MPI_SUM, WORLD); break;
    case 20: MPI_Exscan(from, rank == 0 ? from + each : to, each, MPI_INT, MPI_SUM, WORLD); break;
    case 21: MPI_Reduce_local(from, to, N, MPI_INT, MPI_SUM); break;
    case 22: MPI_Reduce_local(from, to, N, MPI_INT, MPI_BXOR); break;
    case 23: MPI_Pack(from, 1, evens, to, N * sizeof(int), &position, WORLD); EXPECT(position == 4 + 2 * N); break;
    default: MPI_Unpack(from, N * sizeof(int), &position, to, 1, evens, WORLD); EXPECT(position == 4 + 2 * N);
  }
  /* clang-format on */
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each against the same call on host memory. */
static void collectives(void) {
  static int host_out[N];
  static int expected[N];
  static int found[N];
  MPI_Comm ring;
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &ranks, 1, &next, &ranks, MPI_INFO_NULL, 0, &ring);
  for (int which = 0; which < CALLS; ++which) {
    fill(host_out, expected, which % 16);
    collective(which, host_out, expected, ring);
    fill(out, in, which % 16);
    collective(which, out, in, ring);
    gpuferry_memcpy(found, in, sizeof found);
    expect(memcmp(found, expected, sizeof found) == 0, "a collective gives what it gives on the host", which);
  }
  MPI_Comm_free(&ring);
}

static int is_error_naming(int code, const char* call) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  return code != MPI_SUCCESS && MPI_Error_string(code, text, &length) == MPI_SUCCESS && strstr(text, call) != NULL;
}

/* For an MPI that takes no device memory. */
static void refusals(const char* file_name) {
  MPI_File file;
  MPI_Win window;
  int* exposed = NULL;
  int position = 0;
  MPI_File_open(MPI_COMM_SELF, file_name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
  EXPECT(is_error_naming(MPI_File_write_at(file, 0, out, 1, MPI_INT, MPI_STATUS_IGNORE), "MPI_File_write_at"));
  EXPECT(MPI_File_write_at(file, 0, &rank, 1, MPI_INT, MPI_STATUS_IGNORE) == MPI_SUCCESS);
  MPI_File_close(&file);

  /* MPICH 4.0 misplaces windows of a few bytes. */
  MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, (void*)&exposed, &window);
  *exposed = -1;
  MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
  MPI_Win_fence(0, window);
  EXPECT(is_error_naming(MPI_Put(out, 1, MPI_INT, next, 0, 1, MPI_INT, window), "MPI_Put"));
  MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  EXPECT(*exposed == previous);
  MPI_Win_free(&window);

  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  EXPECT(MPI_Pack(out, 1, evens, in, 2 * N - 1, &position, WORLD) == MPI_ERR_TRUNCATE && position == 0);
#if MPI_VERSION >= 4
  MPI_Request request;
  EXPECT(is_error_naming(MPI_Allreduce_init(out, in, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request),
                         "MPI_Allreduce_init"));
  EXPECT(
      is_error_naming(MPI_Psend_init(out, 1, 1, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &request), "MPI_Psend_init"));
#endif
  EXPECT(MPIX_Query_cuda_support != NULL && MPIX_Query_cuda_support() == 1);
}

/* What a host program sees of MPI's errors, for comparing with a run without the drop-in library. */
static void print_errors(void) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  const int codes[] = {MPI_Send(out, -1, MPI_INT, next, 0, WORLD),
                       MPI_Send(NULL, 1, MPI_INT, next, 0, WORLD),
                       MPI_Isend(out, 1, MPI_DATATYPE_NULL, next, 0, WORLD, &request),
                       MPI_Recv(in, 1, MPI_INT, ranks, 0, WORLD, MPI_STATUS_IGNORE),
                       MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, ranks, WORLD),
                       MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, WORLD),
                       MPI_Waitany(-1, &request, &next, MPI_STATUS_IGNORE)};
  for (size_t each = 0; rank == 0 && each < sizeof codes / sizeof *codes; ++each) {
    int error_class = 0;
    MPI_Error_class(codes[each], &error_class);
    printf("error class %d\n", error_class);
  }
}

int main(int count, char** words) {
  if (count < 2) return 2;
  kind = strcmp(words[1], "host") == 0   ? GPUFERRY_MEMORY_HOST
         : strcmp(words[1], "pool") == 0 ? GPUFERRY_MEMORY_POOL
                                         : GPUFERRY_MEMORY_DEVICE;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &ranks);
  next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
  out = allocate(), in = allocate();
  MPI_Type_vector(N / 2, 1, 2, MPI_INT, &evens);
  MPI_Type_commit(&evens);
  send_modes();
  mixed_requests(0);
  mixed_requests(1);
  other_point_to_point();
  collectives();
  if (count > 2 && kind == GPUFERRY_MEMORY_HOST) print_errors();
  if (count > 2 && kind != GPUFERRY_MEMORY_HOST) refusals(words[2]);
  MPI_Type_free(&evens);
  MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, WORLD);
  if (rank == 0 && failures == 0) puts("right");
  MPI_Finalize();
  return failures != 0;
}
