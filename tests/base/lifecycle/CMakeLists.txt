gpuferry_add_test_program(test_lifecycle main.cpp start_and_end.cpp late_calls.cpp errors.cpp)
target_link_libraries(test_lifecycle PRIVATE gpuferry)

add_library(gpuferry_test_foreign_module MODULE foreign_module.cpp)
gpuferry_target_defaults(gpuferry_test_foreign_module)
target_include_directories(gpuferry_test_foreign_module PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
set_target_properties(gpuferry_test_foreign_module PROPERTIES
  OUTPUT_NAME gpuferry_emulated LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/foreign)
add_dependencies(test_lifecycle gpuferry_test_foreign_module)

foreach(scenario outside_mpi no_footprint reset_device sender_ends_first receiver_ends_last peer_finalizes_first
    sender_resets_first unfinished late_calls late_calls_to_running_peer first_call_is_late)
  gpuferry_add_test(lifecycle.${scenario} COMMAND test_lifecycle ${scenario} RANKS 2 GPU)
endforeach()
gpuferry_add_test(lifecycle.report COMMAND test_lifecycle report RANKS 1 ENVIRONMENT GPUFERRY_REPORT=on GPUFERRY_BAKEND=x)
gpuferry_add_test(lifecycle.bad_setting COMMAND test_lifecycle bad_setting RANKS 1 ENVIRONMENT GPUFERRY_BACKEND=fastest)
gpuferry_add_test(lifecycle.errors_without_comm COMMAND test_lifecycle errors_without_comm RANKS 1)
if(MPI_C_VERSION VERSION_GREATER_EQUAL 4)
  gpuferry_add_test(lifecycle.session COMMAND test_lifecycle session RANKS 2 GPU)
endif()
gpuferry_add_test(lifecycle.no_device COMMAND test_lifecycle no_device RANKS 1)
gpuferry_add_test(lifecycle.foreign_module COMMAND test_lifecycle foreign_module RANKS 1
  ENVIRONMENT GPUFERRY_MODULE_PATH=${CMAKE_CURRENT_BINARY_DIR}/foreign)

# These jobs end abnormally, so their output decides.
gpuferry_add_test(lifecycle.fatal_by_default COMMAND test_lifecycle fatal_by_default RANKS 1)
set_tests_properties(lifecycle.fatal_by_default.np1 PROPERTIES
  PASS_REGULAR_EXPRESSION "gpuferry_send.*-3" FAIL_REGULAR_EXPRESSION "FAILED")
gpuferry_add_test(lifecycle.no_finalize COMMAND test_lifecycle no_finalize RANKS 1 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
set_tests_properties(lifecycle.no_finalize.np1 PROPERTIES
  PASS_REGULAR_EXPRESSION "exited cleanly" FAIL_REGULAR_EXPRESSION "FAILED|Segmentation|Aborted|terminate called")
gpuferry_add_test(lifecycle.killed_rank COMMAND test_lifecycle killed_rank RANKS 2 TIMEOUT 60)
set_tests_properties(lifecycle.killed_rank.np2 PROPERTIES
  PASS_REGULAR_EXPRESSION "killing rank 1" FAIL_REGULAR_EXPRESSION "FAILED")

gpuferry_add_test_program(test_lifecycle_streams streams.cpp)
target_link_libraries(test_lifecycle_streams PRIVATE gpuferry)
foreach(scenario finalize_first graphs_never_destroyed)
  gpuferry_add_test(lifecycle.streams.${scenario} COMMAND test_lifecycle_streams ${scenario} RANKS 2 GPU TIMEOUT 60)
endforeach()
foreach(scenario peer_is_killed peer_exits waiter_exits waiter_aborts)
  gpuferry_add_test(lifecycle.streams.${scenario} COMMAND test_lifecycle_streams ${scenario} RANKS 2 TIMEOUT 60
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
  set_tests_properties(lifecycle.streams.${scenario}.np2 PROPERTIES
    PASS_REGULAR_EXPRESSION "the waits have ended|aborting" FAIL_REGULAR_EXPRESSION "FAILED")
endforeach()
