// Which two keys of a line a quantile lies between, and what it is. Back ends only find those keys.
#pragma once

#include "ops/select/bisection.h"
#include "ops/select/selection.h"
#include "rows/result.h"

namespace serried {

/// NumPy's median rounds otherwise than its quantile of one half, and so is a method too.
enum class QuantileMethod : unsigned char { linear, lower, higher, nearest, midpoint, median };

constexpr bool interpolates(QuantileMethod method) {
  return method == QuantileMethod::linear || method >= QuantileMethod::midpoint;
}

/// Where a quantile lies in its sorted line.
struct Rank {
  enum class Outcome : unsigned char { number, nan, empty };

  uint32_t lower;  ///< The place of its lower neighbour, or 0 if it is no number.
  Outcome outcome;
  double weight;  ///< Of the place after that. If it is 0, there need be no such place.

  [[nodiscard]] uint32_t upper() const { return weight > 0 ? lower + 1 : lower; }
};

/// Place `i` of a sample with one in every `spacing` places. It wanders, so that values which
/// repeat with that period do not mislead it.
inline uint32_t sampled_place(uint32_t i, uint32_t spacing) { return i * spacing + i % spacing; }

inline double read_fraction(const void* data, int64_t offset, DType dtype) {
  return dtype == DType::float64 ? static_cast<const double*>(data)[offset]
                                 : static_cast<const float*>(data)[offset];
}

/// The `count` quantiles of each line of a Selection, whose keys ascend.
struct QuantileRule {
  Target q;  ///< Only read. Without data, its parameter serves all.
  Target out;
  int64_t count;
  int64_t q_step;  ///< In elements, from one of a line's quantiles to the next.
  int64_t out_step;
  /// If not 0, `out` gets both neighbours and the weight, so many elements apart.
  int64_t part_step;
  uint64_t nan_bits;  ///< In the dtype of `out`, as devices make different NaNs.
  QuantileMethod method;
  bool skips_nan;
  bool has_nans;  ///< Otherwise the highest key is a number's.

  /// Within 0 and 1, whatever `q` holds.
  [[nodiscard]] double fraction(const Selection& lines, int64_t line, int64_t which) const {
    if (q.data == nullptr) return q.parameter;
    const double given = read_fraction(q.data, offset_in(q, lines, line) + which * q_step, q.dtype);
    return given > 0 ? lesser(given, 1.0) : 0;
  }

  /// Of the `length` keys, so many are the rule's `highest`.
  [[nodiscard]] Rank rank(double fraction, uint32_t length, uint32_t highest) const {
    const uint32_t nans = has_nans ? highest : 0;
    if (nans > 0 && !skips_nan) return {0, Rank::Outcome::nan, 0};
    if (nans >= length) return {0, Rank::Outcome::empty, 0};
    double place = static_cast<double>(length - nans - 1) * fraction;
    if (method == QuantileMethod::nearest) place = nearest_integer(place);
    const auto lower = static_cast<uint32_t>(place);
    const double rest = place - lower;
    if (rest == 0 || method == QuantileMethod::lower) return {lower, Rank::Outcome::number, 0};
    if (method == QuantileMethod::higher) return {lower + 1, Rank::Outcome::number, 0};
    return {lower, Rank::Outcome::number, method == QuantileMethod::linear ? rest : 0.5};
  }

  template <class Bits>
  void write(const Selection& lines, int64_t line, int64_t which, Rank rank,
             Neighbours<KeyOf<Bits>> keys) const {
    const int64_t at = offset_in(out, lines, line) + which * out_step;
    if (rank.weight == 0) keys.upper = keys.lower;
    visit_arithmetic(lines.source.dtype, [&]<class Element>(Element) {
      if constexpr (sizeof(Element) == sizeof(Bits))
        write_at<Element, Bits>(at, lines.rule.ascending(), rank, keys);
    });
  }

 private:
  static int64_t offset_in(const Target& target, const Selection& lines, int64_t line) {
    if (lines.simple) return line * target.row_strides.along[0];
    const int64_t row = lines.row_of(line);
    return target.offset(lines.source, row, line - row * lines.features.value);
  }

  template <class Element, class Bits>
  void write_at(int64_t at, const KeyRule& rule, Rank rank, Neighbours<KeyOf<Bits>> keys) const {
    constexpr bool kIsReal = kIsFloat<Element> || kIsSmallFloat<Element>;
    const auto lower = convert<double>(bit_cast<Element>(rule.bits<Bits>(keys.lower)));
    const auto upper = convert<double>(bit_cast<Element>(rule.bits<Bits>(keys.upper)));
    const bool is_number = rank.outcome == Rank::Outcome::number;
    if (part_step != 0) return write_parts(at, is_number, lower, upper, rank.weight);

    uint64_t result = rank.outcome == Rank::Outcome::empty ? out.empty_bits : nan_bits;
    if (is_number && !interpolates(method)) result = rule.bits<Bits>(keys.lower);
    // The keys of integers are as far apart as they are, and that cannot overflow.
    const double gap = kIsReal ? upper - lower : static_cast<double>(keys.upper - keys.lower);
    const double number =
        keys.lower == keys.upper ? lower : between(lower, upper, gap, rank.weight);
    const bool is_between = is_number && interpolates(method) && !is_nan(number);
    if (kIsReal && out.dtype == kDTypeOf<Element>) {
      static_cast<Bits*>(out.data)[at] =
          is_between ? bit_cast<Bits>(convert<Element>(number)) : static_cast<Bits>(result);
    } else {
      store_bits(out.data, at, is_between ? convert_to_bits(number, out.dtype) : result, out.dtype);
    }
  }

  /// NumPy's formulas, unless they overflow or meet an infinity.
  [[nodiscard]] double between(double lower, double upper, double gap, double weight) const {
    const double number = method == QuantileMethod::median ? (lower + upper) / 2
                          : weight < 0.5                   ? lower + gap * weight
                                                           : upper - gap * (1 - weight);
    return magnitude(number) < infinity<double>() ? number : lower * (1 - weight) + upper * weight;
  }

  void write_parts(int64_t at, bool is_number, double lower, double upper, double weight) const {
    SERRIED_NO_UNROLL
    for (int part = 0; part < 3; ++part) {
      const double number = part == 0 ? lower : part == 1 ? upper : weight;
      store_bits(out.data, at + part * part_step,
                 is_number || part == 2 ? convert_to_bits(number, out.dtype) : nan_bits, out.dtype);
    }
  }
};

}  // namespace serried
