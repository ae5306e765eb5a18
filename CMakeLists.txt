cmake_minimum_required(VERSION 3.24)
project(serried VERSION 0.1.0 LANGUAGES CXX)

option(SERRIED_PYTHON "Build the Python extension" OFF)
option(SERRIED_TESTS "Build the C++ tests and examples" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# The files that are compiled at run time travel inside the library.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h src/*.h src/*.cuh)
add_custom_command(
  OUTPUT embedded_sources.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=embedded_sources.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${headers} cmake/embed.cmake
  VERBATIM)

# What code inside the project needs, beyond the public headers.
add_library(serried_internal INTERFACE)
target_include_directories(serried_internal INTERFACE src)
target_include_directories(serried_internal SYSTEM INTERFACE ${CUDA_INCLUDE_DIR} ${NVRTC_INCLUDE_DIR})
# A contracted multiply-add would change bits. The two other flags change none, and let loops with
# selects and square roots vectorise.
target_compile_options(serried_internal INTERFACE
  -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Otherwise g++ fills pages with notes on how its versions before 10.1 passed arguments.
  target_compile_options(serried_internal INTERFACE -Wno-psabi)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(serried STATIC ${sources} embedded_sources.cpp)
add_library(serried::serried ALIAS serried)
target_compile_features(serried PUBLIC cxx_std_20)
target_compile_definitions(serried PRIVATE SERRIED_VERSION="${PROJECT_VERSION}")
target_include_directories(serried PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(serried PRIVATE
  $<BUILD_INTERFACE:serried_internal> hwy::hwy hwy::hwy_contrib Threads::Threads ${CMAKE_DL_LIBS})

if(SERRIED_PYTHON)
  add_subdirectory(python)
endif()

if(SERRIED_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(examples/cpp)
  add_executable(serried_digests EXCLUDE_FROM_ALL tests/cpp/digests/main.cpp)
  target_link_libraries(serried_digests PRIVATE serried serried_internal)
endif()

if(NOT SKBUILD)
  include(CMakePackageConfigHelpers)
  set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/serried)
  write_basic_package_version_file(serried-config-version.cmake COMPATIBILITY AnyNewerVersion)
  install(TARGETS serried EXPORT serried-targets)
  install(DIRECTORY include/ TYPE INCLUDE)
  install(EXPORT serried-targets NAMESPACE serried:: DESTINATION ${package_folder})
  install(FILES cmake/serried-config.cmake ${PROJECT_BINARY_DIR}/serried-config-version.cmake
          DESTINATION ${package_folder})
endif()
