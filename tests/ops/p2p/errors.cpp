// Bad input is refused with its cause before anything is posted or written, and no error is silent.
#include "harness/api.hpp"

using namespace harness;

namespace {

struct Handled {
  int calls = 0;
  std::string text;
} handled;

void record_error(MPI_Comm* /*comm*/, int* code, ...) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(*code, text, &length);
  handled = {handled.calls + 1, text};
}

void record_errors_of(MPI_Comm comm) {
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(record_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  handled = {};
}

struct Arguments {
  void* buffer;
  MPI_Count count;
  MPI_Datatype type;
  int peer;
  int tag;
  MPI_Comm comm;
};

// Every call that takes a buffer and a peer must fail alike, naming itself and the cause.
void check_refused(const Arguments& bad, const std::string& word) {
  INFO(word);
  const auto& [buffer, count, type, peer, tag, comm] = bad;
  gpuferry_request request = GPUFERRY_REQUEST_NULL;
  int good = 0;
  const auto check = [&](const char* call, int code) {
    INFO(call << " returned " << code << ": " << gpuferry_last_error());
    CHECK(code != GPUFERRY_SUCCESS);
    CHECK(contains(gpuferry_last_error(), call));
    if (!word.empty()) CHECK(unexpected(code, GPUFERRY_ERROR_ARGUMENT, word) == "");
    CHECK(request == GPUFERRY_REQUEST_NULL);
  };
  check("gpuferry_send", gpuferry_send(buffer, count, type, peer, tag, comm, kReady));
  check("gpuferry_recv", gpuferry_recv(buffer, count, type, peer, tag, comm, kReady, MPI_STATUS_IGNORE));
  check("gpuferry_issend", gpuferry_issend(buffer, count, type, peer, tag, comm, kReady, &request));
  check("gpuferry_irecv", gpuferry_irecv(buffer, count, type, peer, tag, comm, kReady, &request));
  check("gpuferry_send_init", gpuferry_send_init(buffer, count, type, peer, tag, comm, kReady, &request));
  check("gpuferry_recv_init", gpuferry_recv_init(buffer, count, type, peer, tag, comm, kReady, &request));
  check("gpuferry_sendrecv", gpuferry_sendrecv(&good, 1, MPI_INT, next_rank(), 0, buffer, count, type, peer, tag, comm,
                                               kReady, MPI_STATUS_IGNORE));
  check("gpuferry_sendrecv", gpuferry_sendrecv(buffer, count, type, peer, tag, &good, 1, MPI_INT, previous_rank(), 0,
                                               comm, kReady, MPI_STATUS_IGNORE));
  check("gpuferry_sendrecv_replace",
        gpuferry_sendrecv_replace(buffer, count, type, peer, tag, peer, tag, comm, kReady, MPI_STATUS_IGNORE));
}

// Nothing stray was posted if the next message finds the next receive.
void check_clean(MPI_Comm comm) {
  meet();
  const Operand out(kDevice, dense_ints(kFew), mine());
  Operand in(kDevice, dense_ints(kFew), kStale);
  pass_on(out, in, comm);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

}  // namespace

TEST_CASE("bad arguments are refused, and nothing is posted") {
  const ReturningErrors returning;
  MPI_Datatype uncommitted = MPI_DATATYPE_NULL;
  MPI_Type_vector(2, 1, 2, MPI_INT, &uncommitted);
  const Type far = Type::resized(0, MPI_Aint{1} << 61, MPI_INT);
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const gpuferry_memory kind : {kHost, kDevice}) {
      INFO(name_of(kind));
      Operand operand(kind, dense_ints(kFew), mine());
      void* const data = operand.address();
      const int peer = next_rank();
      check_refused({data, -1, MPI_INT, peer, 0, comm}, "count");
      check_refused({nullptr, 1, MPI_INT, peer, 0, comm}, "NULL");
      check_refused({data, 1, MPI_DATATYPE_NULL, peer, 0, comm}, "MPI_DATATYPE_NULL");
      check_refused({data, 1, uncommitted, peer, 0, comm}, "commit");
      check_refused({data, MPI_Count{1} << 61, MPI_DOUBLE, peer, 0, comm}, "overflow");
      check_refused({data, 9, far, peer, 0, comm}, "overflow");
      check_refused({data, 1, MPI_INT, peer, 0, MPI_COMM_NULL}, "MPI_COMM_NULL");
      // MPI itself may be the one that finds these.
      check_refused({data, 1, MPI_INT, world_size(), 0, comm}, "");
      check_refused({data, 1, MPI_INT, -77, 0, comm}, "");
      check_refused({data, 1, MPI_INT, peer, -77, comm}, "");
      CHECK(gpuferry_send(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, comm, kReady) != GPUFERRY_SUCCESS);
      CHECK(gpuferry_send(data, 1, MPI_INT, peer, MPI_ANY_TAG, comm, kReady) != GPUFERRY_SUCCESS);
      CHECK(operand.error_if_changed() == "");
    }
    check_clean(comm);
  });
  MPI_Type_free(&uncommitted);
}

