// The flags that programs' streams raise and wait for. They lie in pinned host memory that the node's processes share,
// so any GPU reaches them, and any host can end a wait.
#pragma once

#include <span>

#include "protocols/export_table.hpp"

namespace gpuferry {

class Peer;

// The first of some flags in a row.
struct MappedFlags {
  StreamFlag* on_host = nullptr;
  StreamFlag* on_device = nullptr;

  MappedFlags operator+(int index) const { return {on_host + index, on_device + index}; }
};

inline void raise_on_host(StreamFlag& flag) { std::atomic_ref(flag.is_raised).store(1, std::memory_order_release); }
// Says whether it was raised.
inline bool lower_on_host(StreamFlag& flag) { return std::atomic_ref(flag.is_raised).exchange(0) != 0; }

// This process's table, which is made on first use.
class FlagTable {
 public:
  // It may end on any thread, with or without the engine's lock.
  struct Lease {
    Arena::Lease range;
    FlagPlace place;
    MappedFlags flags;
  };
  using SharedLease = std::shared_ptr<const Lease>;

  explicit FlagTable(ExportTable& exports) : exports_(exports) {}

  // The table's address for `device`, or null where that cannot be had. Never call it under the engine's lock.
  char* reach(Device& device);

  // Under the engine's lock, with what reach() gave: `count` lowered flags. Throws if all are in use.
  SharedLease take(int count, char* on_device);
  // Under the lock: `owner` is kept until the peers have raised all of `farewells`, whose lease it holds.
  void retire(std::shared_ptr<const void> owner, std::span<StreamFlag> farewells) {
    retired_.emplace_back(std::move(owner), farewells);
  }
  // Under the lock: ends those whose time has come, and says whether that was all.
  bool free_retired();

  // Nothing may be using it.
  void clear();

 private:
  static constexpr int64_t kBytes = 512 << 10;
  static constexpr int64_t kLineBytes = 64;

  ExportTable& exports_;
  std::mutex mutex_;
  SharedExport table_;
  char* on_host_ = nullptr;
  Arena free_{0, kBytes, kLineBytes};
  std::vector<std::pair<std::shared_ptr<const void>, std::span<StreamFlag>>> retired_;
};

// A peer's flags, if open_flags() has mapped them for `device`. This may be called under the engine's lock.
std::optional<MappedFlags> find_flags(Peer& owner, FlagPlace place, Device& device);
// Throws if they cannot be mapped.
void open_flags(Peer& owner, FlagPlace place, Device& device);

}  // namespace gpuferry
