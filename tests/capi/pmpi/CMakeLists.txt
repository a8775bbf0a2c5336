add_library(test_plain_object OBJECT plain.c mirrored.c handlers.cpp)
target_compile_definitions(test_plain_object PRIVATE _POSIX_C_SOURCE=200809L)
gpuferry_target_defaults(test_plain_object)
target_link_libraries(test_plain_object PUBLIC gpuferry)
add_executable(test_plain)
target_link_libraries(test_plain PRIVATE test_plain_object)
add_executable(test_plain_linked)
target_link_libraries(test_plain_linked PRIVATE gpuferry::pmpi test_plain_object)
add_executable(test_aware aware.c)
target_link_libraries(test_aware PRIVATE MPI::MPI_C gpuferry::pmpi)
add_library(gpuferry_test_standard_abi MODULE standard_abi.c)

add_executable(test_transcript transcript/communicators.cpp transcript/completions.cpp transcript/errors.cpp
  transcript/main.cpp transcript/objects.cpp transcript/progress.cpp transcript/statuses.cpp)
gpuferry_test_defaults(test_transcript)
target_link_libraries(test_transcript PRIVATE gpuferry_test_models)
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(MPI_Session_init mpi.h GPUFERRY_MPI_HAS_SESSIONS)

set(parts C)

if(GPUFERRY_HAS_FORTRAN AND GPUFERRY_MPI_MODULE STREQUAL mpi_f08)
  list(APPEND parts Fortran)
  foreach(binding mpif mpi mpi_f08)
    add_executable(test_plain_${binding} plain.F90)
    target_compile_definitions(test_plain_${binding} PRIVATE BINDING_${binding})
    target_link_libraries(test_plain_${binding} PRIVATE MPI::MPI_Fortran gpuferry)
  endforeach()
endif()

if(GPUFERRY_WITH_PYTHON)
  list(APPEND parts Python)
endif()

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
foreach(part IN LISTS parts)
  gpuferry_add_test(pmpi.${part}
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_drop_in.py ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE} ${part}
    ENVIRONMENT TEST_IDLE_LIBRARY=$<TARGET_FILE:gpuferry_test_idle>
      TEST_STANDARD_ABI_LIBRARY=$<TARGET_FILE:gpuferry_test_standard_abi>
      "TEST_MPI_INCLUDES=$<JOIN:$<TARGET_PROPERTY:MPI::MPI_C,INTERFACE_INCLUDE_DIRECTORIES>,:>"
      "TEST_MPI_LIBRARIES=$<JOIN:$<TARGET_PROPERTY:MPI::MPI_C,INTERFACE_LINK_LIBRARIES>,:>" TEST_CC=${CMAKE_C_COMPILER}
      TEST_MPI_FAMILY=${GPUFERRY_MPI_FAMILY})
  gpuferry_tests_use_python(pmpi.${part})
endforeach()

foreach(part Transcripts Neighbours)
  gpuferry_add_test(pmpi.${part}
    COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_jobs.py ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE} ${part}
    ENVIRONMENT TEST_IDLE_LIBRARY=$<TARGET_FILE:gpuferry_test_idle> PYTHONDONTWRITEBYTECODE=1
      TEST_MPI_HAS_SESSIONS=${GPUFERRY_MPI_HAS_SESSIONS})
endforeach()

gpuferry_add_test(pmpi.linked COMMAND test_plain_linked device RANKS 2 GPU TIMEOUT 60)
gpuferry_add_test(pmpi.managed COMMAND test_plain_linked managed RANKS 2 GPU TIMEOUT 60)

gpuferry_add_test_program(test_drop_in_ways ways.cpp)
target_link_libraries(test_drop_in_ways PRIVATE gpuferry)
gpuferry_add_drop_in_test(pmpi.ways COMMAND test_drop_in_ways RANKS 3 GPU)
gpuferry_add_drop_in_test(pmpi.ways.plain_rank COMMAND test_drop_in_ways RANKS 2 PLAIN_RANKS 1)
foreach(mode everywhere ordinary)
  gpuferry_add_drop_in_test(pmpi.ways.${mode} COMMAND test_drop_in_ways RANKS 3 ENVIRONMENT GPUFERRY_DROP_IN=${mode})
endforeach()

add_library(gpuferry_test_forgetful_mpi SHARED forgetful_mpi.cpp)
gpuferry_target_defaults(gpuferry_test_forgetful_mpi)
target_link_libraries(gpuferry_test_forgetful_mpi PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
gpuferry_add_test_program(test_drop_in_corners corners.cpp)
target_link_libraries(test_drop_in_corners PRIVATE gpuferry_test_forgetful_mpi gpuferry)
gpuferry_add_drop_in_test(pmpi.corners COMMAND test_drop_in_corners RANKS 2 GPU)
gpuferry_add_drop_in_test(pmpi.corners.threads COMMAND test_drop_in_corners [threads] RANKS 2 ENVIRONMENT TEST_THREADS=1)
