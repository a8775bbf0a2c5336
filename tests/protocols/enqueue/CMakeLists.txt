gpuferry_add_test_program(test_enqueue capture_mode.cpp captured_collectives.cpp collectives.cpp exchanges.cpp failures.cpp
  graphs.cpp messages.cpp order.cpp)
target_link_libraries(test_enqueue PRIVATE gpuferry)

set(routes TEST_ROUTES=auto,fast-auto,fast-peer,fast-shared,fast-zero-copy,fast-tiny)
gpuferry_add_test(enqueue COMMAND test_enqueue RANKS 1 2 3 GPU ENVIRONMENT ${routes})
gpuferry_add_test(enqueue.apart COMMAND test_enqueue [any-placement],[between-nodes] RANKS 2 GPU
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_RANKS_PER_NODE=1 TEST_ROUTES=fast-auto,fast-tiny LABELS threads)
gpuferry_add_test(enqueue.apart.aware COMMAND test_enqueue [between-nodes] RANKS 2
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_RANKS_PER_NODE=1 GPUFERRY_EMULATED_READABLE=1)
gpuferry_add_test(enqueue COMMAND test_enqueue [no-peers] NODES no-peers)
set(nodes TEST_THREADS=1 GPUFERRY_RANKS_PER_NODE=2 TEST_ROUTES=fast-auto)
gpuferry_add_test(enqueue.nodes COMMAND test_enqueue [any-placement] RANKS 3 4 GPU ENVIRONMENT ${nodes} LABELS threads)
gpuferry_add_test(enqueue.nodes.aware COMMAND test_enqueue [any-placement] RANKS 4
  ENVIRONMENT ${nodes} GPUFERRY_EMULATED_READABLE=1)

gpuferry_add_test_program(test_enqueue_stress faults.cpp model.cpp random.cpp soak.cpp)
target_link_libraries(test_enqueue_stress PRIVATE gpuferry)
gpuferry_add_test(enqueue.random COMMAND test_enqueue_stress [random] RANKS 2 4 GPU)
gpuferry_add_test(enqueue.random.turns COMMAND test_enqueue_stress [random-turns] RANKS 3)
gpuferry_add_test(enqueue.random.no_ipc COMMAND test_enqueue_stress [random-no-ipc] RANKS 3)
gpuferry_add_test(enqueue.random.threads COMMAND test_enqueue_stress [random-threads] RANKS 2 GPU
  ENVIRONMENT TEST_THREADS=1 LABELS threads)
gpuferry_add_test(enqueue.random.nodes COMMAND test_enqueue_stress [random-nodes] RANKS 3 4 GPU
  ENVIRONMENT TEST_THREADS=1 LABELS threads)
gpuferry_add_test(enqueue.random.nodes.aware COMMAND test_enqueue_stress [random-nodes] RANKS 4
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_EMULATED_READABLE=1)
gpuferry_add_test(enqueue.soak COMMAND test_enqueue_stress [soak] RANKS 2 GPU)
gpuferry_add_test(enqueue.faults.apart COMMAND test_enqueue_stress [faults-apart] RANKS 2
  ENVIRONMENT TEST_THREADS=1 GPUFERRY_RANKS_PER_NODE=1)
gpuferry_add_test(enqueue.faults.nodes COMMAND test_enqueue_stress [faults-nodes] RANKS 4 ENVIRONMENT ${nodes})
gpuferry_add_test(enqueue.faults.lost_gpu COMMAND test_enqueue_stress [lost-gpu] RANKS 4 ENVIRONMENT ${nodes})
gpuferry_add_test(enqueue.faults COMMAND test_enqueue_stress [faults] RANKS 2)
