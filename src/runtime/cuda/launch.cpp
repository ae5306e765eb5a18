#include "runtime/cuda/launch.h"

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace serried::cuda {
namespace {

struct Module {
  std::mutex loading;  // of this module alone, so that others compile at the same time
  Kernels kernels;
  std::atomic<bool> is_loaded = false;
};

std::atomic<std::int64_t> launches = 0;

Kernels load_binary(const Binary& binary) {
  const RelaxedCapture relaxed;
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, binary.image.data()), "loading a kernel");
  Kernels kernels;
  for (const std::string& symbol : binary.symbols) {
    check(driver().cuModuleGetFunction(&kernels.emplace_back().function, module, symbol.c_str()),
          "loading a kernel");
  }
  return kernels;
}

/// Each thread remembers the modules that it has used, and so finds them again without a lock.
Module& find_module(const Stream& stream, std::string key) {
  static std::mutex mutex;
  static auto& modules = *new std::unordered_map<std::string, Module>;
  thread_local std::unordered_map<std::string, Module*> used;
  key.push_back(static_cast<char>(stream.gpu().index));
  key.push_back(static_cast<char>(stream.gpu().acts_small));
  Module*& module = used[key];
  if (module == nullptr) {
    const std::scoped_lock lookup(mutex);
    module = &modules[key];
  }
  return *module;
}

CodeTarget target_of(const Gpu& gpu) {
  return gpu.acts_small ? CodeTarget{gpu.architecture, true} : best_target(gpu.architecture);
}

void check_fits_small_gpu(CUfunction kernel, std::size_t dynamic_bytes) {
  int static_bytes = 0;
  check(driver().cuFuncGetAttribute(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, kernel),
        "reading a kernel's size");
  if (const std::size_t bytes = static_bytes + dynamic_bytes; bytes > kLeastSharedBytes) {
    fail<RuntimeError>("a kernel needs ", bytes, " bytes of shared memory, but sm_86 has ",
                       kLeastSharedBytes);
  }
}

/// Lets the kernel have that much dynamic shared memory. Asking takes time, so it is done once.
void reserve_shared(const Kernel& kernel, std::size_t bytes) {
  if (bytes <= kernel.reserved_bytes) return;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (bytes <= kernel.reserved_bytes) return;
  check(
      driver().cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  static_cast<int>(bytes)),
      "reserving shared memory");
  kernel.reserved_bytes = bytes;
}

template <class MakeBinary>
const Kernels& load_once(Module& module, MakeBinary make_binary) {
  if (module.is_loaded) return module.kernels;
  const std::scoped_lock loading(module.loading);
  if (!module.is_loaded) module.kernels = load_binary(make_binary());
  module.is_loaded = true;
  return module.kernels;
}

}  // namespace

const Kernels& load_kernels(const Stream& stream, std::string key,
                            const std::function<Program()>& make_program) {
  return load_once(find_module(stream, std::move(key)),
                   [&] { return compile(make_program(), target_of(stream.gpu())); });
}

const Kernels& SideBySideLoader::add(std::string key,
                                     const std::function<Program()>& make_program) {
  const Module& module = find_module(stream_, key);
  if (!module.is_loaded && !compiling_.contains(key)) {
    compiling_[std::move(key)] = std::async(std::launch::async | std::launch::deferred, compile,
                                            make_program(), target_of(stream_.gpu()));
  }
  return module.kernels;
}

void SideBySideLoader::finish() {
  for (auto& entry : compiling_)
    load_once(find_module(stream_, entry.first), [&] { return entry.second.get(); });
}

void launch(const Stream& stream, const Kernel& kernel, std::int64_t blocks,
            std::initializer_list<const void*> arguments, BlockShape shape) {
  if (blocks == 0) return;
  if (blocks > kHighest<int32_t>) {
    fail<ValueError>("the input is too large: it needs ", blocks, " thread blocks");
  }
  if (stream.gpu().acts_small) check_fits_small_gpu(kernel.function, shape.dynamic_shared_bytes);
  reserve_shared(kernel, shape.dynamic_shared_bytes);
  CUlaunchAttribute early{};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config{};
  config.gridDimX = static_cast<unsigned>(blocks);
  config.blockDimX = shape.threads;
  config.gridDimY = config.gridDimZ = config.blockDimY = config.blockDimZ = 1;
  config.sharedMemBytes = static_cast<unsigned>(shape.dynamic_shared_bytes);
  config.hStream = stream.handle();
  config.attrs = &early;
  config.numAttrs = stream.gpu().architecture >= 90 ? 1 : 0;
  check(driver().cuLaunchKernelEx(&config, kernel.function, const_cast<void**>(arguments.begin()),
                                  nullptr),
        "launching a kernel");
  launches.fetch_add(1, std::memory_order_relaxed);
}

std::int64_t launch_count() { return launches; }

}  // namespace serried::cuda
