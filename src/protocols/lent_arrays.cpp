#include "protocols/lent_arrays.hpp"

#include <algorithm>

#include "base/settings.hpp"

namespace gpuferry {
namespace {

constexpr size_t kMostLentArrays = 128;
// The memory of allocations starts afresh at this size, so a program whose arrays never recur does not grow.
constexpr size_t kMostSeenArrays = 1024;

}  // namespace

std::shared_ptr<LentArrays::Array> LentArrays::lend(const Region& region, Recurs recurs) {
  const PointerInfo& allocation = region.place.allocation;
  if (allocation.kind != GPUFERRY_MEMORY_DEVICE || !region.place.is_one_allocation) return nullptr;
  if (!region.is_dense() && !region.layout->is_regular(region.count)) return nullptr;
  const std::lock_guard lock(mutex_);
  if (const auto lent = arrays_.find(allocation.id); lent != arrays_.end()) {
    lent->second->last_use = ++clock_;
    return lent->second->mapping.is_due() ? lent->second : nullptr;
  }
  const int64_t limit = Settings::of_process().number(Setting::zero_copy_limit);
  const auto bytes = static_cast<int64_t>(allocation.bytes);
  if (bytes > limit) return nullptr;
  if (seen_.size() >= kMostSeenArrays) seen_.clear();
  const auto [seen, is_new] = seen_.try_emplace(allocation.id);
  if ((is_new && recurs == Recurs::unknown) || !seen->second.is_due()) return nullptr;

  // Spaces out the attempts too where more arrays recur than may be lent.
  seen->second.note_failure();
  make_room(bytes, limit);
  try {
    std::shared_ptr<Array> array(
        new Array{exports_.add_array(*region.device(), allocation), allocation, region.place.module, {}, ++clock_});
    return arrays_[allocation.id] = std::move(array);
  } catch (const Error&) {
    return nullptr;
  }
}

// A peer cannot map an allocation while it maps an older one at the same addresses, so the freed ones go first.
void LentArrays::make_room(int64_t bytes, int64_t limit) {
  drop_freed();
  for (const auto& [id, array] : arrays_) bytes += static_cast<int64_t>(array->allocation.bytes);
  while (bytes > limit || arrays_.size() >= kMostLentArrays) {
    const auto oldest = std::min_element(arrays_.begin(), arrays_.end(), [](const auto& one, const auto& other) {
      return one.second->last_use < other.second->last_use;
    });
    bytes -= static_cast<int64_t>(oldest->second->allocation.bytes);
    arrays_.erase(oldest);
  }
  exports_.retire_unused();
}

void LentArrays::drop_freed() {
  std::erase_if(arrays_, [](const auto& entry) {
    const Array& array = *entry.second;
    PointerInfo now{};
    return array.module->classify(reinterpret_cast<const void*>(array.allocation.begin), &now) != Status::ok ||
           now.kind != GPUFERRY_MEMORY_DEVICE || now.id != array.allocation.id;
  });
}

bool LentArrays::retire_freed() {
  const std::lock_guard lock(mutex_);
  drop_freed();
  exports_.retire_unused();
  return !arrays_.empty();
}

bool LentArrays::retire_all() {
  const std::lock_guard lock(mutex_);
  std::erase_if(arrays_, [](const auto& entry) { return entry.second.use_count() == 1; });
  exports_.retire_unused();
  return !arrays_.empty();
}

}  // namespace gpuferry
