// The CPU's loops around the built-in bodies, compiled once for each vector unit.
#include <algorithm>
#include <array>
#include <cstring>
#include <tuple>

#include "ops/update/built_in.h"
#include "ops/update/cpu/strip.h"
#include "runtime/cpu/vectors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/update/cpu/built_in_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

using update::StripData;

template <class Real, class Body>
Body with_params(const uint64_t* params) {
  Body body{};
  if constexpr (!std::is_empty_v<Body>) {
    std::array<Real, sizeof(Body) / sizeof(Real)> fields{};
    for (Real& field : fields) field = update::TypedParam<0, Real>::from(*params++);
    body = bit_cast<Body>(fields);
  }
  return body;
}

/// The first `kHalves` tracks are converted from and to bfloat16 inside the loop, and others before
/// and after it.
template <class Real, class Body, std::size_t kHalves, class... Arguments, std::size_t... kTracks>
[[gnu::flatten]] void run_body(const StripData& strip, int begin, int end,
                               std::index_sequence<kTracks...> /*all*/) {
  constexpr std::array kWork{
      kDTypeOf<Either<(kTracks < kHalves), BFloat16, std::remove_reference_t<Arguments>>>...};
  const ConvertedTracks converted(strip, kWork, begin, end);
  const Body body = with_params<Real, Body>(strip.params);
  const std::tuple tracks{
      static_cast<Either<(kTracks < kHalves), BFloat16, std::remove_reference_t<Arguments>>*>(
          converted.track(kTracks))...};
  const auto load = []<class Stored>(const Stored& element) {
    if constexpr (kIsSmallFloat<Stored>)
      return convert<Real>(Stored{element.bits});
    else
      return element;
  };
  const auto store = []<class Stored>(Stored& element, auto value) {
    if constexpr (kIsSmallFloat<Stored>)
      element.bits = convert<Stored>(value).bits;
    else
      element = value;
  };
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int i = 0; i < end - begin; ++i) {
    [&](auto... values) {
      body(values...);
      ((std::is_reference_v<Arguments> ? store(std::get<kTracks>(tracks)[i], values) : void()),
       ...);
    }(load(std::get<kTracks>(tracks)[i])...);
  }
  converted.store();
}

template <class Real, std::size_t kHalves = 0, class Body, class... Arguments>
update::StripLoop loop_of(void (Body::* /*call*/)(Arguments...) const) {
  return [](const StripData& strip, int begin, int end) {
    run_body<Real, Body, kHalves, Arguments...>(strip, begin, end,
                                                std::index_sequence_for<Arguments...>{});
  };
}

/// An optimizer's division leaves time to convert bfloat16. Null for other dtypes.
template <class Body, class... Arguments>
update::StripLoop loop_over_halves(void (Body::*call)(Arguments...) const,
                                   const update::BodySource& source) {
  constexpr std::size_t kWithMoments =
      sizeof...(Arguments) - (std::string_view(Body::kNames.body).ends_with("_ema") ? 1 : 0);
  const auto starts_with = [&](std::size_t count) {
    return std::ranges::all_of(std::span(source.tracks).first(count),
                               [](const auto& track) { return track.dtype == DType::bfloat16; });
  };
  if (source.rounds_at_random) return nullptr;
  if (starts_with(kWithMoments)) return loop_of<float, kWithMoments>(call);
  return starts_with(2) ? loop_of<float, 2>(call) : nullptr;
}

update::StripLoop find_built_in_loop(const update::BodySource& source) {
  update::StripLoop found = nullptr;
  const auto find = [&]<class Real>(Real) {
    update::BuiltIns::each<Real>([&]<class Body>(int number, Body) {
      if (number != source.built_in) return;
      if constexpr (std::is_base_of_v<update::Stepping<float>, Body>)
        found = loop_over_halves(&Body::operator(), source);
      if (found == nullptr) found = loop_of<Real>(&Body::operator());
    });
  };
  source.precision == DType::float32 ? find(float{}) : find(double{});
  return found;
}

[[gnu::flatten]] void round_floats(std::span<float> values, const int64_t* indices, DType dtype,
                                   const RandomStream random, uint32_t name) {
  visit_real(dtype, [&]<class Stored>(Stored) {
    if constexpr (kIsSmallFloat<Stored>) {
      for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = round_at_random<Stored>(values[i], random.noise(indices[i], name));
    }
  });
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_built_in_loop);
HWY_EXPORT(round_floats);

void round_strip(std::span<float> values, const int64_t* indices, DType dtype,
                 const RandomStream& random, uint32_t name) {
  HWY_DYNAMIC_DISPATCH(round_floats)(values, indices, dtype, random, name);
}

update::StripLoop built_in_loop(const update::BodySource& body) {
  return HWY_DYNAMIC_DISPATCH(find_built_in_loop)(body);
}

}  // namespace serried::cpu
#endif
