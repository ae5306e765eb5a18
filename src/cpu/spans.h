// Threads over a vector of offsets, lengths or row ids.
#pragma once

#include "cpu/thread_pool.h"
#include "cpu/tuning.h"
#include "serried/context.h"

namespace serried::cpu {

/// Calls `task(first, end)` for spans of kIndicesPerTask that cover 0 to `count`.
template <class Task>
void for_each_span(int64_t count, const Context& context, Task task) {
  parallel_for(ceil_div(count, kIndicesPerTask), context.threads, [&](int64_t span) {
    task(span * kIndicesPerTask, lesser((span + 1) * kIndicesPerTask, count));
  });
}

}  // namespace serried::cpu
