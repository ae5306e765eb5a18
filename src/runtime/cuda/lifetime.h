// Memory that must outlive the call which queued work on it.
#pragma once

#include <cstddef>
#include <memory>

#include "runtime/cuda/gpu.h"

namespace serried::cuda {

// Dropping the last reference to a block puts it on a free list and makes no CUDA call: freeing
// would wait for the GPU, and a graph's destructor may not call CUDA at all.

std::shared_ptr<void> pinned_block(std::size_t bytes);
std::shared_ptr<void> device_block(const Stream& stream, std::size_t bytes);

/// Gives the bytes of all blocks so far, free or not.
std::size_t block_bytes();

/// Lets go of what keep_until_done() no longer needs to hold.
void release_finished();

/// Holds `resource` until the work now on the stream is done or, during a capture, as long as the
/// graph lives.
void keep_until_done(const Stream& stream, std::shared_ptr<const void> resource);

}  // namespace serried::cuda
