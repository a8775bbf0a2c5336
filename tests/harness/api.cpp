#include "harness/api.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <thread>

namespace harness {

std::string unexpected(int code, int expected, const std::string& word) {
  if (code == GPUFERRY_SUCCESS) return "success";
  const std::string message = gpuferry_last_error();
  return code == expected && contains(message, word) ? "" : "error " + std::to_string(code) + ": " + message;
}

int class_of(int code) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(code, &error_class);
  return error_class;
}

int count_in(const MPI_Status& status, MPI_Datatype type) {
  int count = 0;
  MPI_Get_count(&status, type, &count);
  return count;
}

bool is_cancelled(const MPI_Status& status) {
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

MPI_Status pass_on(const Operand& out, const Operand& in, MPI_Comm comm, gpuferry_stream stream, int tag) {
  gpuferry_request requests[2];
  MPI_Status statuses[2];
  OK(gpuferry_irecv(TRIPLE(in), previous_rank(), tag, comm, stream, &requests[0]));
  OK(gpuferry_isend(TRIPLE(out), next_rank(), tag, comm, stream, &requests[1]));
  OK(gpuferry_waitall(2, requests, statuses));
  return statuses[0];
}

void pass_on_without_spill(const Operand& out, const Operand& in, MPI_Comm comm) {
  gpuferry_request send = GPUFERRY_REQUEST_NULL;
  OK(gpuferry_isend(TRIPLE(out), next_rank(), 0, comm, kReady, &send));
  OK(gpuferry_recv(TRIPLE(in), previous_rank(), 0, comm, kReady, MPI_STATUS_IGNORE));
  meet();
  OK(gpuferry_wait(&send, MPI_STATUS_IGNORE));
}

bool holds_when_undisturbed(const std::function<bool()>& attempt) {
  constexpr int kMostAttempts = 50;
  int holds = 0;
  for (int left = kMostAttempts; left != 0 && holds == 0; --left) {
    holds = attempt() ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
  }
  return holds != 0;
}

bool suits(const Route& route, gpuferry_memory kind, const Shape& shape) {
  // GPU-aware MPIs may copy a derived type block by block.
  constexpr size_t kMostBlocks = 500;
  const bool derived = !shape.type().text().starts_with("MPI_") || shape.type().map().size() != 1;
  const bool crawls = route.name == "direct" && !is_emulated() && kind != kHost && derived &&
                      shape.type().map().size() * static_cast<size_t>(shape.count()) > kMostBlocks;
  return !crawls && route.takes(kind, derived);
}

void for_each_case(const std::function<void(const Case&)>& body) {
  const std::pair<gpuferry_memory, Shape> cases[] = {{kHost, spaced_ints(kFew)},   {kHost, dense_ints(kMany)},
                                                     {kDevice, dense_ints(kFew)},  {kDevice, spaced_ints(kFew)},
                                                     {kDevice, dense_ints(kMany)}, {kDevice, spaced_ints(kMany)}};
  for_each_route([&](const Route& route, MPI_Comm comm) {
    for (const auto& [kind, shape] : cases) {
      const std::string step = shape.text() + " in " + name_of(kind) + " memory";
      INFO(step);
      set_step("TEST_ROUTES=" + route.name + ", " + step);
      if (suits(route, kind, shape)) body({route, comm, kind, shape});
    }
  });
}

void ReturningErrors::set(MPI_Errhandler handler) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
  MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

void expect_none(const std::string& error) {
  if (!error.empty()) throw std::runtime_error(error);
}

void on_threads(int count, const std::function<void(int)>& body) {
  const auto guarded = [&](int thread) {
    try {
      body(thread);
    } catch (const std::exception& error) {
      std::printf("[rank %d] FAILED on thread %d: %s\n%s\n", world_rank(), thread, error.what(), current_step());
      std::fflush(stdout);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  };
  std::vector<std::thread> threads(static_cast<size_t>(count));
  for (int thread = 0; thread < count; ++thread) threads[thread] = std::thread(guarded, thread);
  for (std::thread& thread : threads) thread.join();
}

std::string standard_error_of(const std::function<void()>& action) {
  const struct Redirection {
    Redirection() { dup2(file, STDERR_FILENO); }
    ~Redirection() {
      dup2(original, STDERR_FILENO);
      close(original);
      close(file);
    }
    int file = memfd_create("standard-error", 0);
    int original = dup(STDERR_FILENO);
  } redirection;
  action();
  std::string text(static_cast<size_t>(lseek(redirection.file, 0, SEEK_END)), ' ');
  text.resize(static_cast<size_t>(pread(redirection.file, text.data(), text.size(), 0)));
  return text;
}

}  // namespace harness
