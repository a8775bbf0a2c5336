// The compiled kernels.
#pragma once

// Lets a kernel index its argument in place. AMD's compiler does so unasked.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700 || defined(GPUFERRY_HIP)
#define GPUFERRY_IN_PLACE
#else
#define GPUFERRY_IN_PLACE __grid_constant__
#endif

namespace gpuferry::gpu {

// What the runtime knows the kernel at an index below kAllKernels by.
const void* kernel_symbol(int kernel);
const void* combining_symbol();
const void* gate_symbol();
const void* exchange_symbol();
const void* short_reduction_symbol();

}  // namespace gpuferry::gpu
