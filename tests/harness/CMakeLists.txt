find_package(Catch2 REQUIRED)
include(GpuferryTests.cmake)
include(GpuferryDropInTests.cmake)
add_subdirectory(stand_ins)

# Loaded ahead of MPI, so that a rank with nothing to do leaves its core to the others.
add_library(gpuferry_test_idle SHARED idle.cpp)
gpuferry_target_defaults(gpuferry_test_idle)
target_compile_options(gpuferry_test_idle PRIVATE -fno-sanitize=all)
target_link_options(gpuferry_test_idle PRIVATE -fno-sanitize=all)
target_link_libraries(gpuferry_test_idle PRIVATE ${CMAKE_DL_LIBS})

# Buffers and the model of datatypes. They loop over the data, so they are optimized, and not worth ASan's time.
add_library(gpuferry_test_models STATIC EXCLUDE_FROM_ALL
  buffer.cpp operand.cpp random_types.cpp runtime.cpp type_model.cpp world.cpp)
gpuferry_target_defaults(gpuferry_test_models)
target_include_directories(gpuferry_test_models PUBLIC
  ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(gpuferry_test_models PUBLIC MPI::MPI_C Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(gpuferry_test_models PRIVATE -O1 -fno-sanitize=address,undefined)
add_dependencies(gpuferry_test_models gpuferry_emulated)

# Starts a rank with its share of a node's GPUs.
add_executable(gpuferry_test_on_node on_node.cpp)
gpuferry_target_defaults(gpuferry_test_on_node)
target_link_libraries(gpuferry_test_on_node PRIVATE gpuferry_test_models gpuferry_core)
set_target_properties(gpuferry_test_on_node PROPERTIES OUTPUT_NAME on_node)

# Catch2 itself, and main.
add_library(gpuferry_test_main STATIC EXCLUDE_FROM_ALL runner.cpp main.cpp)
gpuferry_target_defaults(gpuferry_test_main)
target_link_libraries(gpuferry_test_main PUBLIC gpuferry_test_models Catch2::Catch2)
target_compile_definitions(gpuferry_test_main PUBLIC CATCH2_MAJOR=${Catch2_VERSION_MAJOR})
target_compile_options(gpuferry_test_main PRIVATE -O0 -fno-sanitize=all)
set_target_properties(gpuferry_test_main PROPERTIES UNITY_BUILD OFF) # A program may have a main of its own.

# The helpers for tests of the C interface.
add_library(gpuferry_test_harness STATIC EXCLUDE_FROM_ALL api.cpp drop_in.cpp routes.cpp soak.cpp usage.cpp)
gpuferry_test_defaults(gpuferry_test_harness)
target_link_libraries(gpuferry_test_harness PUBLIC gpuferry_test_main)
if(CMAKE_UNITY_BUILD)
  target_precompile_headers(gpuferry_test_harness PRIVATE harness.hpp <algorithm> <atomic> <chrono> <cstring>
    <filesystem> <fstream> <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <thread>)
endif()

# The tests' own calls to a GPU runtime: lib/gpuferry/libgpuferry_test_<vendor>.so.
function(gpuferry_add_test_runtime vendor runtime_library)
  set(target gpuferry_test_${vendor})
  add_library(${target} MODULE gpu_runtime.cpp gpu_runtime_${vendor}.cpp)
  gpuferry_target_defaults(${target})
  target_include_directories(${target} PRIVATE
    ${PROJECT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${target} PRIVATE ${runtime_library} ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpuferry)
  add_dependencies(gpuferry_test_models ${target})
endfunction()

if(GPUFERRY_HAS_CUDA)
  gpuferry_add_test_runtime(cuda CUDA::cudart_static)
endif()
if(GPUFERRY_HAS_HIP)
  gpuferry_add_test_runtime(hip ${GPUFERRY_HIP_LIBRARY})
  target_compile_definitions(gpuferry_test_hip PRIVATE GPUFERRY_HIP __HIP_PLATFORM_AMD__)
  target_include_directories(gpuferry_test_hip SYSTEM PRIVATE ${GPUFERRY_HIP_INCLUDE_DIR})
endif()
