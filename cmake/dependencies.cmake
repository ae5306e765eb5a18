find_package(Threads REQUIRED)

find_package(hwy 1.0.3 CONFIG QUIET)
if(NOT hwy_FOUND)
  message(STATUS "Highway is not installed (libhwy-dev on Debian): fetching it")
  include(FetchContent)
  FetchContent_Declare(highway
    URL https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
    URL_HASH SHA256=e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c)
  set(HWY_ENABLE_CONTRIB ON CACHE BOOL "")
  set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "")
  set(HWY_ENABLE_TESTS OFF CACHE BOOL "")
  set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
  if(SKBUILD)
    set(HWY_ENABLE_INSTALL OFF CACHE BOOL "")
  endif()
  FetchContent_MakeAvailable(highway)
  if(NOT TARGET hwy::hwy)
    add_library(hwy::hwy ALIAS hwy)
    add_library(hwy::hwy_contrib ALIAS hwy_contrib)
  endif()
endif()

# Only headers are needed: the driver and NVRTC are opened at run time. NVIDIA's wheels have them
# too, and are found when their site-packages is on CMAKE_PREFIX_PATH.
set(cuda_places
  PATHS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda ${CMAKE_PREFIX_PATH}
  PATH_SUFFIXES include nvidia/cu13/include)
find_path(CUDA_INCLUDE_DIR cuda.h ${cuda_places} REQUIRED)
find_path(NVRTC_INCLUDE_DIR nvrtc.h ${cuda_places} REQUIRED)
