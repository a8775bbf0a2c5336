# What all of the project's targets have in common.

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME core)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
# An MPI or a GPU runtime outside the loader's path stays the one that was linked.
if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
  set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
endif()

# A target's sources, or in src/ a few folders', compile as one unit, which takes a third of the time. Give
# -DCMAKE_UNITY_BUILD=OFF for quick rebuilds.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)

find_package(Threads REQUIRED)

# Language levels, warnings and hidden symbols, none of which reach the target's users.
function(gpuferry_target_defaults target)
  set_target_properties(${target} PROPERTIES
    C_STANDARD 99 CXX_STANDARD 20 CUDA_STANDARD 20
    C_EXTENSIONS OFF CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_compile_definitions(${target} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow>"
    "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:-Wall;-Wextra>"
    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
endfunction()

# A device module, lib/gpuferry/libgpuferry_<name>.so. It sees src/layout/ and the module interface, and no MPI.
function(gpuferry_add_module name)
  add_library(gpuferry_${name} MODULE ${ARGN})
  gpuferry_target_defaults(gpuferry_${name})
  target_include_directories(gpuferry_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpuferry_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(gpuferry_${name} PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  set_target_properties(gpuferry_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gpuferry)
  # Each vendor's module is a package of its own, so that the library's depends on no GPU runtime.
  string(REPLACE emulated core component ${name})
  install(TARGETS gpuferry_${name} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/gpuferry COMPONENT ${component})
endfunction()
