// The program's arrays that peers may read in place, with `zero_copy`.
#pragma once

#include <unordered_map>

#include "device/region.hpp"
#include "protocols/backoff.hpp"
#include "protocols/export_table.hpp"

namespace gpuferry {

// A peer's mapping keeps an array allocated after the program has freed it. So the arrays are bounded in number and in
// bytes, and freed ones are looked for. Thread-safe; never call it under the engine's lock.
class LentArrays {
 public:
  struct Array {
    SharedExport exported;
    PointerInfo allocation;
    const Module* module;
    Backoff mapping{};  // a peer could not map it
    uint64_t last_use = 0;
  };

  explicit LentArrays(ExportTable& exports) : exports_(exports) {}

  // The region's own allocation, if it can be exported, and recurs or has been seen before: a mapping costs as much as
  // many copies.
  enum class Recurs : bool { unknown, yes };
  std::shared_ptr<Array> lend(const Region& region, Recurs recurs);

  // Has the peers unmap those that the program has freed. Says whether any are left.
  bool retire_freed();
  // All but those that a send still holds. Says whether any are left.
  bool retire_all();

 private:
  void drop_freed();
  void make_room(int64_t bytes, int64_t limit);

  ExportTable& exports_;
  std::mutex mutex_;
  // By the allocation's id, which never repeats.
  std::unordered_map<uint64_t, Backoff> seen_;
  std::unordered_map<uint64_t, std::shared_ptr<Array>> arrays_;
  uint64_t clock_ = 0;
};

}  // namespace gpuferry
