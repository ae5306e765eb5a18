// CUB's batched top-k, callable through ctypes. It needs the headers of the cuda-cccl package, as
// the toolkit's are older. With null scratch, it gives the size that it needs.
#include <cstdint>
#include <cub/device/device_batched_topk.cuh>
#include <cuda/iterator>

/// The 50 largest of one row of 131,072, in order. CUB is quickest with sizes that it is compiled
/// for.
extern "C" size_t sorted_top_50(void* scratch, size_t bytes, const float* row, float* values,
                                int32_t* indices, cudaStream_t stream) {
  namespace execution = cuda::execution;
  const cuda::std::execution::env options{
      execution::require(execution::determinism::not_guaranteed, execution::tie_break::unspecified,
                         execution::output_ordering::sorted),
      cuda::stream_ref{stream}};
  const cudaError_t error = cub::DeviceBatchedTopK::MaxPairs(
      scratch, bytes, cuda::make_constant_iterator(row), cuda::make_constant_iterator(values),
      cuda::make_constant_iterator(cuda::make_counting_iterator(0)),
      cuda::make_constant_iterator(indices), cuda::args::constant<131072>{},
      cuda::args::constant<50>{}, cuda::args::constant<1>{}, options);
  return error == cudaSuccess ? bytes : 0;
}
