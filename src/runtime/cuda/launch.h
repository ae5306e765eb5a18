// Loaded kernels, and how they are launched.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <initializer_list>
#include <map>
#include <string>

#include "runtime/cuda/compiler.h"
#include "runtime/cuda/gpu.h"
#include "runtime/sources.h"
#include "runtime/tuning.h"

namespace serried::cuda {

using jit::element_name;
using jit::type_name;

struct Kernel {
  CUfunction function = nullptr;
  mutable std::atomic<std::size_t> reserved_bytes = 0;  ///< Of dynamic shared memory.
};

using Kernels = std::deque<Kernel>;

/// The kernels of a program, compiled and loaded on first use. `key` stands for the program, and is
/// cheaper to make.
const Kernels& load_kernels(const Stream& stream, std::string key,
                            const std::function<Program()>& make_program);

/// As load_kernels(), for several programs, each compiled on a thread of its own if one can start.
class SideBySideLoader {
 public:
  explicit SideBySideLoader(const Stream& stream) : stream_(stream) {}

  /// The kernels may be used once finish() has returned.
  const Kernels& add(std::string key, const std::function<Program()>& make_program);
  void finish();

 private:
  const Stream& stream_;
  std::map<std::string, std::future<Binary>> compiling_;
};

struct BlockShape {
  int threads = kBlockThreads;
  std::size_t dynamic_shared_bytes = 0;
};

/// `arguments` point to the kernel's arguments. The kernel must call await_previous_kernel().
void launch(const Stream& stream, const Kernel& kernel, std::int64_t blocks,
            std::initializer_list<const void*> arguments, BlockShape shape = {});

/// Kernels launched by this process so far.
std::int64_t launch_count();

}  // namespace serried::cuda
