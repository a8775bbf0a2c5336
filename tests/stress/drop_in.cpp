// The random traffic as a plain MPI program under the drop-in library.
#include "harness/drop_in.hpp"

#include <atomic>
#include <utility>

#include "stress/traffic.hpp"

using namespace harness;

namespace {

// For buffered sends. Only what they use of it is ever touched.
class AttachedBuffer {
 public:
  AttachedBuffer() { MPI_Buffer_attach(memory_.get(), bytes_); }
  ~AttachedBuffer() {
    void* address = nullptr;
    int bytes = 0;
    if (std::uncaught_exceptions() == 0) MPI_Buffer_detach(static_cast<void*>(&address), &bytes);
  }
  AttachedBuffer(const AttachedBuffer&) = delete;
  AttachedBuffer& operator=(const AttachedBuffer&) = delete;

 private:
  int bytes_ = scaled(16, 256) << 20;
  std::unique_ptr<char[]> memory_{new char[bytes_]};
};

// Each communicator gets seeds of its own. Threads are slow under a sanitizer, and get only two of them.
void run_everywhere(const std::vector<const stress::Calls*>& calls, int threads, int brief_phases) {
  const AttachedBuffer attached;
  const int64_t count = phases(brief_phases);
  int64_t seed = first_seed();
  std::atomic<int64_t> checked{0};
  for_each_communicator([&](const std::string& name, MPI_Comm comm) {
    if (threads > 1 && name != "MPI_COMM_WORLD" && name != "Comm_create") return;
    const Route route{name, false, {}};
    const std::vector<int> who = who_has_drop_in(comm);
    const int64_t first = std::exchange(seed, seed + count);
    if (who.size() == 1) return;  // MPICH 4.0 itself fails this on a communicator of one rank
    std::vector<MPI_Comm> controls(static_cast<size_t>(threads));
    for (MPI_Comm& control : controls) MPI_Comm_dup(comm, &control);
    const auto run = [&](int thread, MPI_Comm control) {
      checked += stress::run_phases({route, comm, control, scaled(threads == 1 ? 16 : 15, 21), thread, calls, who},
                                    first, count);
    };
    threads == 1 ? run(-1, controls[0]) : on_threads(threads, [&](int thread) { run(thread, controls[thread]); });
    for (MPI_Comm& control : controls) MPI_Comm_free(&control);
  });
  report_checked(checked);
}

std::vector<const stress::Calls*> calls_of_both_kinds() {
  std::vector<const stress::Calls*> calls = stress::plain_calls();
  if (has_drop_in()) calls.resize(2 * calls.size(), stress::gpuferry_calls());
  return calls;
}

}  // namespace

TEST_CASE("plain calls follow the model on every communicator", "[.drop-in]") {
  run_everywhere(stress::plain_calls(), 1, 6);
}

TEST_CASE("gpuferry's calls and plain ones match each other", "[.drop-in]") {
  run_everywhere(calls_of_both_kinds(), 1, 4);
}

TEST_CASE("a long run of plain calls keeps memory, threads and descriptors level", "[.drop-in-soak]") {
  constexpr int64_t kSeedsApart = 16;  // more than there are communicators, so that no seed comes twice
  const AttachedBuffer attached;
  report_checked(soak(phases(4), [](int64_t start, int64_t count) {
    int64_t seed = start * kSeedsApart;
    int64_t checked = 0;
    for_each_communicator([&](const std::string& name, MPI_Comm comm) {
      const Route route{name, false, {}};
      const Comm control(route, comm);
      const std::vector<int> who = who_has_drop_in(comm);
      const int64_t first = std::exchange(seed, seed + count);
      if (who.size() > 1)
        checked += stress::run_phases({route, comm, control, 14, -1, stress::plain_calls(), who, true}, first, count);
    });
    return checked;
  }));
}

TEST_CASE("plain calls from threads that share a communicator", "[.drop-in-threads]") {
  REQUIRE(has_threads());
  run_everywhere(calls_of_both_kinds(), stress::thread_count(), 5);
}

TEST_CASE("threads make communicators and reduce on them at once", "[.drop-in-threads]") {
  REQUIRE(has_threads());
  std::vector<MPI_Comm> parents(static_cast<size_t>(stress::thread_count()));
  for (MPI_Comm& parent : parents) MPI_Comm_dup(MPI_COMM_WORLD, &parent);
  on_threads(stress::thread_count(), [&](int thread) {
    for (int round = 0; round < 4; ++round) {
      MPI_Comm comm = MPI_COMM_NULL;
      MPI_Comm_split(parents[thread], 0, 0, &comm);
      const gpuferry_memory kind = (round + world_rank()) % 3 == 0 ? kHost : kDevice;
      const Buffer terms(kind, bytes_of(std::vector<int>(kMany, thread + round)));
      const Buffer sums(kind, terms.size());
      MPI_Allreduce(terms.data(), sums.data(), kMany, MPI_INT, MPI_SUM, comm);
      MPI_Sendrecv_replace(sums.data(), kMany, MPI_INT, next_rank(), 0, previous_rank(), 0, comm, MPI_STATUS_IGNORE);
      MPI_Comm_free(&comm);
      expect_none(difference(sums.read(), bytes_of(std::vector<int>(kMany, (thread + round) * world_size()))));
    }
  });
  for (MPI_Comm& parent : parents) MPI_Comm_free(&parent);
}
