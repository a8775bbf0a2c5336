#include "modules/gpu/combine.hpp"

#include <algorithm>

#include "modules/gpu/kernels/catalog.hpp"
#include "modules/gpu/platform.hpp"
#include "modules/gpu/streams.hpp"

namespace gpuferry::gpu {

Status combine(const Combination* combination, const Handshake* handshake, StreamHandle stream) {
  constexpr int64_t kBlockBytes = kThreads * kCombinationAlignment;
  constexpr int64_t kMostBlocks = 2048;
  // Waiting blocks hold their places on the GPU, which the kernels that they wait for may need.
  constexpr int64_t kMostWaitingBlocks = 128;
  const int64_t most = combination->published != nullptr ? 1 : handshake->waits != 0 ? kMostWaitingBlocks : kMostBlocks;
  const int64_t blocks = std::min((combination->bytes - 1) / kBlockBytes + 1, most);
  return start_kernel({kCombiningKernel, static_cast<uint32_t>(blocks), combination, sizeof *combination, *handshake},
                      static_cast<Stream>(stream));
}

Status reduce_short(const ShortReduction* reduction, StreamHandle stream) {
  forget_last_work();
  return start_kernel({kShortReductionKernel, 1, reduction, sizeof *reduction}, static_cast<Stream>(stream));
}

}  // namespace gpuferry::gpu
