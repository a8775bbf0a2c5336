/* A plain MPI program on device memory. Its first argument is the kind of memory: device, pool, managed or host. A
 * second one may be "refusals". It prints "right" if every check has passed. */
#include "plain.h"

int MPIX_Query_cuda_support(void) __attribute__((weak)); /* NOLINT(readability-redundant-declaration) */

int rank, ranks, next, previous;
gpuferry_memory kind;
int *out, *in;
MPI_Datatype evens;
static int failures;

void expect(int condition, const char* text, int line) {
  if (condition) return;
  printf("rank %d, line %d: %s\n", rank, line, text);
  ++failures;
}

int* allocate(void) {
  void* memory = NULL;
  if (kind == GPUFERRY_MEMORY_HOST) return malloc(N * sizeof(int));
  if (gpuferry_malloc(N * sizeof(int), kind, &memory) != GPUFERRY_SUCCESS) exit(77);
  return memory;
}

int value(int of_rank, int round, int index) { return index * 64 + round * 4 + of_rank; }

void fill(int* mine, int* theirs, int round) {
  static int host[N];
  for (int index = 0; index < N; ++index) host[index] = value(rank, round, index);
  gpuferry_memcpy(mine, host, sizeof host);
  for (int index = 0; index < N; ++index) host[index] = STALE;
  gpuferry_memcpy(theirs, host, sizeof host);
}

int int_at(const int* address) {
  int found = 0;
  gpuferry_memcpy(&found, address, sizeof found);
  return found;
}

int has_evens_of(int of_rank, const int* theirs, int round) {
  static int host[N];
  gpuferry_memcpy(host, theirs, sizeof host);
  for (int index = 0; index < N; ++index) {
    if (host[index] != (index % 2 == 0 ? value(of_rank, round, index) : STALE)) return 0;
  }
  return 1;
}

int has_evens(const int* theirs, int round) { return has_evens_of(previous, theirs, round); }

