// The public C++ API, on the CPU.
#include <gtest/gtest.h>

#include <random>
#include <thread>
#include <vector>

#include "serried/serried.h"

namespace serried {
namespace {

template <class Vector>
Tensor view(Vector& vector, DType dtype) {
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

TEST(Api, EveryLayoutReduces) {
  const std::vector<double> values{1, 5, 3, 4, 2, 6};
  const Tensor matrix = Tensor::contiguous(values.data(), DType::float64, {2, 3});
  const auto maxima = [](const Input& x, const ReduceOptions& options = {}) {
    std::vector<double> out(reduce_result("max", x, options).shape[0]);
    reduce("max", x, view(out, DType::float64), options);
    return out;
  };
  const std::vector<int> lengths{3, 2};
  const Padded padded{matrix, view(lengths, DType::int32)};
  validate(padded);
  const Batch batch(std::vector{matrix, Tensor{matrix.data, DType::float64, {}, {2}, {2}}});
  EXPECT_EQ(maxima(matrix, {.axes = Dims{0}}), (std::vector<double>{4, 5, 6}));
  EXPECT_EQ(maxima(padded), (std::vector<double>{5, 4}));
  EXPECT_EQ(maxima(batch), (std::vector<double>{6, 3}));
  EXPECT_EQ(batch[1].strides, Dims{2});
}

TEST(Api, StatsOverRowsFromLengths) {
  const std::vector<float> values{1, 3, 8};
  const std::vector<int> lengths{2, 0, 1};
  std::vector<int> offsets(4);
  offsets_from_lengths(view(lengths, DType::int32), view(offsets, DType::int32));
  const Ragged rows{view(values, DType::float32), view(offsets, DType::int32)};
  std::vector<float> variances(3);
  std::vector<std::int64_t> places(3);
  const std::vector<std::string_view> names{"var", "argmax"};
  stats(names, rows, std::vector{view(variances, DType::float32), view(places, DType::int64)},
        {.empty = -1.0});
  EXPECT_EQ(variances, (std::vector<float>{1, -1, 0}));
  EXPECT_EQ(places, (std::vector<std::int64_t>{1, -1, 0}));

  std::vector<int> ids(3);
  row_ids(rows, view(ids, DType::int32));
  EXPECT_EQ(ids, (std::vector{0, 0, 2}));
  std::vector<int> again(4);
  offsets_from_row_ids(view(ids, DType::int32), view(again, DType::int32));
  EXPECT_EQ(again, offsets);
}

// Under AddressSanitizer, this also shows that no read leaves the buffers. It takes one thread:
// bad offsets can give a row to two tiles, whose writes of its unspecified result would race.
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
             Tensor::contiguous(&out[1], DType::int64, {count, features}), {},
             {.device = Device::cpu(), .threads = 1});
      EXPECT_EQ(out.front(), -1);
      EXPECT_EQ(out.back(), -1);
    }
  }
}

}  // namespace
}  // namespace serried
