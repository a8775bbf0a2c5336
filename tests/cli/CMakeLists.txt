add_library(stand_in_faulty_mpi SHARED faulty_mpi.c)
gpuferry_target_defaults(stand_in_faulty_mpi)
target_link_libraries(stand_in_faulty_mpi PRIVATE gpuferry)
set_target_properties(stand_in_faulty_mpi PROPERTIES
  OUTPUT_NAME faulty_mpi LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand_ins)

add_executable(test_exchange exchange.c)
gpuferry_target_defaults(test_exchange)
target_link_libraries(test_exchange PRIVATE gpuferry)

# As a Python extension does, this brings gpuferry and an MPI with it when it is loaded.
add_library(test_extension MODULE extension.c)
target_link_libraries(test_extension PRIVATE stand_in_mpi_hooking gpuferry)
target_link_options(test_extension PRIVATE LINKER:--no-as-needed)
set_target_properties(test_extension PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/stand_ins)
add_executable(test_load load.c)
target_link_libraries(test_load PRIVATE ${CMAKE_DL_LIBS})
foreach(target test_extension test_load)
  gpuferry_target_defaults(${target})
endforeach()

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter)
gpuferry_add_test(command COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/test_command.py
  ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE})
set_tests_properties(command PROPERTIES PROCESSORS 2)
gpuferry_add_test(command.selftest COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_selftest.py
  ${PROJECT_BINARY_DIR} ${MPIEXEC_EXECUTABLE} Selftest)
set_tests_properties(command.selftest PROPERTIES PROCESSORS 2)

gpuferry_add_test(command.selftest COMMAND gpuferry_command selftest RANKS 3 GPU_ONLY)

gpuferry_add_test_program(test_timings timings.cpp ${PROJECT_SOURCE_DIR}/src/cli/selftest/timings.cpp)
gpuferry_add_test(command.timings COMMAND test_timings RANKS 1)
