#ifdef GPUFERRY_HIP
#include <hip/hip_runtime.h>
// Some versions cannot unroll a loop with a break in it, and say so.
#pragma clang diagnostic ignored "-Wpass-failed"
#endif

#include "modules/gpu/global_memory.cuh"
#include "modules/gpu/handshake.cuh"
#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/catalog.hpp"

namespace gpuferry::gpu {
namespace {

__global__ void only_signal(char /*nothing*/, const Handshake handshake) { signal_when_last(handshake); }

template <class Jobs>
__global__ __launch_bounds__(kThreads) void move_pieces(const GPUFERRY_IN_PLACE Jobs batch,
                                                        const GPUFERRY_IN_PLACE Handshake handshake) {
  if (!have_flags_risen(handshake)) return signal_when_last(handshake);
  using Body = typename Jobs::Body;
  uint32_t block = blockIdx.x;
  const typename Body::Job& job = batch.job_of(block);
  if constexpr (kUsesSharedMemory<Body>) {
    __shared__ typename Body::Shared shared;
    Body::template gather<GlobalMemory>(job, block, threadIdx.x, shared);
    __syncthreads();
    Body::template scatter<GlobalMemory>(job, block, threadIdx.x, shared);
  } else {
    Body::template run<GlobalMemory>(job, block, threadIdx.x);
  }
  signal_when_last(handshake);
}

template <class... Batches>
const void* symbol_in(KernelList<Batches...>, int kernel) {
  static const void* const symbols[] = {reinterpret_cast<const void*>(&move_pieces<Batches>)...,
                                        reinterpret_cast<const void*>(&only_signal)};
  return symbols[kernel];
}

}  // namespace

const void* kernel_symbol(int kernel) {
  if (kernel == kGateKernel) return gate_symbol();
  if (kernel == kExchangeKernel) return exchange_symbol();
  if (kernel == kShortReductionKernel) return short_reduction_symbol();
  return kernel == kCombiningKernel ? combining_symbol() : symbol_in(Kernels{}, kernel);
}

}  // namespace gpuferry::gpu
