// Plain programs in which the drop-in library's own state could get in the way.
#include <atomic>
#include <thread>

#include "harness/drop_in.hpp"

using namespace harness;

extern std::atomic<MPI_Request> request_to_forget;  // see forgetful_mpi.cpp

namespace {

// From device memory into host memory, which shows whether the library still watches its receives.
void check_ticket_arrives(MPI_Comm comm = MPI_COMM_WORLD, int to = next_rank(), int from = previous_rank(),
                          uint64_t seed = theirs()) {
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kHost, out.shape(), kStale);
  MPI_Request request = MPI_REQUEST_NULL;
  OK(MPI_Irecv(TRIPLE(in), from, 9, comm, &request));
  OK(MPI_Send(TRIPLE(out), to, 9, comm));
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK(in.error_after(payload(in.shape(), seed)) == "");
}

// A generalized request that is complete. MPI runs `callback` when it asks for its status.
MPI_Request request_that_calls(std::function<void()>& callback) {
  const auto query = [](void* state, MPI_Status* status) {
    if (const auto once = std::exchange(*static_cast<std::function<void()>*>(state), nullptr)) once();
    MPI_Status_set_cancelled(status, 0);
    return MPI_Status_set_elements(status, MPI_BYTE, 0);
  };
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Grequest_start(
      query, [](void*) { return MPI_SUCCESS; }, [](void*, int) { return MPI_SUCCESS; }, &callback, &request);
  MPI_Grequest_complete(request);
  return request;
}

// Each of MPI's calls on arrays, which is repeated until no request is left.
constexpr int kWaysToComplete = 6;

void complete_by(int way, std::array<MPI_Request, 3>& requests) {
  int flag = 0;
  std::array<int, 3> indices{};
  MPI_Request* const all = requests.data();
  while (std::ranges::count(requests, MPI_REQUEST_NULL) != 3) {
    OK(way == 0   ? MPI_Waitall(3, all, MPI_STATUSES_IGNORE)
       : way == 1 ? MPI_Testall(3, all, &flag, MPI_STATUSES_IGNORE)
       : way == 2 ? MPI_Waitany(3, all, indices.data(), MPI_STATUS_IGNORE)
       : way == 3 ? MPI_Testany(3, all, indices.data(), &flag, MPI_STATUS_IGNORE)
                  : (way == 4 ? MPI_Waitsome : MPI_Testsome)(3, all, &flag, indices.data(), MPI_STATUSES_IGNORE));
  }
}

}  // namespace

TEST_CASE("a wait for all returns when a receive is truncated", "[threads]") {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const std::array<int, 2> sent{5, 6};
  std::array<int, 2> received{};
  MPI_Request requests[2];
  MPI_Status statuses[2];
  for (const int tag : {0, 1})
    MPI_Irecv(&received.at(tag), 1, MPI_INT, previous_rank(), tag, MPI_COMM_WORLD, &requests[tag]);
  for (const int tag : {0, 1}) MPI_Send(sent.data(), 1 + tag, MPI_INT, next_rank(), tag, MPI_COMM_WORLD);
  int mpi_class = MPI_SUCCESS;
  MPI_Error_class(MPI_Waitall(2, requests, statuses), &mpi_class);
  CHECK(mpi_class == MPI_ERR_IN_STATUS);
  MPI_Error_class(statuses[1].MPI_ERROR, &mpi_class);
  CHECK(mpi_class == MPI_ERR_TRUNCATE);
  OK(MPI_Wait(requests, MPI_STATUS_IGNORE));
  CHECK(received[0] == 5);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  check_ticket_arrives();
}

TEST_CASE("the callback of a generalized request may complete a receive") {
  const int sent = 7;
  int received = 0;
  MPI_Request inner = MPI_REQUEST_NULL;
  MPI_Irecv(&received, 1, MPI_INT, previous_rank(), 0, MPI_COMM_WORLD, &inner);
  MPI_Send(&sent, 1, MPI_INT, next_rank(), 0, MPI_COMM_WORLD);
  std::function<void()> callback = [&] { MPI_Wait(&inner, MPI_STATUS_IGNORE); };
  MPI_Request outer = request_that_calls(callback);
  OK(MPI_Wait(&outer, MPI_STATUS_IGNORE));
  CHECK(received == 7);
  check_ticket_arrives();
}

