#include "device/device.hpp"

#include <bit>

#include "base/immortal.hpp"
#include "base/lifecycle.hpp"
#include "base/names.hpp"

namespace gpuferry {
namespace {

constexpr size_t kCanaryBytes = 256;
constexpr size_t kMostDevices = 64;

// For a context to fall idle, so that the kernels can be loaded.
constexpr int32_t kPatienceMilliseconds = 50;
constexpr std::chrono::milliseconds kPauseBetweenTries{500};

// Than the primary ones.
std::atomic<bool> has_met_other_contexts{false};

struct Devices {
  std::array<std::array<std::atomic<Device*>, kMostDevices>, kVendorNames.size()> newest{};
  std::mutex mutex;
  std::vector<std::unique_ptr<Device>> all;

  std::atomic<Device*>& newest_on(const Module& module, int32_t device) {
    return newest[module.vendor].at(static_cast<size_t>(device));
  }

  std::vector<Device*> alive() {
    const std::lock_guard lock(mutex);
    std::vector<Device*> found;
    for (const auto& device : all) {
      if (device->is_alive()) found.push_back(device.get());
    }
    return found;
  }
};

}  // namespace

Device::Device(const Module& module, GpuContext context)
    : module_(module),
      context_(context),
      device_pool_(&module, context, GPUFERRY_MEMORY_DEVICE),
      pinned_pool_(&module, context, GPUFERRY_MEMORY_PINNED) {}

Device* Device::newest_in(const Module& module, GpuContext context) {
  Device* device = immortal<Devices>().newest_on(module, context.device);
  while (device != nullptr && device->context_ != context) device = device->older_;
  return device;
}

Device& Device::of(const Module& module, GpuContext context) {
  if (Device* known = newest_in(module, context); known != nullptr && known->is_alive()) return *known;

  at_finalize(FinalStage::devices, retire_all);
  auto& devices = immortal<Devices>();
  const std::lock_guard lock(devices.mutex);
  if (Device* known = newest_in(module, context); known != nullptr && known->is_alive()) return *known;
  std::unique_ptr<Device> fresh(new Device(module, context));
  fresh->start();
  std::atomic<Device*>& newest = devices.newest_on(module, context.device);
  for (std::atomic<Device*>* link = &newest; Device* device = *link;) {
    if (device->is_alive()) {
      link = &device->older_;
    } else {
      *link = device->older_.load();
    }
  }
  if (context.handle != nullptr) has_met_other_contexts = true;
  fresh->older_ = newest.load();
  return *(newest = devices.all.emplace_back(std::move(fresh)).get());
}

Device& Device::holding(const Module& module, const PointerInfo& allocation) {
  const GpuContext context = context_for(module, allocation);
  if (allocation.kind != GPUFERRY_MEMORY_DEVICE) return of(module, context);
  const auto witness = [&](Device & device) -> auto& {
    return device.witnesses_[allocation.id % device.witnesses_.size()];
  };
  Device* const known = newest_in(module, context);
  if (known != nullptr && !known->lost_ && witness(*known) == allocation.id + 1) return *known;
  Device& device = of(module, context);
  witness(device) = allocation.id + 1;
  return device;
}

std::vector<GpuContext> Device::contexts_in_use(const Module& module) {
  std::vector<GpuContext> contexts;
  for (uint64_t devices = module.devices_in_use(); devices != 0; devices &= devices - 1) {
    contexts.push_back({std::countr_zero(devices)});
  }
  const GpuContext current = module.current_context();
  if (current.handle != nullptr) contexts.push_back(current);
  if (!has_met_other_contexts.load(std::memory_order_relaxed)) return contexts;
  for (Device* device : immortal<Devices>().newest[module.vendor]) {
    for (; device != nullptr; device = device->older_) {
      const GpuContext context = device->context_;
      if (context.handle != nullptr && context != current && device->is_alive()) contexts.push_back(context);
    }
  }
  return contexts;
}

GpuContext context_for(const Module& module, const PointerInfo& allocation) {
  if (allocation.kind != GPUFERRY_MEMORY_POOL && allocation.kind != GPUFERRY_MEMORY_VMM) {
    return {allocation.device, allocation.context};
  }
  if (const GpuContext current = module.current_context(); current.device == allocation.device) return current;
  for (const GpuContext context : Device::contexts_in_use(module)) {
    if (context.device == allocation.device) return context;
  }
  return {allocation.device};
}

const Module* module_in_use() {
  for (const LoadedModule& loaded : modules().loaded) {
    const Module& module = *loaded.calls;
    if (!module.has_started()) continue;
    if (module.devices_in_use() != 0 || !Device::contexts_in_use(module).empty()) return &module;
  }
  return nullptr;
}

bool Device::is_known_to_capture() const {
  const DeviceScope scope = enter();
  StreamInfo default_stream{};
  check(module_.inspect_stream(nullptr, &default_stream), "inspect the default stream");
  return default_stream.capturing;
}

void Device::start() {
  check(module_.describe(index(), &info_), "describe the device");
  const DeviceScope scope(module_, context_);
  check(module_.allocate(GPUFERRY_MEMORY_DEVICE, kCanaryBytes, &canary_), "allocate device memory");
  try {
    PointerInfo canary{};
    check(module_.classify(canary_, &canary), "classify an address");
    canary_id_ = canary.id;
    for (StreamHandle& lane : lanes_) check(module_.create_stream(&lane), "create a stream");
    try_loading_kernels();
  } catch (...) {
    retire();
    throw;
  }
}

bool Device::try_loading_kernels() {
  const auto now = std::chrono::steady_clock::now();
  auto due = next_try_of_loading_.load();
  if (now < due || !next_try_of_loading_.compare_exchange_strong(due, now + kPauseBetweenTries)) return false;
  const DeviceScope scope = enter();
  if (module_.await_idle(kPatienceMilliseconds)) load_kernels();
  return has_kernels_;
}

void Device::load_kernels() {
  if (has_kernels_) return;
  const DeviceScope scope = enter();
  check(module_.load_kernels(), "load the kernels");
  has_kernels_ = true;
}

bool Device::has_canary() const {
  if (lost_.load(std::memory_order_acquire)) return false;
  PointerInfo canary{};
  const bool found = module_.classify(canary_, &canary) == Status::ok && canary.kind == GPUFERRY_MEMORY_DEVICE;
  return found && canary.id == canary_id_;
}

void Device::require_alive() const {
  if (has_canary()) return;
  fail(GPUFERRY_ERROR_DEVICE, "the device was reset, or the context destroyed, while a transfer was pending");
}

bool Device::is_alive() {
  if (has_canary()) return true;
  if (!lost_.exchange(true)) {
    device_pool_.abandon();
    pinned_pool_.abandon();
  }
  return false;
}

EventHandle Device::record_event(StreamHandle stream) {
  EventHandle event = nullptr;
  {
    const std::lock_guard lock(mutex_);
    if (!spare_events_.empty()) {
      event = spare_events_.back();
      spare_events_.pop_back();
    }
  }
  if (event == nullptr) check(module_.create_event(&event), "create an event");
  const Status status = module_.record_event(event, stream);
  if (status != Status::ok) give_back(event);
  check(status, "record an event");
  return event;
}

bool Device::has_passed(EventHandle event) const {
  bool passed = false;
  check(module_.query_event(event, &passed), "complete the work on a stream");
  return passed;
}

void Device::give_back(EventHandle event) noexcept {
  const std::lock_guard lock(mutex_);
  spare_events_.push_back(event);
}

void Device::keep_alive(std::shared_ptr<const void> owner, StreamHandle stream) {
  EventHandle event = record_event(stream);
  drop_passed_owners();
  const std::lock_guard lock(mutex_);
  kept_.push_back({event, std::move(owner)});
}

void Device::drop_passed_owners() {
  std::vector<std::shared_ptr<const void>> dropped;  // destroyed outside the lock
  const std::lock_guard lock(mutex_);
  while (!kept_.empty() && has_passed(kept_.front().event)) {
    dropped.push_back(std::move(kept_.front().owner));
    spare_events_.push_back(kept_.front().event);
    kept_.pop_front();
  }
}

void Device::drop_spare_events() {
  std::unique_lock lock(mutex_);
  const std::vector<EventHandle> spare = std::exchange(spare_events_, {});
  lock.unlock();
  for (EventHandle event : spare) module_.destroy_event(event);
}

void Device::trim_all() {
  for (Device* device : immortal<Devices>().alive()) {
    const DeviceScope scope = device->enter();
    device->drop_passed_owners();
    device->drop_spare_events();
    device->device_pool_.trim();
    device->pinned_pool_.trim();
  }
  host_pool().trim();
}

void Device::retire_all() {
  trim_all();
  for (Device* device : immortal<Devices>().alive()) {
    const DeviceScope scope = device->enter();
    device->retire();
  }
}

// A failure here leaves nothing to do: the driver reclaims everything at exit.
void Device::retire() {
  lost_ = true;
  for (StreamHandle lane : lanes_) {
    if (lane != nullptr) module_.destroy_stream(lane);
  }
  if (waiting_lane_ != nullptr) module_.destroy_stream(waiting_lane_);
  module_.deallocate(GPUFERRY_MEMORY_DEVICE, canary_, kCanaryBytes);
}

StreamHandle Device::waiting_lane() {
  const DeviceScope scope = enter();
  const std::lock_guard lock(mutex_);
  if (waiting_lane_ == nullptr) check(module_.create_stream(&waiting_lane_), "create a stream");
  return waiting_lane_;
}

}  // namespace gpuferry
