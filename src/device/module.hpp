// The private interface between the library and a device module: one table of C function pointers.
// A module exports `gpuferry_module`, links no MPI, and lets no exception out.
#pragma once

#include <gpuferry/constants.h>

#include "device/exchange.hpp"

namespace gpuferry {

// Raise it with any change to this file or to the plain data in layout/.
constexpr uint32_t kModuleInterface = 8;
constexpr uint32_t kRelease = GPUFERRY_VERSION_MAJOR * 10000 + GPUFERRY_VERSION_MINOR * 100 + GPUFERRY_VERSION_PATCH;

// After anything but `ok`, Module::last_error names the cause.
enum class Status : int32_t { ok, no_memory, unsupported, failed };

using StreamHandle = void*;
using EventHandle = void*;
using ContextHandle = void*;
using GraphHandle = void*;

// What memory, streams and events belong to. A program may have several on one device.
struct GpuContext {
  int32_t device = -1;             // -1 for no context
  ContextHandle handle = nullptr;  // null for the device's primary context; it may recur after the context's end

  bool operator==(const GpuContext&) const = default;
};

// The null stream, the legacy stream and the per-thread stream belong to the current context.
inline bool is_default_stream(StreamHandle stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }

struct ModuleOptions {
  bool emulated_readable;
};

struct PointerInfo {
  gpuferry_memory kind;  // for GPUFERRY_MEMORY_HOST nothing else is set, but for `is_unmapped`
  int32_t device;
  uintptr_t begin;  // of the allocation; for VMM memory, of the mapping
  size_t bytes;
  uint64_t id;                      // never repeats within a process
  uintptr_t device_shift;           // added to the address of pinned memory, gives the address that a kernel uses
  ContextHandle context = nullptr;  // null too for pool and VMM memory, which all contexts of the device can use
  bool is_imported = false;         // opened from an IPC handle, or other device memory that cannot have one
  bool copies_may_lag = false;      // cudaMemcpy and cudaMemset on it may return before they are done
  bool is_unmapped = false;         // a device has reserved the address, and no memory is behind it
};

struct DeviceInfo {
  char name[128];
  uint8_t uuid[16];  // the same in every process that sees this GPU
  bool takes_turns;  // kernels of two processes on it are time-sliced
};

struct StreamInfo {
  GpuContext context;  // none for a default stream on a thread without one
  bool capturing;
  uint64_t id = 0;               // unlike the handle it never repeats; 0 if there is none to be had cheaply
  bool may_be_unchosen = false;  // a default stream, on a thread that may have its device without ever choosing it
  uint64_t capture_id = 0;       // the same for all streams of a capture; 0 unless nodes can be added to one
};

struct IpcHandle {
  uint8_t bytes[64];
};

// Rows of equal length for the copy engine. Pitches are at least `width` and below 2^31; one row needs none.
struct Rows {
  void* to;
  size_t to_pitch;
  const void* from;
  size_t from_pitch;
  size_t width;
  size_t count;
};

struct Module {
  uint32_t interface_version;  // these two stay first in every version
  uint32_t release;
  gpuferry_vendor vendor;

  const char* (*last_error)();  // this thread's

  // These make no context and, but for count_devices and describe, do not start the driver.
  Status (*open)(const ModuleOptions* options);  // fails where the vendor's driver is absent
  Status (*count_devices)(int32_t* count);
  Status (*describe)(int32_t device, DeviceInfo* info);
  bool (*has_started)();            // false only while there can be no device memory and no stream
  uint64_t (*devices_in_use)();     // a bit for each device whose primary context exists
  GpuContext (*current_context)();  // this thread's
  Status (*classify)(const void* address, PointerInfo* info);

  // The program's streams. Call these only after has_started().
  Status (*inspect_stream)(StreamHandle stream, StreamInfo* info);
  Status (*synchronize_stream)(StreamHandle stream);

  // Makes `context` current until leave() restores exactly what the thread had. A primary context is made if need be;
  // any other must still exist.
  Status (*enter)(GpuContext context, uintptr_t* saved);
  void (*leave)(uintptr_t saved);

