// The threads of the CPU back end. They start on first need, and again in a forked child.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "runtime/tuning.h"

namespace serried::cpu {

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads (0 for the default), the caller
/// among them, and on fewer if no more can start. A single task, or a call while the pool is busy,
/// runs on the caller alone. Tasks see the default floating-point environment, so that
/// flush-to-zero cannot change a result.
void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task);

/// How many threads a call may use that asks for so many, or with 0 for the default.
int thread_count(int asked);

/// Into how many tasks work must be cut, at least, for `threads` (0 for the default) to end
/// together.
std::int64_t enough_tasks(int threads);

/// The least of the cores that this thread may run on, the cgroup's quota and OMP_NUM_THREADS. The
/// last two are read once.
int allowed_threads();

/// The cores' worth of time that the process's cgroups give it, rounded up, or else the highest
/// int. `root` holds proc and sys.
int cgroup_quota(const std::filesystem::path& root);

/// Memory that a thread keeps between calls. Its users bound it by their tile and panel sizes.
class Buffer {
 public:
  std::byte* reserve(std::size_t bytes) {
    if (lines_.size() * sizeof(Line) < bytes) lines_.resize(ceil_div(bytes, sizeof(Line)));
    return reinterpret_cast<std::byte*>(lines_.data());
  }

 private:
  /// A vector that lies across two cache lines costs two loads or stores.
  struct alignas(kCacheLineBytes) Line {
    std::byte bytes[kCacheLineBytes];
  };

  std::vector<Line> lines_;
};

}  // namespace serried::cpu
