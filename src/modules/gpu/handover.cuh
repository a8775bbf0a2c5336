// A kernel's half of a Handover. One thread looks after one part.
#pragma once

#include "device/exchange.hpp"
#include "modules/gpu/handshake.cuh"

namespace gpuferry::gpu {

__device__ inline uint64_t acquire(const uint64_t* flag, bool spans_gpus) {
  uint64_t value = 0;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
  if (spans_gpus) {
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  } else {
    asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  }
#else
  value = *static_cast<const volatile uint64_t*>(flag);
  spans_gpus ? release_to_system() : release_to_gpu();
#endif
  return value;
}

class PartWatch {
 public:
  __device__ PartWatch(const Handover& handover, uint32_t part) : handover_(handover), flags_(handover.parts + part) {}

  // For a receiver that is about to wait.
  __device__ void ask_for_array() const { shared().wanted = handover_.stamp; }

  // One look. It lends by itself, and gives Move::end if the host ends the wait.
  __device__ Move look() {
    // The looks that take as long as packing a large halo does.
    constexpr uint32_t kPatientLooks = 32;
    Move move = next_move(handover_, *flags_, has_lent_, looks_ < kPatientLooks,
                          [&](const uint64_t* flag) { return acquire(flag, handover_.spans_gpus); });
    if (move == Move::lend) {
      release();
      shared().state = handover_.lent();
      has_lent_ = true;
      return Move::wait;
    }
    if (move == Move::wait && is_told_to_end()) move = Move::end;
    if (move != Move::wait && looks_ >= kQuietLooks) escape().waiter = StreamFlag::kNobody;
    return move;
  }

  __device__ Move await() {
    Move move = Move::wait;
    while (move == Move::wait) move = look();
    return move;
  }

  // After a barrier behind the block's copying.
  __device__ void pass_on() const {
    if (!handover_.is_send && handover_.has_array) shared().wanted = 0;
    release();
    shared().state = handover_.is_send ? handover_.packed() : 0;
  }

 private:
  static constexpr uint32_t kQuietLooks = 1024;

  __device__ volatile PartFlags& shared() const { return *flags_; }
  __device__ volatile StreamFlag& escape() const { return *handover_.escape; }
  __device__ void release() const { handover_.spans_gpus ? release_to_system() : release_to_gpu(); }

  // The host is across the bus, so it is asked only now and then. The answer to its mark comes one look after the mark
  // was read.
  __device__ bool is_told_to_end() {
    if (++looks_ == 2 * kQuietLooks) looks_ = kQuietLooks;
    if (looks_ == kQuietLooks + 1 && mark_ != answer_to(mark_)) escape().waiter = answer_to(mark_);
    if (looks_ != kQuietLooks) return false;
    mark_ = gpu::acquire(&handover_.escape->waiter);
    return escape().is_raised != 0;
  }

  const Handover& handover_;
  PartFlags* flags_;
  uint32_t looks_ = 0;
  uint32_t mark_ = StreamFlag::kNobody;
  bool has_lent_ = false;
};

}  // namespace gpuferry::gpu
