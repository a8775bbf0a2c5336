#include "cli/probe/trial.hpp"

#include <fnmatch.h>
#include <gpuferry.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <memory>

#include "base/names.hpp"
#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/job.hpp"
#include "cli/probe/calls.hpp"
#include "support/sources/sources.hpp"

namespace gpuferry::cli {
namespace {

struct Round {
  int count;           // of doubles, for each rank
  bool all_calls;      // or only the first
  bool peers_on_host;  // the odd ranks pass host memory
};

// MPIs change protocol with size. Each round allocates anew, and the second meets the addresses that the first freed.
constexpr int kLarge = 1 << 18;
constexpr int kMedium = 1 << 12;
constexpr std::array kRounds{Round{kLarge, true, false},  Round{kLarge, false, false}, Round{kLarge, false, true},
                             Round{kMedium, true, false}, Round{kMedium, true, true},  Round{4, true, false}};

// Before and after the data. It also keeps the data off the start of its allocation.
constexpr size_t kGuard = 6;

// Ready for the signal handler, which can build nothing.
char failure_line[256];
unsigned time_limit = 0;
std::vector<std::string> shared_files;

// MPIs remove these in MPI_Finalize, and so leave them behind after a crash.
std::vector<std::string> shared_memory_of_mpi() {
  std::vector<std::string> files;
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    const std::string file = line.substr(std::min(line.find('/'), line.size()));
    if (fnmatch("/dev/shm/@(mpich_*|sm_segment.*|vader_segment.*)", file.c_str(), FNM_EXTMATCH) == 0)
      files.push_back(file);
  }
  return files;
}

[[noreturn]] void fail_step(const char* how) {
  char line[2 * sizeof failure_line] = {};
  std::strcat(std::strncat(std::strcat(line, failure_line), how, sizeof failure_line - 2), "\n");
  for (const std::string& file : shared_files) unlink(file.c_str());
  // The pause lets the launcher pass the line on before it learns of our end.
  if (write(STDOUT_FILENO, line, std::strlen(line)) > 0) usleep(50'000);
  _exit(kExitFailure);
}

void begin_step(const std::string& step, int rank) {
  std::snprintf(failure_line, sizeof failure_line, "%s", concat(kReportMark, "failed = ", step, " ").c_str());
  alarm(time_limit);
  if (rank == 0) report({{"step", step}});
}

// Doubles in one kind of memory, and in host memory to compare them with.
class Twins {
 public:
  Twins(size_t doubles, gpuferry_memory memory)
      : host_(doubles + 2 * kGuard), copy_(host_.size()), allocation_(nullptr, gpuferry_free) {
    if (memory == GPUFERRY_MEMORY_HOST) return;
    void* address = nullptr;
    if (gpuferry_malloc(bytes(), memory, &address) != GPUFERRY_SUCCESS) {
      report({{"error", gpuferry_last_error()}});  // says nothing about MPI
      _exit(kExitFailure);
    }
    allocation_.reset(address);
    // As gpuferry's own calls do.
    static const CudaFreeHook hook(LoadedLibrary::mpi());
    gpuferry_vendor vendor{};
    check(gpuferry_pointer_info(address, nullptr, &vendor, nullptr));
    if (vendor == GPUFERRY_VENDOR_CUDA && memory == GPUFERRY_MEMORY_DEVICE) {
      hook.drop_handles_of(reinterpret_cast<uintptr_t>(address));
    }
  }

  double* reference() { return host_.data() + kGuard; }
  double* subject() { return (allocation_ ? static_cast<double*>(allocation_.get()) : copy_.data()) + kGuard; }

  // Whole numbers, so that sums are exact in any order.
  void fill(int first) {
    for (size_t index = 0; index < host_.size(); ++index) host_[index] = first + 4096.0 * static_cast<int>(index);
    check(gpuferry_memcpy(subject() - kGuard, host_.data(), bytes()));
  }

  // In the first `defined` doubles, and in the guards.
  bool agree(size_t defined) {
    if (allocation_) check(gpuferry_memcpy(copy_.data(), allocation_.get(), bytes()));
    return std::memcmp(host_.data(), copy_.data(), (kGuard + defined) * sizeof(double)) == 0 &&
           std::equal(host_.end() - kGuard, host_.end(), copy_.end() - kGuard);
  }

 private:
  size_t bytes() const { return host_.size() * sizeof(double); }

  std::vector<double> host_;
  std::vector<double> copy_;
  std::unique_ptr<void, int (*)(void*)> allocation_;
};

void try_call(const Call& call, CallData data, Twins& send, Twins& receive) {
  static int serial = 0;  // no two calls move the same numbers
  const size_t doubles = data.defined;
  send.fill(++serial * 37 + data.rank + 1);
  receive.fill(-serial * 37 - data.rank - 1);
  for (const auto side : {&Twins::reference, &Twins::subject}) {
    data.send = (send.*side)();
    data.receive = (receive.*side)();
    call.run(data);
    MPI_Barrier(data.ring);  // keeps a wildcard from matching the next call's message
  }
  if (!send.agree(doubles) || !receive.agree(data.defined)) fail_step("gave wrong data");
  MPI_Barrier(data.ring);
}

}  // namespace

void watch_for_faults(int seconds) {
  time_limit = seconds;
  shared_files = shared_memory_of_mpi();
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) std::signal(number, [](int) { fail_step("crashed"); });
  std::signal(SIGABRT, [](int) { fail_step("aborted"); });
  std::signal(SIGALRM, [](int) { fail_step("hung"); });
}

void try_operation(gpuferry_operation operation, gpuferry_memory memory, MPI_Comm ring) {
  // An MPI may have no working windows at all. That is an answer for these classes, and must not fail the control.
  if (memory == GPUFERRY_MEMORY_HOST && operation >= GPUFERRY_OPERATION_ONE_SIDED) return;
  CallData data{};
  data.ring = ring;
  data.nonblocking = is_nonblocking(operation);
  MPI_Comm_rank(ring, &data.rank);
  MPI_Comm_size(ring, &data.ranks);
  const std::vector<Call> calls = calls_of(operation);
  for (const Round& round : kRounds) {
    // Host memory is only the control that the calls themselves work.
    if (memory == GPUFERRY_MEMORY_HOST && round.count == kLarge) continue;
    data.count = round.count;
    data.defined = static_cast<size_t>(round.count) * data.ranks;
    const gpuferry_memory own = round.peers_on_host && data.rank % 2 == 1 ? GPUFERRY_MEMORY_HOST : memory;
    {
      Twins send(data.defined, own);
      Twins receive(data.defined, own);
      for (const Call& call : calls) {
        begin_step(concat(name_of(operation), " ", call.name, " (", round.count * sizeof(double), " bytes",
                          round.peers_on_host ? ", a peer on the host)" : ")"),
                   data.rank);
        try {
          try_call(call, data, send, receive);
        } catch (const std::exception& error) {
          fail_step(on_one_line(error.what()).c_str());
        }
        if (!round.all_calls) break;
      }
    }
    MPI_Barrier(ring);  // a fault in freeing belongs to this class
  }
}

}  // namespace gpuferry::cli
