#include "protocols/imports.hpp"

#include <algorithm>

#include "protocols/proxied.hpp"

namespace gpuferry {

std::optional<Import> Imports::find(int32_t exported, const Device* device) {
  const std::lock_guard lock(mutex_);
  for (const Mapping& mapping : mappings_) {
    if (mapping.exported == exported && mapping.device == device) return mapping.import;
  }
  return std::nullopt;
}

Import Imports::open(int32_t exported, Device* device) {
  const std::lock_guard changing(changing_);
  if (const std::optional<Import> known = find(exported, device)) return *known;
  if (!Proxied::forbids_unmapping()) close_while_changing(Which::retired_arrays);
  Export& entry = board_.exports.at(static_cast<size_t>(exported));
  const bool is_on_host = entry.vendor == GPUFERRY_VENDOR_NONE;
  // Each device has a mapping of its own, so that none depends on another's context.
  std::unique_ptr<Segment> memory = is_on_host
                                        ? host_segment(data_.map(static_cast<int64_t>(entry.address), entry.bytes))
                                        : open_device_segment(*device, entry);
  const Import import{memory->reach(device), entry.bytes};
  const std::lock_guard lock(mutex_);
  mappings_.push_back({exported, device, std::move(memory), import});
  ++entry.importers;
  return import;
}

void Imports::add_own(const ReachedSlab& slab, const Device& device) {
  const std::lock_guard changing(changing_);
  const int32_t exported = slab.slab->exported->index;
  if (find(exported, &device)) return;
  const std::lock_guard lock(mutex_);
  mappings_.push_back({exported, &device, nullptr, {slab.reach, 2 * slab.slab->half}});
  ++board_.exports[static_cast<size_t>(exported)].importers;
}

void Imports::close(Which which) {
  const std::lock_guard changing(changing_);
  close_while_changing(which);
}

void Imports::close_while_changing(Which which) {
  std::unique_lock lock(mutex_);
  const auto kept = std::partition(mappings_.begin(), mappings_.end(), [&](const Mapping& mapping) {
    const Export& entry = board_.exports[static_cast<size_t>(mapping.exported)];
    return which != Which::all && !(entry.is_retired && (which == Which::retired || entry.is_lent));
  });
  std::vector<Mapping> closed(std::make_move_iterator(kept), std::make_move_iterator(mappings_.end()));
  mappings_.erase(kept, mappings_.end());
  lock.unlock();
  for (Mapping& mapping : closed) {
    mapping.memory = nullptr;
    --board_.exports[static_cast<size_t>(mapping.exported)].importers;
  }
}

}  // namespace gpuferry
