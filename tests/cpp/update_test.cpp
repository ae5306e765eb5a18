// Custom updates through the public C++ API, on the CPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

constexpr Context kThreads{.device = Device::cpu(), .threads = 3};

TEST(Update, RunsAGroupOfJobsOverListsAndRows) {
  const Update add("x += step;", {.writes = {"x"}, .params = {{"step"}}});
  const Update total("x *= scale; sum = x;",
                     {.reads = {"scale"}, .writes = {"x"}, .reduces = {{"sum", "sum"}}});
  Floats few(3);
  Floats many(200'000);
  Floats values(100'005, 1);
  const Ints offsets{0, 5, 5, 100'005};
  const Floats scales{2, 3, 4};
  Floats sums(3, -1);
  const std::vector<Tensor> list{view(few), view(many)};

  const Job first = add.bind({{"x", Batch(list)}, {"step", std::vector<Scalar>{1.0, 2.0}}});
  const Job second = total.bind({{"x", Ragged{view(values), view(offsets)}},
                                 {"scale", PerRow{view(scales)}},
                                 {"sum", PerRow{view(sums)}}});
  const Group group({first, second});
  group.run(kThreads);
  EXPECT_EQ(sums, (Floats{10, 0, 400'000}));
  group.set({{"step", 10.0}});
  first.run(kThreads);
  EXPECT_EQ(few, Floats(3, 11));
  EXPECT_EQ(many, Floats(200'000, 12));
  EXPECT_THROW(Group({first, first}), ValueError);
}

TEST(Update, AddsChosenRowsAtomicallyFromSeveralThreads) {
  const Update spread(
      "atomic_add(counts, pos(0), x); total = x;",
      {.reads = {"x"}, .mutable_arrays = {"counts"}, .reduces = {{"total", "sum"}}});
  const Floats values(300'005, 1);
  const Ints offsets{0, 5, 100'005, 300'005};
  const Ints rows{2, -1, 0};
  Floats counts(3);
  Floats totals(3, -1);
  spread.run({{"x", Only{Ragged{view(values), view(offsets)}, view(rows)}},
              {"counts", view(counts)},
              {"total", PerRow{view(totals)}}},
             kThreads);
  EXPECT_EQ(counts, (Floats{5, 0, 200'000}));
  EXPECT_EQ(totals, (Floats{200'000, 0, 5}));
}

TEST(Update, RoundsAtRandomAsACastDoes) {
  const Floats x(50'000, 1 + 0x1p-9F);
  std::vector<std::uint16_t> cast_bits(x.size());
  std::vector<std::uint16_t> stored_bits(x.size());
  const auto halves = [](std::vector<std::uint16_t>& bits) {
    return Tensor::contiguous(bits.data(), DType::bfloat16, {std::ssize(bits)});
  };
  const Scalar seed = std::int64_t{1};
  cast(view(x), halves(cast_bits),
       {.rounding = Rounding::stochastic, .seed = seed, .counter = seed}, kThreads);
  Update("y = x;", {.reads = {"x"}, .writes = {"y"}}, Rounding::stochastic)
      .run({{"x", view(x)}, {"y", halves(stored_bits)}, {"seed", seed}, {"counter", seed}},
           kThreads);
  EXPECT_EQ(cast_bits, stored_bits);
  EXPECT_NEAR(static_cast<double>(std::ranges::count(cast_bits, 0x3F81)), 12'500, 450);
}

TEST(Update, TransposesIntoASlotAndReducesTheBatch) {
  constexpr int kRows = 70;
  constexpr int kColumns = 1100;
  Ints x(kRows * kColumns);
  std::iota(x.begin(), x.end(), 0);
  Ints ring(2 * x.size());
  Ints now{-1};
  Ints most(kColumns);
  Tensor turned = view(ring, {2, kRows, kColumns});
  turned.strides = {kRows * kColumns, 1, kRows};
  const Tensor matrix = view(x, {kRows, kColumns});
  Update("y = x;", {.reads = {"x"}, .writes = {"y"}})
      .run({{"x", matrix}, {"y", Slot{turned, view(now), 0}}}, kThreads);
  Update("most = x;", {.reads = {"x"}, .reduces = {{"most", "max"}}})
      .run({{"x", matrix}, {"most", view(most)}}, kThreads);
  for (int i = 0; i < kRows * kColumns; ++i) {
    ASSERT_EQ(ring[i], 0);
    ASSERT_EQ(ring[x.size() + i % kColumns * kRows + i / kColumns], i);
  }
  EXPECT_EQ(most, Ints(x.end() - kColumns, x.end()));
}

TEST(Update, PointsIntoWrongCode) {
  Floats x(1);
  try {
    Update("x = 1;\n  x = nothing;", {.writes = {"x"}}).run({{"x", view(x)}});
    FAIL();
  } catch (const CompileError& error) {
    EXPECT_EQ(std::pair(error.line, error.column), std::pair(2, 7));
  }
  EXPECT_EQ(x[0], 0);
}

}  // namespace
}  // namespace serried
