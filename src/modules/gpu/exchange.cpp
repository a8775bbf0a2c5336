#include "modules/gpu/exchange.hpp"

#include <algorithm>
#include <span>
#include <vector>

#include "modules/gpu/kernels/exchange.hpp"
#include "modules/gpu/lowering.hpp"
#include "modules/gpu/platform.hpp"
#include "modules/gpu/streams.hpp"

namespace gpuferry::gpu {
namespace {

// Beyond this, kernels that fill the GPU win back the time of their launches.
constexpr int64_t kMostExchangedWords = 1 << 19;

struct LoweredEnd {
  Handover handover;
  const Piece* piece;
  std::vector<StridedJob> jobs;  // none if other kernels copy it
};

void add_job(const Piece& piece, std::vector<StridedJob>& jobs) {
  const uint32_t word_log2 = widest_word_log2(piece);
  if (StridedJob job{}; piece.bytes >> word_log2 <= kMostExchangedWords && lower(piece, word_log2, job))
    jobs.push_back(job);
}

LoweredEnd lower(const MessageEnd& end) {
  LoweredEnd lowered{end.handover, &end.piece, {}};
  Handover& handover = lowered.handover;
  add_job(end.piece, lowered.jobs);
  if (!lowered.jobs.empty() && handover.has_array && !handover.is_send)
    add_job({end.array, end.piece.to, 0, end.piece.bytes}, lowered.jobs);
  handover.has_array = handover.has_array && lowered.jobs.size() == (handover.is_send ? 1 : 2);
  return lowered;
}

// Stops at the first failure.
class ExchangeLauncher {
 public:
  ExchangeLauncher(uint32_t most_blocks, StreamHandle stream) : most_blocks_(most_blocks), stream_(stream) {}

  // In as few kernels as can hold them, in their order.
  void launch_as(Exchange::Duty duty, std::span<const LoweredEnd> ends) {
    while (!ends.empty() && status == Status::ok) ends = ends.subspan(launch_first(duty, ends));
  }

  void launch_apart(std::span<const LoweredEnd> ends) {
    std::vector<Piece> pieces;
    for (const LoweredEnd& end : ends) pieces.push_back(*end.piece);
    launch_as(Exchange::Duty::only_await, ends);
    if (!pieces.empty() && status == Status::ok)
      status = launch(pieces.data(), static_cast<int32_t>(pieces.size()), stream_);
    launch_as(Exchange::Duty::only_pass_on, ends);
  }

  Status status = Status::ok;

 private:
  // Returns how many it has taken.
  size_t launch_first(Exchange::Duty duty, std::span<const LoweredEnd> ends) {
    const bool copies = duty == Exchange::Duty::copy;
    const uint32_t most_parts = copies ? most_blocks_ * kMostExchangeThreads : kMostExchangeThreads;
    Exchange exchange{};
    exchange.duty = duty;
    std::ranges::fill(exchange.first_parts, UINT32_MAX);
    uint32_t taken = 0;
    uint32_t jobs = 0;
    int64_t words = 0;
    for (const LoweredEnd& end : ends) {
      const int64_t bytes = end.piece->bytes;
      if (taken == Exchange::kMostMessages || jobs + end.jobs.size() > Exchange::kMostJobs ||
          exchange.parts + parts_in(bytes) > most_parts)
        break;
      exchange.first_parts[taken] = exchange.parts;
      exchange.messages[taken++] = {end.handover, static_cast<uint32_t>(part_bytes_of(bytes)), jobs};
      exchange.parts += parts_in(bytes);
      for (const StridedJob& job : end.jobs) exchange.jobs[jobs++] = job;
      if (copies) words += words_in(end.jobs[0]);
    }
    spare_short_runs({exchange.jobs, jobs});

    const uint32_t blocks = copies ? std::min(exchange.parts, most_blocks_) : 1;
    // Few threads leave more of the GPU to others, and do for two tiles a block.
    const bool is_narrow = exchange.parts <= blocks * kThreads && words <= int64_t{blocks} * kThreads * kDeep * 2;
    status = start_kernel(
        {kExchangeKernel, blocks, &exchange, sizeof exchange, {}, is_narrow ? kThreads : kMostExchangeThreads},
        static_cast<Stream>(stream_));
    return taken;
  }

  uint32_t most_blocks_;
  StreamHandle stream_;
};

Status launch_ends(std::span<const MessageEnd> ends, uint32_t most_blocks, StreamHandle stream) {
  std::vector<LoweredEnd> fused;  // the sends come first
  std::vector<LoweredEnd> sends_apart;
  std::vector<LoweredEnd> receives_apart;
  for (const bool is_send : {true, false}) {
    for (const MessageEnd& end : ends) {
      if (end.handover.is_send != is_send) continue;
      LoweredEnd lowered = lower(end);
      (!lowered.jobs.empty() ? fused : is_send ? sends_apart : receives_apart).push_back(std::move(lowered));
    }
  }
  ExchangeLauncher launcher(most_blocks, stream);
  launcher.launch_apart(sends_apart);
  launcher.launch_as(Exchange::Duty::copy, fused);
  launcher.launch_apart(receives_apart);
  forget_last_work();
  return launcher.status;
}

}  // namespace

// While all sharers but one wait, that one must find whole multiprocessors for any kernel. A GPU of its own leaves as
// many to the program's other streams.
Status exchange(const MessageEnd* ends, int32_t count, int32_t sharers, StreamHandle stream) {
  constexpr const char* kAction = "launching a kernel";
  int multiprocessors = 0;
  GPU_TRY(GPU(DeviceGetAttribute)(&multiprocessors, kMultiprocessors, current_context().device), kAction);
  const auto most_blocks = static_cast<uint32_t>(std::max(multiprocessors / std::max(sharers, 2), 1));
  try {
    return launch_ends({ends, static_cast<size_t>(count)}, most_blocks, stream);
  } catch (const std::bad_alloc&) {
    return fail(GPU(ErrorMemoryAllocation), kAction);
  }
}

}  // namespace gpuferry::gpu
