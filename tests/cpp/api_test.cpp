// The public C++ API, on the CPU.
#include <gtest/gtest.h>

#include <random>
#include <thread>
#include <vector>

#include "serried/serried.h"

namespace serried {
namespace {

template <class T>
Tensor view(const std::vector<T>& vector, DType dtype) {
  return Tensor::contiguous(vector.data(), dtype, {std::ssize(vector)});
}

TEST(Api, SumsRowsFromSeveralThreads) {
  const std::vector<float> values(300'000, 1);
  const std::vector<int> offsets{0, 1, 1, 6, 300'000, 300'000};
  const Ragged rows{view(values, DType::float32), view(offsets, DType::int32)};
  validate(rows);
  EXPECT_EQ(reduce_result("sum", rows).shape, Dims{5});
  const auto work = [&] {
    for (int call = 0; call < 20; ++call) {
      std::vector<float> sums(5, -1);
      reduce("sum", rows, view(sums, DType::float32), {}, {.device = Device::cpu(), .threads = 3});
      EXPECT_EQ(sums, (std::vector<float>{1, 0, 5, 299'994, 0}));
    }
  };
  const std::jthread first(work);
  const std::jthread second(work);
}

TEST(Api, ErrorsHaveATypeAndNameTheOperator) {
  const std::vector<float> values(4);
  const std::vector<int> offsets{0, 5};
  const Ragged rows{view(values, DType::float32), view(offsets, DType::int32)};
  EXPECT_THROW(validate(rows), ValueError);
  EXPECT_THROW(reduce_result("median", rows), ValueError);
  std::vector<double> out(1);
  try {
    reduce("max", rows, view(out, DType::float64));
    ADD_FAILURE();
  } catch (const TypeError& error) {
    EXPECT_STREQ(error.what(), "max: out has dtype float64, but the result has float32");
  }
}

// Under AddressSanitizer, this also shows that no read leaves the buffers.
TEST(Api, UncheckedOffsetsWriteOnlyToOut) {
  std::mt19937 random(4);
  for (const std::int64_t features : {1, 3, 20}) {
    const std::vector<std::int16_t> values(100'000 * features, 1);
    for (int trial = 0; trial < 10; ++trial) {
      std::vector<int> offsets(2 + random() % 3000);
      for (int& offset : offsets) offset = static_cast<int>(random() % 120'000) - 10'000;
      const std::int64_t count = std::ssize(offsets) - 1;
      std::vector<std::int64_t> out(count * features + 2, -1);
      reduce("sum",
             Ragged{Tensor::contiguous(values.data(), DType::int16, {100'000, features}),
                    view(offsets, DType::int32)},
             Tensor::contiguous(&out[1], DType::int64, {count, features}));
      EXPECT_EQ(out.front(), -1);
      EXPECT_EQ(out.back(), -1);
    }
  }
}

}  // namespace
}  // namespace serried
