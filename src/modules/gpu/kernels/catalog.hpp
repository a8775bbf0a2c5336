// Every kernel of the module, and the argument that it is launched with.
#pragma once

#include <type_traits>

#include "modules/gpu/kernels/runs.hpp"
#include "modules/gpu/kernels/tiles.hpp"
#include "modules/gpu/kernels/words.hpp"

namespace gpuferry::gpu {

// A kernel's arguments may take 4 KiB, of which its handshake needs a little.
constexpr size_t kArgumentBytes = 4096 - 80;

// Up to `kCapacity` jobs for one Body, each with its own range of blocks.
template <class BodyType, int kCapacity>
struct Batch {
  using Body = BodyType;
  using Job = typename Body::Job;

  uint32_t first_blocks[kCapacity];  // UINT32_MAX where there is no job
  Job jobs[kCapacity];

  // The job of a block of the grid, and the block's number in that job.
  GPUFERRY_PORTABLE const Job& job_of(uint32_t& block) const {
    if constexpr (kCapacity == 1) return jobs[0];
    uint32_t found = 0;
    GPUFERRY_UNROLL
    for (uint32_t step = 16; step != 0; step /= 2) {
      if (step < kCapacity && found + step < kCapacity && first_blocks[found + step] <= block) found += step;
    }
    block -= first_blocks[found];
    return jobs[found];
  }

  static_assert(kCapacity <= 32 && sizeof first_blocks + sizeof jobs <= kArgumentBytes);
};

// A launch costs more the larger its argument is, so the usual numbers of jobs have kernels of their own.
constexpr int kFaces = 6;
template <class Job>
constexpr int kMostJobs = kArgumentBytes / (sizeof(Job) + 8);

// The words that a thread moves in a large launch. In a small one it moves one, so that all multiprocessors take part.
constexpr int kDeep = 2;
constexpr int kDeeper = 8;  // for words of up to 4 bytes

template <class Body>
using One = Batch<Body, 1>;
template <class Body>
using Many = Batch<Body, kMostJobs<typename Body::Job>>;

template <class... Batches>
struct KernelList {
  static constexpr int kCount = sizeof...(Batches);

  // kCount if it is not listed.
  template <class Wanted>
  static constexpr int kIndexOf = [] {
    int index = 0;
    (void)((std::is_same_v<Wanted, Batches> || (++index, false)) || ...);
    return index;
  }();
};

// clang-format off
using Kernels = KernelList<
    One<CopyWords<StridedJob, 1>>, Batch<CopyWords<StridedJob, 1>, kFaces>, Many<CopyWords<StridedJob, 1>>,
    One<CopyWords<StridedJob, kDeep>>, Batch<CopyWords<StridedJob, kDeep>, kFaces>, Many<CopyWords<StridedJob, kDeep>>,
    One<CopyWords<StridedJob, kDeeper>>, Batch<CopyWords<StridedJob, kDeeper>, kFaces>,
    Many<CopyWords<StridedJob, kDeeper>>,
    One<CopyWords<TableJob, 1>>, Many<CopyWords<TableJob, 1>>,
    One<CopyWords<TableJob, kDeep>>, Many<CopyWords<TableJob, kDeep>>,
    Many<CopyWords<WalkJob, 1>>, Many<CopyWords<WalkJob, kDeep>>,
    One<CopyRuns<StridedJob>>, Many<CopyRuns<StridedJob>>, Many<CopyRuns<WalkJob>>,
    One<CopyTiles<uint8_t>>, One<CopyTiles<uint16_t>>, One<CopyTiles<uint32_t>>, One<CopyTiles<uint64_t>>,
    One<CopyTiles<Wide>>,
    One<CombineWords<TableJob, 1>>, One<CombineWords<TableJob, kDeep>>, One<CombineWords<WalkJob, 1>>>;
// clang-format on

// After those comes one that moves nothing, and only signals; then those of a Combination, a FlagGate, an Exchange and
// a ShortReduction.
constexpr int kSignalKernel = Kernels::kCount;
constexpr int kCombiningKernel = Kernels::kCount + 1;
constexpr int kGateKernel = Kernels::kCount + 2;
constexpr int kExchangeKernel = Kernels::kCount + 3;
constexpr int kShortReductionKernel = Kernels::kCount + 4;
constexpr int kAllKernels = Kernels::kCount + 5;

// A Body either has run(), or gather() and scatter() with a barrier between them.
template <class Body>
inline constexpr bool kUsesSharedMemory = false;
template <class Word>
inline constexpr bool kUsesSharedMemory<CopyTiles<Word>> = true;

}  // namespace gpuferry::gpu
