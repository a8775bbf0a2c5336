// What tests can change and count in the emulated device.
#pragma once

#include <atomic>

#include "modules/emulated/testing.h"

namespace gpuferry::emulated {

constexpr int64_t kEveryCall = -1;

struct CallRecord {
  std::atomic<int64_t> made{0};
  std::atomic<int64_t> failing{0};  // the number of the call that fails, or kEveryCall
};

inline CallRecord call_records[GPUFERRY_TESTING_CALL_KINDS];
inline std::atomic<int64_t> borrowed_parts{0};
inline std::atomic<bool> takes_turns{false};
inline std::atomic<size_t> largest_device_allocation{SIZE_MAX};

}  // namespace gpuferry::emulated
