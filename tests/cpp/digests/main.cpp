// Prints a digest of each operator's results on seeded inputs. What docs/numerics.md promises to be
// the same on every machine goes in, so the outputs of two machines must be equal.
#include <cstring>
#include <iostream>
#include <numeric>
#include <random>

#include "../views.h"
#include "base/message.h"
#include "ops/copy/tuning.h"
#include "ops/reduce/tuning.h"
#include "runtime/cpu/vector_units.h"
#include "serried/serried.h"

namespace serried {
namespace {

/// On both sides of the lengths at which a loop or the order of a sum changes.
constexpr std::array kLengths{0,  1,  2,  3,  4, 5,   7,   8,   9,   15,   16,   17,   31,  32,
                              33, 63, 64, 65, 0, 127, 129, 255, 257, 1023, 1024, 1025, 2049};
constexpr int kLongRow = 70'000;

/// A tensor that owns its memory, which starts as zeros.
struct Array : Tensor {
  std::shared_ptr<unsigned char[]> bytes;

  Array(DType type, const Dims& dims)
      : Tensor(contiguous(nullptr, type, dims)),
        bytes(std::make_unique<unsigned char[]>(byte_count())) {
    data = bytes.get();
  }
  explicit Array(const TensorSpec& spec) : Array(spec.dtype, spec.shape) {}

  [[nodiscard]] std::size_t byte_count() const { return size() * info(dtype).bytes; }
};

Array converted(const Tensor& x, DType dtype, const CastOptions& options = {}) {
  Array out(dtype, x.shape);
  cast(x, out, options);
  return out;
}

void print(const Array& result, const auto&... name) {
  const std::string_view bytes(static_cast<const char*>(result.data), result.byte_count());
  std::uint64_t digest = 0xcbf29ce484222325;  // FNV-1a
  for (const unsigned char byte : bytes) digest = (digest ^ byte) * 0x100000001b3;
  std::cout << (message(name, ' ') + ...) << std::hex << digest << '\n';
}

/// The sign and payload of a computed NaN are unspecified. A scaled cast makes all NaNs one.
void print_computed(const Array& result, const auto&... name) {
  print(is_floating(result.dtype) ? converted(result, result.dtype, {.scale = 1.0}) : result,
        name...);
}

enum class Values : unsigned char { near_one, spread, any_bits };

/// Each step is exact, or a single rounding: <random>'s distributions differ between libraries.
Array seeded(DType dtype, const Dims& shape, Values kind) {
  std::mt19937_64 random(1);
  if (kind == Values::any_bits && dtype != DType::boolean) {
    Array bits(dtype, shape);
    std::generate_n(bits.bytes.get(), bits.byte_count(), random);
    return bits;
  }
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kSpecial{0.0, -0.0, 0.5, 2.5, 1e-40, kInfinity, -kInfinity, double{NAN}};
  const Array values(DType::float64, shape);
  std::generate_n(static_cast<double*>(values.data), values.size(), [&] {
    const double unit = static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-63;
    if (kind == Values::near_one) return 1 + unit / 16;
    if (random() % 200 == 0) return kSpecial[random() % kSpecial.size()];
    return unit * (1 << random() % 10);
  });
  return converted(values, dtype);
}

/// Packed rows of every length in kLengths.
struct Sample {
  Longs offsets;
  Array values;
  Ragged x{values, view(offsets)};
  std::int64_t rows = std::ssize(offsets) - 1;
  std::string name;

  Sample(DType dtype, int features, Values kind)
      : offsets(make_offsets(features == 1 && kind == Values::near_one)),
        values(seeded(dtype, features == 1 ? Dims{offsets.back()} : Dims{offsets.back(), features},
                      kind)),
        name(message(dtype, values.shape, " values=", static_cast<int>(kind))) {}

  [[nodiscard]] Ragged rows_of(const Tensor& others) const { return {others, x.offsets}; }

