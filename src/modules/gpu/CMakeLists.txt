# The CUDA and HIP modules, from one source.
set(sources kernels.cu combining_kernel.cu exchange_kernel.cu gate_kernel.cu combine.cpp errors.cpp exchange.cpp
  graphs.cpp handshake.cpp lowering.cpp memory.cpp module.cpp ordering.cpp plan.cpp streams.cpp)

if(GPUFERRY_HAS_CUDA)
  gpuferry_add_module(cuda ${sources} idle_cuda.cpp platform_cuda.cpp signal_cuda.cpp)
  target_link_libraries(gpuferry_cuda PRIVATE CUDA::cudart_static)
endif()

if(GPUFERRY_HAS_HIP)
  gpuferry_add_hip_module(${sources} memory_hip.cpp platform_hip.cpp)
endif()
