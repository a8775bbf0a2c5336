// Every way to send and receive has MPI's meaning. Messages go round a ring, so any number of ranks will do.
#include "harness/api.hpp"

using namespace harness;

namespace {

constexpr decltype(&gpuferry_send) kSends[] = {gpuferry_send, gpuferry_ssend, gpuferry_bsend, gpuferry_rsend};
constexpr decltype(&gpuferry_isend) kIsends[] = {gpuferry_isend, gpuferry_issend, gpuferry_ibsend, gpuferry_irsend};
constexpr decltype(&gpuferry_send_init) kInits[] = {gpuferry_send_init, gpuferry_ssend_init, gpuferry_bsend_init,
                                                    gpuferry_rsend_init};

class AttachedBuffer {
 public:
  AttachedBuffer() { MPI_Buffer_attach(space_.data(), static_cast<int>(space_.size())); }
  ~AttachedBuffer() {
    void* address = nullptr;
    int size = 0;
    if (std::uncaught_exceptions() == 0) MPI_Buffer_detach(&address, &size);
  }

 private:
  Bytes space_ = filled(16 * kMany * sizeof(int), 0);
};

void check_status(const MPI_Status& status, int tag, int ints) {
  CHECK(status.MPI_SOURCE == previous_rank());
  CHECK(status.MPI_TAG == tag);
  CHECK(count_in(status, MPI_INT) == ints);
  CHECK_FALSE(is_cancelled(status));
}

void check_null_status(const MPI_Status& status) {
  CHECK(status.MPI_SOURCE == MPI_PROC_NULL);
  CHECK(status.MPI_TAG == MPI_ANY_TAG);
  CHECK(count_in(status, MPI_INT) == 0);
}

}  // namespace

TEST_CASE("every mode of send delivers: blocking, non-blocking and persistent", "[ranks]") {
  const AttachedBuffer attached;
  for_each_case([](const Case& test) {
    Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    int round = 0;
    const auto check_send = [&](const std::function<void()>& send) {
      out.refill(mine(++round));
      gpuferry_request receive = GPUFERRY_REQUEST_NULL;
      MPI_Status status;
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 7, test.comm, kReady, &receive));
      meet();
      send();
      CHECK(out.error_if_changed() == "");
      out.refill(kStale);
      OK(gpuferry_wait(&receive, &status));
      CHECK(receive == GPUFERRY_REQUEST_NULL);
      CHECK(in.error_after(payload(test.shape, theirs(round))) == "");
      check_status(status, 7, test.shape.count());
    };
    for (size_t index = 0; index < std::size(kSends); ++index) {
      CAPTURE(index);
      gpuferry_request send = GPUFERRY_REQUEST_NULL;
      check_send([&] { OK(kSends[index](TRIPLE(out), next_rank(), 7, test.comm, kReady)); });
      check_send([&] {
        OK(kIsends[index](TRIPLE(out), next_rank(), 7, test.comm, kReady, &send));
        OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
      });
      OK(kInits[index](TRIPLE(out), next_rank(), 7, test.comm, kReady, &send));
      check_send([&] {
        OK(gpuferry_start(&send));
        OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
      });
      OK(gpuferry_request_free(&send));
      CHECK(send == GPUFERRY_REQUEST_NULL);
    }
  });
}

TEST_CASE("a persistent buffered send gives the data of each start") {
  const AttachedBuffer attached;
  for_each_case([](const Case& test) {
    Operand out(test.kind, test.shape, mine());
    gpuferry_request send = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_bsend_init(TRIPLE(out), next_rank(), 0, test.comm, kReady, &send));
    for (int round = 0; round < 3; ++round) {
      Operand in(test.kind, test.shape, kStale);
      out.refill(mine(round));
      OK(gpuferry_start(&send));
      OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
      OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, test.comm, kReady, MPI_STATUS_IGNORE));
      CHECK(in.error_after(payload(test.shape, theirs(round))) == "");
      meet();
    }
    OK(gpuferry_request_free(&send));
  });
}

