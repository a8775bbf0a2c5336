// Transfers come after the work already on their stream, before later work, and in MPI's order.
#include "harness/api.hpp"

using namespace harness;

namespace {

constexpr uint8_t kFill = 0x5A;

int delay() { return scaled(3, 100); }

void queue_late_fill(gpuferry_stream stream, const Operand& operand) {
  RUNTIME(queue_delay, stream, delay());
  RUNTIME(queue_fill, stream, operand.buffer().data(), kFill, operand.buffer().size());
}

Bytes fill_of(const Shape& shape) { return filled(shape.packed_size(), kFill); }

// A stream cannot work on pageable memory, so the host's cases use pinned memory.
gpuferry_memory streamable(gpuferry_memory kind) { return kind == kHost ? GPUFERRY_MEMORY_PINNED : kind; }

}  // namespace

TEST_CASE("a send comes after the work on its stream") {
  const Stream stream;
  for_each_case([&](const Case& test) {
    Operand out(streamable(test.kind), test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    const auto check_send = [&](const char* form, gpuferry_stream busy, const std::function<void()>& send) {
      INFO(form);
      out.refill(mine());
      in.refill(kStale);
      gpuferry_request receive = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, kReady, &receive));
      queue_late_fill(busy, out);
      send();
      OK(gpuferry_wait(&receive, MPI_STATUS_IGNORE));
      CHECK(in.error_after(fill_of(test.shape)) == "");
    };
    const auto send_on = [&](gpuferry_stream given) {
      return [&, given] { OK(gpuferry_send(TRIPLE(out), next_rank(), 0, test.comm, given)); };
    };
    check_send("its own stream", stream, send_on(stream));
    check_send("the default stream", nullptr, send_on(nullptr));
    check_send("the whole device", stream, send_on(GPUFERRY_STREAM_DEVICE));
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    check_send("non-blocking", stream, [&] {
      OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, stream, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    });
    OK(gpuferry_send_init(TRIPLE(out), next_rank(), 0, test.comm, stream, &request));
    check_send("persistent", stream, [&] {
      OK(gpuferry_startall(1, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    });
    OK(gpuferry_request_free(&request));
  });
}

TEST_CASE("a send from pageable memory comes after its stream too") {
  const Stream stream;
  const Buffer done(GPUFERRY_MEMORY_PINNED, 1);
  for_each_route([&](const Route&, MPI_Comm comm) {
    const Operand out(kHost, dense_ints(kFew), mine());
    *done.data() = 0;
    RUNTIME(queue_delay, stream, delay());
    RUNTIME(queue_fill, stream, done.data(), 1, 1);
    pass_on(out, Operand(kHost, out.shape(), kStale), comm, stream);
    CHECK(*done.data() == 1);
  });
}

TEST_CASE("GPUFERRY_STREAM_NONE waits for no stream", "[gate]") {
  const Stream stream;
  Gate gate;
  for_each_case([&](const Case& test) {
    const Operand out(streamable(test.kind), test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    for (int warm_up = 0; warm_up < 3; ++warm_up) pass_on(out, in, test.comm);
    in.refill(kStale);
    gate.shut(stream);
    RUNTIME(queue_fill, stream, out.buffer().data(), kFill, out.buffer().size());
    pass_on(out, in, test.comm);
    REQUIRE(gate.open());
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("a receive comes after the work on its stream") {
  const Stream stream;
  for_each_case([&](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(streamable(test.kind), test.shape, kStale);
    const Buffer reader(kDevice, test.shape.span());
    const auto check_receive = [&](const char* form, const std::function<void()>& receive) {
      INFO(form);
      in.refill(kStale);
      gpuferry_request send = GPUFERRY_REQUEST_NULL;
      OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, kReady, &send));
      RUNTIME(queue_delay, stream, delay());
      RUNTIME(queue_copy, stream, reader.data(), in.buffer().data(), reader.size());
      RUNTIME(queue_fill, stream, in.buffer().data(), 0, reader.size());
      receive();
      OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
      RUNTIME(synchronize, stream);
      CHECK(difference(reader.read(), pattern(reader.size(), kStale)) == "");
      const Bytes expected = test.shape.unpack(payload(test.shape, theirs()), filled(reader.size(), 0));
      CHECK(difference(in.buffer().read(), expected) == "");
    };
    check_receive("blocking",
                  [&] { OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, test.comm, stream, MPI_STATUS_IGNORE)); });
    check_receive("matched, after the whole device", [&] {
      MPI_Message message = MPI_MESSAGE_NULL;
      OK(gpuferry_mprobe(previous_rank(), 0, test.comm, &message, MPI_STATUS_IGNORE));
      OK(gpuferry_mrecv(TRIPLE(in), &message, GPUFERRY_STREAM_DEVICE, MPI_STATUS_IGNORE));
    });
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    check_receive("non-blocking", [&] {
      OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, stream, &request));
      OK(gpuferry_wait(&request, MPI_STATUS_IGNORE));
    });
    OK(gpuferry_recv_init(TRIPLE(in), previous_rank(), 0, test.comm, stream, &request));
    check_receive("persistent", [&] {
      OK(gpuferry_start(&request));
      for (int done = 0; done == 0;) OK(gpuferry_test(&request, &done, MPI_STATUS_IGNORE));
    });
    OK(gpuferry_request_free(&request));
  });
}

