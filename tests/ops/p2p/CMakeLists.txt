gpuferry_add_test_program(test_p2p
  calls.cpp datatypes.cpp errors.cpp memory.cpp requests.cpp settings.cpp streams.cpp threads.cpp wire.cpp)
target_link_libraries(test_p2p PRIVATE gpuferry)

gpuferry_add_test(p2p COMMAND test_p2p RANKS 2 GPU)
gpuferry_add_test(p2p.ranks COMMAND test_p2p [ranks] RANKS 1 3 4 GPU ENVIRONMENT TEST_ROUTES=auto,fast-auto,fast-tiny)
gpuferry_add_test(p2p.aware COMMAND test_p2p RANKS 2
  ENVIRONMENT GPUFERRY_EMULATED_READABLE=1 TEST_ROUTES=auto,packed,direct,fast-whole)
gpuferry_add_test(p2p.pipelined COMMAND test_p2p RANKS 2 GPU ENVIRONMENT TEST_THREADS=1 TEST_ROUTES=fast-pipelined)
gpuferry_add_test(p2p.threads COMMAND test_p2p [threads] RANKS 2 GPU
  ENVIRONMENT TEST_THREADS=1 TEST_ROUTES=auto,fast-auto,fast-tiny LABELS threads)
