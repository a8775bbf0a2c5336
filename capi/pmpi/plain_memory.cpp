#include "plain_memory.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

// What sbrk(0) returns, which UCX turns into a system call.
extern "C" void* __curbrk;  // NOLINT(*-reserved-identifier, cert-dcl*, readability-identifier-naming)

namespace gpuferry::pmpi {
namespace {

struct AddressRange {
  uintptr_t begin;
  uintptr_t end;

  bool holds(uintptr_t address) const { return address >= begin && address < end; }
};

uintptr_t end_of_heap() { return reinterpret_cast<uintptr_t>(__atomic_load_n(&__curbrk, __ATOMIC_RELAXED)); }

// Without a limit, the first thread's stack is said to reach down to the next mapping. Linux keeps only so much free.
constexpr size_t kMostStackBytes = size_t{64} << 20;

AddressRange find_own_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {1, 1};
  void* lowest = nullptr;
  size_t bytes = 0;
  pthread_attr_getstack(&attributes, &lowest, &bytes);
  pthread_attr_destroy(&attributes);
  const uintptr_t end = reinterpret_cast<uintptr_t>(lowest) + bytes;
  return {end - std::min(bytes, kMostStackBytes), end};
}

// As the library is loaded. It is 0 for a call that comes sooner.
const uintptr_t first_end_of_heap = reinterpret_cast<uintptr_t>(sbrk(0));

}  // namespace

bool is_in_heap_or_stack(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (first_end_of_heap != 0 && AddressRange{first_end_of_heap, end_of_heap()}.holds(number)) return true;
  static thread_local constinit AddressRange stack{};
  if (stack.end == 0) stack = find_own_stack();
  // A user-level thread runs on another stack.
  const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  return stack.holds(frame) && AddressRange{frame, stack.end}.holds(number);
}

}  // namespace gpuferry::pmpi
