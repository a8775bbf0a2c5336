// Completing, cancelling, freeing and adopting requests.
#include <algorithm>

#include "harness/api.hpp"

using namespace harness;

namespace {

using Requests = std::vector<gpuferry_request>;

// What one call reported as complete.
struct Completed {
  explicit Completed(const Requests& requests) : indices(requests.size()), statuses(requests.size()) {}

  int count = 0;
  std::vector<int> indices;
  std::vector<MPI_Status> statuses;
};

using Completion = std::function<void(Requests& requests, int count, Completed& done)>;

int first_active(const Requests& requests) {
  const auto found = std::find_if(requests.begin(), requests.end(), [](auto request) { return request != nullptr; });
  return static_cast<int>(found - requests.begin());
}

void report_all(const Requests& before, Completed& done) {
  for (size_t index = 0; index < before.size(); ++index) {
    if (before[index] == GPUFERRY_REQUEST_NULL) continue;
    done.statuses[done.count] = done.statuses[index];
    done.indices[done.count++] = static_cast<int>(index);
  }
}

const std::pair<const char*, Completion> kCompletions[] = {
    {"test",
     [](Requests& requests, int, Completed& done) {
       done.indices[0] = first_active(requests);
       OK(gpuferry_test(&requests[done.indices[0]], &done.count, done.statuses.data()));
     }},
    {"waitany",
     [](Requests& requests, int count, Completed& done) {
       OK(gpuferry_waitany(count, requests.data(), done.indices.data(), done.statuses.data()));
       done.count = 1;
     }},
    {"testany",
     [](Requests& requests, int count, Completed& done) {
       OK(gpuferry_testany(count, requests.data(), done.indices.data(), &done.count, done.statuses.data()));
       if (done.count == 0 && done.indices[0] != MPI_UNDEFINED) FAIL("an index without a completion");
     }},
    {"waitsome",
     [](Requests& requests, int count, Completed& done) {
       OK(gpuferry_waitsome(count, requests.data(), &done.count, done.indices.data(), done.statuses.data()));
       REQUIRE(done.count > 0);
     }},
    {"testsome",
     [](Requests& requests, int count, Completed& done) {
       OK(gpuferry_testsome(count, requests.data(), &done.count, done.indices.data(), done.statuses.data()));
     }},
    {"waitall",
     [](Requests& requests, int count, Completed& done) {
       const Requests before = requests;
       OK(gpuferry_waitall(count, requests.data(), done.statuses.data()));
       report_all(before, done);
     }},
    {"testall",
     [](Requests& requests, int count, Completed& done) {
       const Requests before = requests;
       int all = 0;
       OK(gpuferry_testall(count, requests.data(), &all, done.statuses.data()));
       if (all != 0) report_all(before, done);
       if (all == 0 && requests != before) FAIL("a request changed although not all were complete");
     }},
};

}  // namespace

TEST_CASE("every form of wait and test reports each request once, with its data in place", "[ranks]") {
  for_each_case([](const Case& test) {
    constexpr int kMessages = 2;
    std::vector<Operand> operands;
    operands.reserve(2 * kMessages);
    for (int index = 0; index < 2 * kMessages; ++index) operands.emplace_back(test.kind, test.shape, mine(index));
    for (const auto& [name, complete] : kCompletions) {
      INFO(name);
      Requests requests(2 * kMessages + 1);
      for (int tag = 0; tag < kMessages; ++tag) {
        operands[tag].refill(kStale);
        OK(gpuferry_irecv(TRIPLE(operands[tag]), previous_rank(), tag, test.comm, kReady, &requests[tag]));
        const int send = kMessages + tag;
        OK(gpuferry_isend(TRIPLE(operands[send]), next_rank(), tag, test.comm, kReady, &requests[send + 1]));
      }
      for (int left = 2 * kMessages; left > 0;) {
        Completed done(requests);
        complete(requests, 2 * kMessages + 1, done);
        left -= done.count;
        for (int entry = 0; entry < done.count; ++entry) {
          const int index = done.indices[entry];
          REQUIRE(requests.at(index) == GPUFERRY_REQUEST_NULL);
          if (index >= kMessages) continue;
          CHECK(operands[index].error_after(payload(test.shape, theirs(kMessages + index))) == "");
          CHECK(done.statuses[entry].MPI_TAG == index);
          CHECK(count_in(done.statuses[entry], test.shape.type()) == test.shape.count());
        }
      }
      CHECK(requests == Requests(requests.size()));
    }
  });
}

