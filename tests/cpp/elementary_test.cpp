// exp, log and pow against the C library's in a wider type. SERRIED_EVERY_FLOAT=1 tries all of
// float32 instead of a sample.
#include "scalar/elementary.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <random>

namespace serried {
namespace {

template <class Real>
using Wider = Either<kSame<Real, float>, double, long double>;

/// In units of the exact result's last place. What is not finite has to match.
template <class Real>
double error_of(Real result, Wider<Real> exact) {
  using Limits = std::numeric_limits<Real>;
  const auto nearest = static_cast<Real>(exact);
  if (result == nearest && std::isinf(result)) return 0;
  if (std::isnan(exact)) return std::isnan(result) ? 0 : HUGE_VAL;
  if (!std::isfinite(result) || std::isinf(exact)) return HUGE_VAL;
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return static_cast<double>(std::ldexp(std::abs(result - exact), Limits::digits - 1 - exponent));
}

template <class Real>
class Worst {
 public:
  void add(Real x, double error) {
    if (error <= error_) return;
    error_ = error;
    at_ = x;
  }
  void expect_below(double bound) const {
    EXPECT_LE(error_, bound) << "at " << std::hexfloat << at_;
  }

 private:
  double error_ = 0;
  Real at_ = 0;
};

template <class Real, class Visit>
void for_each_input(Visit visit) {
  using Limits = std::numeric_limits<Real>;
  for (const Real x : {Real{0}, Real{1}, Limits::denorm_min(), Limits::min(), Limits::max(),
                       Limits::infinity(), Limits::quiet_NaN()}) {
    visit(x);
    visit(-x);
  }
  if constexpr (kSame<Real, float>) {
    const uint64_t step = std::getenv("SERRIED_EVERY_FLOAT") != nullptr ? 1 : 4099;
    for (uint64_t bits = 0; bits >> 32 == 0; bits += step)
      visit(bit_cast<float>(static_cast<uint32_t>(bits)));
  } else {
    std::mt19937_64 random(1);
    for (int i = 0; i < 100'000; ++i) {
      visit(bit_cast<double>(random()));
      visit(std::uniform_real_distribution(-750.0, 750.0)(random));
      visit(std::uniform_real_distribution(0.25, 4.0)(random));
    }
  }
}

template <class Real>
class Elementary : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Elementary, Reals);

TYPED_TEST(Elementary, Exponential) {
  Worst<TypeParam> worst;
  for_each_input<TypeParam>(
      [&](TypeParam x) { worst.add(x, error_of(exponential(x), std::exp(Wider<TypeParam>{x}))); });
  worst.expect_below(1);
}

TYPED_TEST(Elementary, WeightUnderPeak) {
  Worst<TypeParam> worst;
  for_each_input<TypeParam>([&](TypeParam x) {
    if (x > 0) return;
    const double allowed = 2.5 + std::fmin(-x, 104) / 20;
    worst.add(x, error_of(weight_under_peak(x), std::exp(Wider<TypeParam>{x})) / allowed);
  });
  worst.expect_below(1);
  EXPECT_EQ(weight_under_peak(TypeParam{0}), 1);
  EXPECT_EQ(weight_under_peak(-infinity<TypeParam>()), 0);
}

TYPED_TEST(Elementary, Logarithm) {
  Worst<TypeParam> worst;
  for_each_input<TypeParam>(
      [&](TypeParam x) { worst.add(x, error_of(logarithm(x), std::log(Wider<TypeParam>{x}))); });
  worst.expect_below(1.5);
  EXPECT_EQ(logarithm(TypeParam{1}), 0);
}

TYPED_TEST(Elementary, Power) {
  Worst<TypeParam> worst;
  int turn = 0;
  for_each_input<TypeParam>([&](TypeParam x) {
    constexpr std::array<TypeParam, 7> kExponents{0, 0.01F, 0.5, -0.75, 1.5, 3, 100};
    const TypeParam exponent = kExponents[turn++ % kExponents.size()];
    const auto exact = std::pow(Wider<TypeParam>{std::abs(x)}, exponent);
    const double allowed = 1 + 4 * std::fmin(std::abs(std::log(exact)), 750);
    // Next to the greatest number, any error overflows.
    if (std::abs(exact / std::numeric_limits<TypeParam>::max() - 1) < 1e-4) return;
    worst.add(x, error_of(power(std::abs(x), exponent), exact) / allowed);
  });
  worst.expect_below(1);
}

TEST(Power, TakesAQuotientOutOfRange) {
  EXPECT_NEAR(power(1e-30F, 0.01F, 1e30F), std::pow(1e-60, 0.01), 1e-6);
}

}  // namespace
}  // namespace serried