static void send_modes(void) {
  int* const attached = allocate();
  int (*const sends[])(const void*, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend,
                                                                              MPI_Rsend};
  MPI_Buffer_attach(attached, N * sizeof(int));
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
  EXPECT(detached == attached && size == N * sizeof(int));
  kind == GPUFERRY_MEMORY_HOST ? free(attached) : (void)gpuferry_free(attached);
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
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    MPI_Request_get_status_some(4, requests, &index, reports, MPI_STATUSES_IGNORE);
    EXPECT(index == MPI_UNDEFINED);
#endif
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

  /* Later calls deliver a freed receive, even if they have only host memory. */
  fill(out, in, 5);
  MPI_Irecv(in, 1, evens, previous, 8, WORLD, &request);
  MPI_Request_free(&request);
  MPI_Ssend(out, 1, evens, next, 8, WORLD);
  int all_have_it = 0;
  for (int round = 0; !all_have_it && round < 1000; ++round) {
    all_have_it = has_evens(in, 5);
    MPI_Allreduce(MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_LAND, WORLD);
  }
  EXPECT(request == MPI_REQUEST_NULL && all_have_it);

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
#endif
#ifdef HAS_MPI_4_CALLS
  fill(out, in, 3);
  if (kind == GPUFERRY_MEMORY_HOST) { /* MPICH 4.0's own MPI_Isendrecv frees a derived type once too often */
    MPI_Sendrecv(out, 1, evens, next, 6, in, 1, evens, previous, 6, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(out, 1, evens, next, 7, previous, 7, WORLD, MPI_STATUS_IGNORE);
    return;
  }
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

enum { CALLS = 25, PERSISTENT_CALLS = 21 };
enum form { ORDINARY, PERSISTENT };

#ifdef HAS_MPI_4_CALLS
#define INIT(Name, ...) MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request)
#else
#define INIT(Name, ...) MPIX_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request)
#endif
#define BLOCKING(Name, ...) (form == PERSISTENT ? INIT(Name, __VA_ARGS__) : MPI_##Name(__VA_ARGS__))
#define IMMEDIATE(Name, name, ...) (form == PERSISTENT ? INIT(Name, __VA_ARGS__) : MPI_I##name(__VA_ARGS__, &request))

static void collective(int which, enum form form, int* from, int* to, MPI_Comm ring) {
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
    case 0: BLOCKING(Bcast, rank == root ? from : to, 1, evens, root, WORLD); break;
    case 1: BLOCKING(Gather, from, each, MPI_INT, at_root, each, rank == root ? MPI_INT : MPI_DATATYPE_NULL, root, WORLD); break;
    case 2: IMMEDIATE(Gatherv, gatherv, from, *counts, MPI_INT, at_root, counts, places, MPI_INT, root, WORLD); break;
    case 3: IMMEDIATE(Scatter, scatter, from, each, MPI_INT, to, each, MPI_INT, root, WORLD); break;
    case 4: BLOCKING(Scatterv, from, counts, places, MPI_INT, to, *counts, MPI_INT, root, WORLD); break;
    case 5: BLOCKING(Allgather, from, each, MPI_INT, to, each, MPI_INT, WORLD); break;
    case 6: BLOCKING(Allgatherv, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, to, counts, places, MPI_INT, WORLD); break;
    case 7: IMMEDIATE(Alltoall, alltoall, from, each, MPI_INT, to, each, MPI_INT, WORLD); break;
    case 8: BLOCKING(Alltoallv, from, counts, places, MPI_INT, to, counts, places, MPI_INT, WORLD); break;
    case 9: BLOCKING(Alltoallw, from, counts, bytes, types, to, counts, bytes, types, WORLD); break;
    case 10: BLOCKING(Neighbor_allgather, from, each, MPI_INT, to, each, MPI_INT, ring); break;
    case 11: BLOCKING(Neighbor_allgatherv, from, *counts, MPI_INT, to, counts, places, MPI_INT, ring); break;
    case 12: IMMEDIATE(Neighbor_alltoall, neighbor_alltoall, from, each, MPI_INT, to, each, MPI_INT, ring); break;
    case 13: BLOCKING(Neighbor_alltoallv, from, counts, places, MPI_INT, to, counts, places, MPI_INT, ring); break;
    case 14: BLOCKING(Neighbor_alltoallw, from, counts, offsets, types, to, counts, offsets, types, ring); break;
    case 15: BLOCKING(Reduce, from, at_root, N, MPI_INT, MPI_MAX, root, WORLD); break;
    case 16: IMMEDIATE(Allreduce, allreduce, from, to, N, MPI_INT, MPI_SUM, WORLD); break;
    case 17: BLOCKING(Reduce_scatter, from, to, counts, MPI_INT, MPI_SUM, WORLD); break;
    case 18: BLOCKING(Reduce_scatter_block, from, to, each, MPI_INT, MPI_BXOR, WORLD); break;
    case 19: BLOCKING(Scan, from, to, N, MPI_INT, MPI_SUM, WORLD); break;
    case 20: BLOCKING(Exscan, from, rank == 0 ? from + each : to, each, MPI_INT, MPI_SUM, WORLD); break;
    case 21: MPI_Reduce_local(from, to, N, MPI_INT, MPI_SUM); break;
    case 22: MPI_Reduce_local(from, to, N, MPI_INT, MPI_BXOR); break;
    case 23: MPI_Pack(from, 1, evens, to, N * sizeof(int), &position, WORLD); EXPECT(position == 4 + 2 * N); break;
    default: MPI_Unpack(from, N * sizeof(int), &position, to, 1, evens, WORLD); EXPECT(position == 4 + 2 * N);
  }
  /* clang-format on */
  /* At a second start, MPICH 4.0 reads past an allgather's buffer, and fails a scatter among three ranks. It does so on
     host memory too. */
  const int starts = form == ORDINARY ? 0 : ranks > 2 || which == 5 ? 1 : 2;
  for (int round = 0; round < starts; ++round) {
    static int unused[N];
    fill(from, unused, (which + round) % 16);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  form == PERSISTENT ? MPI_Request_free(&request) : MPI_Wait(&request, MPI_STATUS_IGNORE);
}

/* Each against the same call on host memory. */
static void collectives(enum form form) {
  static int host_out[N];
  static int expected[N];
  static int found[N];
  MPI_Comm ring;
  MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &ranks, 1, &next, &ranks, MPI_INFO_NULL, 0, &ring);
  for (int which = 0; which < (form == PERSISTENT ? PERSISTENT_CALLS : CALLS); ++which) {
    fill(host_out, expected, which % 16);
    collective(which, form, host_out, expected, ring);
    fill(out, in, which % 16);
    collective(which, form, out, in, ring);
    gpuferry_memcpy(found, in, sizeof found);
    expect(memcmp(found, expected, sizeof found) == 0, "a collective gives what it gives on the host", which);
  }
  MPI_Comm_free(&ring);
}

/* Only the datatypes lead to the memory. */
static void far_from_the_base(void) {
  static int anchors[2];
  int counts[MOST_RANKS] = {0}, places[MOST_RANKS] = {0}, sources[MOST_RANKS] = {0};
  MPI_Datatype from[MOST_RANKS], to[MOST_RANKS];
  MPI_Aint ends[2] = {(char*)out - (char*)&anchors[0], (char*)in - (char*)&anchors[1]};
  for (int peer = 0; peer < ranks; ++peer) from[peer] = to[peer] = MPI_INT;
  MPI_Type_create_hindexed_block(1, 1, &ends[0], evens, &from[next]);
  MPI_Type_create_hindexed_block(1, 1, &ends[1], evens, &to[previous]);
  MPI_Type_commit(&from[next]), MPI_Type_commit(&to[previous]);
  counts[next] = sources[previous] = 1;
  fill(out, in, 6);
  MPI_Alltoallw(&anchors[0], counts, places, from, &anchors[1], sources, places, to, WORLD);
  EXPECT(has_evens(in, 6));
  MPI_Type_free(&from[next]), MPI_Type_free(&to[previous]);
}

static int is_error_naming(int code, const char* call) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  return code != MPI_SUCCESS && MPI_Error_string(code, text, &length) == MPI_SUCCESS && strstr(text, call) != NULL;
}

