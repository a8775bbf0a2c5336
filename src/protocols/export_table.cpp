#include "protocols/export_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "device/place.hpp"

namespace gpuferry {
namespace {

// Adds the segment's size to `counter` for as long as it lives.
std::shared_ptr<Segment> counted(std::shared_ptr<Segment> memory, Counter counter) {
  Segment* const segment = memory.get();
  add_to(counter, segment->bytes());
  return {segment, [owner = std::move(memory), counter](Segment* /*segment*/) mutable {
            add_to(counter, -owner->bytes());
            owner = nullptr;
          }};
}

}  // namespace

bool ExportTable::is_unmapped(size_t index) const {
  return board_.exports[index].is_retired && board_.exports[index].importers == 0;
}

SharedExport ExportTable::add(std::shared_ptr<Segment> memory, Exported::Kind kind,
                              const std::function<void(Export&)>& fill) {
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < kMostExports; ++index) {
    SharedExport& entry = entries_[index];
    if (entry != nullptr && (entry->memory != nullptr || !is_unmapped(index))) continue;
    fill(board_.exports[index]);
    board_.exports[index].is_lent = memory == nullptr;
    board_.exports[index].is_retired = false;
    return entry = std::make_shared<Exported>(Exported{static_cast<int32_t>(index), std::move(memory), kind});
  }
  fail(GPUFERRY_ERROR_NO_MEMORY, "peers still map all ", kMostExports, " allocations that a rank can share");
}

SharedExport ExportTable::revive(const Exported::Kind& kind) {
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < kMostExports; ++index) {
    const SharedExport& entry = entries_[index];
    if (entry != nullptr && entry->kind == kind && board_.exports[index].is_retired.exchange(false)) return entry;
  }
  return nullptr;
}

SharedExport ExportTable::add_array(Device& device, const PointerInfo& allocation) {
  return add(nullptr, {}, [&](Export& entry) { export_allocation(device, allocation, entry); });
}

SharedExport ExportTable::add_device_memory(Device& device, int64_t bytes, std::optional<Counter> counter) {
  const Exported::Kind kind{&device, bytes, counter};
  if (SharedExport revived = revive(kind)) return revived;
  // CUDA puts smaller allocations into one block, whose IPC handle UCX cannot open once gpuferry has.
  constexpr int64_t kUnsharedBytes = 2 << 20;
  std::shared_ptr<Segment> memory = make_device_segment(device, std::max(bytes, kUnsharedBytes));
  if (counter) memory = counted(std::move(memory), *counter);
  return add(memory, kind, [&](Export& entry) {
    export_allocation(device, classify(memory->reach(&device).address).allocation, entry);
    entry.bytes = bytes;
  });
}

SharedExport ExportTable::add_host_slab(int64_t bytes) {
  const Exported::Kind kind{nullptr, bytes, Counter::slab_shared_bytes};
  if (SharedExport revived = revive(kind)) return revived;
  const HostMemory host = allocate_host(bytes);
  return add(host.memory, kind, [&](Export& entry) {
    entry.vendor = GPUFERRY_VENDOR_NONE;
    entry.address = static_cast<uint64_t>(host.offset);
    entry.bytes = bytes;
  });
}

ExportTable::HostMemory ExportTable::allocate_host(int64_t bytes) {
  struct Owner {
    explicit Owner(ExportTable& from) : table(from) {}
    Owner(const Owner&) = delete;
    Owner& operator=(const Owner&) = delete;
    ~Owner() {
      memory = nullptr;
      table.data_.deallocate(range.get_deleter().offset, range.get_deleter().bytes);
      const std::lock_guard lock(table.offsets_mutex_);
      range = nullptr;
    }

    ExportTable& table;
    Arena::Lease range{nullptr, {0, 0}};
    std::unique_ptr<Segment> memory;
  };
  const auto owner = std::make_shared<Owner>(*this);
  {
    const std::lock_guard lock(offsets_mutex_);
    owner->range = offsets_.take(bytes);
  }
  if (owner->range == nullptr) fail(GPUFERRY_ERROR_NO_MEMORY, "cannot allocate ", bytes, " bytes of shared memory");
  const int64_t offset = owner->range.get_deleter().offset;
  data_.allocate(offset, bytes);
  owner->memory = host_segment(data_.map(offset, bytes));
  return {counted({owner, owner->memory.get()}, Counter::slab_shared_bytes), offset};
}

void ExportTable::retire_unused() {
  bool is_any_mapped = false;
  {
    const std::lock_guard lock(mutex_);
    for (size_t index = 0; index < kMostExports; ++index) {
      Export& entry = board_.exports[index];
      if (entries_[index].use_count() != 1 || entry.is_retired.exchange(true)) continue;
      is_any_mapped = is_any_mapped || entry.importers != 0;
    }
  }
  if (is_any_mapped) tell_peers_();
}

bool ExportTable::is_retired_array_mapped() const {
  return std::ranges::any_of(
      board_.exports, [](const Export& entry) { return entry.is_retired && entry.is_lent && entry.importers != 0; });
}

bool ExportTable::free_retired() {
  retire_unused();
  std::vector<SharedExport> freed;  // outside the lock
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < kMostExports; ++index) {
    if (entries_[index] != nullptr && is_unmapped(index)) freed.push_back(std::move(entries_[index]));
  }
  return std::ranges::all_of(entries_, [](const SharedExport& entry) { return entry == nullptr; });
}

}  // namespace gpuferry
