#include "modules/gpu/platform_hip.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstring>

#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/jobs.hpp"

namespace gpuferry::gpu {
namespace {

std::atomic<uint64_t> devices_met;

}  // namespace

void meet(int32_t device) {
  if (device < 0 || device >= kMaxDevices) return;
  const uint64_t bit = uint64_t{1} << device;
  if ((devices_met.load(std::memory_order_relaxed) & bit) == 0) devices_met |= bit;
}

Status open_platform(const ModuleOptions* /*options*/) {
  if (access("/dev/kfd", R_OK | W_OK) != 0) {
    return fail(Status::unsupported, "opening AMD's driver, /dev/kfd", std::strerror(errno));
  }
  return hsa.load() ? Status::ok : fail(Status::unsupported, "loading AMD's HSA runtime", dlerror());
}

Status count_devices(int32_t* count) {
  int found = 0;
  const hipError_t result = hipGetDeviceCount(&found);
  if (!succeeded(result) && result != hipErrorNoDevice) return fail(result, "starting HIP");
  *count = std::min(found, kMaxDevices);
  return Status::ok;
}

// AMD's GPUs run the queues of several processes at once.
bool takes_turns(int32_t /*device*/) { return false; }

bool has_started() {
  static std::atomic<bool> started;
  if (!started.load(std::memory_order_relaxed) && hsa.has_started()) started = true;
  return started;
}

uint64_t devices_in_use() {
  meet(current_context().device);
  return devices_met.load(std::memory_order_relaxed);
}

GpuContext current_context() {
  int device = -1;
  return has_started() && succeeded(hipGetDevice(&device)) && device < kMaxDevices ? GpuContext{device} : GpuContext{};
}

Status context_of(Stream stream, GpuContext* context) {
  *context = is_default_stream(stream) ? current_context() : GpuContext{hipGetStreamDeviceId(stream)};
  if (context->device < 0) return fail(hipErrorInvalidHandle, "finding a stream's device");
  meet(context->device);
  return Status::ok;
}

uint64_t id_of(Stream /*stream*/) { return 0; }

// Saves one more than the device to go back to, or zero.
Status enter(GpuContext context, uintptr_t* saved) {
  const int32_t device = context.device;
  int before = 0;
  GPU_TRY(hipGetDevice(&before), "making a device current");
  if (before != device) GPU_TRY(hipSetDevice(device), "making a device current");
  meet(device);
  *saved = before == device ? 0 : static_cast<uintptr_t>(before) + 1;
  return Status::ok;
}

void leave(uintptr_t saved) {
  if (saved != 0) succeeded(hipSetDevice(static_cast<int>(saved - 1)));
}

// HIP has no call that tells.
bool await_idle(int32_t /*patience_ms*/) { return true; }

Status copy_bytes(void* to, const void* from, size_t bytes, Stream stream) {
  return check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, stream), "starting a copy");
}

Status start_kernel(const Launch& launch, Stream stream) {
  void* arguments[] = {const_cast<void*>(launch.argument), const_cast<Handshake*>(&launch.handshake)};
  return check(
      hipLaunchKernel(kernel_symbol(launch.kernel), dim3(launch.blocks), dim3(launch.threads), arguments, 0, stream),
      "launching a kernel");
}

}  // namespace gpuferry::gpu