TEST_CASE("a synchronous send completes only once it is matched") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request send = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_issend(TRIPLE(out), next_rank(), 0, test.comm, kReady, &send));
    OK(gpuferry_probe(previous_rank(), 0, test.comm, MPI_STATUS_IGNORE));
    int done = 0;
    for (int tries = 0; tries < 10 && done == 0; ++tries) OK(gpuferry_test(&send, &done, MPI_STATUS_IGNORE));
    CHECK(done == 0);
    meet();
    OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, test.comm, kReady, MPI_STATUS_IGNORE));
    OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("sendrecv and sendrecv_replace", "[ranks]") {
  for_each_case([](const Case& test) {
    Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    MPI_Status status;
    OK(gpuferry_sendrecv(TRIPLE(out), next_rank(), 1, TRIPLE(in), MPI_ANY_SOURCE, 1, test.comm, kReady, &status));
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
    check_status(status, 1, test.shape.count());
    out.refill(mine(1));
    OK(gpuferry_sendrecv_replace(TRIPLE(out), next_rank(), 2, previous_rank(), MPI_ANY_TAG, test.comm, kReady,
                                 &status));
    CHECK(out.error_after(payload(test.shape, theirs(1))) == "");
    check_status(status, 2, test.shape.count());
  });
}

TEST_CASE("sendrecv_replace keeps the rest of the buffer after a shorter message") {
  for_each_case([](const Case& test) {
    const Operand shorter(kHost, dense_ints(5), mine());
    Operand echo(kHost, test.shape, kStale);
    Operand both(test.kind, test.shape, mine(1));
    gpuferry_request requests[2];
    OK(gpuferry_isend(TRIPLE(shorter), next_rank(), 1, test.comm, kReady, &requests[0]));
    OK(gpuferry_irecv(TRIPLE(echo), previous_rank(), 2, test.comm, kReady, &requests[1]));
    OK(gpuferry_sendrecv_replace(TRIPLE(both), next_rank(), 2, previous_rank(), 1, test.comm, kReady,
                                 MPI_STATUS_IGNORE));
    OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(both.error_after(payload(dense_ints(5), theirs())) == "");
    CHECK(echo.error_after(payload(test.shape, theirs(1))) == "");
  });
}

TEST_CASE("persistent requests send what the buffers hold at each start", "[ranks]") {
  for_each_case([](const Case& test) {
    constexpr int kFaces = 3;
    std::vector<Operand> operands;
    gpuferry_request requests[2 * kFaces];
    for (int face = 0; face < 2 * kFaces; ++face) {
      const Operand& operand = operands.emplace_back(test.kind, test.shape, kStale);
      OK(face < kFaces ? gpuferry_recv_init(TRIPLE(operand), previous_rank(), 0, test.comm, kReady, &requests[face])
                       : gpuferry_send_init(TRIPLE(operand), next_rank(), 0, test.comm, kReady, &requests[face]));
    }
    MPI_Status statuses[2 * kFaces];
    OK(gpuferry_waitall(2 * kFaces, requests, statuses));
    CHECK(statuses[0].MPI_SOURCE == MPI_ANY_SOURCE);
    for (int round = 0; round < 3; ++round) {
      for (int face = 0; face < kFaces; ++face) operands[kFaces + face].refill(mine(round * kFaces + face));
      OK(gpuferry_startall(2 * kFaces, requests));
      OK(gpuferry_waitall(2 * kFaces, requests, statuses));
      for (int face = 0; face < kFaces; ++face) {
        CHECK(operands[face].error_after(payload(test.shape, theirs(round * kFaces + face))) == "");
        check_status(statuses[face], 0, test.shape.count());
      }
    }
    operands[0].refill(kStale);
    OK(gpuferry_wait(&requests[0], MPI_STATUS_IGNORE));
    CHECK(operands[0].error_if_changed() == "");
    for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
  });
}