  // The rest is called between enter() and leave().
  Status (*load_kernels)();  // may wait for all work in the context, which then no launch does
  // Waits up to `patience_ms` for the work that load_kernels() would wait for. False if it is known to go on.
  bool (*await_idle)(int32_t patience_ms);
  Status (*synchronize_context)();

  // From one to the other, this thread's calls to the driver neither fail nor spoil a graph because another stream is
  // capturing. They nest.
  int32_t (*relax_capture_mode)();
  void (*restore_capture_mode)(int32_t saved);

  // Pinned memory is portable, and has one address for the CPU and every device.
  Status (*allocate)(gpuferry_memory kind, size_t bytes, void** address);
  Status (*deallocate)(gpuferry_memory kind, void* address, size_t bytes);
  Status (*register_host)(void* address, size_t bytes, void** device_address);
  Status (*unregister_host)(void* address);

  // Ends `copies_may_lag` for an allocation, and waits for the copies that lag. Not every allocation supports it.
  Status (*make_copies_synchronous)(void* allocation);

  // `allocation` is the start of a GPUFERRY_MEMORY_DEVICE allocation. A process cannot open its own handles.
  Status (*export_memory)(void* allocation, IpcHandle* handle);
  Status (*open_memory)(const IpcHandle* handle, void** address);
  Status (*close_memory)(void* address);

  Status (*create_stream)(StreamHandle* stream);  // of high priority, and independent of the default stream
  Status (*destroy_stream)(StreamHandle stream);
  Status (*create_event)(EventHandle* event);
  Status (*destroy_event)(EventHandle event);
  Status (*record_event)(EventHandle event, StreamHandle stream);
  Status (*query_event)(EventHandle event, bool* done);

  // Only for `gpuferry selftest`, which has no GPU runtime of its own. A capture that fails has ended too.
  Status (*begin_capture)(StreamHandle stream);
  Status (*end_capture)(StreamHandle stream, GraphHandle* graph);
  Status (*launch_graph)(GraphHandle graph, StreamHandle stream);
  Status (*destroy_graph)(GraphHandle graph);

  // Enqueued. The copy engine takes any memory; pageable memory may be reused on return only if it is the source.
  Status (*copy_rows)(const Rows* rows, StreamHandle stream);

  // Enqueues pieces that are not empty, in as few kernels as can hold them and in no order. All addresses and `tables`
  // are visible to the device; `host_tables` are read before it returns.
  Status (*launch)(const Piece* pieces, int32_t count, StreamHandle stream);
  // The same, with a handshake. It may wait only if `kernels_can_wait`.
  Status (*launch_with_handshake)(const Piece* pieces, int32_t count, const Handshake* handshake, StreamHandle stream);
  // Enqueues one kernel. Without `handshake->host` it raises no flag. All addresses of the combination are multiples of
  // kCombinationAlignment.
  Status (*combine)(const Combination* combination, const Handshake* handshake, StreamHandle stream);
  bool kernels_can_wait;
  // These two only if `kernels_can_wait`. They wait without limit. No send waits for a receive of the same call.
  // `sharers` is the number of ranks that may have such work on this GPU.
  Status (*exchange)(const MessageEnd* ends, int32_t count, int32_t sharers, StreamHandle stream);
  Status (*reduce_short)(const ShortReduction* reduction, StreamHandle stream);

  // Work that is enqueued on `stream` from now on comes after the gate, the event, or what is now on the other stream.
  // Only an event cannot be waited for in a capture.
  Status (*enqueue_gate)(const FlagGate* gate, StreamHandle stream);
  Status (*follow_event)(StreamHandle stream, EventHandle event);
  Status (*follow_stream)(StreamHandle stream, StreamHandle earlier);
  // `release` is called on any thread, once the graph that `stream` is capturing and all its launches are gone. It must
  // not call the driver.
  Status (*hold_for_graph)(StreamHandle stream, void (*release)(void*), void* argument);
};

using ModuleEntry = const Module* (*)();
constexpr const char* kModuleEntryName = "gpuferry_module";

}  // namespace gpuferry
