#include "device/place.hpp"

#include "base/error.hpp"
#include "base/names.hpp"

namespace gpuferry {
namespace {

// Host data that spans more than this may have a device allocation in between its ends.
constexpr uintptr_t kSpanOfSeveralAllocations = uintptr_t{1} << 32;

Place classify(uintptr_t address) { return gpuferry::classify(reinterpret_cast<const void*>(address)); }

bool holds(const Place& place, uintptr_t address) { return address - place.allocation.begin < place.allocation.bytes; }

Place with_device(Place place) {
  if (!is_host(place.kind())) {
    place.device = &Device::holding(*place.module, place.allocation);
  } else if (place.allocation.context != nullptr) {
    Device::holding(*place.module, place.allocation);  // so that a thread with no context can wait for this one
  }
  return place;
}

Place classify_start(uintptr_t address, const char* name) {
  if (const ChosenBuffer& chosen = chosen_buffer;
      address != 0 && address == reinterpret_cast<uintptr_t>(chosen.address))
    return chosen.place;
  Place place = classify(address);
  if (place.allocation.is_unmapped) fail_argument(name, " is at an address that is reserved, but not mapped");
  return place;
}

// Whether mappings of virtual memory follow each other with no hole, up to `last`.
bool is_mapped_through(Place at, uintptr_t last) {
  while (at.kind() == GPUFERRY_MEMORY_VMM && !holds(at, last)) at = classify(at.allocation.begin + at.allocation.bytes);
  return at.kind() == GPUFERRY_MEMORY_VMM;
}

// Only virtual memory may go on into a neighbouring mapping, and absolute addresses into a neighbouring allocation.
void require_within(const Place& first, uintptr_t last, const char* name, bool is_absolute = false) {
  for (Place at = first; !holds(at, last);) {
    const uintptr_t end = at.allocation.begin + at.allocation.bytes;
    at = classify(end);
    const bool is_alike = at.kind() == first.kind() && at.module == first.module;
    const bool is_neighbour = is_absolute && at.allocation.device == first.allocation.device;
    if (!is_alike || !(at.kind() == GPUFERRY_MEMORY_VMM || is_neighbour)) {
      fail_argument(name, " runs ", last + 1 - end, " bytes past the end of its device allocation");
    }
  }
}

// For a layout of absolute addresses, whose runs may lie in any allocations.
Place place_of_runs(const Place& lowest, const Side& side, int64_t bytes, bool is_absolute, const char* name) {
  Place whole = is_host(lowest.kind()) ? Place{} : lowest;
  whole.is_one_allocation = false;
  Place at = lowest;
  for (int64_t position = 0; position < bytes;) {
    const Spot spot = locate(side, position);
    const int64_t run = std::min(spot.run, bytes - position);
    position += run;
    if (at.kind() == GPUFERRY_MEMORY_HOST || !holds(at, spot.address)) at = classify(spot.address);
    if (is_host(at.kind()) != is_host(lowest.kind())) {
      fail_argument(name,
                    " lies partly in host memory and partly in device memory, or runs past the end of its allocation");
    }
    if (is_host(at.kind())) continue;
    if (at.module != lowest.module || at.allocation.device != lowest.allocation.device) {
      fail_argument(name, " lies in the memory of two devices");
    }
    if (context_for(*at.module, at.allocation) != context_for(*at.module, lowest.allocation)) {
      fail_argument(name, " lies in the memory of two contexts");
    }
    require_within(at, spot.address + static_cast<uintptr_t>(run - 1), name, is_absolute);
    whole.is_scattered = true;
    if (at.kind() != GPUFERRY_MEMORY_DEVICE) whole.allocation.kind = at.kind();
  }
  return with_device(whole);
}

}  // namespace

Place classify(const void* address) {
  Place place;
  for (const LoadedModule& module : modules().loaded) {
    check(*module.calls, module.calls->classify(address, &place.allocation), "classify an address");
    if (place.allocation.is_unmapped) break;
    if (place.kind() == GPUFERRY_MEMORY_HOST) continue;
    place.module = module.calls;
    return place;
  }
  refuse_memory_of_missing_module(address);
  return place;
}

Place place_of(const void* address, int64_t bytes, const char* name) {
  Place place = classify_start(reinterpret_cast<uintptr_t>(address), name);
  if (place.kind() == GPUFERRY_MEMORY_HOST) return place;
  const uintptr_t last = reinterpret_cast<uintptr_t>(address) + static_cast<uintptr_t>(bytes - 1);
  place.is_one_allocation = holds(place, last);
  if (place.kind() == GPUFERRY_MEMORY_PINNED) return place.is_one_allocation ? with_device(place) : Place{};
  require_within(place, last, name);
  return with_device(place);
}

Place place_of(const void* base, const Layout& layout, int64_t count, const char* name) {
  const Bounds bounds = layout.bounds(count);
  const uintptr_t first = reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(bounds.low);
  const uintptr_t last = reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(bounds.high - 1);
  const int64_t bytes = layout.size() * count;
  const bool is_absolute = base == nullptr;
  if (layout.is_dense(count) && !is_absolute) return place_of(reinterpret_cast<const void*>(first), bytes, name);

  Place lowest = classify_start(first, name);
  if (lowest.kind() != GPUFERRY_MEMORY_HOST && holds(lowest, last)) return with_device(lowest);
  lowest.is_one_allocation = false;
  if (is_mapped_through(lowest, last)) return with_device(lowest);
  const bool may_be_scattered = !layout.is_regular(count) && (is_absolute || last - first > kSpanOfSeveralAllocations);
  if (is_host(lowest.kind()) && !may_be_scattered && is_host(classify(last).kind())) return {};
  return place_of_runs(lowest, layout.side(base, count), bytes, is_absolute, name);
}

}  // namespace gpuferry