  static Longs make_offsets(bool with_long_row) {
    Longs offsets{0};
    std::partial_sum(kLengths.begin(), kLengths.end(), std::back_inserter(offsets));
    if (with_long_row) offsets.push_back(offsets.back() + kLongRow);
    return offsets;
  }
};

void reductions(const Sample& sample) {
  const auto run = [&](const char* reducer, const ReduceOptions& options, const auto&... name) {
    const Array out(reduce_result(reducer, sample.x, options));
    reduce(reducer, sample.x, out, options);
    print_computed(out, reducer, name..., sample.name);
  };
  for (const char* reducer : {"sum", "prod", "mean", "min", "max", "argmin", "argmax", "any", "all",
                              "count_nonzero", "var", "std", "logsumexp"}) {
    run(reducer, {});
    run(reducer, {.skip_nan = true}, "skip_nan");
  }
  for (const double ord : {0.0, 1.0, 1.5, 2.0, double{INFINITY}, -double{INFINITY}})
    run("norm", {.ord = ord}, ord);
  run("sum", {.dtype = DType::float64}, "into float64");
}

void scans(const Sample& sample) {
  for (const char* reducer : {"sum", "prod", "min", "max"}) {
    for (const bool turned : {false, true}) {
      const ScanOptions options{.exclusive = turned, .reverse = turned};
      const Array out(scan_result(reducer, sample.x, options));
      scan(reducer, sample.x, sample.rows_of(out), options);
      print_computed(out, "scan", reducer, turned, sample.name);
    }
  }
}

void float_scans(const Sample& sample) {
  const Array out(sample.values.dtype, sample.values.shape);
  softmax(sample.x, sample.rows_of(out));
  print_computed(out, "softmax", sample.name);
  log_softmax(sample.x, sample.rows_of(out));
  print_computed(out, "log_softmax", sample.name);
  scan("sum", sample.x, sample.rows_of(out), {.decay = 0.99});
  print_computed(out, "decayed sum", sample.name);
}

void selections(const Sample& sample) {
  for (const std::int64_t k : {1, 5, 40, 600, kLongRow}) {
    for (const bool largest : {false, true}) {
      const Count count = k == kLongRow ? Count(WholeRow{}) : Count(k);
      const SelectOptions options{.largest = largest};
      const Array values(sample.values.dtype, topk_result(sample.x, count, options).shape);
      const Array indices(DType::int64, values.shape);
      const Array offsets(DType::int64, {sample.rows + 1});
      topk(sample.x, count, Ragged{values, offsets}, Ragged{indices, offsets}, options);
      print(indices, "topk indices", k, largest, sample.name);
      topk(sample.x, count, Ragged{values, offsets}, std::nullopt, options);
      print(values, "topk", k, largest, sample.name);
    }
  }
  const Array mask(DType::boolean, sample.values.shape);
  topk_mask(sample.x, std::int64_t{20}, sample.rows_of(mask));
  print(mask, "topk_mask", sample.name);
  const QuantileOptions options{.skip_nan = true};
  const Array quantiles(quantile_result(sample.x, 0.3, options));
  quantile(sample.x, 0.3, quantiles, options);
  print(quantiles, "quantile", sample.name);

  if (!is_floating(sample.values.dtype) || sample.values.rank() > 1) return;
  for (const std::int64_t k : {0, 40}) {
    const Array tokens(DType::int64, {sample.rows});
    const Array logprobs(sample_result(sample.x).dtype, tokens.shape);
    serried::sample(sample.x, {1L, 2L, 0.7, k, 0.9, 0.01}, tokens, logprobs);
    print(tokens, "tokens", k, sample.name);
    print(logprobs, "logprobs", k, sample.name);
  }
}

void moves(const Sample& sample) {
  const DType dtype = sample.values.dtype;
  const Array out(dtype, sample.values.shape);
  const Array offsets(DType::int64, {sample.rows + 1});
  const Array mask(DType::boolean, {sample.offsets.back()});
  std::generate_n(mask.bytes.get(), mask.size(),
                  [random = std::mt19937(1)]() mutable { return random() % 2; });
  compress(sample.x, sample.rows_of(mask), {out, offsets});
  print(out, "compress", sample.name);

  const Array places(reduce_result("argmax", sample.x));
  const Array per_row(dtype, places.shape);
  reduce("argmax", sample.x, places);
  take(sample.x, places, per_row);
  print(per_row, "take", sample.name);
  put(per_row, places, sample.rows_of(out));
  print(out, "put", sample.name);
  expand(per_row, sample.rows_of(out));
  print(out, "expand", sample.name);

  Longs picks(sample.rows);
  std::iota(picks.rbegin(), picks.rend(), 0);
  take_rows(sample.x, view(picks), {out, offsets});
  print(out, "take_rows", sample.name);
  index_select(sample.values, view(picks), per_row);
  print(per_row, "index_select", sample.name);

  Dims shape{sample.rows, 40};
  if (out.rank() > 1) shape.push_back(out.shape[1]);
  const Array padded(dtype, shape);
  to_padded(sample.x, {padded, view(picks)}, {.check = false});
  print(padded, "to_padded", sample.name);
  to_ragged(Padded{padded, view(picks)}, {out, offsets});
  print(out, "to_ragged", sample.name);
}

void copies(DType from, Values kind) {
  const Array x = seeded(from, {37, 53}, kind);
  const std::string name = message(from, " values=", static_cast<int>(kind));
  for (int i = 0; !is_complex(static_cast<DType>(i)); ++i) {
    const auto to = static_cast<DType>(i);
    print(converted(x, to), "cast to", to, name);
    print(converted(x, to, {.scale = 0.3}), "scaled cast to", to, name);
    if (is_floating(from) && !is_floating(to) && to != DType::boolean)
      print(converted(x, to, {.rounding = Rounding::truncate}), "truncating cast to", to, name);
  }
  Tensor turned = x;
  turned.shape = {53, 37};
  turned.strides = {1, 53};
  const Batch pair(std::array{turned, turned});
  const Array joined(from, concat_shape(pair, 1));
  concat(pair, 1, joined);
  print(joined, "concat", name);
  const Array half(from, turned.shape);
  split(joined, 2, 1, Parts(std::array<std::optional<Tensor>, 2>{std::nullopt, half}));
  print(half, "split", name);
}

void streamed_copy() {
  const Array x = seeded(DType::float32, {1001}, Values::spread);
  Tensor repeated = x;
  repeated.shape = {cpu::kLeastStreamedCopyBytes / 4000, 1001};
  repeated.strides = {0, 1};
  print(converted(repeated, DType::float32), "streamed copy");
}

void updates(DType dtype) {
  const Update update(
      "char small = index; y = x * x + 0.1 / sqrt(fabs(x)) + fma(x, x, -1) + rint(x) + round(x) +"
      "fmod(x, 3) + fmin(x, 2) + uniform() + small; total = y;",
      {.reads = {"x"}, .writes = {"y"}, .reduces = {{"total", "sum"}}});
  const Sample sample(dtype, 1, Values::spread);
  const Array y(dtype, sample.values.shape);
  const Array total(dtype, {sample.rows});
  update.run({{"x", sample.x},
              {"y", sample.rows_of(y)},
              {"total", PerRow{total}},
              {"seed", Scalar{std::int64_t{1}}},
              {"counter", Scalar{std::int64_t{2}}}});
  print_computed(y, "update", sample.name);
  print_computed(total, "update's sum", sample.name);
}

void operators(const Sample& sample) {
  reductions(sample);
  scans(sample);
  if (is_floating(sample.values.dtype)) float_scans(sample);
  selections(sample);
  moves(sample);
}

void print_all() {
  for (const Values kind : {Values::near_one, Values::spread, Values::any_bits}) {
    for (const DType dtype :
         {DType::boolean, DType::int8, DType::uint16, DType::int32, DType::int64, DType::float16,
          DType::bfloat16, DType::float32, DType::float64}) {
      for (const int features : {1, 3, cpu::kLeastPanelFeatures + 1})
        operators(Sample(dtype, features, kind));
    }
    for (int i = 0; !is_complex(static_cast<DType>(i)); ++i) copies(static_cast<DType>(i), kind);
  }
  streamed_copy();
  for (const DType dtype : {DType::float16, DType::float32, DType::float64}) updates(dtype);
}

}  // namespace
}  // namespace serried

/// An argument names the vector unit that the machine must have.
int main(int count, char** arguments) try {
  if (count > 1) serried::cpu::use_vector_unit(arguments[1]);
  serried::print_all();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
