// The GPUs, and a call's hold on one of them.
#pragma once

#include <string>

#include "runtime/cuda/driver.h"
#include "serried/context.h"

namespace serried::cuda {

constexpr int kOldestArchitecture = 80;
constexpr std::size_t kLeastSharedBytes = std::size_t{99} << 10;  // that any GPU gives a block

struct Gpu {
  int index;
  int architecture;  ///< 90 for sm_90.
  int multiprocessors;
  bool has_pools;  ///< Virtual GPUs may have no memory pools.
  bool acts_small;
  CUcontext context;     ///< The primary context, which the frameworks use too.
  CUstream side_stream;  ///< For uploads that must stay out of a graph.
};

/// For tests. From now on calls take the paths of an sm_86 with one multiprocessor and no memory
/// pools, on which no later block has started, and they keep to its shared memory.
void act_as_small_gpu(bool on);

/// Gives a line of text for each GPU, without creating a context.
std::string describe_gpus();

/// Makes the context's GPU current on this thread while it lives.
class Stream {
 public:
  explicit Stream(const Context& context);
  ~Stream();
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  [[nodiscard]] const Gpu& gpu() const { return gpu_; }
  [[nodiscard]] CUstream handle() const { return handle_; }
  [[nodiscard]] ScratchAllocator* allocator() const { return allocator_; }

  /// The graph that this stream is being captured into, or null.
  [[nodiscard]] CUgraph capturing_graph() const;

 private:
  const Gpu& gpu_;
  CUstream handle_;
  ScratchAllocator* allocator_;
};

}  // namespace serried::cuda
