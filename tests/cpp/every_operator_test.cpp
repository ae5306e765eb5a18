// Every operator on the CPU, for the sanitizers: with abused indices, and from many threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <future>
#include <limits>
#include <numeric>
#include <random>
#include <span>

#include "serried/serried.h"
#include "views.h"

namespace serried {
namespace {

constexpr int kRows = 50;
constexpr int kLongCapacity = 1400;  ///< Rows of several chunks, in several tiles.
constexpr int kGuard = -77;

/// What no operator validates.
struct Indices {
  int capacity;
  int values = kRows * capacity;
  Longs offsets = Longs(kRows + 1);
  Longs lengths = Longs(kRows);
  Longs counts = Longs(kRows);
  Longs picks = Longs(kRows);
  Longs places = Longs(values, -1);

  Indices(std::mt19937& random, int mean_length) : capacity(mean_length) {
    const auto below = [&](int end) {
      return [&, end] { return static_cast<int>(random() % end); };
    };
    std::ranges::generate(offsets, below(values));
    std::ranges::sort(offsets);
    std::ranges::generate(lengths, below(capacity));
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
      const int reach = kind == 0 ? capacity : 2 * values;
      return kind == 2 ? kExtremes[random() % kExtremes.size()]
                       : static_cast<int>(random() % reach) - reach / 8;
    };
    for (int left = std::array{1, 5, 100}[random() % 3]; left > 0; --left)
      spoiled[random() % spoiled.size()] = junk();
  }

