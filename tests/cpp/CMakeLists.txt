find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB tests CONFIGURE_DEPENDS *.cpp)
add_executable(serried_tests ${tests})
target_link_libraries(serried_tests PRIVATE serried serried_internal GTest::gtest_main)
gtest_discover_tests(serried_tests DISCOVERY_MODE PRE_TEST)
