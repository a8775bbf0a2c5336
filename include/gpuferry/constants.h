/* The enumerations and the stream type. Their values are part of the ABI; later releases only add to them. */
#ifndef GPUFERRY_CONSTANTS_H
#define GPUFERRY_CONSTANTS_H

#define GPUFERRY_VERSION_MAJOR 0
#define GPUFERRY_VERSION_MINOR 2
#define GPUFERRY_VERSION_PATCH 0

#define GPUFERRY_API __attribute__((visibility("default")))

/* A cudaStream_t or hipStream_t; NULL is the default stream. A transfer starts after the work already on it. */
typedef void* gpuferry_stream;
/* The buffer is ready, as it is once cudaMemcpy or cudaMemset has returned: the fast path, and MPI's own rule. */
#define GPUFERRY_STREAM_NONE ((gpuferry_stream)-1)
/* Wait for the whole device, for programs that have no stream to give. */
#define GPUFERRY_STREAM_DEVICE ((gpuferry_stream)-2)

typedef enum gpuferry_error {
  GPUFERRY_SUCCESS = 0,
  GPUFERRY_ERROR_ARGUMENT = 1,    /* a bad argument or setting; nothing was posted or written */
  GPUFERRY_ERROR_TRUNCATED = 2,   /* the message was longer than the receive */
  GPUFERRY_ERROR_IN_STATUS = 3,   /* some of several requests failed: see MPI_ERROR in their statuses */
  GPUFERRY_ERROR_NO_MEMORY = 4,   /* host, pinned or device memory ran out */
  GPUFERRY_ERROR_UNSUPPORTED = 5, /* a valid request that this MPI, device or library cannot serve */
  GPUFERRY_ERROR_DEVICE = 6,      /* the GPU runtime failed, or its module is missing or mismatched */
  GPUFERRY_ERROR_MPI = 7,         /* an MPI call failed */
  GPUFERRY_ERROR_STATE = 8,       /* MPI is not initialized, is finalized, or is of the other ABI family */
  GPUFERRY_ERROR_INTERNAL = 9     /* a fault in gpuferry itself */
} gpuferry_error;

typedef enum gpuferry_memory {
  GPUFERRY_MEMORY_HOST = 0,    /* ordinary pageable memory */
  GPUFERRY_MEMORY_DEVICE = 1,  /* cudaMalloc, hipMalloc */
  GPUFERRY_MEMORY_PINNED = 2,  /* page-locked host memory */
  GPUFERRY_MEMORY_MANAGED = 3, /* cudaMallocManaged */
  GPUFERRY_MEMORY_POOL = 4,    /* cudaMallocAsync */
  GPUFERRY_MEMORY_VMM = 5      /* cuMemCreate and cuMemMap */
} gpuferry_memory;

typedef enum gpuferry_vendor {
  GPUFERRY_VENDOR_NONE = 0,
  GPUFERRY_VENDOR_CUDA = 1,
  GPUFERRY_VENDOR_HIP = 2,
  GPUFERRY_VENDOR_EMULATED = 3
} gpuferry_vendor;

/* The classes of operation in which MPIs differ in their support for device memory. */
typedef enum gpuferry_operation {
  GPUFERRY_OPERATION_POINT_TO_POINT = 0,
  GPUFERRY_OPERATION_COLLECTIVE = 1,
  GPUFERRY_OPERATION_NONBLOCKING_COLLECTIVE = 2,
  GPUFERRY_OPERATION_REDUCTION = 3,
  GPUFERRY_OPERATION_NONBLOCKING_REDUCTION = 4,
  GPUFERRY_OPERATION_DERIVED_DATATYPE = 5,
  /* gpuferry has no calls of the classes below. They tell of plain MPI calls. */
  GPUFERRY_OPERATION_ONE_SIDED = 6,    /* windows, MPI_Put and MPI_Get */
  GPUFERRY_OPERATION_ACCUMULATE = 7,   /* the one-sided calls that compute or compare */
  GPUFERRY_OPERATION_EXTERNAL_PACK = 8 /* MPI_Pack_external and MPI_Unpack_external */
} gpuferry_operation;

/* Ordered by confidence: from GPUFERRY_VERDICT_CLAIMED up, MPI is given device pointers. */
typedef enum gpuferry_verdict {
  GPUFERRY_VERDICT_NO = 0,
  GPUFERRY_VERDICT_UNKNOWN = 1,
  GPUFERRY_VERDICT_CLAIMED = 2,
  GPUFERRY_VERDICT_VERIFIED = 3
} gpuferry_verdict;

typedef enum gpuferry_backend {
  GPUFERRY_BACKEND_HOST = 0,   /* host memory, handed to MPI as it is */
  GPUFERRY_BACKEND_DIRECT = 1, /* device memory, handed to MPI as it is */
  GPUFERRY_BACKEND_PACKED = 2, /* made contiguous in a pooled buffer on the same side of the bus */
  GPUFERRY_BACKEND_STAGED = 3  /* moved through pooled pinned host memory */
} gpuferry_backend;

#endif
