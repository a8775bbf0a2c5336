// A GPU-aware MPI calls the driver as it makes progress. That must not spoil a capture.
#include <atomic>
#include <thread>

#include "protocols/enqueue/common.hpp"

using namespace enqueue;

namespace {

// While it lives, MPI waits for an idle stream in each MPI_Isend and MPI_Test.
class MpiThatCallsDriver {
 public:
  MpiThatCallsDriver() { waits_for_ = idle_; }
  ~MpiThatCallsDriver() {
    waits_for_ = GPUFERRY_STREAM_NONE;
    while (waiting_ != 0) std::this_thread::yield();
  }
  MpiThatCallsDriver(const MpiThatCallsDriver&) = delete;
  MpiThatCallsDriver& operator=(const MpiThatCallsDriver&) = delete;

  static int calls() { return calls_; }

  static void call_driver() {
    ++waiting_;
    if (gpuferry_stream stream = waits_for_; stream != GPUFERRY_STREAM_NONE) {
      try {
        RUNTIME(synchronize, stream);
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the spoiled capture shows it
      }
      ++calls_;
    }
    --waiting_;
  }

 private:
  static inline std::atomic<gpuferry_stream> waits_for_{GPUFERRY_STREAM_NONE};
  static inline std::atomic<int> waiting_{0};
  static inline std::atomic<int> calls_{0};

  Stream idle_;
};

}  // namespace

#pragma GCC visibility push(default)

int MPI_Isend(const void* buf, int count, MPI_Datatype type, int dest, int tag, MPI_Comm comm, MPI_Request* request) {
  MpiThatCallsDriver::call_driver();
  return PMPI_Isend(buf, count, type, dest, tag, comm, request);
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  MpiThatCallsDriver::call_driver();
  return PMPI_Test(request, flag, status);
}

#pragma GCC visibility pop

TEST_CASE("MPI may call the driver within a captured call, but the program still may not", "[any-placement]") {
  const Comm comm = fast_comm();
  const Stream stream;
  const Operand out(kDevice, dense_ints(kMany), mine());
  Operand in(kDevice, out.shape(), kStale);
  const MpiThatCallsDriver mpi;
  const int before = MpiThatCallsDriver::calls();
  const Graph graph(stream, [&] {
    OK(gpuferry_sendrecv(TRIPLE(out), next_rank(), 0, TRIPLE(in), previous_rank(), 0, comm, stream, MPI_STATUS_IGNORE));
  });
  CHECK(MpiThatCallsDriver::calls() > before);
  graph.launch(stream);
  RUNTIME(synchronize, stream);
  CHECK(in.error_after(payload(in.shape(), theirs())) == "");

  RUNTIME(begin_capture, stream);
  MpiThatCallsDriver::call_driver();
  CHECK(!ends_in_graph(stream));
}

TEST_CASE("MPI may call the driver on the helper thread while the program captures", "[between-nodes]") {
  SKIP_UNLESS(has_threads() && world_size() > 1, "only then does the helper call MPI");
  const Comm comm = fast_comm({{"ranks_per_node", "1"}});
  const Stream stream;
  const Operand out(kDevice, dense_ints(kMany), mine());
  const Operand in(kDevice, out.shape(), kStale);
  const Graph served_by_helper(stream, [&] { enqueue_exchange(out, in, comm, stream); });
  const MpiThatCallsDriver mpi;
  RUNTIME(begin_capture, stream);
  // The first call may have begun before the capture.
  for (const int before = MpiThatCallsDriver::calls(); MpiThatCallsDriver::calls() < before + 2;)
    std::this_thread::yield();
  CHECK(ends_in_graph(stream));
  meet();
}
