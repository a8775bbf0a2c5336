// What a program sees of its communicators, datatypes and operations: attributes, names, hints and callbacks.
#include <cmath>

#include "transcript.hpp"

namespace transcript {
namespace {

template <class Handle>
int note_copy(Handle /*old*/, int /*key*/, void* /*state*/, void* value, void* copy, int* is_copied) {
  note("the attribute is copied:", static_cast<const char*>(value));
  *static_cast<void**>(copy) = value;
  *is_copied = 1;
  return MPI_SUCCESS;
}

template <class Handle>
int note_deletion(Handle /*owner*/, int /*key*/, void* value, void* /*state*/) {
  note("the attribute is deleted:", static_cast<const char*>(value));
  return MPI_SUCCESS;
}

void mark(MPI_Comm comm, const char* text) {
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(note_copy<MPI_Comm>, note_deletion<MPI_Comm>, &key, nullptr);
  MPI_Comm_set_attr(comm, key, const_cast<char*>(text));
}

void note_hints(MPI_Comm comm) {
  MPI_Info hints = MPI_INFO_NULL;
  int keys = 0;
  MPI_Comm_get_info(comm, &hints);
  MPI_Info_get_nkeys(hints, &keys);
  for (int index = 0; index < keys; ++index) {
    char key[MPI_MAX_INFO_KEY + 1];
    char value[MPI_MAX_INFO_VAL + 1];
    int is_set = 0;
    MPI_Info_get_nthkey(hints, index, key);
    MPI_Info_get(hints, key, MPI_MAX_INFO_VAL, value, &is_set);
    note("hint", key, "is", value);
  }
  MPI_Info_free(&hints);
}

void describe(MPI_Comm comm) {
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  int likeness = 0;
  int topology = 0;
  int is_set = 0;
  int* largest_tag = nullptr;
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_get_name(comm, name, &length);
  MPI_Comm_compare(comm, MPI_COMM_WORLD, &likeness);
  MPI_Topo_test(comm, &topology);
  MPI_Comm_get_attr(comm, MPI_TAG_UB, static_cast<void*>(&largest_tag), &is_set);
  MPI_Comm_get_errhandler(comm, &handler);
  // Open MPI's default names hold the number of communicators that were made before.
  note("name", std::string(name).substr(0, std::string(name).find_first_of("0123456789")), "likeness", likeness,
       "topology", topology, "largest tag", is_set != 0 ? *largest_tag : -1, "is fatal",
       handler == MPI_ERRORS_ARE_FATAL, "survives Fortran", MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
  MPI_Errhandler_free(&handler);
  note_hints(comm);

  pass_on(comm, 0);
  MPI_Barrier(comm);
  MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &is_set, MPI_STATUS_IGNORE);
  note("a stray message", is_set);
  MPI_Barrier(comm);
}

void made_communicators() {
  const int size = harness::world_size();
  const int is_periodic = 1;
  MPI_Info hints = MPI_INFO_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm made[6];
  MPI_Info_create(&hints);
  MPI_Info_set(hints, "mpi_assert_exact_length", "false");
  MPI_Info_set(hints, "mpi_assert_no_any_source", "true");
  MPI_Info_set(hints, "of_the_program", "1");
  CALL(MPI_Comm_dup(MPI_COMM_WORLD, &made[0]));
  MPI_Comm_set_name(made[0], "first");
  mark(made[0], "of the first");
  CALL(MPI_Comm_idup(made[0], &made[1], &request));
  CALL(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CALL(MPI_Comm_split(made[0], 0, -rank, &made[2]));
  CALL(MPI_Cart_create(made[0], 1, &size, &is_periodic, 0, &made[3]));
  CALL(MPI_Comm_dup(made[3], &made[4]));
  CALL(MPI_Comm_dup_with_info(made[0], hints, &made[5]));
  MPI_Info_free(&hints);
  for (MPI_Comm& comm : made) {
    if (&comm == &made[5]) note_hints(comm);
    if (&comm != &made[5]) describe(comm);
    CALL(MPI_Comm_free(&comm));
  }
  CALL(MPI_Comm_split(MPI_COMM_WORLD, MPI_UNDEFINED, 0, made));
  note("is null", made[0] == MPI_COMM_NULL);
}

// The datatype is freed while its receive is pending.
void datatype_with_attribute() {
  int key = MPI_KEYVAL_INVALID;
  MPI_Datatype evens = MPI_DATATYPE_NULL;
  MPI_Type_create_keyval(note_copy<MPI_Datatype>, note_deletion<MPI_Datatype>, &key, nullptr);
  MPI_Type_vector(2, 1, 2, MPI_INT, &evens);
  MPI_Type_commit(&evens);
  MPI_Type_set_attr(evens, key, const_cast<char*>("of the datatype"));
  const int out[] = {rank, 10};
  int in[] = {-1, -1, -1};
  MPI_Request request = MPI_REQUEST_NULL;
  CALL(MPI_Irecv(in, 1, evens, harness::previous_rank(), 0, MPI_COMM_WORLD, &request));
  CALL(MPI_Type_free(&evens));
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Send(out, 2, MPI_INT, harness::next_rank(), 0, MPI_COMM_WORLD);
  CALL(MPI_Wait(&request, MPI_STATUS_IGNORE));
  note(in[0], in[1], in[2]);
  MPI_Type_free_keyval(&key);
}

// MPI may keep a freed communicator, and its attributes, for as long as a request needs it.
void communicator_freed_before_its_requests() {
  for (const int count : {0, 1}) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request requests[2];
    int words[2] = {rank, -1};
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    mark(comm, "of the one with requests");
    MPI_Send_init(&words[0], count, MPI_INT, harness::next_rank(), 0, comm, &requests[0]);
    MPI_Recv_init(&words[1], count, MPI_INT, harness::previous_rank(), 0, comm, &requests[1]);
    CALL(MPI_Comm_free(&comm));
    CALL(MPI_Startall(2, requests));
    CALL(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    note(words[1]);
    for (MPI_Request& request : requests) CALL(MPI_Request_free(&request));
  }
}

// Open MPI has ended before it deletes an attribute of MPI_COMM_WORLD.
int use_datatype_at_the_end(MPI_Comm /*comm*/, int /*key*/, void* /*value*/, void* /*state*/) {
  int has_ended = 0;
  MPI_Finalized(&has_ended);
  if (has_ended != 0) return MPI_SUCCESS;
  MPI_Datatype evens = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &evens);
  MPI_Type_commit(&evens);
  const int next = harness::next_rank();
  const int previous = harness::previous_rank();
  int words[] = {rank, -1, 10 + rank};
  CALL(MPI_Sendrecv_replace(words, 1, evens, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  CALL(MPI_Sendrecv_replace(words, 0, evens, next, 0, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  note(words[0], words[1], words[2]);
  MPI_Message message = MPI_MESSAGE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  CALL(MPI_Isend(words, 0, evens, next, 0, MPI_COMM_WORLD, &request));
  CALL(MPI_Mprobe(previous, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE));
  CALL(MPI_Mrecv(words, 1, evens, &message, MPI_STATUS_IGNORE));
  CALL(MPI_Wait(&request, MPI_STATUS_IGNORE));
  return MPI_Type_free(&evens);
}

// Their last bits depend on the order of adding, which is the MPI's own.
void sums() {
  for (const int count : {kEager, kLong}) {
    std::vector<float> terms(static_cast<size_t>(count));
    for (int index = 0; index < count; ++index) terms[index] = std::tan(static_cast<float>(index * 3 + rank));
    MPI_Allreduce(MPI_IN_PLACE, terms.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    const harness::Bytes bits = harness::bytes_of(terms);
    note("the sums hash to", std::hash<std::string>{}(std::string(bits.begin(), bits.end())));
  }
}

void empty_sends_without_buffer() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const bool blocks : {true, false}) {
    const int code = blocks ? MPI_Bsend(nullptr, 0, MPI_INT, rank, 0, comm)
                            : MPI_Ibsend(nullptr, 0, MPI_INT, rank, 0, comm, &request);
    note("an empty buffered send gives", class_of(code));
    if (code != MPI_SUCCESS) continue;
    MPI_Recv(nullptr, 0, MPI_INT, rank, 0, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Comm_free(&comm);
}

void attached_buffer() {
  static char attached[1000];
  void* detached = nullptr;
  int bytes = 0;
  CALL(MPI_Buffer_attach(attached, sizeof attached));
  CALL(MPI_Bsend(&bytes, 0, MPI_INT, rank, 0, MPI_COMM_WORLD));
  CALL(MPI_Recv(&bytes, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
  CALL(MPI_Buffer_detach(static_cast<void*>(&detached), &bytes));
  note("the same buffer", detached == attached, "of", bytes);
}

}  // namespace

void objects() {
  int level = 0;
  MPI_Query_thread(&level);
  note("thread level", level);
  mark(MPI_COMM_SELF, "the first of MPI_COMM_SELF");
  mark(MPI_COMM_WORLD, "of MPI_COMM_WORLD");
  mark(MPI_COMM_SELF, "the second of MPI_COMM_SELF");
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, use_datatype_at_the_end, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, nullptr);
  describe(MPI_COMM_WORLD);
  made_communicators();
  datatype_with_attribute();
  communicator_freed_before_its_requests();
  sums();
  empty_sends_without_buffer();
  attached_buffer();
}

}  // namespace transcript