TEST_CASE("null and inactive requests are complete, with empty statuses") {
  for_each_route([](const Route&, MPI_Comm comm) {
    const Operand in(kDevice, dense_ints(kFew), kStale);
    gpuferry_request requests[2] = {};
    OK(gpuferry_recv_init(TRIPLE(in), 0, 0, comm, kReady, &requests[1]));
    int flag = 0;
    int number = 0;
    int indices[2];
    MPI_Status status;
    for (gpuferry_request& request : requests) {
      OK(gpuferry_test(&request, &flag, &status));
      CHECK((flag == 1 && status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG));
      CHECK(count_in(status, MPI_INT) == 0);
      OK(gpuferry_request_get_status(request, &(flag = 0), MPI_STATUS_IGNORE));
      CHECK(flag == 1);
    }
    for (const int count : {0, 2}) {
      OK(gpuferry_waitany(count, requests, &(number = 0), &status));
      CHECK(number == MPI_UNDEFINED);
      OK(gpuferry_testany(count, requests, &(number = 0), &(flag = 0), &status));
      CHECK((number == MPI_UNDEFINED && flag == 1));
      OK(gpuferry_waitsome(count, requests, &(number = 0), indices, MPI_STATUSES_IGNORE));
      CHECK(number == MPI_UNDEFINED);
      OK(gpuferry_testsome(count, requests, &(number = 0), indices, MPI_STATUSES_IGNORE));
      CHECK(number == MPI_UNDEFINED);
      OK(gpuferry_testall(count, requests, &(flag = 0), MPI_STATUSES_IGNORE));
      CHECK(flag == 1);
    }
    OK(gpuferry_waitall(0, nullptr, MPI_STATUSES_IGNORE));
    OK(gpuferry_startall(0, nullptr));
    OK(gpuferry_request_free(&requests[1]));
  });
}

TEST_CASE("request_get_status puts the data in place once, and keeps the request") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request requests[2];
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 6, test.comm, kReady, &requests[0]));
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 6, test.comm, kReady, &requests[1]));
    MPI_Status statuses[2];
    for (int done = 0; done == 0;) OK(gpuferry_request_get_status(requests[0], &done, statuses));
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
    CHECK(count_in(statuses[0], MPI_INT) == test.shape.count());
    in.refill(kStale);
    statuses[0] = {};
    OK(gpuferry_waitall(2, requests, statuses));
    CHECK(statuses[0].MPI_TAG == 6);
    CHECK(in.error_if_changed() == "");
  });
}

TEST_CASE("a cancelled receive writes nothing and takes no message") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request receives[2];
    MPI_Status statuses[2];
    OK(gpuferry_irecv(TRIPLE(in), MPI_ANY_SOURCE, 0, test.comm, kReady, &receives[0]));
    OK(gpuferry_recv_init(TRIPLE(in), previous_rank(), 0, test.comm, kReady, &receives[1]));
    OK(gpuferry_start(&receives[1]));
    for (gpuferry_request& receive : receives) OK(gpuferry_cancel(&receive));
    OK(gpuferry_waitall(2, receives, statuses));
    CHECK((is_cancelled(statuses[0]) && is_cancelled(statuses[1])));
    CHECK(in.error_if_changed() == "");
    meet();

    // Once it is matched, it is too late.
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, kReady, &receives[0]));
    OK(gpuferry_start(&receives[1]));
    for (int done = 0; done == 0;) OK(gpuferry_request_get_status(receives[1], &done, MPI_STATUS_IGNORE));
    OK(gpuferry_cancel(&receives[1]));
    OK(gpuferry_waitall(2, receives, statuses));
    CHECK_FALSE(is_cancelled(statuses[1]));
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
    OK(gpuferry_request_free(&receives[1]));
  });
}

