gpuferry_add_test_program(test_collectives scenario.cpp matrix.cpp cases.cpp limits.cpp routing.cpp
  arrays.cpp halves.cpp persistent.cpp shields.cpp)
target_link_libraries(test_collectives PRIVATE gpuferry gpuferry_core)

gpuferry_add_test(collectives COMMAND test_collectives RANKS 2 3 GPU)
gpuferry_add_test(collectives.auto COMMAND test_collectives RANKS 1 4 GPU ENVIRONMENT TEST_ROUTES=auto,fast-auto)
gpuferry_add_test(collectives.aware COMMAND test_collectives RANKS 2
  ENVIRONMENT GPUFERRY_EMULATED_READABLE=1 TEST_ROUTES=auto,packed,direct,fast-whole)
gpuferry_add_drop_in_test(collectives.drop_in COMMAND test_collectives [drop-in] RANKS 3 GPU)
gpuferry_add_drop_in_test(collectives.drop_in.plain_rank COMMAND test_collectives [drop-in] RANKS 2 PLAIN_RANKS 1 GPU)
gpuferry_add_drop_in_test(collectives.drop_in.nodes COMMAND test_collectives [drop-in] RANKS 4
  ENVIRONMENT GPUFERRY_DROP_IN=everywhere GPUFERRY_RANKS_PER_NODE=2)
gpuferry_add_test(collectives.nodes.moves COMMAND test_collectives [nodes] RANKS 4
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_EMULATED_READABLE=1)

gpuferry_add_test_program(test_reductions reduction.cpp reduction_arithmetic.cpp reduction_ways.cpp two_levels.cpp
  left_to_mpi.cpp)
target_link_libraries(test_reductions PRIVATE gpuferry)

gpuferry_add_test(collectives.reductions COMMAND test_reductions RANKS 1 2 3 4 GPU)
gpuferry_add_test(collectives.reductions COMMAND test_reductions [many] RANKS 5 8 GPU)
gpuferry_add_test(collectives.nodes COMMAND test_reductions [nodes] RANKS 4 6 GPU ENVIRONMENT TEST_THREADS=1)
gpuferry_add_test(collectives.nodes.aware COMMAND test_reductions [nodes] RANKS 4
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_EMULATED_READABLE=1)
gpuferry_add_test(collectives.nodes COMMAND test_reductions [two-hosts] NODES two-hosts)
gpuferry_add_test(collectives.votes COMMAND test_reductions [votes] RANKS 2 4 ENVIRONMENT GPUFERRY_EMULATED_READABLE=1)
gpuferry_add_test(collectives.reductions.turns COMMAND test_reductions [turns] RANKS 2)