TEST_CASE("received data is in place for another stream at once") {
  const Stream stream;
  const Stream other;
  const Shape shape = dense_ints(scaled(1 << 17, 1 << 21));
  const Operand outs[] = {{kDevice, shape, mine(0)}, {kDevice, shape, mine(1)}};
  const Bytes expected[] = {payload(shape, theirs(0)), payload(shape, theirs(1))};
  const Operand in(kDevice, shape, kStale);
  const Buffer consumer(GPUFERRY_MEMORY_PINNED, shape.span());
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (int round = 0; round < scaled(10, 500); ++round) {
      pass_on(outs[round % 2], in, comm, stream);
      RUNTIME(queue_copy, other, consumer.data(), in.address(), consumer.size());
      RUNTIME(synchronize, other);
      REQUIRE(std::memcmp(consumer.data(), expected[round % 2].data(), consumer.size()) == 0);
    }
  });
}

TEST_CASE("work queued later does not delay a transfer", "[gate]") {
  const Stream stream;
  Gate gate;
  for_each_case([&](const Case& test) {
    const Operand out(test.kind, test.shape, mine());
    Operand in(test.kind, test.shape, kStale);
    for (int warm_up = 0; warm_up < 3; ++warm_up) pass_on(out, in, test.comm, stream);
    in.refill(kStale);
    gpuferry_request requests[2];
    RUNTIME(queue_delay, stream, 1);
    OK(gpuferry_irecv(TRIPLE(in), previous_rank(), 0, test.comm, stream, &requests[0]));
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, test.comm, stream, &requests[1]));
    gate.shut(stream);
    OK(gpuferry_waitall(2, requests, MPI_STATUSES_IGNORE));
    REQUIRE(gate.open());
    CHECK(in.error_after(payload(test.shape, theirs())) == "");
  });
}

TEST_CASE("a small message from the host does not overtake a large one behind a slow stream", "[ranks]") {
  const Stream stream;
  const Shape shape = dense_ints(scaled(1 << 19, 1 << 24));
  Operand large(kDevice, shape, mine());
  const Operand small(kHost, dense_ints(2), mine(1));
  Operand ins[] = {{kDevice, shape, kStale}, {kDevice, shape, kStale}};
  for_each_route([&](const Route&, MPI_Comm comm) {
    for (const bool wild : {false, true}) {
      large.refill(mine());
      gpuferry_request requests[4];
      queue_late_fill(stream, large);
      OK(gpuferry_isend(TRIPLE(large), next_rank(), 1, comm, stream, &requests[2]));
      OK(gpuferry_isend(TRIPLE(small), next_rank(), 1, comm, kReady, &requests[3]));
      for (const int index : {0, 1}) {
        ins[index].refill(kStale);
        OK(gpuferry_irecv(TRIPLE(ins[index]), wild ? MPI_ANY_SOURCE : previous_rank(), wild ? MPI_ANY_TAG : 1, comm,
                          kReady, &requests[index]));
      }
      OK(gpuferry_waitall(4, requests, MPI_STATUSES_IGNORE));
      CHECK(ins[0].error_after(fill_of(shape)) == "");
      CHECK(ins[1].error_after(payload(small.shape(), theirs(1))) == "");
    }
  });
}

TEST_CASE("an ordinary communicator refuses a capturing stream, and the capture survives") {
  const Stream stream;
  for_each_case([&](const Case& test) {
    if (test.route.fast) return;
    const Operand operand(streamable(test.kind), test.shape, mine());
    gpuferry_request persistent = GPUFERRY_REQUEST_NULL;
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_send_init(TRIPLE(operand), next_rank(), 0, test.comm, stream, &persistent));
    RUNTIME(begin_capture, stream);
    CHECK_ERROR(UNSUPPORTED, "captur", gpuferry_send(TRIPLE(operand), next_rank(), 0, test.comm, stream));
    CHECK_ERROR(UNSUPPORTED, "captur",
                gpuferry_irecv(TRIPLE(operand), previous_rank(), 0, test.comm, stream, &request));
    CHECK_ERROR(UNSUPPORTED, "captur", gpuferry_start(&persistent));
    void* graph = nullptr;
    RUNTIME(end_capture, stream, &graph);
    RUNTIME(destroy_graph, graph);
    OK(gpuferry_request_free(&persistent));
  });
}

TEST_CASE("the buffer, the stream and the current device may be of different devices") {
  SKIP_UNLESS(device_count() > 1, "transfers across devices need two of them");
  for_each_case([](const Case& test) {
    const Stream first;
    Operand in(test.kind, test.shape, kStale);
    RUNTIME(set_device, other_device());
    const Stream second;
    Operand out(streamable(test.kind), test.shape, mine());
    RUNTIME(set_device, own_device());
    for (const gpuferry_stream stream : {gpuferry_stream{second}, gpuferry_stream{first}}) {
      if (stream != second && !is_emulated()) continue;  // the fill would need peer access
      out.refill(mine());
      in.refill(kStale);
      queue_late_fill(stream, out);
      pass_on(out, in, test.comm, stream);
      CHECK(in.error_after(fill_of(test.shape)) == "");
      CHECK(current_device() == own_device());
    }
  });
}
