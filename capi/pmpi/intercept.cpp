// Finding the MPI's own functions, leaving a call, and the report.
#include "intercept.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "base/abi.hpp"
#include "core.hpp"
#include "operations.hpp"

namespace gpuferry::pmpi {
namespace {

std::mutex hooks_mutex;

// Never destroyed: programs call MPI from their own destructors.
std::vector<Hook*>& used_hooks() {
  static auto* const hooks = new std::vector<Hook*>();
  return *hooks;
}

[[noreturn]] void end_program(const std::string& cause) {
  std::fprintf(stderr, "gpuferry: %s\n", cause.c_str());
  std::_Exit(EXIT_FAILURE);
}

struct Segment {
  uintptr_t begin;
  uintptr_t bytes;
};

Segment segment_around(const void* address) {
  Segment found{reinterpret_cast<uintptr_t>(address), 0};
  const auto search = [](dl_phdr_info* library, size_t /*size*/, void* state) {
    Segment& wanted = *static_cast<Segment*>(state);
    for (const auto& header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      const Segment segment{library->dlpi_addr + header.p_vaddr, header.p_memsz};
      if (header.p_type != PT_LOAD || wanted.begin - segment.begin >= segment.bytes) continue;
      wanted = segment;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(search, &found);
  return found;
}

}  // namespace

void Hook::set_up() {
  // Under another ABI every wrapper would mangle its arguments.
  if (const std::string mismatch = find_abi_mismatch(); !mismatch.empty()) end_program(mismatch);
  const Segment code = segment_around(dlsym(RTLD_DEFAULT, "gpuferry_version"));
  core_begin_ = code.begin;
  core_bytes_ = code.bytes;
}

void* Hook::resolve() {
  static std::once_flag is_set_up;
  std::call_once(is_set_up, set_up);
  void* const found = dlsym(RTLD_NEXT, profiling_name_);
  if (found == nullptr)
    end_program(concat("no ", profiling_name_, " follows the drop-in library: link it ahead of MPI, or preload it"));
  const std::lock_guard lock(hooks_mutex);
  if (next_.exchange(found) == nullptr) used_hooks().push_back(this);
  return found;
}

void Hook::read_settings() {
  const char* report = "0";
  gpuferry_get("report", &report, nullptr);
  reporting_ = std::string_view(report) == "1";
}

void Hook::print_report() {
  if (!is_reporting()) return;
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::string label = concat("gpuferry[", rank, "]: intercepted: ");
  std::string lines;
  int64_t all_taken = 0;
  const std::lock_guard lock(hooks_mutex);
  for (const Hook* hook : used_hooks()) {
    const int64_t taken = hook->taken_;
    const int64_t passed = hook->passed_;
    if (taken + passed != 0) lines += concat(label, hook->name(), " gpuferry=", taken, " mpi=", passed, "\n");
    all_taken += taken;
  }
  if (all_taken == 0) {
    lines += label +
             "no call had device memory. If the program copies to the host itself, switch its GPU-aware path on; "
             "building it against gpuferry-pmpi sets MPIX_CUDA_AWARE_SUPPORT and MPIX_ROCM_AWARE_SUPPORT\n";
  }
  lines += concat("gpuferry[", rank, "]: drop-in: ", core.summary(), "\n");
  std::fputs(lines.c_str(), stderr);
}

int leave(int code) {
  is_inside = true;
  if (has_freed_requests.load(std::memory_order_relaxed)) advance_freed_requests();
  forget_chosen_buffer();
  is_inside = false;
  if (deferred_handlers != 0) run_deferred_handlers();
  return code;
}

int code_of_exception() noexcept {
  try {
    throw;
  } catch (const Raised& raised) {
    return raised.code;
  } catch (...) {  // nothing else throws here but allocations
    if (has_world()) PMPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
    return MPI_ERR_NO_MEM;
  }
}

}  // namespace gpuferry::pmpi
