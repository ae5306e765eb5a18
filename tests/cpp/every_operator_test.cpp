// Every operator on the CPU, for the sanitizers: with abused indices, and from many threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <future>
#include <limits>
#include <numeric>
#include <random>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

constexpr int kValues = 70'000;
constexpr int kRows = 50;
constexpr int kCapacity = kValues / kRows;
constexpr int kGuard = -77;

/// What no operator validates.
struct Indices {
  Longs offsets = Longs(kRows + 1);
  Longs lengths = Longs(kRows);
  Longs counts = Longs(kRows);
  Longs picks = Longs(kRows);
  Longs places = Longs(kValues, -1);

  explicit Indices(std::mt19937& random) {
    const auto below = [&](int end) {
      return [&, end] { return static_cast<int>(random() % end); };
    };
    std::ranges::generate(offsets, below(kValues));
    std::ranges::sort(offsets);
    std::ranges::generate(lengths, below(kCapacity));
    std::ranges::generate(counts, below(100));
    std::ranges::generate(picks, below(kRows));
    for (int row = 0; row < kRows; ++row) {
      if (offsets[row] < offsets[row + 1]) places[offsets[row]] = 0;
    }
  }

  /// Spoils one entry of a vector, a few or most.
  void abuse(std::mt19937& random) {
    Longs& spoiled =
        *std::array{&offsets, &offsets, &lengths, &counts, &picks, &places}[random() % 6];
    const auto junk = [&, kind = random() % 3]() -> std::int64_t {
      using Limits = std::numeric_limits<std::int64_t>;
      constexpr std::array kExtremes{Limits::min(), Limits::max(), Limits::max() / 2, -1L,
                                     1L << 32};
      const int reach = kind == 0 ? kCapacity : 2 * kValues;
      return kind == 2 ? kExtremes[random() % kExtremes.size()]
                       : static_cast<int>(random() % reach) - reach / 8;
    };
    for (int left = std::array{1, 5, 100}[random() % 3]; left > 0; --left)
      spoiled[random() % spoiled.size()] = junk();
  }
};

/// The inputs have no room to spare, so that AddressSanitizer sees every stray read.
class Calls {
 public:
  Calls(const Indices& indices, int features, int threads)
      : indices_(indices),
        features_(features),
        context_{.device = Device::cpu(), .threads = threads} {
    std::iota(values_.begin(), values_.end(), 0.0F);
  }

  std::vector<Ints> outputs;  ///< Each between two guards.
  int refusals = 0;

  void run(const Update& update, const Batch& shared) {
    const Ragged ragged{view(values_, {kValues, features_}), view(indices_.offsets)};
    const Padded padded{view(values_, {kRows, kCapacity, features_}), view(indices_.lengths)};
    run_on(ragged, update);
    run_on(padded, update);

    const Ragged places{view(indices_.places), ragged.offsets};
    attempt([&] { take(ragged, places, like(ragged), {}, context_); });
    attempt([&] { put(ragged, places, like(ragged), {}, context_); });
    attempt([&] {
      flat_indices(places, ragged, Ragged{ints({kValues}), ragged.offsets}, {}, context_);
    });
    concat(std::array{ragged, ragged}, 0, new_ragged(2 * kValues, 2 * kRows), context_);
    concat(std::array{ragged, ragged}, 1, new_ragged(2 * kValues, kRows), context_);
    to_padded(ragged, {floats(padded.data.shape), ints({kRows})}, {.check = false}, context_);
    to_ragged(padded, new_ragged(kValues, kRows), context_);
    row_ids(ragged, ints({kValues}), context_);
    row_lengths(ragged, ints({kRows}), context_);
    offsets_from_lengths(padded.lengths, ints({kRows + 1}), context_);
    offsets_from_row_ids(ragged.offsets, ints({kRows}), context_);

    // These use what the Batch remembers.
    const Tensor joined = floats(concat_shape(shared, 0));
    concat(shared, 0, joined, context_);
    split(joined, 2, 0, Batch(std::array{floats(shared[0].shape), floats(shared[1].shape)}),
          context_);
    reduce("norm", shared, floats({2}), {}, context_);
  }