TEST_CASE("a message that runs past its device allocation is refused") {
  for_each_route([](const Route&, MPI_Comm comm) {
    const Operand operand(kDevice, dense_ints(kFew), mine());
    CHECK_ERROR(ARGUMENT, "allocation",
                gpuferry_send(operand.address(), 1 << 30, MPI_DOUBLE, next_rank(), 0, comm, kReady));
    check_clean(comm);
  });
}

TEST_CASE("null outputs and misused requests are refused") {
  const ReturningErrors returning;
  for_each_route([](const Route&, MPI_Comm comm) {
    const Operand in(kDevice, dense_ints(kFew), kStale);
    gpuferry_request none = GPUFERRY_REQUEST_NULL;
    MPI_Message no_message = MPI_MESSAGE_NULL;
    int number = 0;
    CHECK_ERROR(ARGUMENT, "request", gpuferry_isend(TRIPLE(in), next_rank(), 0, comm, kReady, nullptr));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_irecv(TRIPLE(in), previous_rank(), 0, comm, kReady, nullptr));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_recv_init(TRIPLE(in), 0, 0, comm, kReady, nullptr));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_wait(nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_waitall(1, nullptr, MPI_STATUSES_IGNORE));
    CHECK_ERROR(ARGUMENT, "count", gpuferry_waitall(-1, &none, MPI_STATUSES_IGNORE));
    CHECK_ERROR(ARGUMENT, "count", gpuferry_startall(-1, &none));
    CHECK_ERROR(ARGUMENT, "flag", gpuferry_test(&none, nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "flag", gpuferry_testall(1, &none, nullptr, MPI_STATUSES_IGNORE));
    CHECK_ERROR(ARGUMENT, "flag", gpuferry_request_get_status(none, nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "index", gpuferry_waitany(1, &none, nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "outcount", gpuferry_waitsome(1, &none, nullptr, &number, MPI_STATUSES_IGNORE));
    CHECK_ERROR(ARGUMENT, "indices", gpuferry_testsome(1, &none, &number, nullptr, MPI_STATUSES_IGNORE));
    CHECK_ERROR(ARGUMENT, "flag", gpuferry_iprobe(0, 0, comm, nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "message", gpuferry_mprobe(0, 0, comm, nullptr, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "message", gpuferry_mrecv(TRIPLE(in), nullptr, kReady, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "message", gpuferry_mrecv(TRIPLE(in), &no_message, kReady, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "native", gpuferry_request_adopt(nullptr, &none));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_start(&none));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_cancel(&none));
    CHECK_ERROR(ARGUMENT, "request", gpuferry_request_free(&none));

    gpuferry_request receives[2];
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 1, comm, kReady, &receives[0]));
    OK(gpuferry_recv_init(TRIPLE(in), previous_rank(), 1, comm, kReady, &receives[1]));
    gpuferry_request twice[] = {receives[1], receives[1]};
    CHECK_ERROR(ARGUMENT, "request", gpuferry_startall(2, twice));
    CHECK_ERROR(ARGUMENT, "persistent", gpuferry_start(&receives[0]));
    OK(gpuferry_start(&receives[1]));
    CHECK_ERROR(ARGUMENT, "active", gpuferry_start(&receives[1]));
    for (gpuferry_request& receive : receives) OK(gpuferry_cancel(&receive));
    OK(gpuferry_waitall(2, receives, MPI_STATUSES_IGNORE));
    OK(gpuferry_request_free(&receives[1]));
    check_clean(comm);
  });
}

TEST_CASE("a matched message survives a refused receive") {
  const ReturningErrors returning;
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request send = GPUFERRY_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, kReady, &send));
    OK(gpuferry_mprobe(previous_rank(), 0, test.comm, &message, MPI_STATUS_IGNORE));
    CHECK_ERROR(ARGUMENT, "count", gpuferry_mrecv(in.address(), -1, MPI_INT, &message, kReady, MPI_STATUS_IGNORE));
    OK(gpuferry_mrecv(TRIPLE(in), &message, kReady, MPI_STATUS_IGNORE));
    OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("an error goes to its communicator's handler once, and is then returned") {
  for_each_route([](const Route&, MPI_Comm comm) {
    record_errors_of(comm);
    const Operand in(kDevice, dense_ints(kFew), kStale);
    CHECK_ERROR(ARGUMENT, "-5", gpuferry_send(in.address(), -5, MPI_INT, 0, 0, comm, kReady));
    CHECK(handled.calls == 1);
    CHECK(contains(handled.text, "-5"));
    gpuferry_send(TRIPLE(in), world_size(), 0, comm, kReady);
    CHECK(handled.calls == 2);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 1, comm, kReady, &request));
    CHECK_ERROR(ARGUMENT, "gpuferry_start", gpuferry_start(&request));
    CHECK(handled.calls == 3);
    OK(gpuferry_cancel(&request));
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(handled.calls == 3);
  });
}