/* For an MPI that takes no device memory. */
static void refusals(void) {
  MPI_Win window;
  int position = 0;
  MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
  EXPECT(is_error_naming(MPI_Win_create(out, 64, 1, MPI_INFO_NULL, WORLD, &window), "MPI_Win_create"));
  EXPECT(MPI_Pack(out, 1, evens, in, 2 * N - 1, &position, WORLD) == MPI_ERR_TRUNCATE && position == 0);

  /* On Linux the device's memory lies between these two. */
  const int lengths[3] = {1, 1, 1};
  MPI_Aint addresses[3];
  MPI_Datatype mixed;
  MPI_Get_address(&rank, &addresses[0]), MPI_Get_address(out, &addresses[1]), MPI_Get_address(&position, &addresses[2]);
  MPI_Type_create_hindexed(3, lengths, addresses, MPI_INT, &mixed);
  MPI_Type_commit(&mixed);
  EXPECT(MPI_Send(MPI_BOTTOM, 1, mixed, next, 0, WORLD) != MPI_SUCCESS && strstr(gpuferry_last_error(), "partly"));
  MPI_Type_free(&mixed);
  EXPECT(MPIX_Query_cuda_support != NULL && MPIX_Query_cuda_support() == 1);
}

int main(int count, char** words) {
  if (count < 2) return 2;
  kind = strcmp(words[1], "host") == 0      ? GPUFERRY_MEMORY_HOST
         : strcmp(words[1], "pool") == 0    ? GPUFERRY_MEMORY_POOL
         : strcmp(words[1], "managed") == 0 ? GPUFERRY_MEMORY_MANAGED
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
  collectives(ORDINARY);
  collectives(PERSISTENT);
  far_from_the_base();
  files();
  one_sided();
  partitioned();
  external_packing();
  error_handlers();
  if (count > 2) refusals();
  MPI_Type_free(&evens);
  MPI_Allreduce(MPI_IN_PLACE, &failures, 1, MPI_INT, MPI_SUM, WORLD);
  if (rank == 0 && failures == 0) puts("right");
  MPI_Finalize();
  return failures != 0;
}
