// RAFT's top-k, callable through ctypes, on the default stream and with pooled scratch.
#include <cstdint>
#include <exception>
#include <raft/core/resource/cuda_stream.hpp>
#include <raft/core/resource/device_memory_resource.hpp>
#include <raft/matrix/detail/select_k.cuh>

/// `algorithm` numbers a SelectAlgo. Gives 0, or 1 if that does not take the case.
extern "C" int64_t top_k(const float* values, int64_t rows, int64_t length, int64_t k, float* top,
                         uint32_t* indices, int64_t algorithm) {
  static const raft::resources& resources = []() -> raft::resources& {
    auto& made = *new raft::resources;
    raft::resource::set_cuda_stream(made, cuda::stream_ref{cudaStreamLegacy});
    raft::resource::set_workspace_to_pool_resource(made, size_t{4} << 30);
    return made;
  }();
  try {
    raft::matrix::detail::select_k<float, uint32_t>(
        resources, values, nullptr, rows, length, static_cast<int>(k), top, indices, false, true,
        static_cast<raft::matrix::SelectAlgo>(algorithm));
  } catch (const std::exception&) {
    return 1;
  }
  return 0;
}