TEST_CASE("a truncated message is an error, and writes nothing outside the receive", "[truncation]") {
  const ReturningErrors returning;
  for_each_case([](const Case& test) {
    // An MPI that is handed the user's memory may do as it likes.
    gpuferry_backend backend = GPUFERRY_BACKEND_HOST;
    const Shape room(test.shape.count() - 1, test.shape.type());
    Operand in(test.kind, test.shape, kStale);
    OK(gpuferry_explain(TRIPLE(in), GPUFERRY_OPERATION_POINT_TO_POINT, test.comm, &backend, nullptr));
    const bool ours = backend >= GPUFERRY_BACKEND_PACKED;
    const Operand out(test.kind, test.shape, mine());
    const auto post_short_receive = [&](gpuferry_request* request) {
      OK(gpuferry_irecv(in.address(), room.count(), room.type(), previous_rank(), 1, test.comm, kReady, request));
    };
    gpuferry_request requests[3];
    MPI_Status statuses[3];
    // MPICH 5 returns success from a call whose error a handler has seen.
    if (test.route.fast) record_errors_of(test.comm);
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 1, test.comm, kReady, &requests[0]));
    CHECK_ERROR(
        TRUNCATED, "gpuferry_recv",
        gpuferry_recv(in.address(), room.count(), room.type(), previous_rank(), 1, test.comm, kReady, statuses));
    if (test.route.fast) CHECK(handled.calls == 1);
    OK(gpuferry_wait(&requests[0], MPI_STATUS_IGNORE));

    post_short_receive(&requests[1]);
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 1, test.comm, kReady, &requests[0]));
    CHECK_ERROR(TRUNCATED, "gpuferry_wait", gpuferry_wait(&requests[1], statuses));
    CHECK(requests[1] == GPUFERRY_REQUEST_NULL);
    OK(gpuferry_wait(&requests[0], MPI_STATUS_IGNORE));

    Operand whole(test.kind, test.shape, kStale);
    post_short_receive(&requests[0]);
    OK(gpuferry_irecv(TRIPLE(whole), previous_rank(), 2, test.comm, kReady, &requests[1]));
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 1, test.comm, kReady, &requests[2]));
    OK(gpuferry_send(TRIPLE(out), next_rank(), 2, test.comm, kReady));
    CHECK_ERROR(IN_STATUS, "gpuferry_waitall", gpuferry_waitall(3, requests, statuses));
    CHECK(class_of(statuses[0].MPI_ERROR) == MPI_ERR_TRUNCATE);
    CHECK((statuses[1].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS));
    for (gpuferry_request request : requests) CHECK(request == GPUFERRY_REQUEST_NULL);
    CHECK(whole.error_after(payload(test.shape, theirs())) == "");
    if (ours) CHECK(in.error_if_changed() == "");
  });
}