TEST_CASE("probes describe the user's message, and a matched one is reserved", "[ranks]") {
  for_each_case([](const Case& test) {
    std::vector<Operand> outs;
    gpuferry_request sends[4];
    for (int tag = 0; tag < 4; ++tag) {
      const Operand& out = outs.emplace_back(test.kind, test.shape, mine(tag));
      OK(gpuferry_isend(TRIPLE(out), next_rank(), tag, test.comm, kReady, &sends[tag]));
    }
    Operand in(test.kind, test.shape, kStale);
    MPI_Status status;
    const auto check_received = [&](int tag) {
      check_status(status, tag, test.shape.count());
      CHECK(in.error_after(payload(test.shape, theirs(tag))) == "");
    };

    // A probe for a later message leaves the earlier ones first in line.
    OK(gpuferry_probe(previous_rank(), 2, test.comm, &status));
    check_status(status, 2, test.shape.count());
    int found = 0;
    while (found == 0) OK(gpuferry_iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, test.comm, &found, &status));
    check_status(status, 0, test.shape.count());
    OK(gpuferry_iprobe(MPI_ANY_SOURCE, 9, test.comm, &found, MPI_STATUS_IGNORE));
    CHECK(found == 0);

    MPI_Message messages[2];
    OK(gpuferry_mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, test.comm, &messages[0], &status));
    check_status(status, 0, test.shape.count());
    OK(gpuferry_recv(TRIPLE(in), MPI_ANY_SOURCE, MPI_ANY_TAG, test.comm, kReady, &status));
    check_received(1);
    while (found == 0) OK(gpuferry_improbe(previous_rank(), 3, test.comm, &found, &messages[1], MPI_STATUS_IGNORE));
    gpuferry_request receive = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_imrecv(TRIPLE(in), &messages[1], kReady, &receive));
    OK(gpuferry_wait(&receive, &status));
    check_received(3);
    OK(gpuferry_mrecv(TRIPLE(in), &messages[0], kReady, &status));
    check_received(0);
    CHECK((messages[0] == MPI_MESSAGE_NULL && messages[1] == MPI_MESSAGE_NULL));
    OK(gpuferry_recv(TRIPLE(in), previous_rank(), MPI_ANY_TAG, test.comm, kReady, &status));
    check_received(2);
    OK(gpuferry_waitall(4, sends, MPI_STATUSES_IGNORE));
    meet();
  });
}

TEST_CASE("MPI_PROC_NULL moves nothing") {
  for_each_case([](const Case& test) {
    Operand operand(test.kind, test.shape, mine());
    const int64_t launches = counter("launches");
    MPI_Status status;
    OK(gpuferry_ssend(TRIPLE(operand), MPI_PROC_NULL, 0, test.comm, kReady));
    OK(gpuferry_recv(TRIPLE(operand), MPI_PROC_NULL, 0, test.comm, kReady, &status));
    check_null_status(status);
    OK(gpuferry_sendrecv_replace(TRIPLE(operand), MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, test.comm, kReady, &status));
    check_null_status(status);

    gpuferry_request requests[3];
    OK(gpuferry_isend(TRIPLE(operand), MPI_PROC_NULL, 0, test.comm, kReady, &requests[0]));
    OK(gpuferry_irecv(TRIPLE(operand), MPI_PROC_NULL, 0, test.comm, kReady, &requests[1]));
    OK(gpuferry_recv_init(TRIPLE(operand), MPI_PROC_NULL, 0, test.comm, kReady, &requests[2]));
    OK(gpuferry_start(&requests[2]));
    MPI_Status statuses[3];
    OK(gpuferry_waitall(3, requests, statuses));
    CHECK(count_in(statuses[1], MPI_INT) == 0);
    CHECK(count_in(statuses[2], MPI_INT) == 0);
    OK(gpuferry_request_free(&requests[2]));

    MPI_Message message = MPI_MESSAGE_NULL;
    OK(gpuferry_probe(MPI_PROC_NULL, 0, test.comm, &status));
    check_null_status(status);
    OK(gpuferry_mprobe(MPI_PROC_NULL, 0, test.comm, &message, &status));
    CHECK(message == MPI_MESSAGE_NO_PROC);
    OK(gpuferry_mrecv(TRIPLE(operand), &message, kReady, &status));
    check_null_status(status);
    CHECK(operand.error_if_changed() == "");
    CHECK(counter("launches") == launches);
  });
}

