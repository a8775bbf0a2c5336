// A receiver's mappings of one peer's memory.
#pragma once

#include <optional>
#include <vector>

#include "protocols/slabs.hpp"

namespace gpuferry {

// An export as one device, or the CPU, sees it. It stays mapped while a ticket names the export.
struct Import {
  Reach reach;
  int64_t bytes;
};

// Thread-safe.
class Imports {
 public:
  enum class Which : uint8_t { retired_arrays, retired, all };

  Imports(Board& board, const SharedFile& data) : board_(board), data_(data) {}
  ~Imports() { close(Which::all); }
  Imports(const Imports&) = delete;
  Imports& operator=(const Imports&) = delete;

  // What open() has given before. This alone may be called under the engine's lock.
  std::optional<Import> find(int32_t exported, const Device* device);

  // Throws if the memory cannot be mapped.
  Import open(int32_t exported, Device* device);

  // Where the peer is this process, which cannot open its own device memory.
  void add_own(const ReachedSlab& slab, const Device& device);

  // Whatever is needed again is mapped again. Unmapping waits for all work on the device, and meanwhile no thread of
  // this process can launch any. So only lent arrays, which the peer may free, are unmapped behind the program's back.
  void close(Which which);

 private:
  struct Mapping {
    int32_t exported;
    const Device* device;
    std::unique_ptr<Segment> memory;
    Import import;
  };

  void close_while_changing(Which which);

  Board& board_;
  const SharedFile& data_;
  std::mutex changing_;  // held while the driver maps or unmaps
  std::mutex mutex_;     // held only while `mappings_` is read or changed
  std::vector<Mapping> mappings_;
};

}  // namespace gpuferry
