#include "runtime/cpu/allowed_threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <string>

namespace serried::cpu {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

int as_limit(std::int64_t threads) {
  return threads > 0 && threads < kUnlimited ? static_cast<int>(threads) : kUnlimited;
}

/// Where there is no quota, version 1 says -1 and version 2 "max".
int quota_in(const std::filesystem::path& group, bool is_version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (is_version_2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? as_limit((quota - 1) / period + 1) : kUnlimited;
}

/// It may be a list, with a number for each level of nesting.
int openmp_threads() {
  const char* text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe)
  return text != nullptr ? as_limit(std::strtoll(text, nullptr, 10)) : kUnlimited;
}

}  // namespace

int cgroup_quota(const std::filesystem::path& root) {
  int least = kUnlimited;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, path);) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Each ancestor's quota holds too, and a container may see its own group as the topmost.
    std::filesystem::path group = root / "sys/fs/cgroup" / (is_version_2 ? "" : "cpu");
    least = std::min(least, quota_in(group, is_version_2));
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path())
      least = std::min(least, quota_in(group /= part, is_version_2));
  }
  return least;
}

int allowed_threads() {
  static std::atomic<int> limit = 0;  // with no lock, which a forked child might find taken
  if (limit == 0) limit = std::min(cgroup_quota("/"), openmp_threads());
  cpu_set_t cores;
  return std::min<int>(limit,
                       sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1);
}

}  // namespace serried::cpu
