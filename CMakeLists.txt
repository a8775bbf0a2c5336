cmake_minimum_required(VERSION 3.25)

file(READ include/gpuferry/constants.h constants)
string(REGEX MATCH "VERSION_MAJOR ([0-9]+).*VERSION_MINOR ([0-9]+).*VERSION_PATCH ([0-9]+)" _ "${constants}")
project(gpuferry
  VERSION ${CMAKE_MATCH_1}.${CMAKE_MATCH_2}.${CMAKE_MATCH_3}
  DESCRIPTION "Moves GPU and host buffers through any MPI"
  LANGUAGES C CXX)

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/packaging/cmake)
include(GNUInstallDirs)
include(GpuferryOptions)
include(GpuferryTargets)
include(GpuferryCuda)
include(GpuferryHip)

if(GPUFERRY_MODULES_ONLY)
  if(NOT GPUFERRY_HAS_CUDA AND NOT GPUFERRY_HAS_HIP)
    message(FATAL_ERROR "GPUFERRY_MODULES_ONLY has nothing to build:\n${GPUFERRY_BUILD_INFO}")
  endif()
  add_subdirectory(src/modules/gpu)
  include(GpuferryPack)
  gpuferry_print_summary()
  return()
endif()

include(GpuferryDependencies)
include(GpuferryInstall)

if(GPUFERRY_BUILD_TESTS)
  enable_testing()
endif()

add_subdirectory(src)
add_subdirectory(capi)
add_subdirectory(capi/pmpi)
add_subdirectory(src/cli)

if(GPUFERRY_HAS_FORTRAN)
  add_subdirectory(capi/fortran)
endif()

if((PROJECT_IS_TOP_LEVEL AND NOT SKBUILD) OR GPUFERRY_BUILD_TESTS)
  add_subdirectory(examples)
endif()

if(GPUFERRY_WITH_PYTHON)
  add_subdirectory(python)
endif()

if(GPUFERRY_BUILD_BENCH)
  add_subdirectory(bench)
endif()

if(GPUFERRY_BUILD_TESTS)
  add_subdirectory(tests)
endif()

include(GpuferryPack)
gpuferry_print_summary()
