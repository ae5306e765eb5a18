// What serried finds on this machine.
#include "runtime/cpu/host_compiler.h"
#include "runtime/cpu/vector_units.h"
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/gpu.h"
#include "runtime/disk_cache.h"
#include "serried/context.h"

namespace serried {

const char* version() { return SERRIED_VERSION; }

std::string describe_system() {
  std::string text = message("serried ", version(), "\ncpu: ", get_num_threads(),
                             " threads, vector unit ", cpu::vector_units().front(), '\n');
  try {
    text += message("compiler: ", cpu::describe_host_compiler(), '\n');
  } catch (const RuntimeError& error) {
    text += message("compiler: unavailable, ", error.what(), '\n');
  }
  try {
    const int driver = cuda::driver_version();
    text += message("cuda: driver ", driver / 1000, '.', driver % 1000 / 10, '\n',
                    cuda::describe_gpus());
  } catch (const RuntimeError& error) {
    text += message("cuda: unavailable, ", error.what(), '\n');
  }
  try {
    text += message("nvrtc: ", cuda::describe_nvrtc(), '\n');
  } catch (const RuntimeError& error) {
    text += message("nvrtc: unavailable, ", error.what(), '\n');
  }
  const std::string problem = jit::prepare_cache_folder();
  return text + message("cache: ", jit::cache_folder().string(),
                        problem.empty() ? "" : " is unused, ", problem, '\n');
}

}  // namespace serried
