#include "protocols/stream_flags.hpp"

#include <algorithm>

#include "protocols/peer.hpp"
#include "request/engine.hpp"

namespace gpuferry {
namespace {

MappedFlags flags_at(char* on_host, char* on_device, uint32_t offset) {
  return {reinterpret_cast<StreamFlag*>(on_host + offset), reinterpret_cast<StreamFlag*>(on_device + offset)};
}

// A request may be the last owner of the task that holds a lease.
void end_lease(const FlagTable::Lease* lease) {
  const Engine::Lock lock = engine().is_locked_here() ? Engine::Lock() : engine().lock();
  delete lease;
}

}  // namespace

char* FlagTable::reach(Device& device) {
  const std::lock_guard lock(mutex_);
  if (table_ == nullptr) {
    try {
      table_ = exports_.add_host_slab(kBytes);
    } catch (const Error&) {
      return nullptr;
    }
    on_host_ = table_->memory->reach(nullptr).address;
  }
  const Reach reach = table_->memory->reach(&device);
  return reach.kind == Reach::Kind::pinned ? reach.address : nullptr;
}

FlagTable::SharedLease FlagTable::take(int count, char* on_device) {
  free_retired();
  Arena::Lease range = free_.take(count * static_cast<int64_t>(sizeof(StreamFlag)));
  if (range == nullptr)
    fail(GPUFERRY_ERROR_NO_MEMORY, "this rank has ", kBytes / kLineBytes, " transfers in graphs or on streams already");
  const FlagPlace place{table_->index, static_cast<uint32_t>(range.get_deleter().offset)};
  const MappedFlags flags = flags_at(on_host_, on_device, place.offset);
  for (int each = 0; each < count; ++each) {
    std::atomic_ref(flags.on_host[each].is_raised) = 0;
    std::atomic_ref(flags.on_host[each].waiter) = StreamFlag::kNobody;
  }
  return {new Lease{std::move(range), place, flags}, end_lease};
}

bool FlagTable::free_retired() {
  const auto is_raised = [](StreamFlag& flag) { return read_flag(flag.is_raised) != 0; };
  std::erase_if(retired_, [&](const auto& entry) { return std::ranges::all_of(entry.second, is_raised); });
  return retired_.empty();
}

void FlagTable::clear() {
  const std::lock_guard lock(mutex_);
  table_ = nullptr;
}

std::optional<MappedFlags> find_flags(Peer& owner, FlagPlace place, Device& device) {
  const std::optional<Import> for_host = owner.imports.find(place.exported, nullptr);
  const std::optional<Import> for_device = owner.imports.find(place.exported, &device);
  if (!for_host || !for_device || for_device->reach.kind != Reach::Kind::pinned || place.offset >= for_host->bytes)
    return std::nullopt;
  return flags_at(for_host->reach.address, for_device->reach.address, place.offset);
}

void open_flags(Peer& owner, FlagPlace place, Device& device) {
  owner.imports.open(place.exported, nullptr);
  owner.imports.open(place.exported, &device);
  if (!find_flags(owner, place, device)) fail(GPUFERRY_ERROR_DEVICE, "cannot pin another rank's flags");
}

}  // namespace gpuferry
