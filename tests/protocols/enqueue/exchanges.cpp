// What the kernel that does a graph's messages has to get right: many messages, long ones, and lent arrays.
#include <deque>
#include <thread>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

namespace {

constexpr int kLentInts = 100'000;

void check_exchange(const std::vector<std::pair<Shape, Shape>>& shapes, MPI_Comm comm) {
  const Stream stream;
  std::deque<Operand> out;
  std::deque<Operand> in;
  for (const auto& [sent, received] : shapes) {
    out.emplace_back(kDevice, sent, kStale);
    in.emplace_back(kDevice, received, kStale);
  }
  const Graph graph(stream, [&] {
    std::vector<gpuferry_request> requests;
    for (size_t each = 0; each < shapes.size(); ++each) {
      for (gpuferry_request request : post_exchange(out[each], in[each], comm, stream)) requests.push_back(request);
    }
    OK(gpuferry_waitall_enqueue(static_cast<int>(requests.size()), requests.data(), stream, MPI_STATUSES_IGNORE));
  });
  const auto count = static_cast<int>(shapes.size());
  for (int first = 0; first < 2 * count; first += count) {
    for (int each = 0; each < count; ++each) out[each].refill(mine(first + each));
    graph.launch(stream);
    RUNTIME(synchronize, stream);
    for (int each = 0; each < count; ++each) {
      CAPTURE(each);
      CHECK(in[each].error_after(payload(out[each].shape(), theirs(first + each))) == "");
    }
  }
}

}  // namespace

TEST_CASE("one call in a graph completes many messages, of any shapes at their two ends") {
  const auto irregular = [](int ints) { return Shape(ints / 6, Type::indexed({1, 3, 2}, {9, 0, 4}, MPI_INT)); };
  const auto bytes = [](int count) { return Shape(count, MPI_BYTE); };
  std::vector<std::pair<Shape, Shape>> shapes{{bytes(1), bytes(1)},
                                              {bytes(8193), bytes(8193)},
                                              {bytes(600'001), bytes(600'001)},
                                              {irregular(72'000), dense_ints(72'000)},
                                              {dense_ints(72'000), irregular(72'000)},
                                              {spaced_ints(kLentInts), dense_ints(kLentInts)},
                                              {dense_ints(kLentInts), spaced_ints(kLentInts)}};
  for (int neighbor = 1; neighbor <= 26; ++neighbor)
    shapes.emplace_back(spaced_ints(300 * neighbor), dense_ints(300 * neighbor));
  for (const char* zero_copy : {"0", "1"}) {
    CAPTURE(zero_copy);
    check_exchange(shapes, fast_comm({{"zero_copy", zero_copy}}));
  }
}

TEST_CASE("a graph holds a message of many long parts") {
  const Shape shape = dense_ints((2 << 20) + 12);
  check_exchange({{shape, shape}}, fast_comm());
}

TEST_CASE("with zero_copy a replay that is waiting reads the sender's array") {
  SKIP_UNLESS(world_size() == 2 && is_emulated(), "it counts the reads of an emulated device, between two ranks");
  const Comm comm = fast_comm({{"zero_copy", "1"}});
  const Stream stream;
  Operand data(kDevice, spaced_ints(kLentInts), kStale);
  const Graph graph(stream, [&] {
    OK(world_rank() == 0 ? gpuferry_send(TRIPLE(data), 1, 0, comm, stream)
                         : gpuferry_recv(TRIPLE(data), 0, 0, comm, stream, MPI_STATUS_IGNORE));
  });
  const auto borrowed = [] {
    int64_t parts = 0;
    RUNTIME(borrowed_parts, &parts);
    return parts;
  };
  int round = 0;
  const auto attempt = [&] {
    const int64_t before = borrowed();
    ++round;
    if (world_rank() == 0) data.refill(mine(round));
    const Operand next(kDevice, data.shape(), kStale);
    if (world_rank() == 1) graph.launch(stream);
    meet();
    if (world_rank() == 0) {
      graph.launch(stream);
      queue_copy(stream, data, next);
    }
    RUNTIME(synchronize, stream);
    if (world_rank() == 1) CHECK(data.error_after(payload(data.shape(), theirs(round))) == "");
    return world_rank() == 0 || borrowed() != before;
  };
  CHECK(holds_when_undisturbed(attempt));
}

TEST_CASE("with zero_copy a replay's send does not wait for a receive that comes later") {
  const Comm comm = fast_comm({{"zero_copy", "1"}});
  const Stream stream;
  Operand out(kDevice, dense_ints(kLentInts), mine());
  Operand in(kDevice, dense_ints(kLentInts), kStale);
  const Operand next(kDevice, out.shape(), kStale);
  const Graph graph(stream, [&] {
    auto requests = post_exchange(out, in, comm, stream);
    OK(gpuferry_wait_enqueue(&requests[1], stream, MPI_STATUS_IGNORE));
    queue_copy(stream, out, next);
    OK(gpuferry_wait_enqueue(requests.data(), stream, MPI_STATUS_IGNORE));
  });
  graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}

TEST_CASE("ranks that cannot map each other may complete their captured receives first", "[.no-peers]") {
  const Comm comm = fast_comm();
  const Stream stream;
  Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kDevice, dense_ints(kMany), kStale);
  const Graph graph(stream, [&] {
    gpuferry_request send = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, stream, &send));
    if (world_rank() % 2 == 1) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, stream, MPI_STATUS_IGNORE));
    OK(gpuferry_wait_enqueue(&send, stream, MPI_STATUS_IGNORE));
  });
  graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");
}
