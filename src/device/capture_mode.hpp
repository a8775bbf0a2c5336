// While a graph is captured in global mode, many calls to the driver fail and spoil it, on any thread. A GPU-aware MPI
// may make such calls whenever it makes progress, also for host memory. A thread in relaxed mode is exempt.
#pragma once

#include <atomic>
#include <utility>

#include "device/module.hpp"

namespace gpuferry {

// The thread is in relaxed mode from when this gets a module until it ends.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const Module* module) {
    if (module != nullptr) begin(*module);
  }
  ~RelaxedCapture() {
    if (module_ != nullptr) module_->restore_capture_mode(saved_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

  void begin(const Module& module) {
    if (module_ != nullptr) return;
    module_ = &module;
    saved_ = module.relax_capture_mode();
  }

 private:
  const Module* module_ = nullptr;
  int32_t saved_ = 0;
};

// Spans a call of the C interface, and relaxes its thread from the first capture that gpuferry meets. Programs with no
// graphs are spared the cost.
class CallBesideCaptures {
 public:
  CallBesideCaptures() = default;
  ~CallBesideCaptures() { innermost_ = outer_; }
  CallBesideCaptures(const CallBesideCaptures&) = delete;
  CallBesideCaptures& operator=(const CallBesideCaptures&) = delete;

  // Not within another RelaxedCapture of the same call, which would end first.
  static void note_capture(const Module& module) {
    capturing_.store(&module, std::memory_order_relaxed);
    if (innermost_ != nullptr) innermost_->relaxed_.begin(module);
  }

 private:
  static inline constinit std::atomic<const Module*> capturing_{nullptr};
  static inline thread_local constinit CallBesideCaptures* innermost_ = nullptr;

  CallBesideCaptures* outer_ = std::exchange(innermost_, this);
  RelaxedCapture relaxed_{capturing_.load(std::memory_order_relaxed)};
};

}  // namespace gpuferry
