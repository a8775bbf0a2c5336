if(NOT GPUFERRY_HAS_FORTRAN)
  return()
endif()

# See handles.inc.
set(handles $<$<STREQUAL:${GPUFERRY_MPI_MODULE},mpi_f08>:TEST_MPI_F08>)
add_custom_target(fortran_tests)
add_dependencies(fortran_tests gpuferry_emulated gpuferry_test_idle gpuferry_cannon)

function(gpuferry_add_fortran_program target)
  add_executable(${target} ${ARGN})
  gpuferry_target_defaults(${target})
  set_target_properties(${target} PROPERTIES Fortran_MODULE_DIRECTORY ${target})
  target_link_libraries(${target} PRIVATE fortran_checks)
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE ${handles})
  add_dependencies(fortran_tests ${target})
endfunction()

function(gpuferry_gnu_options target scope)
  target_compile_options(${target} ${scope} "$<$<COMPILE_LANG_AND_ID:Fortran,GNU>:${ARGN}>")
endfunction()

add_library(fortran_checks OBJECT checks.F90)
gpuferry_target_defaults(fortran_checks)
set_target_properties(fortran_checks PROPERTIES Fortran_MODULE_DIRECTORY checks)
target_include_directories(fortran_checks PUBLIC ${CMAKE_CURRENT_BINARY_DIR}/checks)
target_link_libraries(fortran_checks PUBLIC gpuferry::fortran)
target_compile_definitions(fortran_checks PRIVATE ${handles})
# The values are small whole numbers, so they compare exactly.
gpuferry_gnu_options(fortran_checks PUBLIC -Wno-compare-reals)
if(GPUFERRY_MPI_MODULE STREQUAL none)
  # MPI's procedures have no interfaces then, and each call with another type of buffer would be a warning.
  target_compile_options(fortran_checks PUBLIC $<$<COMPILE_LANGUAGE:Fortran>:-w>)
endif()

foreach(level O0 O3)
  gpuferry_add_fortran_program(test_fortran_sections_${level} sections.F90)
  target_compile_options(test_fortran_sections_${level} PRIVATE -${level})
  gpuferry_add_test(fortran.sections.${level} COMMAND test_fortran_sections_${level} RANKS 2 GPU)
endforeach()

gpuferry_add_fortran_program(test_fortran_p2p p2p.F90)
gpuferry_add_test(fortran.p2p COMMAND test_fortran_p2p RANKS 2 GPU)

add_library(fortran_runtime SHARED runtime.cpp)
gpuferry_target_defaults(fortran_runtime)
set_target_properties(fortran_runtime PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(fortran_runtime PRIVATE gpuferry_test_models)
gpuferry_add_fortran_program(test_fortran_enqueue enqueue.F90)
target_link_libraries(test_fortran_enqueue PRIVATE fortran_runtime)
gpuferry_add_test(fortran.enqueue COMMAND test_fortran_enqueue RANKS 3 GPU)

gpuferry_add_fortran_program(test_fortran_collectives collectives.F90)
gpuferry_add_test(fortran.collectives COMMAND test_fortran_collectives RANKS 1 4 GPU)

gpuferry_add_fortran_program(test_fortran_reductions reductions.F90)
gpuferry_add_test(fortran.reductions COMMAND test_fortran_reductions RANKS 1 3 GPU)

gpuferry_add_drop_in_test(fortran.drop_in.p2p COMMAND test_fortran_p2p RANKS 2)
gpuferry_add_drop_in_test(fortran.drop_in.collectives COMMAND test_fortran_collectives RANKS 4)
gpuferry_add_drop_in_test(fortran.drop_in.reductions COMMAND test_fortran_reductions RANKS 3)

gpuferry_add_fortran_program(test_fortran_array_cases array_cases.F90)
gpuferry_add_test(fortran.array_cases
  COMMAND test_fortran_array_cases ${PROJECT_SOURCE_DIR}/tests/arrays/cases.txt RANKS 2 GPU)

if(MPI_C_VERSION VERSION_GREATER_EQUAL 4)
  gpuferry_add_fortran_program(test_fortran_session session.F90)
  gpuferry_add_test(fortran.session COMMAND test_fortran_session RANKS 2)
endif()

gpuferry_add_fortran_program(test_fortran_pointers pointers.f90)
gpuferry_gnu_options(test_fortran_pointers PRIVATE -std=f2008)
gpuferry_add_test(fortran.pointers COMMAND test_fortran_pointers RANKS 3 GPU)

gpuferry_add_fortran_program(test_fortran_library library.F90 spy.c)
target_link_libraries(test_fortran_library PRIVATE MPI::MPI_C)
set_target_properties(test_fortran_library PROPERTIES ENABLE_EXPORTS ON)
gpuferry_add_test(fortran.library COMMAND test_fortran_library RANKS 1)

gpuferry_add_fortran_program(test_fortran_errors errors.F90)
gpuferry_add_test(fortran.errors COMMAND test_fortran_errors RANKS 2)

gpuferry_add_fortran_program(test_fortran_wrappers wrappers.F90)
gpuferry_add_test(fortran.wrappers COMMAND test_fortran_wrappers RANKS 1 GPU)
block()
  set(handles "")
  gpuferry_add_fortran_program(test_fortran_wrappers_optimized wrappers.F90)
  target_compile_options(test_fortran_wrappers_optimized PRIVATE -O3)
  gpuferry_add_test(fortran.wrappers.optimized COMMAND test_fortran_wrappers_optimized RANKS 1 GPU)
endblock()

if(CMAKE_Fortran_COMPILER_ID STREQUAL LLVMFlang)
  gpuferry_add_test(fortran.cuda_fortran COMMAND ${CMAKE_Fortran_COMPILER} -fsyntax-only
    -I$<TARGET_PROPERTY:gpuferry_fortran,Fortran_MODULE_DIRECTORY> ${CMAKE_CURRENT_SOURCE_DIR}/cuda_fortran.cuf)
endif()

if(CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND GPUFERRY_MPI_MODULE STREQUAL mpi_f08)
  gpuferry_add_fortran_program(test_fortran_directives directives.f90)
  target_compile_options(test_fortran_directives PRIVATE -fopenacc -fopenmp)
  target_link_options(test_fortran_directives PRIVATE -fopenacc -fopenmp -foffload=disable)
  gpuferry_add_test(fortran.directives COMMAND test_fortran_directives RANKS 2 GPU ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()

gpuferry_add_test(fortran.binding COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_binding.py
  ENVIRONMENT NM=${CMAKE_NM} C_LIBRARY=$<TARGET_FILE:gpuferry> FORTRAN_LIBRARY=$<TARGET_FILE:gpuferry_fortran>
    MODULE_SOURCE=${PROJECT_BINARY_DIR}/capi/fortran/gpuferry.f90 ERRORS_PROGRAM=$<TARGET_FILE:test_fortran_errors>)

if(TARGET gpuferry_jacobi)
  add_dependencies(fortran_tests gpuferry_jacobi)
  gpuferry_add_test(fortran.jacobi COMMAND gpuferry_jacobi RANKS 4)
endif()
gpuferry_add_test(fortran.cannon COMMAND gpuferry_cannon RANKS 4 GPU)
if(TARGET gpuferry-bench-fortran)
  gpuferry_add_test(fortran.bench COMMAND gpuferry-bench-fortran 2 RANKS 1)
endif()
