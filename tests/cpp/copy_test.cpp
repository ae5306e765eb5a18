// Cast, join and split through the public C++ API, on the CPU. Each vector is a heap block of its
// exact size, so that the sanitizers see any access past it.
#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <vector>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

constexpr Context kThreads{.device = Device::cpu(), .threads = 3};

TEST(Copy, CastsEachLayout) {
  const Floats values{0.5, 1.5, -2.75, 3e10};
  Ints out(4, 9);
  cast(view(values), view(out));
  EXPECT_EQ(out, (Ints{0, 2, -3, 2147483647}));
  cast(Batch(std::array{view(values)}), Batch(std::array{view(out)}), {Rounding::truncate, 2.0});
  EXPECT_EQ(out, (Ints{1, 3, -5, 2147483647}));

  const Ints offsets{1, 2, 3};
  const Floats scales{2, 4};
  const Ragged rows{view(values), view(offsets)};
  cast(rows, Ragged{view(out), rows.offsets}, {.scale = view(scales), .fill_outside = true});
  EXPECT_EQ(out, (Ints{0, 3, -11, 0}));
  EXPECT_THROW(cast(rows, view(out)), TypeError);
}

TEST(Copy, JoinsAndSplitsColumnsOfRandomWidths) {
  std::mt19937 random(1);
  for (const std::int64_t rows : {1, 31, 1000}) {
    std::vector<std::int64_t> widths(20);
    std::ranges::generate(widths, [&] { return random() % 150; });
    const std::int64_t columns = std::reduce(widths.begin(), widths.end());
    Floats whole(rows * columns);
    std::iota(whole.begin(), whole.end(), 0.0F);

    std::vector<Floats> parts;
    std::vector<Tensor> views;
    views.reserve(widths.size());
    for (const std::int64_t width : widths)
      views.push_back(view(parts.emplace_back(rows * width), {rows, width}));
    const Batch batch(views);
    split(view(whole, {rows, columns}), widths, -1, batch, kThreads);
    std::int64_t first = 0;
    for (std::size_t part = 0; part < parts.size(); first += widths[part++]) {
      for (std::int64_t i = 0; i < std::ssize(parts[part]); ++i)
        ASSERT_EQ(parts[part][i], i / widths[part] * columns + first + i % widths[part]);
    }

    Floats joined(whole.size());
    concat(batch, 1, view(joined, concat_shape(batch, 1)), kThreads);
    EXPECT_EQ(joined, whole);
  }
}

TEST(Copy, StacksAndSkipsParts) {
  const Floats first{1, 2};
  Ints second{3, 4};
  const Batch batch(std::array{view(first), view(second)});
  Floats stacked(4);
  const Tensor matrix = view(stacked, stack_shape(batch, -1));
  stack(batch, -1, matrix);
  EXPECT_EQ(stacked, (Floats{1, 3, 2, 4}));
  unstack(matrix, 0, Parts(std::array<std::optional<Tensor>, 2>{std::nullopt, view(second)}));
  EXPECT_EQ(second, (Ints{2, 4}));
  EXPECT_THROW(split(matrix, 3, 0, batch), ValueError);
}

TEST(Copy, ChangesLayouts) {
  const Floats values{1, 2, 3};
  const Ints offsets{0, 2, 3};
  const Ragged rows{view(values), view(offsets)};
  Floats data(4);
  Ints lengths(2);
  const Padded padded{view(data, {2, 2}), view(lengths)};
  to_padded(rows, padded, {.fill = -1.0});
  EXPECT_EQ(data, (Floats{1, 2, 3, -1}));

  Floats packed(4);
  Ints new_offsets(3);
  to_ragged(padded, {view(packed), view(new_offsets)});
  EXPECT_EQ(packed, (Floats{1, 2, 3, 0}));
  EXPECT_EQ(new_offsets, offsets);

  Floats joined(6);
  const Ragged out{view(joined), view(new_offsets)};
  concat(std::array{rows, rows}, 1, out);
  EXPECT_EQ(joined, (Floats{1, 2, 1, 2, 3, 3}));
  to_ragged(Batch(std::array{view(values), view(values)}), out);
  EXPECT_EQ(joined, (Floats{1, 2, 3, 1, 2, 3}));
  EXPECT_EQ(new_offsets, (Ints{0, 3, 6}));
}

TEST(Copy, BadOffsetsStayInTheirBuffers) {
  std::mt19937 random(2);
  const Context one_thread{.device = Device::cpu(), .threads = 1};  // bad rows may overlap
  const Floats values(300'000, 1);
  for (int round = 0; round < 10; ++round) {
    Ints offsets(101);
    std::ranges::generate(offsets, [&] { return static_cast<int>(random() % 400'000) - 50'000; });
    const Ragged rows{view(values), view(offsets)};
    Floats out(2 * values.size());
    Ints written(offsets.size());
    concat(std::array{rows, rows}, 1, {view(out), view(written)}, one_thread);
    Ints lengths(100);
    to_padded(rows, {view(out, {100, 6000}), view(lengths)}, {.fill = 1.0, .check = false},
              one_thread);
    EXPECT_EQ(out, Floats(out.size(), 1));
  }
}

}  // namespace
}  // namespace serried
