// What the library holds in one of the program's GPU contexts: pools, streams and events.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>

#include "device/capture_mode.hpp"
#include "device/modules.hpp"
#include "device/pool.hpp"

namespace gpuferry {

// The library's own streams. There are two, so that data going out does not queue behind data coming in.
enum class Lane : uint8_t { out, in };

// Thread-safe, and never destroyed. It is lost when its context is destroyed or reset.
class Device {
 public:
  // The program must be using this context already.
  static Device& of(const Module& module, GpuContext context);
  // The same for an allocation that has just been classified, and mostly cheaper.
  static Device& holding(const Module& module, const PointerInfo& allocation);

  // The contexts that are known to exist: the primary ones, this thread's, and those that hold a Device.
  static std::vector<GpuContext> contexts_in_use(const Module& module);

  // Gives back the idle memory of all pools.
  static void trim_all();

  const Module& module() const { return module_; }
  GpuContext context() const { return context_; }
  int32_t index() const { return context_.device; }
  const DeviceInfo& info() const { return info_; }
  // False once everything that was made on it is gone.
  bool is_alive();

  // Throws a DEVICE error unless it is alive.
  void require_alive() const;
  DeviceScope enter() const { return {module_, checked_context()}; }
  void check(Status status, const char* action) const { gpuferry::check(module_, status, action); }

  // Whether a blocking stream is capturing a graph, on any thread. The drivers hide captures on non-blocking streams.
  bool is_known_to_capture() const;

  // Loading the kernels waits for all work in the context, which may itself be waiting for a message. So has_kernels()
  // loads them only once that work has ended, and until then the copy engine stands in. load_kernels() waits.
  bool has_kernels() { return has_kernels_.load(std::memory_order_acquire) || try_loading_kernels(); }
  bool has_loaded_kernels() const { return has_kernels_.load(std::memory_order_acquire); }
  void load_kernels();

  Pool& device_pool() { return device_pool_; }
  Pool& pinned_pool() { return pinned_pool_; }
  StreamHandle lane(Lane which) const { return lanes_[static_cast<size_t>(which)]; }

  // One more, for work that waits for other processes, so that it holds up neither. It is made on first use.
  StreamHandle waiting_lane();

  // These are called while the device is current. An event is given back once it is no longer looked at.
  EventHandle record_event(StreamHandle stream);
  bool has_passed(EventHandle event) const;
  // Keeps `owner` until the work now on `stream` is done.
  void keep_alive(std::shared_ptr<const void> owner, StreamHandle stream);

  void give_back(EventHandle event) noexcept;

 private:
  friend class OptionalScope;

  struct Kept {
    EventHandle event;
    std::shared_ptr<const void> owner;
  };

  Device(const Module& module, GpuContext context);
  static Device* newest_in(const Module& module, GpuContext context);
  static void retire_all();
  // Only a primary context may be entered after its end.
  GpuContext checked_context() const {
    if (context_.handle != nullptr) require_alive();
    return context_;
  }
  bool has_canary() const;
  bool try_loading_kernels();
  void start();
  void drop_passed_owners();
  void drop_spare_events();
  void retire();

  const Module& module_;
  GpuContext context_;
  std::atomic<Device*> older_{nullptr};  // the next in the list of one GPU's Devices
  DeviceInfo info_{};
  std::atomic<bool> lost_{false};
  std::atomic<bool> has_kernels_{false};
  std::atomic<std::chrono::steady_clock::time_point> next_try_of_loading_{};
  // An allocation whose id tells whether the context has ended.
  void* canary_ = nullptr;
  uint64_t canary_id_ = 0;
  // One more than the ids of allocations that were seen beside the canary. The context's end would have freed them too.
  std::array<std::atomic<uint64_t>, 32> witnesses_{};
  std::array<StreamHandle, 2> lanes_{};
  Pool device_pool_;
  Pool pinned_pool_;

  std::mutex mutex_;
  StreamHandle waiting_lane_ = nullptr;
  std::vector<EventHandle> spare_events_;
  std::deque<Kept> kept_;
};

// The context to work in for an allocation. For memory of no context it is one that the program has, if there is one.
GpuContext context_for(const Module& module, const PointerInfo& allocation);

// The first module in which the program has a context, or null.
const Module* module_in_use();

// Makes `device` current, in relaxed capture mode, unless it is null. A GPU-aware MPI needs both while it has device
// memory.
class OptionalScope {
 public:
  explicit OptionalScope(const Device* device) {
    if (device == nullptr) return;
    scope_.emplace(device->module(), device->checked_context());
    relaxed_.begin(device->module());
  }

 private:
  std::optional<DeviceScope> scope_;
  RelaxedCapture relaxed_{nullptr};
};

}  // namespace gpuferry
