/* What a test does through a GPU runtime. The emulated module exports these functions, and the tests build the first
 * group again over CUDA and HIP. They are no part of gpuferry's ABI. Unless said otherwise they return 0 on success. */
#ifndef GPUFERRY_EMULATED_TESTING_H
#define GPUFERRY_EMULATED_TESTING_H

#include <gpuferry/constants.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

GPUFERRY_API const char* gpuferry_testing_error(void);

/* These three make no context. The current device is -1 on a thread without one. */
GPUFERRY_API int gpuferry_testing_device_count(int* count);
GPUFERRY_API int gpuferry_testing_current_device(int* device);
GPUFERRY_API int gpuferry_testing_devices_in_use(uint64_t* bits);

/* Contexts beside the primary ones, which HIP does not have. A new one becomes current; NULL stands for none. */
GPUFERRY_API int gpuferry_testing_create_context(int device, void** context);
GPUFERRY_API int gpuferry_testing_set_context(void* context);
GPUFERRY_API int gpuferry_testing_destroy_context(void* context);

/* The rest use the current context, and make device 0 current if there is none. */
GPUFERRY_API int gpuferry_testing_set_device(int device);
GPUFERRY_API int gpuferry_testing_reset_device(void);
GPUFERRY_API int gpuferry_testing_synchronize_device(void);

/* VMM memory is made of two mappings, which meet near its middle. As much again is reserved after them. */
GPUFERRY_API int gpuferry_testing_malloc(size_t bytes, gpuferry_memory kind, void** address);
GPUFERRY_API int gpuferry_testing_free(void* address, size_t bytes, gpuferry_memory kind);
GPUFERRY_API int gpuferry_testing_register(void* address, size_t bytes);
GPUFERRY_API int gpuferry_testing_unregister(void* address);

/* Blocks, and waits for no stream. */
GPUFERRY_API int gpuferry_testing_memcpy(void* to, const void* from, size_t bytes);

/* As cudaMemcpy and cudaMemset: on the default stream, and they may return before they are done. */
GPUFERRY_API int gpuferry_testing_default_copy(void* to, const void* from, size_t bytes);
GPUFERRY_API int gpuferry_testing_default_fill(void* address, int byte, size_t bytes);

/* Streams are independent of the default stream, which is NULL. */
GPUFERRY_API int gpuferry_testing_create_stream(gpuferry_stream* stream);
GPUFERRY_API int gpuferry_testing_destroy_stream(gpuferry_stream stream);
GPUFERRY_API int gpuferry_testing_synchronize(gpuferry_stream stream);
GPUFERRY_API int gpuferry_testing_queue_delay(gpuferry_stream stream, int milliseconds);
/* Work on `stream` from now on comes after what is on `earlier`. It joins the capture of that, if there is one. */
GPUFERRY_API int gpuferry_testing_follow(gpuferry_stream stream, gpuferry_stream earlier);
/* Holds the stream until *gate, in pinned memory, is not 0; or for `milliseconds`, and then sets it to -1. */
GPUFERRY_API int gpuferry_testing_queue_gate(gpuferry_stream stream, int* gate, int milliseconds);
/* These two take memory of any kind but pageable. */
GPUFERRY_API int gpuferry_testing_queue_fill(gpuferry_stream stream, void* address, int byte, size_t bytes);
GPUFERRY_API int gpuferry_testing_queue_copy(gpuferry_stream stream, void* to, const void* from, size_t bytes);

/* Captures are in global mode. From now on this thread may wait for other streams during them. */
GPUFERRY_API int gpuferry_testing_relax_capture_mode(void);
GPUFERRY_API int gpuferry_testing_begin_capture(gpuferry_stream stream);
GPUFERRY_API int gpuferry_testing_end_capture(gpuferry_stream stream, void** graph);
GPUFERRY_API int gpuferry_testing_launch_graph(void* graph, gpuferry_stream stream);
GPUFERRY_API int gpuferry_testing_destroy_graph(void* graph);

/* The second group: the emulated device only. */

/* Frees an allocation, and leaves ordinary memory at its address. */
GPUFERRY_API int gpuferry_testing_free_to_host(void* address);

/* The library's calls to the module, by kind. */
typedef enum gpuferry_testing_call {
  GPUFERRY_TESTING_ALLOCATION,
  GPUFERRY_TESTING_COPY,
  GPUFERRY_TESTING_LAUNCH,
  GPUFERRY_TESTING_IPC,
  GPUFERRY_TESTING_REGISTRATION,
  GPUFERRY_TESTING_CALL_KINDS
} gpuferry_testing_call;

/* Fails the n-th such call from now, counted from 1; none with 0, and all with -1. */
GPUFERRY_API int gpuferry_testing_fail(gpuferry_testing_call call, int64_t nth);
/* How many have been made, failed ones too. */
GPUFERRY_API int gpuferry_testing_calls(gpuferry_testing_call call, int64_t* count);
/* The parts of messages that graphs have read from another process's array. */
GPUFERRY_API int gpuferry_testing_borrowed_parts(int64_t* count);
/* Live allocations, registrations, IPC mappings, streams and events, the program's too. */
GPUFERRY_API int gpuferry_testing_live_objects(int64_t* count);
/* What the device says when the library first asks whether processes take turns on it. */
GPUFERRY_API int gpuferry_testing_take_turns(int takes_turns);
/* The library gets no larger allocation of device memory than this; SIZE_MAX ends the shortage. */
GPUFERRY_API int gpuferry_testing_limit_allocations(size_t bytes);

#ifdef __cplusplus
}
#endif

#endif
