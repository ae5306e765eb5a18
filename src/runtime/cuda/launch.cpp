#include "runtime/cuda/launch.h"

#include <atomic>
#include <mutex>
#include <unordered_map>

namespace serried::cuda {
namespace {

struct Module {
  std::mutex loading;  // of this module alone, so that others compile at the same time
  Kernels kernels;
};

std::atomic<std::int64_t> launches = 0;

Kernels load_binary(const Binary& binary) {
  const RelaxedCapture relaxed;
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, binary.image.data()), "loading a kernel");
  Kernels kernels;
  for (const std::string& symbol : binary.symbols) {
    check(driver().cuModuleGetFunction(&kernels.emplace_back(), module, symbol.c_str()),
          "loading a kernel");
  }
  return kernels;
}

Module& find_module(const Stream& stream, std::string key) {
  static std::mutex mutex;
  static auto& modules = *new std::unordered_map<std::string, Module>;
  key.push_back(static_cast<char>(stream.gpu().index));
  key.push_back(static_cast<char>(stream.gpu().acts_small));
  const std::scoped_lock lookup(mutex);
  return modules[key];
}

Target target_of(const Gpu& gpu) {
  return gpu.acts_small ? Target{gpu.architecture, true} : best_target(gpu.architecture);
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

bool is_loaded(Module& module) {
  const std::scoped_lock loading(module.loading);
  return !module.kernels.empty();
}

template <class MakeBinary>
const Kernels& load_once(Module& module, MakeBinary make_binary) {
  const std::scoped_lock loading(module.loading);
  if (module.kernels.empty()) module.kernels = load_binary(make_binary());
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
  Module& module = find_module(stream_, key);
  if (!is_loaded(module) && !compiling_.contains(key)) {
    compiling_[std::move(key)] = std::async(std::launch::async | std::launch::deferred, compile,
                                            make_program(), target_of(stream_.gpu()));
  }
  return module.kernels;
}

void SideBySideLoader::finish() {
  for (auto& entry : compiling_)
    load_once(find_module(stream_, entry.first), [&] { return entry.second.get(); });
}

void launch(const Stream& stream, CUfunction kernel, std::int64_t blocks,
            std::initializer_list<const void*> arguments, BlockShape shape) {
  if (blocks == 0) return;
  if (blocks > kHighest<int32_t>) {
    fail<ValueError>("the input is too large: it needs ", blocks, " thread blocks");
  }
  if (stream.gpu().acts_small) check_fits_small_gpu(kernel, shape.dynamic_shared_bytes);
  if (shape.dynamic_shared_bytes > 0) {
    check(driver().cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                      static_cast<int>(shape.dynamic_shared_bytes)),
          "reserving shared memory");
  }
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
  check(driver().cuLaunchKernelEx(&config, kernel, const_cast<void**>(arguments.begin()), nullptr),
        "launching a kernel");
  launches.fetch_add(1, std::memory_order_relaxed);
}

std::int64_t launch_count() { return launches; }

}  // namespace serried::cuda
