// The CPU's loops around the built-in bodies, compiled once for each vector unit.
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

template <class Real, class Body, class... Arguments, std::size_t... kTracks>
[[gnu::flatten]] void run_body(const StripData& strip, int begin, int end,
                               std::index_sequence<kTracks...> /*all*/) {
  constexpr std::array kWork{kDTypeOf<std::remove_reference_t<Arguments>>...};
  const ConvertedTracks converted(strip, kWork, begin, end);
  const Body body = with_params<Real, Body>(strip.params);
  const std::tuple tracks{
      static_cast<std::remove_reference_t<Arguments>*>(converted.track(kTracks))...};
#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int i = 0; i < end - begin; ++i) {
    [&](auto... values) {
      body(values...);
      ((std::is_reference_v<Arguments> ? void(std::get<kTracks>(tracks)[i] = values) : void()),
       ...);
    }(std::get<kTracks>(tracks)[i]...);
  }
  converted.store();
}

template <class Real, class Body, class... Arguments>
update::StripLoop loop_of(void (Body::* /*call*/)(Arguments...) const) {
  return [](const StripData& strip, int begin, int end) {
    run_body<Real, Body, Arguments...>(strip, begin, end, std::index_sequence_for<Arguments...>{});
  };
}

update::StripLoop find_built_in_loop(int wanted, DType precision) {
  update::StripLoop found = nullptr;
  const auto find = [&]<class Real>(Real) {
    update::BuiltIns::each<Real>([&]<class Body>(int number, Body) {
      if (number == wanted) found = loop_of<Real>(&Body::operator());
    });
  };
  precision == DType::float32 ? find(float{}) : find(double{});
  return found;
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_built_in_loop);

update::StripLoop built_in_loop(const update::BodySource& body) {
  return HWY_DYNAMIC_DISPATCH(find_built_in_loop)(body.built_in, body.precision);
}

}  // namespace serried::cpu
#endif
