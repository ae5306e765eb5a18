include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(hwy CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/serried-targets.cmake)
