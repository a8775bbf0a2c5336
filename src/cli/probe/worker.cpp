// A rank of one of the probe's child jobs. Without --memory it surveys the set-up; with it, it tries that kind.
#include <gpuferry.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/text.hpp"
#include "cli/command.hpp"
#include "cli/job.hpp"
#include "cli/output.hpp"
#include "cli/probe/probe.hpp"
#include "cli/probe/trial.hpp"
#include "support/loaded.hpp"
#include "support/own_gpu.hpp"

namespace gpuferry::cli {
namespace {

int over_all_ranks(int value, MPI_Op op) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, op, MPI_COMM_WORLD);
  return value;
}

int count_nodes() {
  MPI_Comm node = MPI_COMM_NULL;
  int place = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &place);
  MPI_Comm_free(&node);
  return over_all_ranks(place == 0 ? 1 : 0, MPI_SUM);
}

// None for a kind of memory that this GPU does not have.
gpuferry_vendor vendor_of(gpuferry_memory memory) {
  void* address = nullptr;
  const int code = gpuferry_malloc(1, memory, &address);
  if (code == GPUFERRY_ERROR_UNSUPPORTED && memory != GPUFERRY_MEMORY_DEVICE) return GPUFERRY_VENDOR_NONE;
  check(code);
  gpuferry_vendor vendor{};
  check(gpuferry_pointer_info(address, nullptr, &vendor, nullptr));
  check(gpuferry_free(address));
  return vendor;
}

// As programs do before MPI_Init: without a current context, Open MPI's smcuda and PSM2 do not start. gpuferry_malloc
// has loaded the driver, but leaves the thread as it found it.
void make_cuda_context_current() {
  using Retain = int(void** context, int device);
  using SetCurrent = int(void* context);
  const LoadedLibrary driver = LoadedLibrary::named("libcuda.so*");
  auto* const retain = driver.find<Retain>("cuDevicePrimaryCtxRetain");
  void* context = nullptr;
  if (retain != nullptr && retain(&context, 0) == 0) driver.find<SetCurrent>("cuCtxSetCurrent")(context);
}

Entries survey(int ranks, const char* vendor) {
  Entries found = describe("fingerprint");
  const Entries devices = describe("devices");
  const auto gpus = std::count_if(devices.begin(), devices.end(),
                                  [&](const Entry& entry) { return entry.name.starts_with(concat("gpu.", vendor)); });
  found.push_back({"vendor", vendor});
  found.push_back({"gpus", concat(over_all_ranks(static_cast<int>(gpus), MPI_MIN))});
  found.push_back({"ranks", concat(ranks)});
  found.push_back({"nodes", concat(count_nodes())});
  for (const gpuferry_memory memory : kDeviceKinds) {
    if (over_all_ranks(vendor_of(memory), MPI_MIN) != GPUFERRY_VENDOR_NONE)
      found.push_back({"memory", name_of(memory)});
  }
  return found;
}

void work(const Arguments& arguments) {
  const int timeout = arguments.count("timeout", kDefaultTimeout, kLongestTimeout);
  const auto memory =
      enumerator_named<gpuferry_memory>(kMemoryNames, arguments.text("memory")).value_or(GPUFERRY_MEMORY_HOST);
  const size_t first = enumerator_named<size_t>(kOperationNames, arguments.text("from")).value_or(0);
  alarm(start_limit(timeout));  // a rank on another node ends by itself, whatever becomes of its launcher
  list_own_gpu_first(arguments.text("vendor"), arguments.count("gpus", 1, 1024));
  check(gpuferry_set("profile", "none"));
  for (const char* setting : kForwardedSettings)
    check(gpuferry_set(setting, arguments.has(setting) ? arguments.text(setting).c_str() : nullptr));

  const gpuferry_vendor vendor = vendor_of(GPUFERRY_MEMORY_DEVICE);
  if (vendor == GPUFERRY_VENDOR_CUDA) make_cuda_context_current();

  MPI_Init(nullptr, nullptr);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks < 2 || ranks > kMostRanks) {
    throw std::runtime_error(concat("MPI sees ", ranks, ranks == 1 ? " rank" : " ranks", ", and the probe needs 2 to ",
                                    kMostRanks, ". Give --launcher a launcher of this MPI, with its number of ranks"));
  }
  if (memory == GPUFERRY_MEMORY_HOST) {
    const Entries found = survey(ranks, name_of(vendor));
    if (rank == 0) report(found);
  }

  MPI_Comm ring = MPI_COMM_NULL;
  const int periodic = 1;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
  MPI_Barrier(ring);
  watch_for_faults(timeout);
  for (size_t operation = first; operation < kOperationNames.size(); ++operation) {
    try_operation(static_cast<gpuferry_operation>(operation), memory, ring);
  }
  if (rank == 0) report({{"done", ""}});
  MPI_Comm_free(&ring);
  MPI_Finalize();
}

int run_worker(const Arguments& arguments) {
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  try {
    work(arguments);
    return 0;
  } catch (const std::exception& error) {
    report({{"error", error.what()}});
    return kExitFailure;
  }
}

const Registration worker_command({
    .name = "probe-worker",
    .options = {{"memory", "KIND", "The kind of memory to try"},
                {"from", "CLASS", "The class of operation to begin with"},
                {"timeout", "SECONDS", "The limit for one call"},
                {"vendor", "NAME", "Whose GPUs there are"},
                {"gpus", "COUNT", "How many each rank sees"},
                {kForwardedSettings[0], "VALUE", "The setting"},
                {kForwardedSettings[1], "VALUE", "The setting"},
                {kForwardedSettings[2], "VALUE", "The setting"}},
    .run = run_worker,
});

}  // namespace
}  // namespace gpuferry::cli
