gpuferry_add_test_program(test_copy copy.cpp overlap.cpp views.cpp)
target_link_libraries(test_copy PRIVATE gpuferry)
gpuferry_add_test(copy COMMAND test_copy RANKS 1 GPU)
