// Which jobs move wide elements. The Python tests check what they move.
#include "ops/take/places.h"

#include <gtest/gtest.h>

#include <array>

namespace serried {
namespace {

/// Of a take from a matrix of floats that starts `skipped` of them past an aligned address.
int element_bytes(int64_t width, int skipped) {
  alignas(16) static std::array<float, 64> memory;
  const auto rows = [&](int first) {
    return dense_rows(Tensor::contiguous(&memory[first], DType::float32, {3, width}), 0, 1);
  };
  PlaceJob job = ops::places_of(rows(0), PlaceJob::Kind::take).job;
  job.far = rows(skipped).source;
  job.indices.features = 1;
  widen_elements(job);
  return job.bytes;
}

TEST(Places, VectorsMoveInTheWidestUnitThatIsAligned) {
  EXPECT_EQ(element_bytes(8, 0), 16);
  EXPECT_EQ(element_bytes(8, 2), 8);
  EXPECT_EQ(element_bytes(6, 0), 8);
  EXPECT_EQ(element_bytes(8, 1), 4);
  EXPECT_EQ(element_bytes(3, 0), 4);
}

}  // namespace
}  // namespace serried