TEST_CASE("that callback may move device memory while a call completes receives beside it", "[threads]") {
  for (int way = 0; way < kWaysToComplete; ++way) {
    CAPTURE(way);
    const Operand out(kDevice, dense_ints(kMany), mine());
    std::array in{Operand(kHost, out.shape(), kStale), Operand(kHost, out.shape(), kStale)};
    std::function<void()> callback = [&] { check_ticket_arrives(MPI_COMM_SELF, 0, 0, mine()); };
    std::array<MPI_Request, 3> requests{MPI_REQUEST_NULL, request_that_calls(callback), MPI_REQUEST_NULL};
    for (const size_t each : {0, 1})
      MPI_Irecv(TRIPLE(in.at(each)), previous_rank(), 9, MPI_COMM_WORLD, &requests.at(2 * each));
    for (int each = 0; each < 2; ++each) MPI_Send(TRIPLE(out), next_rank(), 9, MPI_COMM_WORLD);
    complete_by(way, requests);
    CHECK(callback == nullptr);
    for (Operand& each : in) CHECK(each.error_after(payload(each.shape(), theirs())) == "");
  }
}

TEST_CASE("a pending receive beside a generalized request is neither reported nor lost", "[threads]") {
  int received = 0;
  std::function<void()> nothing;
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, request_that_calls(nothing)};
  MPI_Irecv(&received, 1, MPI_INT, 0, 0, MPI_COMM_SELF, requests.data());
  int index = 0;
  OK(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE));
  CHECK(index == 1);
  const int sent = 7;
  MPI_Send(&sent, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
  OK(MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE));
  CHECK(index == 0);
  CHECK(received == 7);
}

TEST_CASE("a delete callback that waits for a communicator's last receive may move device memory", "[threads]") {
  const auto on_delete = [](MPI_Comm /*comm*/, int /*key*/, void* calls, void* /*state*/) {
    check_ticket_arrives(MPI_COMM_SELF, 0, 0, mine());
    ++*static_cast<int*>(calls);
    return int{MPI_SUCCESS};
  };
  int calls = 0;
  int key = MPI_KEYVAL_INVALID;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(comm, key, &calls);
  int received = 0;
  MPI_Irecv(&received, 1, MPI_INT, previous_rank(), 0, comm, &request);
  MPI_Send(&key, 1, MPI_INT, next_rank(), 0, comm);
  MPI_Comm_free(&comm);
  OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(calls == 1);
  MPI_Comm_free_keyval(&key);
}

TEST_CASE("a persistent receive that was seen complete keeps its status for the call that completes it", "[threads]") {
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kHost, out.shape(), kStale);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Recv_init(TRIPLE(in), MPI_ANY_SOURCE, 9, MPI_COMM_WORLD, &request);
  request_to_forget = request;
  for (const int way : {0, 1, 2, 3}) {
    CAPTURE(way);
    MPI_Start(&request);
    MPI_Send(TRIPLE(out), next_rank(), 9, MPI_COMM_WORLD);
    for (int is_done = 0; is_done == 0;) MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    MPI_Status status{};
    int index = 0;
    int count = 0;
    OK(way == 0   ? MPI_Wait(&request, &status)
       : way == 1 ? MPI_Waitall(1, &request, &status)
       : way == 2 ? MPI_Waitany(1, &request, &index, &status)
                  : MPI_Waitsome(1, &request, &count, &index, &status));
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(std::tuple(index, status.MPI_SOURCE, status.MPI_TAG, count) == std::tuple(0, previous_rank(), 9, kMany));
    CHECK(in.error_after(payload(in.shape(), theirs())) == "");
  }
  request_to_forget = MPI_REQUEST_NULL;
  MPI_Request_free(&request);
}

TEST_CASE("what one call has found out about a buffer does not outlast it") {
  constexpr int kLong = 2048;
  const void* earlier = nullptr;
  for (const int bytes : {kLong / 2, kLong}) {
    void* memory = nullptr;
    OK(gpuferry_malloc(static_cast<size_t>(bytes), kDevice, &memory));
    if (is_emulated() && earlier != nullptr) CHECK(memory == earlier);
    OK(gpuferry_bcast(memory, bytes, MPI_BYTE, 0, MPI_COMM_SELF, kReady));
    OK(MPI_Bcast(memory, bytes, MPI_BYTE, 0, MPI_COMM_SELF));
    OK(gpuferry_free(memory));
    earlier = memory;
  }
}

TEST_CASE("a maximum of unsigned integers is right where one rank has host memory") {
  const Buffer term(world_rank() == 0 ? kDevice : kHost, bytes_of(std::vector{world_rank() == 0 ? ~0U : 1U}));
  OK(MPI_Allreduce(MPI_IN_PLACE, term.data(), 1, MPI_UNSIGNED, MPI_MAX, MPI_COMM_WORLD));
  CHECK(values_of<unsigned>(term.read()) == std::vector{~0U});
}

