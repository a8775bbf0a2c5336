# The drop-in library: the only one that exports MPI's names.
gpuferry_add_component(pmpi "Makes an unmodified MPI program GPU-aware" KEEP_LINKED MPI_HEADERS
  SOURCES attached.cpp buffers.cpp collective_call.cpp collectives.cpp communicators.cpp errors.cpp files.cpp
    handlers.cpp held_types.cpp host_messages.cpp intercept.cpp local.cpp mirror.cpp one_sided.cpp operations.cpp
    partitioned.cpp plain_memory.cpp point_to_point.cpp probes.cpp queries.cpp requests.cpp startup.cpp)
target_link_libraries(gpuferry_pmpi PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)
# Every MPI call reads its few thread-local words.
target_compile_options(gpuferry_pmpi PRIVATE -ftls-model=initial-exec)
include(CheckSymbolExists)
set(CMAKE_REQUIRED_LIBRARIES MPI::MPI_C)
check_symbol_exists(MPIX_Comm_create_errhandler_x mpi.h GPUFERRY_MPI_HAS_HANDLERS_WITH_STATE)
if(GPUFERRY_MPI_HAS_HANDLERS_WITH_STATE)
  target_compile_definitions(gpuferry_pmpi PRIVATE GPUFERRY_MPI_HAS_HANDLERS_WITH_STATE)
endif()
# The map names no version: programs refer to these symbols with none, or with the MPI's own.
target_link_options(gpuferry_pmpi PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/pmpi.map)
set_target_properties(gpuferry_pmpi PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/pmpi.map)