TEST_CASE("a cancelled receive can be freed") {
  for_each_case([](const Case& test) {
    Operand in(test.kind, test.shape, kStale);
    for (const bool persistent : {false, true}) {
      gpuferry_request request = GPUFERRY_REQUEST_NULL;
      OK((persistent ? gpuferry_recv_init : gpuferry_irecv)(TRIPLE(in), previous_rank(), 7, test.comm, kReady,
                                                            &request));
      if (persistent) OK(gpuferry_start(&request));
      OK(gpuferry_cancel(&request));
      OK(gpuferry_request_free(&request));
      CHECK(request == GPUFERRY_REQUEST_NULL);
      CHECK(in.error_if_changed() == "");
    }
  });
}

TEST_CASE("waitany and testany find the one message among many receives") {
  constexpr int kReceives = 40;
  for_each_route([](const Route&, MPI_Comm comm) {
    const Shape shape = dense_ints(kFew);
    std::vector<Operand> ins;
    std::vector<gpuferry_request> requests(kReceives);
    ins.reserve(kReceives);
    for (int tag = 0; tag < kReceives; ++tag) {
      const Operand& in = ins.emplace_back(tag % 3 == 0 ? kHost : kDevice, shape, kStale);
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), tag, comm, kReady, &requests[tag]));
    }
    for (int step = 0; step < kReceives; ++step) {
      const int tag = (7 * step + 5) % kReceives;
      const Operand out(step % 2 == 0 ? kHost : kDevice, shape, mine(tag));
      gpuferry_request send = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_isend(TRIPLE(out), next_rank(), tag, comm, kReady, &send));
      int index = -1;
      MPI_Status status;
      if (step % 4 < 2) OK(gpuferry_waitany(kReceives, requests.data(), &index, &status));
      for (int done = 0; index < 0;) OK(gpuferry_testany(kReceives, requests.data(), &index, &done, &status));
      REQUIRE((index == tag && status.MPI_TAG == tag));
      CHECK(ins[tag].error_after(payload(shape, theirs(tag))) == "");
      OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
      meet();
    }
  });
}

TEST_CASE("a freed send goes on") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    for (const bool persistent : {false, true}) {
      OK((persistent ? gpuferry_send_init : gpuferry_isend)(TRIPLE(out), next_rank(), 0, test.comm, kReady, &request));
      if (persistent) OK(gpuferry_start(&request));
      OK(gpuferry_request_free(&request));
      CHECK(request == GPUFERRY_REQUEST_NULL);
    }
    for (int round = 0; round < 2; ++round) {
      in.refill(kStale);
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, kReady, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
      CHECK(in.error_after(payload(test.shape, theirs())) == "");
    }
    // The reply says that the freed sends have arrived.
    OK(gpuferry_sendrecv(nullptr, 0, MPI_INT, previous_rank(), 1, nullptr, 0, MPI_INT, next_rank(), 1, test.comm,
                         kReady, MPI_STATUS_IGNORE));
  });
}

TEST_CASE("a freed receive is delivered by the time that a later message says so") {
  for_each_case([](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, kReady, &request));
    OK(gpuferry_request_free(&request));
    CHECK(request == GPUFERRY_REQUEST_NULL);
    OK(gpuferry_ssend(TRIPLE(out), next_rank(), 0, test.comm, kReady));
    for (int round = 0; round < 2; ++round) {
      OK(gpuferry_sendrecv(nullptr, 0, MPI_INT, next_rank(), 1, nullptr, 0, MPI_INT, previous_rank(), 1, test.comm,
                           kReady, MPI_STATUS_IGNORE));
    }
    const auto error = [&] { return in.error_after(payload(test.shape, theirs())); };
    while (may_complete_late(test.kind) && !error().empty()) {
      OK(gpuferry_sendrecv(nullptr, 0, MPI_INT, world_rank(), 2, nullptr, 0, MPI_INT, world_rank(), 2, test.comm,
                           kReady, MPI_STATUS_IGNORE));
    }
    CHECK(error() == "");
  });
}

