gpuferry_add_test_program(test_emulated emulated.cpp)
gpuferry_add_test(emulated COMMAND test_emulated RANKS 2)
gpuferry_add_test(emulated COMMAND test_emulated [nodes] NODES some-peers no-peers)
