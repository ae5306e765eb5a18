// What sample asks of a back end: the rows, and where each one's options and results lie.
#pragma once

#include "ops/sample/rule.h"
#include "rows/rows.h"
#include "scalar/philox.h"

namespace serried::sampling {

/// An element for each row.
struct RowElements {
  void* data;
  DType dtype;
  Strides strides;
  uint64_t shared_bits;  ///< That of all rows, if there is no data.
};

/// An element of any arithmetic dtype. All of a row's are loaded before the first is converted, so
/// that a GPU waits only once.
struct Number {
  uint64_t bits;
  DType dtype;

  static Number load(const RowElements& elements, const Axes& axes, int64_t row) {
    if (elements.data == nullptr) return {elements.shared_bits, elements.dtype};
    const int64_t at = axes.offset(row, elements.strides);
    return {visit_width(arithmetic_bytes(elements.dtype),
                        [&]<class Bits>(Bits) -> uint64_t {
                          return static_cast<const Bits*>(elements.data)[at];
                        }),
            elements.dtype};
  }

  [[nodiscard]] int64_t integer() const {
    const int spare_bits = is_signed_integer(dtype) ? 64 - 8 * arithmetic_bytes(dtype) : 0;
    return static_cast<int64_t>(bits << spare_bits) >> spare_bits;
  }

  template <class Real>
  [[nodiscard]] Real real() const {
    if (dtype == DType::float64) return convert<Real>(bit_cast<double>(bits));
    if (dtype == DType::float32) return bit_cast<float>(static_cast<uint32_t>(bits));
    if (dtype == DType::float16) return convert<Real>(Float16{static_cast<uint16_t>(bits)});
    if (dtype == DType::bfloat16) return convert<Real>(BFloat16{static_cast<uint16_t>(bits)});
    return convert<Real>(integer());
  }
};

enum Option : unsigned char { kSeed, kCounter, kTemperature, kTopK, kTopP, kMinP, kOptions };

struct Requests {
  Source source;
  Axes axes;  ///< That number the rows of the options and results.
  RowElements options[kOptions];
  RowElements tokens;
  RowElements logprobs;
  bool shares_seed;

  template <class Real>
  [[nodiscard]] Rule<Real> rule(int64_t row, uint32_t length) const {
    Number own[kOptions];
    SERRIED_UNROLL
    for (int i = 0; i < kOptions; ++i) own[i] = Number::load(options[i], axes, row);
    const RandomStream stream(own[kSeed].integer(), own[kCounter].integer(), 0);
    return Rule<Real>::of(length, own[kTemperature].real<Real>(), own[kTopK].integer(),
                          own[kTopP].real<Real>(), own[kMinP].real<Real>(), random(stream, row));
  }

  [[nodiscard]] uint64_t random(const RandomStream& stream, int64_t row) const {
    const PhiloxWords words = stream.draw(shares_seed ? row : 0, 0);
    return uint64_t{words.at[0]} << 32 | words.at[1];
  }

  /// Neither the token nor its logprob counts unless the rule can draw.
  template <class Real>
  void store(int64_t row, const Rule<Real>& rule, uint32_t token, Real logprob) const {
    store_bits(tokens.data, axes.offset(row, tokens.strides), rule.can_draw() ? int64_t{token} : -1,
               tokens.dtype);
    static_cast<Real*>(logprobs.data)[axes.offset(row, logprobs.strides)] =
        rule.can_draw() ? logprob : not_a_number<Real>();
  }
};

}  // namespace serried::sampling