  /// As when the offsets of two batches are joined, and the second's are not shifted.
  void restart(std::mt19937& random) {
    std::ranges::shuffle(offsets, random);
    const auto second = offsets.begin() + 2 + static_cast<int>(random() % (kRows - 2));
    for (const std::span batch : {std::span(offsets.begin(), second), {second, offsets.end()}}) {
      std::ranges::sort(batch);
      batch.front() = 0;
      batch.back() = values;
    }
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
    const Ragged ragged{view(values_, {size_, features_}), view(indices_.offsets)};
    const Padded padded{view(values_, {kRows, indices_.capacity, features_}),
                        view(indices_.lengths)};
    run_on(ragged, update);
    run_on(padded, update);

    const Ragged places{view(indices_.places), ragged.offsets};
    attempt([&] { take(ragged, places, like(ragged), {}, context_); });
    attempt([&] {
      index_select(ragged.values, view(indices_.picks), floats({kRows, features_}), 0, context_);
    });
    attempt([&] { put(ragged, places, like(ragged), {}, context_); });
    attempt(
        [&] { flat_indices(places, ragged, Ragged{ints({size_}), ragged.offsets}, {}, context_); });
    concat(std::array{ragged, ragged}, 0, new_ragged(2 * size_, 2 * kRows), context_);
    concat(std::array{ragged, ragged}, 1, new_ragged(2 * size_, kRows), context_);
    to_padded(ragged, {floats(padded.data.shape), ints({kRows})}, {.check = false}, context_);
    to_ragged(padded, new_ragged(size_, kRows), context_);
    // Offsets of their own, which are as bad and so have the same lengths.
    const Longs copy = indices_.offsets;
    const Ragged twin{ragged.values, view(copy)};
    update.run({{"x", twin}, {"y", like(ragged)}, {"total", floats({})}}, context_);
    attempt([&] { put(twin, places, like(ragged), {}, context_); });
    compress(twin,
             Ragged{Tensor::contiguous(flags_.data(), DType::boolean, {size_}), ragged.offsets},
             new_ragged(size_, kRows), context_);
    row_ids(ragged, ints({size_}), context_);
    row_lengths(ragged, ints({kRows}), context_);
    offsets_from_lengths(padded.lengths, ints({kRows + 1}), context_);
    offsets_from_row_ids(ragged.offsets, ints({kRows}), context_);
    run_through(Links{places, size_});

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
    dot(x, per_row, floats(dot_result(x, per_row).shape), {.fill_outside = true}, context_);
    cast(x, like(x), {.scale = 2.0, .fill_outside = true}, context_);
    scan("sum", x, like(x), {.reverse = features_ > 1, .fill_outside = true}, context_);
    scan("prod", x, like(x), {}, context_);
    scan("sum", x, like(x), {.decay = 0.5}, context_);
    scan("sum", x, like(x), {.reverse = true, .decay = Input(x)}, context_);
    softmax(x, like(x), {.empty = 0}, context_);
    median(x, floats(per_row.shape), {}, context_);
    expand(per_row, like(x), {.fill_outside = true}, context_);
    attempt([&] { take_rows(x, view(indices_.picks), new_ragged(size_, kRows), context_); });
    update.run({{"x", x}, {"y", like(x)}, {"total", PerRow{floats(per_row.shape)}}}, context_);
    attempt([&] {
      const Longs chosen{kRows - 1, -1, 1};
      const Only y{like(x), view(chosen)};
      update.run({{"x", Only{x, y.rows}}, {"y", y}, {"total", floats({features_})}}, context_);
    });

    Layout mask = x;
    const Dims& shape = elements(x).shape;
    elements(mask) = Tensor::contiguous(flags_.data(), DType::boolean,
                                        Dims(std::span(shape).first(shape.size() - 1)));
    compress(x, mask, new_ragged(size_, kRows), context_);

    Layout logits = mask;
    elements(logits) = view(values_, elements(mask).shape);
    sample(logits, {view(indices_.picks), 1L, 100.0, view(indices_.counts), 0.9}, ints({kRows}),
           floats({kRows}), context_);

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

  void run_through(const Links& links) {
    const Tensor table = view(values_, {size_, features_});
    const Lookup rows(table, links, view(values_, {size_}));
    const Tensor per_row = floats({kRows, features_});
    reduce("max", Lookup(table, links), floats(per_row.shape), {}, context_);
    reduce("var", rows, floats(per_row.shape), {}, context_);
    reduce("sum", rows, per_row, {}, context_);
    dot(rows, per_row, floats({size_}), {}, context_);
    to_ragged(rows, new_ragged(size_, kRows), context_);
    transpose(links, {ints({size_}), ints({size_ + 1})}, ints({size_}), context_);
    links_from_edges(view(indices_.counts), view(indices_.picks),
                     {{ints({kRows}), ints({kRows + 1})}, size_}, ints({kRows}), context_);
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
  int size_ = indices_.values;
  int features_;
  Context context_;
  Floats values_ = Floats(static_cast<std::size_t>(size_) * features_);
  std::vector<std::uint8_t> flags_ = std::vector<std::uint8_t>(size_, 1);
};

struct EveryOperator : testing::Test {
  std::mt19937 random{1};
  Update update{"y = x + pos(1); total = x;",
                {.reads = {"x"}, .writes = {"y"}, .reduces = {{"total", "sum"}}}};
  Floats ones = Floats(70'000, 1);
  Batch batch{std::array{view(ones), view(ones)}};

  /// With one thread: bad offsets can give a place to two tiles, whose results would race.
  [[nodiscard]] bool keeps_to_its_buffers(const Indices& indices, int trial) const {
    Calls calls(indices, trial % 10 == 0 ? 16 : trial % 2 + 1, 1);
    calls.run(update, batch);
    return std::ranges::all_of(calls.outputs, [](const Ints& output) {
      return output.front() == kGuard && output.back() == kGuard;
    });
  }
};

TEST_F(EveryOperator, KeepsToItsBuffersWhateverTheIndices) {
  for (int trial = 0; trial < 90; ++trial) {
    Indices indices(random, std::array{kLongCapacity, 4, 60}[trial % 3]);
    indices.abuse(random);
    ASSERT_TRUE(keeps_to_its_buffers(indices, trial)) << trial;
  }
}

TEST_F(EveryOperator, KeepsToItsBuffersWhenOffsetsStartAgain) {
  for (int trial = 0; trial < 150; ++trial) {
    Indices indices(random, std::array{1, 8, 100}[trial % 3]);
    indices.restart(random);
    ASSERT_TRUE(keeps_to_its_buffers(indices, trial)) << trial;
  }
}

TEST_F(EveryOperator, GivesTheSameFromEightThreadsAtOnce) {
  const Indices indices(random, kLongCapacity);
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
