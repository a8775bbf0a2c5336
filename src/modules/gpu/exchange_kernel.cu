#ifdef GPUFERRY_HIP
#include <hip/hip_runtime.h>
#pragma clang diagnostic ignored "-Wpass-failed"  // as in kernels.cu
#endif

#include "modules/gpu/global_memory.cuh"
#include "modules/gpu/handover.cuh"
#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/exchange.hpp"

namespace gpuferry::gpu {
namespace {

// For one multiprocessor, so that graphs that wait on different streams leave room for each other.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ % 100 == 0 && __CUDA_ARCH__ <= 1000  // these hold 2,048 threads
constexpr int kExchangesAtATime = 2;
#else
constexpr int kExchangesAtATime = 1;
#endif

struct ReadyPart {
  uint16_t job;
  uint16_t first_tile;  // a tile is what kThreads threads move at a time
  uint16_t tiles;
};

__device__ inline ReadyPart ready_part(const Exchange& exchange, const Exchange::Message& message, uint32_t part,
                                       Move move) {
  const uint32_t job = message.job + (move == Move::read_array ? 1 : 0);
  const uint32_t tiles = (message.part_bytes >> exchange.jobs[job].word_log2) / (kThreads * kDeep);
  return {static_cast<uint16_t>(job), static_cast<uint16_t>(part * tiles), static_cast<uint16_t>(tiles)};
}

// The groups of kThreads threads take the tiles in turn.
__device__ inline void copy_parts(const Exchange& exchange, const ReadyPart* first, const ReadyPart* end) {
  const uint32_t groups = blockDim.x / kThreads;
  uint32_t tile = threadIdx.x / kThreads;
  for (const ReadyPart* part = first; part != end; tile -= part++->tiles) {
    for (; tile < part->tiles; tile += groups)
      ExchangeBody::run<GlobalMemory>(exchange.jobs[part->job], part->first_tile + tile, threadIdx.x % kThreads);
  }
}

// A block copies whichever of its parts are ready, so no part waits for another.
__global__ __launch_bounds__(kMostExchangeThreads,
                             kExchangesAtATime) void exchange_parts(const GPUFERRY_IN_PLACE Exchange exchange,
                                                                    const Handshake /*unused*/) {
  __shared__ ReadyPart ready[kMostExchangeThreads];
  __shared__ uint32_t ready_count;
  if (threadIdx.x == 0) ready_count = 0;

  const uint32_t own = blockIdx.x + threadIdx.x * gridDim.x;
  bool is_pending = own < exchange.parts;
  uint32_t index = 0;
  GPUFERRY_UNROLL
  for (uint32_t next = 1; next < Exchange::kMostMessages; ++next)
    index += is_pending && exchange.first_parts[next] <= own ? 1 : 0;
  const Exchange::Message& message = exchange.messages[index];
  const uint32_t part = is_pending ? own - exchange.first_parts[index] : 0;
  PartWatch watch(message.handover, part);

  if (exchange.duty != Exchange::Duty::copy) {
    if (is_pending) exchange.duty == Exchange::Duty::only_await ? void(watch.await()) : watch.pass_on();
    return;
  }
  if (is_pending && !message.handover.is_send && message.handover.has_array) watch.ask_for_array();
  __syncthreads();
  for (uint32_t copied = 0;;) {
    const Move move = is_pending ? watch.look() : Move::end;
    const bool copies = move == Move::use_room || move == Move::read_array;
    if (copies) ready[atomicAdd(&ready_count, 1)] = ready_part(exchange, message, part, move);
    is_pending = move == Move::wait;
    __syncthreads();
    const uint32_t count = ready_count;
    copy_parts(exchange, ready + copied, ready + count);
    copied = count;
    const bool goes_on = __syncthreads_or(is_pending) != 0;
    if (copies) watch.pass_on();
    if (!goes_on) return;
  }
}

}  // namespace

const void* exchange_symbol() { return reinterpret_cast<const void*>(&exchange_parts); }

}  // namespace gpuferry::gpu