TEST_CASE("get_status reports a failure, which the handler hears of once") {
  const ReturningErrors returning;  // MPICH raises the truncation of a plain message on MPI_COMM_WORLD
  for_each_fast_route([](const Route&, MPI_Comm comm) {
    record_errors_of(comm);
    const Operand out(kDevice, dense_ints(kFew), mine());
    const Operand in(kDevice, dense_ints(kFew - 1), kStale);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, comm, kReady, &request));
    OK(gpuferry_send(TRIPLE(out), next_rank(), 0, comm, kReady));
    int code = GPUFERRY_SUCCESS;
    for (int done = 0; done == 0;) code = gpuferry_request_get_status(request, &done, MPI_STATUS_IGNORE);
    CHECK_ERROR(TRUNCATED, "gpuferry_request_get_status", code);
    CHECK_ERROR(TRUNCATED, "gpuferry_wait", gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(handled.calls == 1);
  });
}

TEST_CASE("the failure of a freed or buffered send reaches the handler, and the receiver") {
  SKIP_UNLESS(is_emulated(), "only the emulated device can be made to fail");
  const Comm comm({"fast", true, {{"protocol", "peer"}}});
  const Operand out(kDevice, spaced_ints(kMany), mine());
  const Operand in(kDevice, spaced_ints(kMany), kStale);
  for (const bool is_buffered : {false, true}) {
    CAPTURE(is_buffered);
    record_errors_of(comm);
    RUNTIME(fail, GPUFERRY_TESTING_LAUNCH, is_buffered ? 2 : 1);  // a buffered send's first launch makes its copy
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK((is_buffered ? gpuferry_ibsend : gpuferry_isend)(TRIPLE(out), next_rank(), 0, comm, kReady, &request));
    OK(gpuferry_request_free(&request));
    for (int done = 0; handled.calls == 0;) OK(gpuferry_test(&request, &done, MPI_STATUS_IGNORE));
    CHECK(contains(handled.text, "freed or buffered"));
    CHECK_ERROR(DEVICE, "failed in the middle",
                gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
  }
}

TEST_CASE("a message that is far too long leaves the messages beside it in the pool alone", "[truncation]") {
  constexpr int kReceives = 8;
  constexpr int kTooLong = 3;  // the tag
  const ReturningErrors returning;
  for (const Route& route :
       {Route{"staged", false, {{"backend", "staged"}}}, Route{"fast", true, {{"backend", "staged"}}}}) {
    const Comm comm(route);
    for (const int bytes : {route.fast ? 100 : 5000, 20000, 100000}) {
      CAPTURE(route.name, bytes);
      std::array<gpuferry_request, kReceives> requests{};
      const Buffer in(kDevice, filled(bytes * kReceives, 0));
      for (int tag = 0; tag < kReceives; ++tag) {
        OK(gpuferry_irecv(in.data() + tag * bytes, bytes, MPI_BYTE, previous_rank(), tag, comm, kReady,
                          &requests[tag]));
      }
      const auto send = [&](int tag, int length) {
        OK(gpuferry_send(filled(length, tag + 1).data(), length, MPI_BYTE, next_rank(), tag, comm, kReady));
      };
      for (int tag = 0; tag < kReceives; ++tag) {
        if (tag != kTooLong) send(tag, bytes);
      }
      send(kTooLong, 5000 + 3 * bytes);
      CHECK_ERROR(TRUNCATED, "gpuferry_wait", gpuferry_wait(&requests[kTooLong], MPI_STATUS_IGNORE));
      OK(gpuferry_waitall(kReceives, requests.data(), MPI_STATUSES_IGNORE));
      Bytes expected;
      for (int tag = 0; tag < kReceives; ++tag) expected.insert(expected.end(), bytes, tag == kTooLong ? 0 : tag + 1);
      CHECK(difference(in.read(), expected) == "");
    }
  }
}