 private:
  template <class Layout>
  void run_on(const Layout& x, const Update& update) {
    const Tensor per_row = floats({kRows, features_});
    reduce("var", x, per_row, {}, context_);
    cast(x, like(x), {.scale = 2.0, .fill_outside = true}, context_);
    scan("sum", x, like(x), {.reverse = features_ > 1, .fill_outside = true}, context_);
    softmax(x, like(x), {}, context_);
    expand(per_row, like(x), {.fill_outside = true}, context_);
    attempt([&] { take_rows(x, view(indices_.picks), new_ragged(kValues, kRows), context_); });
    update.run({{"x", x}, {"y", like(x)}, {"total", PerRow{floats(per_row.shape)}}}, context_);

    Layout mask = x;
    const Dims& shape = elements(x).shape;
    elements(mask) = Tensor::contiguous(flags_.data(), DType::boolean,
                                        Dims(std::span(shape).first(shape.size() - 1)));
    compress(x, mask, new_ragged(kValues, kRows), context_);

    for (const Count& k :
         {Count(view(indices_.counts)), Count(std::int64_t{3}), Count(WholeRow{})}) {
      attempt([&] {
        const Dims chosen = topk_result(x, k).shape;
        const Tensor rows = ints({kRows + (std::is_same_v<Layout, Ragged> ? 1 : 0)});
        topk(x, k, Layout{floats(chosen), rows}, Layout{ints(chosen), rows}, {}, context_);
        topk_mask(x, k, like(x), {}, context_);
      });
    }
  }

  /// The CPU refuses some bad indices.
  void attempt(auto call) try { call(); } catch (const ValueError&) {
    ++refusals;
  }

  static auto& elements(auto& layout) {
    auto& [tensor, rows] = layout;
    return tensor;
  }

  Tensor output(DType dtype, const Dims& shape) {
    Tensor tensor = Tensor::contiguous(nullptr, dtype, shape);
    tensor.data = &outputs.emplace_back(tensor.size() + 2, kGuard)[1];
    return tensor;
  }
  Tensor floats(const Dims& shape) { return output(DType::float32, shape); }
  Tensor ints(const Dims& shape) { return output(DType::int32, shape); }
  Ragged new_ragged(int values, int rows) {
    return {floats({values, features_}), ints({rows + 1})};
  }

  template <class Layout>
  Layout like(Layout x) {
    elements(x) = output(elements(x).dtype, elements(x).shape);
    return x;
  }

  const Indices& indices_;
  int features_;
  Context context_;
  Floats values_ = Floats(static_cast<std::size_t>(kValues) * features_);
  std::vector<std::uint8_t> flags_ = std::vector<std::uint8_t>(kValues, 1);
};

struct EveryOperator : testing::Test {
  std::mt19937 random{1};
  Update update{"y = x + pos(1); total = x;",
                {.reads = {"x"}, .writes = {"y"}, .reduces = {{"total", "sum"}}}};
  Floats ones = Floats(kValues, 1);
  Batch batch{std::array{view(ones), view(ones)}};
};

// With one thread: bad offsets can give a place to two tiles, whose unspecified results would race.
TEST_F(EveryOperator, KeepsToItsBuffersWhateverTheIndices) {
  for (int trial = 0; trial < 30; ++trial) {
    Indices indices(random);
    indices.abuse(random);
    Calls calls(indices, trial % 10 == 0 ? 16 : trial % 2 + 1, 1);
    calls.run(update, batch);
    for (const Ints& output : calls.outputs)
      ASSERT_TRUE(output.front() == kGuard && output.back() == kGuard) << trial;
  }
}

TEST_F(EveryOperator, GivesTheSameFromEightThreadsAtOnce) {
  const Indices indices(random);
  const auto outputs = [&](int threads) {
    Calls calls(indices, 1, threads);
    calls.run(update, batch);
    EXPECT_EQ(calls.refusals, 0);
    return calls.outputs;
  };
  std::array<std::future<std::vector<Ints>>, 8> results;
  for (auto& result : results) result = std::async(std::launch::async, outputs, 3);
  const std::vector<Ints> expected = outputs(1);
  for (auto& result : results) EXPECT_TRUE(result.get() == expected);
}

}  // namespace
}  // namespace serried
