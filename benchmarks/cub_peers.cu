// The toolkit's CUB, callable through ctypes. With null scratch, each function gives the size that
// it needs.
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

extern "C" size_t max_by_key(void* scratch, size_t bytes, const float* values, float* out,
                             int64_t count, const int32_t* row_ids) {
  const auto discard = thrust::make_discard_iterator();
  cub::DeviceReduce::ReduceByKey(scratch, bytes, row_ids, discard, values, out, discard,
                                 cuda::maximum<>(), static_cast<int>(count));
  return bytes;
}

extern "C" size_t cumsum_by_key(void* scratch, size_t bytes, const float* values, float* out,
                                int64_t count, const int32_t* row_ids) {
  cub::DeviceScan::InclusiveSumByKey(scratch, bytes, row_ids, values, out, static_cast<int>(count));
  return bytes;
}

extern "C" size_t compress(void* scratch, size_t bytes, const float* values, float* out,
                           int64_t count, const bool* mask, int64_t* kept) {
  cub::DeviceSelect::Flagged(scratch, bytes, values, mask, out, kept, count);
  return bytes;
}

extern "C" size_t segmented_sort(void* scratch, size_t bytes, const float* values, float* out,
                                 const int32_t* places, int32_t* order, int64_t count, int64_t rows,
                                 const int32_t* offsets) {
  cub::DeviceSegmentedSort::StableSortPairs(scratch, bytes, values, out, places, order, count, rows,
                                            offsets, offsets + 1);
  return bytes;
}

/// A key has its row's number above the 32 bits that order its value.
extern "C" size_t sort_by_key(void* scratch, size_t bytes, const uint64_t* keys, uint64_t* out,
                              const int32_t* places, int32_t* order, int64_t count, int64_t bits) {
  cub::DeviceRadixSort::SortPairs(scratch, bytes, keys, out, places, order, static_cast<int>(count),
                                  0, static_cast<int>(bits));
  return bytes;
}

extern "C" size_t whole_sort(void* scratch, size_t bytes, const float* values, float* out,
                             const int32_t* places, int32_t* order, int64_t count) {
  cub::DeviceRadixSort::SortPairs(scratch, bytes, values, out, places, order,
                                  static_cast<int>(count));
  return bytes;
}
