// CUB's reductions, callable through ctypes. With null scratch, each gives the size that it needs.
#include <thrust/iterator/discard_iterator.h>

#include <cstdint>
#include <cub/cub.cuh>

extern "C" size_t whole_sum(void* scratch, size_t bytes, const float* values, float* out,
                            int64_t count) {
  cub::DeviceReduce::Sum(scratch, bytes, values, out, count);
  return bytes;
}

extern "C" size_t segmented_sum(void* scratch, size_t bytes, const float* values, float* out,
                                int64_t rows, const int64_t* offsets) {
  cub::DeviceSegmentedReduce::Sum(scratch, bytes, values, out, rows, offsets, offsets + 1);
  return bytes;
}

extern "C" size_t sum_by_key(void* scratch, size_t bytes, const float* values, float* out,
                             int64_t count, const int32_t* row_ids) {
  const auto discard = thrust::make_discard_iterator();
  cub::DeviceReduce::ReduceByKey(scratch, bytes, row_ids, discard, values, out, discard,
                                 cuda::std::plus<>(), static_cast<int>(count));
  return bytes;
}
