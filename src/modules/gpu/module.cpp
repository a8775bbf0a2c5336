// The module's table, and its functions for devices.
#include <cstring>

#include "modules/gpu/combine.hpp"
#include "modules/gpu/exchange.hpp"
#include "modules/gpu/graphs.hpp"
#include "modules/gpu/handshake.hpp"
#include "modules/gpu/kernels.hpp"
#include "modules/gpu/kernels/catalog.hpp"
#include "modules/gpu/memory.hpp"
#include "modules/gpu/ordering.hpp"
#include "modules/gpu/platform.hpp"
#include "modules/gpu/signal.hpp"
#include "modules/gpu/streams.hpp"

namespace gpuferry::gpu {
namespace {

Status describe(int32_t device, DeviceInfo* info) {
  int32_t count = 0;
  if (const Status status = count_devices(&count); status != Status::ok) return status;
  Uuid uuid{};
  GPU_TRY(GPU_DRIVER(DeviceGetName)(info->name, sizeof info->name, device), "naming a device");
  GPU_TRY(GPU_DRIVER(DeviceGetUuid)(&uuid, device), "identifying a device");
  std::memcpy(info->uuid, uuid.bytes, sizeof info->uuid);
  info->takes_turns = takes_turns(device);
  return Status::ok;
}

Status load_kernels() {
  const BesideCaptures beside_captures;
  for (int kernel = 0; kernel < kAllKernels; ++kernel) {
    GPU(FuncAttributes) attributes{};
    GPU_TRY(GPU(FuncGetAttributes)(&attributes, kernel_symbol(kernel)),
            "loading the kernels (were they built for this GPU's architecture?)");
  }
  prepare_signals();
  return Status::ok;
}

Status synchronize_context() {
  const BesideCaptures beside_captures;
  return check(GPU(DeviceSynchronize)(), "waiting for a device");
}

int32_t relax_capture_mode() { return exchange_capture_mode(kRelaxedCapture); }
void restore_capture_mode(int32_t saved) { exchange_capture_mode(static_cast<CaptureMode>(saved)); }

void leave_device(uintptr_t saved) {
  forget_last_work();
  leave(saved);
}

constexpr Module kModule{
    .interface_version = kModuleInterface,
    .release = kRelease,
    .vendor = kVendor,
    .last_error = last_error,
    .open = open_platform,
    .count_devices = count_devices,
    .describe = describe,
    .has_started = has_started,
    .devices_in_use = devices_in_use,
    .current_context = current_context,
    .classify = classify,
    .inspect_stream = inspect_stream,
    .synchronize_stream = synchronize_stream,
    .enter = enter,
    .leave = leave_device,
    .load_kernels = load_kernels,
    .await_idle = await_idle,
    .synchronize_context = synchronize_context,
    .relax_capture_mode = relax_capture_mode,
    .restore_capture_mode = restore_capture_mode,
    .allocate = allocate,
    .deallocate = deallocate,
    .register_host = register_host,
    .unregister_host = unregister_host,
    .make_copies_synchronous = make_copies_synchronous,
    .export_memory = export_memory,
    .open_memory = open_memory,
    .close_memory = close_memory,
    .create_stream = create_stream,
    .destroy_stream = destroy_stream,
    .create_event = create_event,
    .destroy_event = destroy_event,
    .record_event = record_event,
    .query_event = query_event,
    .begin_capture = begin_capture,
    .end_capture = end_capture,
    .launch_graph = launch_graph,
    .destroy_graph = destroy_graph,
    .copy_rows = copy_rows,
    .launch = launch,
    .launch_with_handshake = launch_with_handshake,
    .combine = combine,
    // On AMD's GPUs, another's writes to ordinary device memory need not show while a kernel runs.
    .kernels_can_wait = kVendor == GPUFERRY_VENDOR_CUDA,
    .exchange = exchange,
    .reduce_short = reduce_short,
    .enqueue_gate = enqueue_gate,
    .follow_event = follow_event,
    .follow_stream = follow_stream,
    .hold_for_graph = hold_for_graph,
};

}  // namespace
}  // namespace gpuferry::gpu

extern "C" GPUFERRY_API const gpuferry::Module* gpuferry_module() { return &gpuferry::gpu::kModule; }
