# The gpuferry command. Each subcommand registers itself: see command.hpp.
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_executable(gpuferry_command ${sources})
gpuferry_target_defaults(gpuferry_command)
set_target_properties(gpuferry_command PROPERTIES OUTPUT_NAME gpuferry)
# It works through the C interface. Of gpuferry_core it may take only what keeps no state: names, text and file formats.
target_link_libraries(gpuferry_command PRIVATE gpuferry gpuferry_core)
target_compile_definitions(gpuferry_command PRIVATE "GPUFERRY_MPIEXEC=\"${MPIEXEC_EXECUTABLE}\"")
# Unoptimized, filling and comparing buffers would take most of a probe's or a self-test's time.
target_compile_options(gpuferry_command PRIVATE $<$<CONFIG:Debug>:-O1>)
gpuferry_install_program(gpuferry_command)
