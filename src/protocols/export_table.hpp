// The memory that this process lets its peers map, and its way back. Never call these under the engine's lock.
#pragma once

#include <functional>

#include "base/counters.hpp"
#include "protocols/arena.hpp"
#include "protocols/segment.hpp"

namespace gpuferry {

// An entry of the board's table, in use for as long as anyone shares it.
struct Exported {
  // Memory of one kind can serve for any other of that kind.
  struct Kind {
    const Device* device = nullptr;  // null for host memory
    int64_t bytes = 0;
    std::optional<Counter> counter;

    bool operator==(const Kind&) const = default;
  };

  int32_t index;
  std::shared_ptr<Segment> memory;  // null for an array of the program's
  Kind kind;
};
using SharedExport = std::shared_ptr<const Exported>;

// Thread-safe.
class ExportTable {
 public:
  // `tell_peers` is called when there is something for them to unmap.
  ExportTable(Board& board, const SharedFile& data, std::function<void()> tell_peers)
      : board_(board), data_(data), tell_peers_(std::move(tell_peers)) {}

  // These throw where the memory, IPC or an entry cannot be had. The memory may hold anything.
  SharedExport add_array(Device& device, const PointerInfo& allocation);
  SharedExport add_device_memory(Device& device, int64_t bytes, std::optional<Counter> counter);
  SharedExport add_host_slab(int64_t bytes);

  // Host memory that needs no entry, since any peer can map it by its offset in the file of host data.
  struct HostMemory {
    std::shared_ptr<Segment> memory;
    int64_t offset;
  };
  HostMemory allocate_host(int64_t bytes);

  // Lets the peers unmap the entries that nobody shares any more.
  void retire_unused();
  bool is_retired_array_mapped() const;
  // Retires likewise, and frees the memory that all of them have unmapped. That may wait for the device. Says whether
  // no entry is left.
  bool free_retired();

 private:
  SharedExport add(std::shared_ptr<Segment> memory, Exported::Kind kind, const std::function<void(Export&)>& fill);
  // Peers may keep retired memory mapped for long. It is used again, so that it does not pile up. Null if there is
  // none.
  SharedExport revive(const Exported::Kind& kind);
  bool is_unmapped(size_t index) const;

  Board& board_;
  const SharedFile& data_;
  std::function<void()> tell_peers_;
  std::mutex offsets_mutex_;
  Arena offsets_{0, int64_t{1} << 60, kPageBytes};
  std::mutex mutex_;
  std::array<SharedExport, kMostExports> entries_;
};

}  // namespace gpuferry
