// What memory a buffer is in. Addresses are reused, so nothing here is kept from one call to the next.
#pragma once

#include "device/device.hpp"
#include "layout/layout.hpp"

namespace gpuferry {

struct Place {
  PointerInfo allocation{};        // that of the lowest byte
  const Module* module = nullptr;  // null for pageable memory
  Device* device = nullptr;        // null for host memory, pinned or not
  bool is_one_allocation = true;
  bool is_scattered = false;  // in separate device allocations, which only a kernel can treat as one

  gpuferry_memory kind() const { return allocation.kind; }
};

// Leaves `device` null, and so makes no state.
Place classify(const void* address);

// The buffer by which the drop-in library has chosen to give this thread's call to gpuferry. place_of() takes its place
// from here. The address is null outside that call.
struct ChosenBuffer {
  const void* address = nullptr;
  Place place;
};
inline thread_local constinit ChosenBuffer chosen_buffer{};

// The memory that `bytes` > 0 contiguous bytes, or `count` elements of a layout, lie in. Throws an ARGUMENT error,
// naming the argument `name`, if that is partly host and partly device memory, or of two contexts, or runs past the end
// of an allocation. Memory that is only partly pinned counts as pageable.
Place place_of(const void* address, int64_t bytes, const char* name);
Place place_of(const void* base, const Layout& layout, int64_t count, const char* name);

}  // namespace gpuferry
