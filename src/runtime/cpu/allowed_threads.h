// How many threads the process's surroundings allow.
#pragma once

#include <filesystem>

namespace serried::cpu {

/// The least of the cores that this thread may run on, the cgroup's quota and OMP_NUM_THREADS. The
/// last two are read once.
int allowed_threads();

/// The cores' worth of time that the process's cgroups give it, rounded up, or else the highest
/// int. `root` holds proc and sys.
int cgroup_quota(const std::filesystem::path& root);

}  // namespace serried::cpu
