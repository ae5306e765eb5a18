#include "base/overlap.h"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>

namespace serried {
namespace {

std::array<int, 1000> memory;

Tensor view(int first, const Dims& shape, const Dims& strides) {
  return {&memory.at(first), DType::int32, {}, shape, strides};
}

std::multiset<std::int64_t> elements(const Tensor& matrix) {
  std::multiset<std::int64_t> found;
  for (int i = 0; i < matrix.shape[0]; ++i) {
    for (int j = 0; j < matrix.shape[1]; ++j) {
      found.insert(static_cast<int*>(matrix.data) - memory.data() + i * matrix.strides[0] +
                   j * matrix.strides[1]);
    }
  }
  return found;
}

TEST(Overlap, NeverMissesSharedElements) {
  std::mt19937 random(3);
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const auto any_view = [&] {
    return view(between(490, 510), {between(0, 4), between(1, 4)},
                {between(-12, 12), between(-3, 3)});
  };
  for (int trial = 0; trial < 50'000; ++trial) {
    const Tensor a = any_view();
    const Tensor b = any_view();
    const auto in_a = elements(a);
    const auto in_b = elements(b);
    const auto shared = [&](std::int64_t element) { return in_b.contains(element); };
    const auto repeated = [&](std::int64_t element) { return in_a.count(element) > 1; };
    ASSERT_TRUE(overlap(a, b) || std::ranges::none_of(in_a, shared));
    ASSERT_TRUE(overlaps_itself(a) || std::ranges::none_of(in_a, repeated));
  }
}

TEST(Overlap, SlicesOfOneArrayAreDisjoint) {
  EXPECT_FALSE(overlap(view(0, {8, 3}, {10, 1}), view(3, {8, 7}, {10, 1})));
  EXPECT_FALSE(overlap(view(0, {50}, {2}), view(99, {25}, {-4})));
  EXPECT_FALSE(overlaps_itself(view(0, {3, 8}, {1, 10})));
}

}  // namespace
}  // namespace serried
