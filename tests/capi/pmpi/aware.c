/* Asks for GPU support as programs do, behind the macros. Built against gpuferry::pmpi, it prints "right". */
#include <mpi.h>
#include <stdio.h>

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

int main(void) {
  int vendors = 0;
  MPI_Init(NULL, NULL);
#if defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  vendors += MPIX_Query_cuda_support();
#endif
#if defined(MPIX_ROCM_AWARE_SUPPORT) && MPIX_ROCM_AWARE_SUPPORT
  vendors += MPIX_Query_rocm_support();
#endif
  MPI_Finalize();
  puts(vendors == 2 ? "right" : "the program would stage by itself");
  return 0;
}
