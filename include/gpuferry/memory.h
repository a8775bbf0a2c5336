/* The pack engine on its own, and device memory for programs with no GPU runtime of their own. */
#ifndef GPUFERRY_MEMORY_H
#define GPUFERRY_MEMORY_H

#include <gpuferry/constants.h>
#include <mpi.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Copies layout to layout between any two memories: a pack, an unpack or a transpose. The source may be the shorter,
 * and is refused if it shares a byte with the destination. `op` is MPI_REPLACE, or MPI_SUM, MPI_MIN or MPI_MAX over one
 * numeric type (sums of complex numbers too).
 *
 * The copy is enqueued on `stream`, which may be capturing once the same datatypes have been used outside a capture.
 * It is complete on return with GPUFERRY_STREAM_NONE or GPUFERRY_STREAM_DEVICE, and when a side is pageable host memory
 * or the sides are in two GPUs or contexts; such copies cannot be captured. */
GPUFERRY_API int gpuferry_copy(const void* from, MPI_Count from_count, MPI_Datatype from_type, void* to,
                               MPI_Count to_count, MPI_Datatype to_type, MPI_Op op, gpuferry_stream stream);

/* An array view: slowest dimension first, strides in bytes, of either sign or zero. The type is committed, and the
 * caller's to MPI_Type_free; views of one shape share their decoded layout. In gpuferry calls a view stands for its
 * elements: it travels and reduces as n x element, from any memory. */
GPUFERRY_API int gpuferry_type_strided(int dims, const MPI_Count* extents, const MPI_Aint* strides,
                                       MPI_Datatype element, MPI_Datatype* view);

/* Floating-point numbers of 16 bits: IEEE's binary16, and the upper half of a float. The types are the library's own:
 * do not free them. They travel as two MPI_BYTE. gpuferry's reductions take them, and views of them, with MPI_SUM,
 * MPI_PROD, MPI_MIN and MPI_MAX. Those compute in float and round once, so all ranks must call gpuferry. */
GPUFERRY_API int gpuferry_type_float16(MPI_Datatype* type);
GPUFERRY_API int gpuferry_type_bfloat16(MPI_Datatype* type);

/* The calls below block, and work before MPI_Init and after MPI_Finalize. */

/* Allocates any kind but GPUFERRY_MEMORY_HOST in this thread's current context. Zero bytes give NULL. */
GPUFERRY_API int gpuferry_malloc(size_t bytes, gpuferry_memory kind, void** pointer);

/* Frees what gpuferry_malloc gave, or NULL. */
GPUFERRY_API int gpuferry_free(void* pointer);

/* Copies between any two memories. Both must be ready, as with GPUFERRY_STREAM_NONE. */
GPUFERRY_API int gpuferry_memcpy(void* to, const void* from, size_t bytes);

/* What memory an address is in. Pageable memory has GPUFERRY_VENDOR_NONE and device -1. Any output may be NULL. */
GPUFERRY_API int gpuferry_pointer_info(const void* pointer, gpuferry_memory* kind, gpuferry_vendor* vendor,
                                       int* device);

/* Gives idle pooled memory back, and the slabs of freed fast communicators that no peer maps any more. Also unmaps the
 * slabs that peers want back. This may synchronize the device. */
GPUFERRY_API int gpuferry_trim(void);

#ifdef __cplusplus
}
#endif

#endif
