// Top-k, sort, quantiles, take and put through the public C++ API, on the CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

TEST(Select, AgreesWithAStableSort) {
  std::mt19937 random(1);
  const Ints offsets{0, 0, 7, 40, 1000, 300'000};
  Floats values(offsets.back());
  std::ranges::generate(values, [&] { return static_cast<float>(random() % 5000); });
  const Ragged rows{view(values), view(offsets)};
  for (const std::int64_t k : {5, 700, 200'000}) {
    const TopKSpec spec = topk_result(rows, k);
    Floats best(spec.shape[0]);
    Ints places(spec.shape[0]);
    Ints new_offsets(offsets.size());
    topk(rows, k, Ragged{view(best), view(new_offsets)}, Ragged{view(places), view(new_offsets)},
         {}, {.device = Device::cpu(), .threads = 3});
    for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
      Ints expected(offsets[row + 1] - offsets[row]);
      std::iota(expected.begin(), expected.end(), 0);
      std::ranges::sort(expected, {},
                        [&](int i) { return std::pair(-values[offsets[row] + i], i); });
      expected.resize(std::min<std::size_t>(expected.size(), k));
      ASSERT_EQ(Ints(places.begin() + new_offsets[row], places.begin() + new_offsets[row + 1]),
                expected);
      if (!expected.empty()) {
        EXPECT_EQ(best[new_offsets[row]], values[offsets[row] + expected[0]]);
      }
    }
  }
}

TEST(Select, SortsMasksTakesAndPuts) {
  const Floats values{3, 1, 2, 4, 6, 5};
  const Tensor matrix = view(values, {2, 3});
  Floats out(6);
  topk(matrix, WholeRow{}, view(out, {2, 3}), std::nullopt, {.largest = false});
  EXPECT_EQ(out, (Floats{1, 2, 3, 4, 5, 6}));
  topk_mask(matrix, std::int64_t{1}, view(out, {2, 3}));
  EXPECT_EQ(out, (Floats{1, 0, 0, 0, 1, 0}));

  const Ints indices{2, 0};
  Floats taken(2);
  take(matrix, view(indices), view(taken, take_shape(matrix, view(indices))));
  EXPECT_EQ(taken, (Floats{2, 4}));
  put(view(taken), view(indices), view(out, {2, 3}), {.fill = 9.0});
  EXPECT_EQ(out, (Floats{9, 9, 2, 4, 9, 9}));
  Ints flat(2);
  flat_indices(view(indices), matrix, view(flat));
  EXPECT_EQ(flat, (Ints{2, 3}));
  EXPECT_THROW(topk_result(matrix, std::int64_t{4}), ValueError);
}

TEST(Select, FindsQuantiles) {
  const Floats values{3, 1, 2, 8, 4, 6, 5};
  const Ints offsets{0, 3, 7};
  const Ragged rows{view(values), view(offsets)};
  const Floats fractions{0.25, 1};
  Floats out(2);
  median(rows, view(out, median_result(rows).shape));
  EXPECT_EQ(out, (Floats{2, 5.5}));
  quantile(rows, PerRow{view(fractions)}, view(out));
  EXPECT_EQ(out, (Floats{1.5, 8}));
  out.resize(4);
  quantile(rows, view(fractions), view(out, quantile_result(rows, view(fractions)).shape),
           {.method = "lower"});
  EXPECT_EQ(out, (Floats{1, 4, 3, 8}));
  EXPECT_THROW(quantile_result(rows, 1.5), ValueError);
}

TEST(Select, FixedScratchRefusesMoreThanItHas) {
  std::array<std::byte, 64> memory{};
  FixedScratch scratch(memory.data(), memory.size());
  void* first = scratch.allocate(20);
  EXPECT_EQ(scratch.allocate(32), &memory[32]);
  EXPECT_THROW(scratch.allocate(1), MemoryError);
  scratch.release(first);
  EXPECT_EQ(scratch.allocate(64), memory.data());
}

}  // namespace
}  // namespace serried
