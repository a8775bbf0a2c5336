file(GLOB packer CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/layout/cpu_*.cpp)
gpuferry_add_module(emulated context.cpp exchange.cpp memory.cpp module.cpp node.cpp streams.cpp testing.cpp work.cpp
  ${packer})
# Its thread outlives dlclose.
target_link_options(gpuferry_emulated PRIVATE LINKER:-z,nodelete)
# Unoptimized, its kernels would take most of a test's time.
target_compile_options(gpuferry_emulated PRIVATE $<$<CONFIG:Debug>:-O1>)
