// The CUDA driver, opened on first use so that the same binary runs without one.
#pragma once

#include <cuda.h>

#include <string>

#include "runtime/shared_library.h"

namespace serried::cuda {

struct Driver {
  void* library;

  SERRIED_SYMBOL(cuCtxPopCurrent);
  SERRIED_SYMBOL(cuCtxPushCurrent);
  SERRIED_SYMBOL(cuDeviceGet);
  SERRIED_SYMBOL(cuDeviceGetAttribute);
  SERRIED_SYMBOL(cuDeviceGetCount);
  SERRIED_SYMBOL(cuDeviceGetName);
  SERRIED_SYMBOL(cuDevicePrimaryCtxRetain);
  SERRIED_SYMBOL(cuDriverGetVersion);
  SERRIED_SYMBOL(cuEventCreate);
  SERRIED_SYMBOL(cuEventDestroy);
  SERRIED_SYMBOL(cuEventQuery);
  SERRIED_SYMBOL(cuEventRecord);
  SERRIED_SYMBOL(cuGetErrorString);
  SERRIED_SYMBOL(cuGraphRetainUserObject);
  SERRIED_SYMBOL(cuInit);
  SERRIED_SYMBOL(cuFuncGetAttribute);
  SERRIED_SYMBOL(cuFuncSetAttribute);
  SERRIED_SYMBOL(cuLaunchKernelEx);
  SERRIED_SYMBOL(cuMemAlloc);
  SERRIED_SYMBOL(cuMemAllocFromPoolAsync);
  SERRIED_SYMBOL(cuMemFreeAsync);
  SERRIED_SYMBOL(cuMemHostAlloc);
  SERRIED_SYMBOL(cuMemPoolCreate);
  SERRIED_SYMBOL(cuMemPoolSetAttribute);
  SERRIED_SYMBOL(cuMemcpyDtoHAsync);
  SERRIED_SYMBOL(cuMemcpyHtoDAsync);
  SERRIED_SYMBOL(cuMemsetD8Async);
  SERRIED_SYMBOL(cuModuleGetFunction);
  SERRIED_SYMBOL(cuModuleLoadData);
  SERRIED_SYMBOL(cuStreamCreate);
  SERRIED_SYMBOL(cuStreamGetCaptureInfo_v3);
  SERRIED_SYMBOL(cuStreamSynchronize);

  SERRIED_SYMBOL(cuThreadExchangeStreamCaptureMode);
  SERRIED_SYMBOL(cuUserObjectCreate);
};

/// Starts the driver. Throws RuntimeError with the reason if there is none.
const Driver& driver();

/// Gives the version as CUDA numbers it: 13000 for 13.0.
int driver_version();

/// Throws MemoryError or RuntimeError unless `result` is success.
void check(CUresult result, const char* doing);

/// While this lives, the thread may allocate, load code and query events although a graph is being
/// captured.
class RelaxedCapture {
 public:
  RelaxedCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { driver_.cuThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  const Driver& driver_ = driver();
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

inline CUdeviceptr address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
inline void* pointer(CUdeviceptr address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace serried::cuda
