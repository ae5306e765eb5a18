#include "runtime/cuda/gpu.h"

#include <array>
#include <atomic>
#include <map>
#include <mutex>

namespace serried::cuda {
namespace {

constexpr int kSmallArchitecture = 86;

std::atomic<bool> acting_small = false;

int gpu_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

CUdevice device_at(int index) {
  if (index < 0 || index >= gpu_count()) {
    fail<ValueError>("there is no ", Device::cuda(index), " among ", gpu_count(), " GPUs");
  }
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "opening a GPU");
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "reading a GPU's properties");
  return value;
}

int architecture_of(CUdevice device) {
  return 10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

Gpu open_gpu(int index, bool acts_small) {
  const RelaxedCapture relaxed;
  const CUdevice device = device_at(index);
  Gpu gpu{index,
          architecture_of(device),
          attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0,
          acts_small,
          nullptr,
          nullptr};
  if (gpu.architecture < kOldestArchitecture) {
    fail<RuntimeError>(Device::cuda(index), " is sm_", gpu.architecture, ", but serried needs sm_",
                       kOldestArchitecture, " or later");
  }
  if (acts_small) {
    gpu.architecture = std::min(gpu.architecture, kSmallArchitecture);
    gpu.multiprocessors = 1;
    gpu.has_pools = false;
  }
  check(driver().cuDevicePrimaryCtxRetain(&gpu.context, device), "opening a GPU");
  check(driver().cuCtxPushCurrent(gpu.context), "opening a GPU");
  const CUresult created = driver().cuStreamCreate(&gpu.side_stream, CU_STREAM_NON_BLOCKING);
  driver().cuCtxPopCurrent(&gpu.context);
  check(created, "creating a stream");
  return gpu;
}

const Gpu& gpu_at(int index) {
  static std::mutex mutex;
  static std::map<std::pair<int, bool>, Gpu> opened;
  const std::pair<int, bool> key(index, acting_small);
  const std::scoped_lock lock(mutex);
  auto found = opened.find(key);
  if (found == opened.end()) found = opened.emplace(key, open_gpu(index, key.second)).first;
  return found->second;
}

}  // namespace

void act_as_small_gpu(bool on) { acting_small = on; }

std::string describe_gpus() {
  std::string lines;
  for (int index = 0; index < gpu_count(); ++index) {
    const CUdevice device = device_at(index);
    std::array<char, 256> name{};
    check(driver().cuDeviceGetName(name.data(), name.size(), device), "reading a GPU's name");
    const int architecture = architecture_of(device);
    lines += message(Device::cuda(index), ": ", name.data(), ", sm_", architecture,
                     architecture < kOldestArchitecture ? " (too old)\n" : "\n");
  }
  return lines;
}

Stream::Stream(const Context& context)
    : gpu_(gpu_at(context.device.index)),
      handle_(static_cast<CUstream>(context.stream)),
      allocator_(context.scratch) {
  check(driver().cuCtxPushCurrent(gpu_.context), "selecting a GPU");
}

Stream::~Stream() {
  CUcontext popped = nullptr;
  driver().cuCtxPopCurrent(&popped);
}

CUgraph Stream::capturing_graph() const {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  check(driver().cuStreamGetCaptureInfo_v3(handle_, &status, nullptr, &graph, nullptr, nullptr,
                                           nullptr),
        "asking about graph capture");
  return status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? graph : nullptr;
}

}  // namespace serried::cuda