TEST_CASE("an empty send that MPI refuses is not taken for the next message", "[threads]") {
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Type_contiguous(0, MPI_INT, &uncommitted);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  CHECK(MPI_Send(&request, 1, uncommitted, next_rank(), 9, MPI_COMM_WORLD) != MPI_SUCCESS);
  CHECK(MPI_Isend(&request, 1, uncommitted, next_rank(), 9, MPI_COMM_WORLD, &request) != MPI_SUCCESS);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  MPI_Type_free(&uncommitted);
  check_ticket_arrives();
}

TEST_CASE("a ticket keeps its place behind each kind of empty send", "[threads]") {
  constexpr int kEmpty = 6;
  const int to = next_rank();
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kHost, out.shape(), kStale);
  std::array<MPI_Request, kEmpty + 1> receives{};
  std::array<MPI_Status, kEmpty + 1> statuses{};
  std::array<MPI_Request, 3> sends{};
  std::array<int, kEmpty> unused{};
  for (size_t each = 0; each < kEmpty; ++each)
    MPI_Irecv(&unused.at(each), 1, MPI_INT, previous_rank(), 9, MPI_COMM_WORLD, &receives.at(each));
  MPI_Irecv(TRIPLE(in), previous_rank(), 9, MPI_COMM_WORLD, &receives.back());
  MPI_Send(nullptr, 0, MPI_INT, to, 9, MPI_COMM_WORLD);
  MPI_Ssend(nullptr, 0, MPI_INT, to, 9, MPI_COMM_WORLD);
  MPI_Sendrecv_replace(nullptr, 0, MPI_INT, to, 9, MPI_PROC_NULL, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Isend(nullptr, 0, MPI_INT, to, 9, MPI_COMM_WORLD, &sends.at(0));
  MPI_Issend(nullptr, 0, MPI_INT, to, 9, MPI_COMM_WORLD, &sends.at(1));
  MPI_Send_init(nullptr, 0, MPI_INT, to, 9, MPI_COMM_WORLD, &sends.at(2));
  MPI_Start(&sends.at(2));
  MPI_Send(TRIPLE(out), to, 9, MPI_COMM_WORLD);
  OK(MPI_Waitall(3, sends.data(), MPI_STATUSES_IGNORE));
  OK(MPI_Request_free(&sends.at(2)));
  OK(MPI_Waitall(kEmpty + 1, receives.data(), statuses.data()));
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

TEST_CASE("all ranks may send thousands of empty messages before they receive one", "[threads]") {
  constexpr int kMessages = 6000;
  std::vector<MPI_Request> requests(kMessages);
  for (MPI_Request& request : requests) MPI_Isend(nullptr, 0, MPI_INT, next_rank(), 9, MPI_COMM_WORLD, &request);
  for (int each = 0; each < kMessages; ++each)
    MPI_Recv(nullptr, 0, MPI_INT, previous_rank(), 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  OK(MPI_Waitall(kMessages, requests.data(), MPI_STATUSES_IGNORE));
  check_ticket_arrives();
}

TEST_CASE("collectives are right on more communicators than get a fast twin") {
  std::vector<MPI_Comm> comms(70);
  const Shape shape = dense_ints(4000);
  for (MPI_Comm& comm : comms) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    Operand data(kDevice, shape, world_rank() == 0 ? seed_of(0, 0) : kStale);
    OK(MPI_Bcast(TRIPLE(data), 0, comm));
    CHECK(data.error_after(payload(shape, seed_of(0, 0))) == "");
  }
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

TEST_CASE("threads may make intercommunicators of the same groups at once", "[threads]") {
  SKIP_UNLESS(has_threads() && world_size() == 2, "it needs threads, and two ranks");
  struct Maker {
    MPI_Comm own;
    MPI_Comm bridge;
    std::array<MPI_Comm, 10> made;
  };
  std::array<Maker, 2> makers{};
  for (Maker& maker : makers) {
    MPI_Comm_dup(MPI_COMM_SELF, &maker.own);
    MPI_Comm_dup(MPI_COMM_WORLD, &maker.bridge);
  }
  const auto make = [&, other = next_rank()](int tag) {
    Maker& maker = makers.at(tag);
    for (MPI_Comm& made : maker.made) MPI_Intercomm_create(maker.own, 0, maker.bridge, other, tag, &made);
  };
  std::thread second(make, 1);
  make(0);
  second.join();
  for (Maker& maker : makers) {
    for (MPI_Comm& made : maker.made) {
      check_ticket_arrives(made, 0, 0);
      MPI_Comm_free(&made);
    }
    MPI_Comm_free(&maker.own);
    MPI_Comm_free(&maker.bridge);
  }
}
