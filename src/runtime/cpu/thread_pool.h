// The threads of the CPU back end. They start on first need, and again in a forked child.
#pragma once

#include <cstdint>
#include <functional>

namespace serried::cpu {

/// Runs `task(0)` to `task(count - 1)` on up to `threads` threads (0 for the default), the caller
/// among them, and on fewer if no more can start. A single task, or a call while the pool is busy,
/// runs on the caller alone. Tasks see the default floating-point environment, so that
/// flush-to-zero cannot change a result.
void parallel_for(std::int64_t count, int threads, const std::function<void(std::int64_t)>& task);

}  // namespace serried::cpu
