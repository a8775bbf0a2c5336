// The part of the module interface that kernels see: how they tell that they have ended, and wait for each other.
// Flags are counts that only rise, and wrap around.
#pragma once

#include <cstdint>

namespace gpuferry {

// Device memory of one stream. It starts with the flags at the value of the host's, and the rest zeroed.
struct DeviceFlags {
  alignas(128) uint32_t finished_blocks;
  alignas(128) uint32_t has_given_up;
  alignas(128) uint32_t for_this_gpu;  // it rises first, since it needs the weaker fence
  alignas(128) uint32_t for_any_gpu;
};

// Pinned memory of one stream.
struct HostFlags {
  uint32_t ended;
  uint32_t given_up;  // the value of the last launch that gave up
};

constexpr int kMostFlagWaits = 4;

// All addresses are those that a kernel uses.
struct Handshake {
  // The launch raises the flags to `value` once every host and device can see what it has written. None if null.
  HostFlags* host;
  DeviceFlags* device;
  uint32_t value;
  bool is_awaited;  // by other kernels; otherwise `for_this_gpu` is left as it is

  // It first waits for these flags of other streams, but only for some tens of microseconds. Then it gives up, and
  // leaves any part of its pieces undone. So it cannot hang a GPU, whatever becomes of the others.
  uint8_t waits;
  const uint32_t* awaited[kMostFlagWaits];
  uint32_t awaited_values[kMostFlagWaits];
};

// In pinned memory that the processes of a node share. Unlike the counts above it is only raised or lowered, so the
// same work serves every replay of a graph.
struct StreamFlag {
  static constexpr uint32_t kNobody = 0;
  static constexpr uint32_t kWaits = 1;
  static constexpr uint32_t kSeenByHost = 2;
  static constexpr uint32_t kStillWaits = 3;  // only a kernel that has this flag for its escape says so

  uint32_t is_raised;
  uint32_t waiter;  // a graph that has long waited for it says so, and takes that back before it lowers the flag
};

constexpr uint32_t kMostGateFlags = 32;

// A point in a stream. It raises flags once every host and device can see the work before it. Then it waits for others,
// without limit: a host ends the wait by raising them itself. All addresses are those that a kernel uses.
struct FlagGate {
  bool is_captured;
  bool lowers;       // those that it has waited for
  bool takes_turns;  // with another rank on the GPU, which the wait must then leave free
  uint32_t raises = 0;
  uint32_t waits = 0;
  StreamFlag* raised[kMostGateFlags] = {};
  StreamFlag* awaited[kMostGateFlags] = {};
};

}  // namespace gpuferry
