#include "harness/usage.hpp"

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "harness/routes.hpp"

namespace harness {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMebibyte = 1 << 20;
constexpr int64_t kSpareEvents = 8;
constexpr int64_t kTableSlab = 64 << 10;  // MPICH never frees the datatype of a cancelled receive

// A sanitizer holds on to freed memory, and finds leaks by itself.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kSanitized = true;
#else
constexpr bool kSanitized = false;
#endif

std::string growth(const char* what, int64_t before, int64_t after, int64_t allowance) {
  if (after <= before + allowance) return "";
  return what + (" grew from " + std::to_string(before)) + " to " + std::to_string(after) + ". ";
}

}  // namespace

Usage Usage::now() {
  Usage usage{};
  usage.pooled_bytes = counter("pool.pinned_bytes") + counter("pool.device_bytes") + counter("pool.host_bytes");
  usage.descriptors = std::distance(fs::directory_iterator("/proc/self/fd"), fs::directory_iterator());
  if (is_emulated()) RUNTIME(live_objects, &usage.device_objects);
  if (kSanitized) return usage;
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  usage.heap_bytes = static_cast<int64_t>(heap.uordblks + heap.hblkhd);
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  usage.resident_bytes = pages * sysconf(_SC_PAGESIZE);
  return usage;
}

std::string Usage::growth_since(const Usage& before) const {
  // A GPU-aware MPI's caches take long to fill, and MPICH 5 makes pools of 1 and 2 MiB when it first needs them.
  const int64_t heap_allowance = (is_emulated() && MPI_VERSION < 5 ? 1 : 4) * kMebibyte;
  return growth("Pooled memory", before.pooled_bytes, pooled_bytes, kTableSlab) +
         growth("The heap", before.heap_bytes, heap_bytes, heap_allowance) +
         growth("Resident memory", before.resident_bytes, resident_bytes, 16 * kMebibyte) +
         growth("The number of descriptors", before.descriptors, descriptors, 0) +
         growth("The number of device objects", before.device_objects, device_objects, kSpareEvents);
}

int thread_count() {
  int count = 0;
  for (const fs::directory_entry& task : fs::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name != "emulated-gpu" ? 1 : 0;
  }
  return count;
}

}  // namespace harness