TEST_CASE("the ends of an open line keep their ghosts", "[ranks]") {
  const int left = world_rank() == 0 ? MPI_PROC_NULL : previous_rank();
  const int right = next_rank() == 0 ? MPI_PROC_NULL : next_rank();
  for_each_case([&](const Case& test) {
    Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    const Bytes expected = left == MPI_PROC_NULL ? Bytes() : payload(test.shape, theirs());
    OK(gpuferry_sendrecv(TRIPLE(out), right, 0, TRIPLE(in), left, 0, test.comm, kReady, MPI_STATUS_IGNORE));
    CHECK(in.error_after(expected) == "");
    OK(gpuferry_sendrecv_replace(TRIPLE(out), right, 0, left, 0, test.comm, kReady, MPI_STATUS_IGNORE));
    CHECK(out.error_after(expected) == "");
  });
}

TEST_CASE("on an ordinary communicator the peer may use plain MPI") {
  for_each_case([](const Case& test) {
    if (test.route.fast) return;
    const Shape dense = dense_ints(test.shape.count());
    Operand ours(test.kind, test.shape, mine());
    Operand plain(kHost, dense, mine(1));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    MPI_Status status;
    // Each is posted before the call returns, so it completes while this rank is in plain MPI.
    OK(gpuferry_isend(TRIPLE(ours), next_rank(), 3, test.comm, kReady, &request));
    MPI_Recv(TRIPLE(plain), MPI_ANY_SOURCE, MPI_ANY_TAG, test.comm, &status);
    OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    CHECK(plain.error_after(payload(test.shape, theirs())) == "");
    check_status(status, 3, dense.count());

    plain.refill(mine(1));
    OK(gpuferry_irecv(TRIPLE(ours), MPI_ANY_SOURCE, MPI_ANY_TAG, test.comm, kReady, &request));
    MPI_Ssend(TRIPLE(plain), next_rank(), 4, test.comm);
    OK(gpuferry_wait(&request, &status));
    CHECK(ours.error_after(payload(dense, theirs(1))) == "");
    check_status(status, 4, dense.count());

    MPI_Request native = MPI_REQUEST_NULL;
    MPI_Message message = MPI_MESSAGE_NULL;
    plain.refill(mine(2));
    MPI_Isend(TRIPLE(plain), next_rank(), 5, test.comm, &native);
    MPI_Mprobe(previous_rank(), 5, test.comm, &message, MPI_STATUS_IGNORE);
    OK(gpuferry_mrecv(TRIPLE(ours), &message, kReady, MPI_STATUS_IGNORE));
    MPI_Wait(&native, MPI_STATUS_IGNORE);
    CHECK(ours.error_after(payload(dense, theirs(2))) == "");
  });
}

TEST_CASE("ranks are those of the communicator", "[ranks]") {
  MPI_Comm reversed = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &reversed);
  const auto flipped = [](int rank) { return world_size() - 1 - rank; };
  for (const Route& route : routes()) {
    CAPTURE(route.name);
    const Comm comm(route, reversed);
    const Operand out(kDevice, dense_ints(kMany), mine());
    Operand in(kDevice, dense_ints(kMany), kStale);
    MPI_Status status;
    OK(gpuferry_sendrecv(TRIPLE(out), flipped(next_rank()), 0, TRIPLE(in), MPI_ANY_SOURCE, 0, comm, kReady, &status));
    CHECK(status.MPI_SOURCE == flipped(previous_rank()));
    CHECK(in.error_after(payload(in.shape(), theirs())) == "");
  }
  MPI_Comm_free(&reversed);
}

TEST_CASE("messages cross an intercommunicator") {
  SKIP_UNLESS(world_size() % 2 == 0, "an intercommunicator of equal halves needs an even number of ranks");
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm bridge = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world_rank() % 2, 0, &bridge);
  Operand both(kDevice, spaced_ints(kFew), mine());
  OK(gpuferry_sendrecv_replace(TRIPLE(both), world_rank() / 2, 0, world_rank() / 2, 0, bridge, kReady,
                               MPI_STATUS_IGNORE));
  CHECK(both.error_after(payload(both.shape(), seed_of(world_rank() ^ 1, 0))) == "");
  MPI_Comm_free(&bridge);
  MPI_Comm_free(&half);
}
