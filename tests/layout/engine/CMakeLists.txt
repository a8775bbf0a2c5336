set(gpu ${PROJECT_SOURCE_DIR}/src/modules/gpu)
gpuferry_add_test_program(test_engine
  copies.cpp module.cpp scenario.cpp simulator.cpp ${gpu}/lowering.cpp ${gpu}/plan.cpp)
target_link_libraries(test_engine PRIVATE gpuferry_core)
gpuferry_optimize(scenario.cpp simulator.cpp)
foreach(vendor cuda hip)
  if(TARGET gpuferry_${vendor})
    add_dependencies(test_engine gpuferry_${vendor})
  endif()
endforeach()

gpuferry_add_test(engine.cpu COMMAND test_engine [cpu] RANKS 1)
gpuferry_add_test(engine.launch COMMAND test_engine [launch] RANKS 1 GPU)
# It resets the device, after which Open MPI's smcuda crashes in MPI_Finalize.
gpuferry_add_test(engine.module COMMAND test_engine [module] RANKS 2 GPU ENVIRONMENT OMPI_MCA_btl=^smcuda,ofi,openib,uct)
