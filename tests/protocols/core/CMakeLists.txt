gpuferry_add_test_program(test_core inbox.cpp protocols.cpp tickets.cpp)
target_link_libraries(test_core PRIVATE gpuferry_core)
target_compile_definitions(test_core PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_sources(test_core PRIVATE settings_page.cpp)

gpuferry_add_test(core COMMAND test_core RANKS 1 ENVIRONMENT GPUFERRY_MODULE_PATH=$<TARGET_FILE_DIR:gpuferry_emulated>)
