# A project of its own, which uses an installed serried.
cmake_minimum_required(VERSION 3.24)
project(row_sums LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(serried REQUIRED)
endif()

add_executable(row_sums row_sums.cpp)
target_link_libraries(row_sums PRIVATE serried::serried)

# serried needs no CUDA toolkit. This program takes its GPU memory and its stream from one.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND)
  add_executable(row_sums_gpu row_sums_gpu.cpp)
  target_link_libraries(row_sums_gpu PRIVATE serried::serried CUDA::cudart_static)
endif()
