#include "runtime/cuda/driver.h"

namespace serried::cuda {
namespace {

const char* describe_error(const Driver& api, CUresult result) {
  const char* text = nullptr;
  api.cuGetErrorString(result, &text);
  return text == nullptr ? "unknown error" : text;
}

Driver start_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) fail<RuntimeError>("there is no NVIDIA driver: ", dlerror());
  const Driver api{library};
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    fail<RuntimeError>("the NVIDIA driver did not start: ", describe_error(api, result));
  }
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = start_driver();
  return api;
}

int driver_version() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "reading the driver's version");
  return version;
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  if (result == CUDA_ERROR_OUT_OF_MEMORY) fail<MemoryError>("out of GPU memory while ", doing);
  fail<RuntimeError>("CUDA failed while ", doing, ": ", describe_error(driver(), result));
}

}  // namespace serried::cuda
