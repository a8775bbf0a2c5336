// Chooses the kernels for pieces, and lowers the pieces to their arguments. Needs no GPU runtime.
#pragma once

#include "device/flag.hpp"
#include "modules/gpu/kernels/jobs.hpp"

namespace gpuferry::gpu {

struct Launch {
  int kernel;  // its index in Kernels
  uint32_t blocks;
  const void* argument;  // lives until `enqueue` returns
  size_t argument_bytes;
  Handshake handshake{};
  uint32_t threads = kThreads;
};

// Where one kernel takes over from another. Tests lower them, to reach every kernel with little data.
struct Thresholds {
  int64_t deep_words = 200'000;       // a launch of more words moves several a thread
  int64_t uncached_bytes = 24 << 20;  // a larger one is bound by memory, and not by the cache
  int64_t shifted_bytes = 512 << 10;  // a smaller piece is not worth shifting
  int64_t shifted_run = 160;          // nor are shorter runs
  int64_t tiled_words = 1 << 16;
  int64_t launch_bytes = int64_t{1} << 30;  // keeps a grid below HIP's 2^32 threads
};

class Launcher {
 public:
  virtual void enqueue(const Launch& launch) = 0;

 protected:
  ~Launcher() = default;
};

void plan_launches(const Piece* pieces, int32_t count, Launcher& launcher, const Thresholds& thresholds);

}  // namespace gpuferry::gpu