TEST_CASE("the datatype and the communicator may be freed while a transfer is pending") {
  for (const Route& route : routes()) {
    CAPTURE(route.name);
    const Shape shape(1, Type::indexed({kMany / 4, 1, 7}, {kMany, 3, 9}, MPI_INT));
    if (!suits(route, kDevice, shape)) continue;
    const Operand out(kDevice, shape, mine());
    Operand in(kDevice, shape, kStale);
    gpuferry_request requests[2];
    {
      const Comm comm(route);
      const Type type = Type::indexed({kMany / 4, 1, 7}, {kMany, 3, 9}, MPI_INT);
      OK(gpuferry_irecv(in.address(), 1, type, previous_rank(), 0, comm, kReady, &requests[0]));
      OK(gpuferry_isend(out.address(), 1, type, next_rank(), 0, comm, kReady, &requests[1]));
    }
    OK(gpuferry_trim());
    const Operand successor(kDevice, spaced_ints(kFew), kStale);
    pass_on(successor, Operand(kDevice, successor.shape(), kStale), MPI_COMM_WORLD);
    OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(in.error_after(payload(shape, theirs())) == "");
  }
}

TEST_CASE("requests that were made on a communicator still work once it is freed") {
  for (const Route& route : routes()) {
    CAPTURE(route.name);
    const Operand out(kDevice, dense_ints(kMany), mine());
    Operand in(kDevice, out.shape(), kStale);
    gpuferry_request requests[2];
    {
      const Comm comm(route);
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, comm, kReady, &requests[0]));
      OK(gpuferry_send_init(TRIPLE(out), next_rank(), 0, comm, kReady, &requests[1]));
    }
    for (int again = 0; again < 3; ++again) {
      OK(gpuferry_trim());
      meet();
    }
    OK(gpuferry_start(&requests[1]));
    MPI_Status statuses[2];
    OK(gpuferry_waitall(2, requests, statuses));
    CHECK_FALSE(is_cancelled(statuses[0]));
    CHECK(in.error_after(payload(in.shape(), theirs())) == "");
    OK(gpuferry_request_free(&requests[1]));
  }
}

TEST_CASE("a persistent request outlives its datatype") {
  for_each_case([](const Case& test) {
    Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    gpuferry_request requests[2];
    if (!test.route.takes(test.kind, true)) return;
    {
      const Type type = Type::duplicate(test.shape.type());
      OK(gpuferry_recv_init(in.address(), test.shape.count(), type, previous_rank(), 0, test.comm, kReady, requests));
      OK(gpuferry_send_init(out.address(), test.shape.count(), type, next_rank(), 0, test.comm, kReady, requests + 1));
    }
    const Type successor = Type::vector(2, 1, 3, MPI_CHAR);
    for (int round = 0; round < 2; ++round) {
      out.refill(mine(round));
      OK(gpuferry_startall(2, requests));
      OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
      CHECK(in.error_after(payload(test.shape, theirs(round))) == "");
    }
    for (gpuferry_request& request : requests) OK(gpuferry_request_free(&request));
  });
}

TEST_CASE("adopted requests complete together with ours", "[ranks]") {
  for_each_route([](const Route&, MPI_Comm comm) {
    const Operand out(kDevice, dense_ints(kMany), mine());
    Operand in(kDevice, dense_ints(kMany), kStale);
    int sent = world_rank();
    int received = -1;
    MPI_Request natives[4] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Recv_init(&received, 1, MPI_INT, previous_rank(), 8, comm, &natives[0]);
    MPI_Start(&natives[0]);
    MPI_Isend(&sent, 1, MPI_INT, next_rank(), 8, comm, &natives[1]);
    MPI_Ibarrier(comm, &natives[2]);
    gpuferry_request requests[6];
    for (int index = 0; index < 4; ++index) {
      OK(gpuferry_request_adopt(&natives[index], &requests[index]));
      CHECK(natives[index] == MPI_REQUEST_NULL);
    }
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, comm, kReady, &requests[4]));
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, kReady, &requests[5]));
    MPI_Status statuses[6];
    OK(gpuferry_waitall(6, requests, statuses));
    CHECK((received == previous_rank() && statuses[0].MPI_TAG == 8));
    CHECK(in.error_after(payload(in.shape(), theirs())) == "");
    CHECK((requests[1] == GPUFERRY_REQUEST_NULL && requests[2] == GPUFERRY_REQUEST_NULL));

    OK(gpuferry_start(&requests[0]));
    sent += 100;
    MPI_Send(&sent, 1, MPI_INT, next_rank(), 8, comm);
    OK(gpuferry_wait(&requests[0], MPI_STATUS_IGNORE));
    CHECK(received == previous_rank() + 100);
    OK(gpuferry_request_free(&requests[0]));
  });
}
