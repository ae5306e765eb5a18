// CUB's top-k, callable through ctypes. It needs the headers of the cuda-cccl package, as the
// toolkit's are older. With null scratch, each function gives the size that it needs, and 0 if it
// has no kernel for the case. CUB is quickest with sizes that it is compiled for, and when ties may
// fall as they like.
#include <cstdint>
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>

namespace {

namespace execution = cuda::execution;

struct Request {
  void* scratch;
  size_t bytes;
  int64_t rows;
  float* top;
  int32_t* indices;
  cudaStream_t stream;
};

template <class Element>
struct Strided {
  Element* first;
  int64_t step;
  __host__ __device__ Element* operator()(int64_t row) const { return first + row * step; }
};

struct AtOffset {
  const float* first;
  const int64_t* offsets;
  __host__ __device__ const float* operator()(int64_t row) const { return first + offsets[row]; }
};

template <class Start>
auto starts(Start start) {
  return cuda::make_transform_iterator(cuda::make_counting_iterator(int64_t{0}), start);
}

template <int kK, class Start, class Lengths>
size_t batched(Request request, Start start, Lengths lengths) {
  const cuda::std::execution::env options{
      execution::require(execution::determinism::not_guaranteed, execution::tie_break::unspecified,
                         execution::output_ordering::sorted),
      cuda::stream_ref{request.stream}};
  const cudaError_t error = cub::DeviceBatchedTopK::MaxPairs(
      request.scratch, request.bytes, starts(start), starts(Strided<float>{request.top, kK}),
      cuda::make_constant_iterator(cuda::make_counting_iterator(0)),
      starts(Strided<int32_t>{request.indices, kK}), lengths, cuda::args::constant<kK>{},
      cuda::args::immediate{request.rows}, options);
  return error == cudaSuccess ? request.bytes : 0;
}

template <int kLength, int kK>
size_t dense(Request request, const float* values, int64_t length, int64_t k) {
  if (length != kLength || k != kK) return 0;
  return batched<kK>(request, Strided<const float>{values, kLength},
                     cuda::args::constant<kLength>{});
}

template <int kLongest>
size_t ragged(Request request, AtOffset start, const int32_t* lengths) {
  return batched<16>(request, start,
                     cuda::args::deferred_sequence{lengths, cuda::args::bounds<0, kLongest>()});
}

}  // namespace

/// In order, except from a row that is too long for the batched kernels.
extern "C" size_t dense_top_k(void* scratch, size_t bytes, cudaStream_t stream, float* top,
                              int32_t* indices, int64_t rows, const float* values, int64_t length,
                              int64_t k) {
  if (rows == 1 && length > 1 << 21) {
    const cuda::std::execution::env options{
        execution::require(execution::determinism::not_guaranteed,
                           execution::output_ordering::unsorted),
        cuda::stream_ref{stream}};
    const cudaError_t error =
        cub::DeviceTopK::MaxPairs(scratch, bytes, values, top, cuda::make_counting_iterator(0),
                                  indices, static_cast<int>(length), static_cast<int>(k), options);
    return error == cudaSuccess ? bytes : 0;
  }
  const Request request{scratch, bytes, rows, top, indices, stream};
  return dense<131072, 50>(request, values, length, k) +
         dense<65536, 2048>(request, values, length, k) +
         dense<4096, 32>(request, values, length, k) + dense<256, 8>(request, values, length, k) +
         dense<17, 8>(request, values, length, k) + dense<24, 8>(request, values, length, k) +
         dense<33, 8>(request, values, length, k) + dense<40, 8>(request, values, length, k);
}

/// Row i's results start at 16 * i.
extern "C" size_t ragged_top_16(void* scratch, size_t bytes, cudaStream_t stream, float* top,
                                int32_t* indices, int64_t rows, const float* values,
                                const int64_t* offsets, const int32_t* lengths, int64_t longest) {
  const Request request{scratch, bytes, rows, top, indices, stream};
  if (longest <= 16) return ragged<16>(request, {values, offsets}, lengths);
  if (longest <= 256) return ragged<256>(request, {values, offsets}, lengths);
  return longest <= 8192 ? ragged<8192>(request, {values, offsets}, lengths) : 0;
}
