// The ends of a job that has work on streams and in graphs: test_lifecycle_streams SCENARIO, on two ranks.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <map>

#include "protocols/enqueue/common.hpp"
#include "protocols/enqueue/heard.hpp"

using namespace enqueue;

namespace {

constexpr int kForEver = 1'000'000;  // milliseconds

void say(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

// A ring exchange and a sum, each on a stream of its own.
class Step {
 public:
  Step() {
    enqueue();
    synchronize();
  }

  MPI_Comm comm() const { return comm_; }

  void fill(int round) {
    out_.refill(mine(round));
    terms_.write(bytes_of(std::vector{round + world_rank()}));
    expected_in_ = in_.shape().unpack(payload(in_.shape(), theirs(round)), in_.buffer().read());
    expected_sum_ = bytes_of(std::vector{2 * round + 1});
  }
  void delay(int milliseconds) const {
    for (const Stream& stream : streams_) RUNTIME(queue_delay, stream, milliseconds);
  }
  void enqueue() const {
    enqueue_exchange(out_, in_, comm_, streams_[0]);
    enqueue_sum();
  }
  void capture() {
    graphs_.emplace_back(streams_[0], [&] { enqueue_exchange(out_, in_, comm_, streams_[0]); });
    graphs_.emplace_back(streams_[1], [&] { enqueue_sum(); });
  }
  void replay() const {
    for (size_t each = 0; each < graphs_.size(); ++each) graphs_[each].launch(streams_.at(each));
  }
  void destroy_graphs() { graphs_.clear(); }
  void synchronize() const {
    for (const Stream& stream : streams_) RUNTIME(synchronize, stream);
  }
  // It makes no MPI call.
  void check() const {
    synchronize();
    expect_none(difference(in_.buffer().read(), expected_in_));
    expect_none(difference(sum_.read(), expected_sum_));
  }

 private:
  void enqueue_sum() const {
    gpuferry_request request = GPUFERRY_REQUEST_NULL;
    OK(gpuferry_iallreduce(terms_.data(), sum_.data(), 1, MPI_INT, MPI_SUM, comm_, streams_[1], &request));
    OK(gpuferry_wait_enqueue(&request, streams_[1], MPI_STATUS_IGNORE));
  }

  const Comm comm_ = fast_comm();
  const std::array<Stream, 2> streams_;
  Operand out_{kDevice, dense_ints(kMany), kStale};
  Operand in_{kDevice, out_.shape(), kStale};
  Buffer terms_{kDevice, sizeof(int)};
  Buffer sum_{kDevice, sizeof(int)};
  Bytes expected_in_;
  Bytes expected_sum_;
  std::deque<Graph> graphs_;
};

// They last as long as the process.
Step* on_streams = nullptr;
Step* in_graphs = nullptr;

void start_job() {
  int argc = 0;
  char** argv = nullptr;
  start_mpi(argc, argv);
  on_streams = new Step;
  in_graphs = new Step;
  in_graphs->capture();
}

// Afterwards four streams of rank 0 wait for rank 1, whose own never get that far.
void leave_rank_0_waiting() {
  start_job();
  if (world_rank() == 1) on_streams->delay(kForEver);
  on_streams->enqueue();
  if (world_rank() == 0) in_graphs->replay();
  meet();
}

// The launcher would end the job at the death of its child. So that child only stands by, and its own is the rank.
void hide_from_launcher() {
  const pid_t rank = fork();
  if (rank == 0) return;
  int status = 0;
  waitpid(rank, &status, 0);
  if (WIFEXITED(status) && WEXITSTATUS(status) != 0) _exit(WEXITSTATUS(status));
  for (;;) pause();
}

void peer_ends(void (*end)()) {
  hide_from_launcher();
  leave_rank_0_waiting();
  const Heard of_streams(on_streams->comm());
  const Heard of_graphs(in_graphs->comm());
  meet();
  if (world_rank() == 1) end();
  on_streams->synchronize();
  in_graphs->synchronize();
  of_streams.await("receive from 1 tag 0 on a stream was left undone: that rank has died");
  of_graphs.await("a reduction with 1 on a stream was left undone: that rank has died");
  say("the waits have ended");
  _exit(1);
}

// A GPU's runtime waits for its streams in such a handler, which runs after the library's.
void synchronize_at_exit() {
  std::atexit([] {
    if (in_graphs == nullptr) return;
    on_streams->synchronize();
    in_graphs->synchronize();
    say("the waits have ended");
  });
}

void waiting_rank_ends(void (*end)()) {
  synchronize_at_exit();
  leave_rank_0_waiting();
  if (world_rank() == 0) end();
  for (;;) pause();
}

void abort_job() {
  say("aborting");
  MPI_Abort(MPI_COMM_WORLD, 1);
}

void finalize_with_work(bool destroys_graphs) {
  start_job();
  for (Step* step : {on_streams, in_graphs}) {
    step->fill(1);
    step->delay(world_rank() == 0 ? 300 : 0);
  }
  on_streams->enqueue();
  in_graphs->replay();
  MPI_Finalize();
  on_streams->check();
  in_graphs->check();
  if (destroys_graphs) in_graphs->destroy_graphs();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{{"peer_is_killed", [] { peer_ends([] { std::raise(SIGKILL); }); }},
                                                    {"peer_exits", [] { peer_ends([] { std::exit(0); }); }},
                                                    {"waiter_exits", [] { waiting_rank_ends([] { std::exit(0); }); }},
                                                    {"waiter_aborts", [] { waiting_rank_ends(abort_job); }},
                                                    {"finalize_first", [] { finalize_with_work(true); }},
                                                    {"graphs_never_destroyed", [] { finalize_with_work(false); }}};
  try {
    if (!load_runtime()) return kSkipped;
    scenarios.at(argc == 2 ? argv[1] : "")();
    return 0;
  } catch (const std::exception& error) {
    std::printf("FAILED: %s\n", error.what());
    return 1;
  }
}
