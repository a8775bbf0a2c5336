add_custom_target(test_programs) # All that use Catch2.
add_custom_target(thread_test_programs) # Those of them that have tests with the label "threads".
add_subdirectory(harness)

# A suite lies in the folder of the code that it tests, or at the top if that has only one.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt */*/CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "/(harness|packaging)/[^/]+/CMakeLists.txt$") # Those add their own folders.
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  cmake_path(GET folder FILENAME suite)
  list(APPEND suites ${suite})
  set(folder_of_${suite} ${folder})
endforeach()
list(SORT suites)
list(REMOVE_ITEM suites harness cluster)
list(APPEND suites cluster) # It runs the others again.
foreach(suite IN LISTS GPUFERRY_SKIP_TESTS)
  if(NOT suite IN_LIST suites)
    list(JOIN suites ", " names)
    message(FATAL_ERROR "GPUFERRY_SKIP_TESTS has '${suite}'; the suites are ${names}")
  endif()
  message(STATUS "The suite ${suite} is left out")
endforeach()
foreach(suite IN LISTS suites)
  if(NOT suite IN_LIST GPUFERRY_SKIP_TESTS)
    add_subdirectory(${folder_of_${suite}})
  endif()
endforeach()
