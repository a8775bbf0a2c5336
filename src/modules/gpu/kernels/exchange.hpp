// The argument of the kernel that sends and receives a graph's messages.
#pragma once

#include "device/exchange.hpp"
#include "modules/gpu/kernels/catalog.hpp"

namespace gpuferry::gpu {

using ExchangeBody = CopyWords<StridedJob, kDeep>;
constexpr uint32_t kMostExchangeThreads = 1024;

// The blocks take the parts of all messages in turn, and have at most as many as they have threads.
struct Exchange {
  static constexpr uint32_t kMostMessages = 16;
  static constexpr uint32_t kMostJobs = 24;

  // The last two stand before and after other kernels, which do the copying.
  enum class Duty : uint32_t { copy, only_await, only_pass_on };

  struct Message {
    Handover handover;
    uint32_t part_bytes;
    uint32_t job;  // a receive that has an array has the next one too
  };

  Duty duty;
  uint32_t parts;
  uint32_t first_parts[kMostMessages];  // UINT32_MAX where there is no message
  Message messages[kMostMessages];
  StridedJob jobs[kMostJobs];
};

static_assert(sizeof(Exchange) <= kArgumentBytes && kSmallPartBytes % (kThreads * kDeep * sizeof(Wide)) == 0);

}  // namespace gpuferry::gpu
