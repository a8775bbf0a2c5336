gpuferry_add_test_program(test_fast creation.cpp fast.cpp progress.cpp)
target_link_libraries(test_fast PRIVATE gpuferry)
gpuferry_add_test(fast COMMAND test_fast RANKS 2 GPU)
gpuferry_add_test(fast.ranks COMMAND test_fast RANKS 4 GPU ENVIRONMENT TEST_ROUTES=fast-auto,fast-tiny)
gpuferry_add_test(fast.turns COMMAND test_fast [turns] RANKS 2)
gpuferry_add_test(fast.threads COMMAND test_fast [progress],[nodes],[threads] RANKS 2 GPU
  ENVIRONMENT TEST_THREADS=1 TEST_ROUTES=fast-zero-copy,fast-pipelined,fast-tiny LABELS threads)
