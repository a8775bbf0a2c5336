// Orders that a reduction on a stream must keep, and that random programs seldom put to the test.
#include <deque>
#include <thread>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

namespace {

Bytes same_ints(int count, int value) { return bytes_of(std::vector<int>(static_cast<size_t>(count), value)); }

}  // namespace

TEST_CASE("a reduction follows the stream that it was posted on", "[gate]") {
  const Comm comm = fast_comm();
  const Stream posting;
  const Stream completing;
  for (int round = 1; round <= 2; ++round) {
    const Buffer source(kDevice, same_ints(kFew, round));
    const Buffer data(kDevice, source.size());
    Gate gate;
    if (round == 2) gate.shut(posting);  // the first loads the kernels
    RUNTIME(queue_copy, posting, data.data(), source.data(), data.size());
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_iallreduce(MPI_IN_PLACE, data.data(), kFew, MPI_INT, MPI_SUM, comm, posting, &request));
    OK(gpuferry_wait_enqueue(&request, completing, MPI_STATUS_IGNORE));
    meet();
    if (round == 2) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));  // time for work that does not wait to run
      CHECK(gate.open());
    }
    RUNTIME(synchronize, completing);
    CHECK(difference(data.read(), same_ints(kFew, round * world_size())) == "");
  }
}

TEST_CASE("a reduction's replay does not overwrite what another rank has yet to read") {
  constexpr int kRounds = 12;
  const Comm comm = fast_comm();
  const Stream stream;
  for (const int count : {kFew, 4 * kMany}) {
    const Buffer data(kDevice, same_ints(count, 0));
    std::deque<Buffer> rounds;
    for (int round = 0; round < kRounds; ++round) rounds.emplace_back(kDevice, same_ints(count, round));
    const Graph graph(
        stream, [&] { OK(gpuferry_allreduce(MPI_IN_PLACE, data.data(), count, MPI_INT, MPI_SUM, comm, stream)); });
    for (int round = 0; round < kRounds; ++round) {
      if (round % 2 == 0 && round / 2 % world_size() == world_rank()) RUNTIME(queue_delay, stream, 5);
      RUNTIME(queue_copy, stream, data.data(), rounds[round].data(), data.size());
      graph.launch(stream);
      RUNTIME(queue_copy, stream, rounds[round].data(), data.data(), data.size());
    }
    RUNTIME(synchronize, stream);
    for (int round = 0; round < kRounds; ++round)
      CHECK(difference(rounds[round].read(), same_ints(count, round * world_size())) == "");
  }
}
