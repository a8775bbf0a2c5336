// Finding the MPI's own functions, errors, and the start and the end of the program.
#include "intercept.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <vector>

namespace gpuferry::pmpi {

thread_local constinit bool is_inside = false;

namespace {

std::mutex hooks_mutex;

// Never destroyed: programs call MPI from their own destructors.
std::vector<Hook*>& used_hooks() {
  static auto* const hooks = new std::vector<Hook*>();
  return *hooks;
}

// Under an MPI of the other family every wrapper would mangle its arguments, so the program ends here, with the cause.
struct Initialize {
  static bool wants(auto...) { return true; }

  static int run(auto& hook, auto... arguments) {
    const int code = hook.own()(arguments...);
    const char* value = nullptr;
    if (code != MPI_SUCCESS || gpuferry_comm_get(MPI_COMM_WORLD, "report", &value, nullptr) != GPUFERRY_ERROR_STATE)
      return code;
    std::fprintf(stderr, "gpuferry: %s\n", gpuferry_last_error());
    std::_Exit(EXIT_FAILURE);
  }
};

int finalize() {
  static constinit HookOf<decltype(PMPI_Finalize)> hook("PMPI_Finalize");
  Hook::print_report();
  return hook.own()();
}

}  // namespace

void* Hook::resolve() {
  const char* report = "0";
  gpuferry_get("report", &report, nullptr);
  reporting_ = std::string_view(report) == "1";
  void* const found = dlsym(RTLD_NEXT, profiling_name_);
  if (found == nullptr) {
    std::fprintf(stderr, "gpuferry: no %s follows the drop-in library: link it ahead of MPI, or preload it\n",
                 profiling_name_);
    std::_Exit(EXIT_FAILURE);
  }
  const std::lock_guard lock(hooks_mutex);
  if (next_.exchange(found) == nullptr) used_hooks().push_back(this);
  return found;
}

void Hook::print_report() {
  if (!is_reporting()) return;
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::string lines;
  const std::lock_guard lock(hooks_mutex);
  for (const Hook* hook : used_hooks()) {
    if (hook->taken_ + hook->passed_ == 0 || std::string_view(hook->name()).starts_with("MPI_Init")) continue;
    lines += "gpuferry[" + std::to_string(rank) + "]: intercepted: " + hook->name() +
             " gpuferry=" + std::to_string(hook->taken_) + " mpi=" + std::to_string(hook->passed_) + "\n";
  }
  std::fputs(lines.c_str(), stderr);
}

int mpi_code(int gpuferry_code) {
  switch (gpuferry_code) {
    case GPUFERRY_SUCCESS:
      return MPI_SUCCESS;
    case GPUFERRY_ERROR_ARGUMENT:
      return MPI_ERR_ARG;
    case GPUFERRY_ERROR_TRUNCATED:
      return MPI_ERR_TRUNCATE;
    case GPUFERRY_ERROR_IN_STATUS:
      return MPI_ERR_IN_STATUS;
    case GPUFERRY_ERROR_NO_MEMORY:
      return MPI_ERR_NO_MEM;
    case GPUFERRY_ERROR_UNSUPPORTED:
      return MPI_ERR_UNSUPPORTED_OPERATION;
    default:
      return MPI_ERR_OTHER;
  }
}

// MPI never frees an error code, so there is one, whose text changes.
}  // namespace gpuferry::pmpi

GPUFERRY_INTERCEPT(Init, 2, gpuferry::pmpi::Initialize)
GPUFERRY_INTERCEPT(Init_thread, 4, gpuferry::pmpi::Initialize)

extern "C" GPUFERRY_API int MPI_Finalize(void) { return gpuferry::pmpi::finalize(); }
extern "C" GPUFERRY_API int PMPI_Finalize(void) __attribute__((alias("MPI_Finalize")));
