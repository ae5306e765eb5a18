// Scans, softmax and the filters through the public C++ API, on the CPU.
#include <gtest/gtest.h>

#include <random>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

constexpr Context kThreads{.device = Device::cpu(), .threads = 3};

Ints mixed_offsets() { return {0, 0, 7, 40, 2000, 300'000, 300'003}; }

TEST(Scan, CountsEachRowInPlaceFromBothEnds) {
  const Ints offsets = mixed_offsets();
  for (const bool reverse : {false, true}) {
    Floats values(offsets.back(), 1);
    const Ragged rows{view(values), view(offsets)};
    scan("sum", rows, rows, {.exclusive = true, .reverse = reverse}, kThreads);
    for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
      for (int i = offsets[row]; i < offsets[row + 1]; ++i)
        ASSERT_EQ(values[i], reverse ? offsets[row + 1] - 1 - i : i - offsets[row]);
    }
  }
}

TEST(Scan, SoftmaxOfEqualValuesIsEven) {
  const Ints offsets = mixed_offsets();
  const Floats values(offsets.back(), 1000);
  Floats shares(values.size());
  softmax(Ragged{view(values), view(offsets)}, Ragged{view(shares), view(offsets)}, {}, kThreads);
  for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
    for (int i = offsets[row]; i < offsets[row + 1]; ++i)
      ASSERT_FLOAT_EQ(shares[i], 1.0F / static_cast<float>(offsets[row + 1] - offsets[row]));
  }
}

TEST(Scan, DoesNotTakeTheNamesOfSoftmax) {
  Floats values(3);
  EXPECT_THROW(scan("softmax", view(values), view(values)), ValueError);
}

TEST(Filter, ExpandsCompressesAndTakesRows) {
  const Ints offsets{0, 2, 2, 5};
  const Floats per_row{7, 8, 9};
  Floats values(5);
  const Ragged rows{view(values), view(offsets)};
  expand(view(per_row), rows);
  EXPECT_EQ(values, (Floats{7, 7, 9, 9, 9}));

  const std::vector<std::uint8_t> flags{1, 0, 0, 1, 1};
  Floats kept(compress_result(rows).values.shape[0]);
  Ints kept_offsets(4);
  compress(rows, Ragged{Tensor::contiguous(flags.data(), DType::boolean, {5}), view(offsets)},
           {view(kept), view(kept_offsets)});
  EXPECT_EQ(kept_offsets, (Ints{0, 1, 1, 3}));
  EXPECT_EQ(Floats(kept.begin(), kept.begin() + 3), (Floats{7, 9, 9}));

  const Ints picks{2, 0, 2};
  Floats taken(take_rows_result(rows, view(picks)).values.shape[0]);
  take_rows(rows, view(picks), {view(taken), view(kept_offsets)});
  EXPECT_EQ(taken, (Floats{9, 9, 9, 7, 7, 9, 9, 9}));
  EXPECT_EQ(kept_offsets, (Ints{0, 3, 5, 8}));
}

// For the address sanitizer, which sees what guard bytes cannot. Threads would write the same
// unspecified results.
TEST(Scan, BadOffsetsStayInsideTheBuffers) {
  constexpr Context kOneThread{.device = Device::cpu(), .threads = 1};
  std::mt19937 random(0);
  const Floats values(150'000, 1);
  const std::vector<std::uint8_t> flags(values.size(), 1);
  for (int round = 0; round < 20; ++round) {
    Ints offsets(2 + round * 10);
    for (int& offset : offsets) offset = static_cast<int>(random() % 160'000) - 5000;
    Floats out(values.size() + 1, -1);
    Ints out_offsets(offsets.size());
    const Ragged rows{view(values), view(offsets)};
    const Ragged written{view(out, {std::ssize(values)}), view(out_offsets)};
    scan("max", rows, written, {.reverse = round % 2 == 0}, kOneThread);
    log_softmax(rows, written, {}, kOneThread);
    compress(rows,
             Ragged{Tensor::contiguous(flags.data(), DType::boolean, {std::ssize(flags)}),
                    view(offsets)},
             written, kOneThread);
    EXPECT_EQ(out.back(), -1);
  }
}

}  // namespace
}  // namespace serried
