#include "rows/cpu/convert_loops.h"

#include <cstring>

#include "runtime/cpu/vectors.h"
#include "runtime/tuning.h"
#include "scalar/cast.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rows/cpu/convert_loops.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// These two convert whole vectors of float16 by instructions that g++ does not use by itself, and
// say how many elements those were. Without the instructions, Highway would round otherwise.
constexpr bool kConvertsFloat16 = HWY_ARCH_X86 != 0 && HWY_TARGET <= HWY_AVX2;

int64_t widen_vectors(const Float16* from, int64_t count, float* to) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
  int64_t done = 0;
  for (; kConvertsFloat16 && done + lanes <= count; done += lanes)
    hn::StoreU(hn::PromoteTo(wide, hn::LoadU(narrow, halves + done)), wide, to + done);
  return done;
}

int64_t narrow_vectors(const float* from, int64_t count, Float16* to, float factor) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> narrow;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  const auto nan = hn::Set(wide, bit_cast<float>(kHighest<int32_t>));
  int64_t done = 0;
  for (; kConvertsFloat16 && done + lanes <= count; done += lanes) {
    const auto x = hn::Mul(hn::LoadU(wide, from + done), hn::Set(wide, factor));
    hn::StoreU(hn::DemoteTo(narrow, hn::IfThenElse(hn::Eq(x, x), x, nan)), narrow,
               reinterpret_cast<hwy::float16_t*>(to + done));
  }
  return done;
}

template <class From, class Work>
[[gnu::flatten]] void gather(const void* __restrict from, int64_t stride, int64_t count,
                             void* __restrict to) {
  const auto* source = static_cast<const From*>(from);
  auto* converted = static_cast<Work*>(to);
  if (stride == 1) {
    int64_t i = 0;
    if constexpr (kSame<From, Float16> && kSame<Work, float>)
      i = widen_vectors(source, count, converted);
    for (; i < count; ++i) converted[i] = convert<Work>(source[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) converted[i] = convert<Work>(source[i * stride]);
  }
}

template <class Work, class To>
[[gnu::flatten]] void cast(const void* __restrict from, int64_t count, void* __restrict to,
                           [[maybe_unused]] double factor, Rounding rounding) {
  const auto* source = static_cast<const Work*>(from);
  auto* converted = static_cast<To*>(to);
  int64_t i = 0;
  if constexpr (kSame<Work, float> && kSame<To, Float16>)
    i = narrow_vectors(source, count, converted, static_cast<float>(factor));
  for (; i < count; ++i) {
    Work value = source[i];
    if constexpr (kIsFloat<Work>) value *= static_cast<Work>(factor);
    converted[i] = cast_element<To>(value, rounding);
  }
}

void stream(const void* from, int64_t bytes, void* to) {
  const auto* source = static_cast<const uint8_t*>(from);
  auto* target = static_cast<uint8_t*>(to);
  const int64_t head = lesser(-reinterpret_cast<int64_t>(to) & (kCacheLineBytes - 1), bytes);
  const int64_t tail = head + ((bytes - head) & -kCacheLineBytes);
  if (head > 0) std::memcpy(target, source, head);
  const hn::CappedTag<uint8_t, kCacheLineBytes> vector;
  for (int64_t at = head; at < tail; at += hn::Lanes(vector))
    hn::Stream(hn::LoadU(vector, source + at), vector, target + at);
  if (tail < bytes) std::memcpy(target + tail, source + tail, bytes - tail);
}

StreamLoop find_stream_loop() { return stream; }

GatherLoop find_gather_loop(DType from, DType work) {
  return visit_real(from, [&]<class From>(From) -> GatherLoop {
    if constexpr (fits_float32(kDTypeOf<From>)) {
      if (work == DType::float32) return gather<From, float>;
    }
    if constexpr (!is_floating(kDTypeOf<From>)) {
      using Integer = Either<is_signed_integer(kDTypeOf<From>), int64_t, uint64_t>;
      if (!is_floating(work)) return gather<From, Integer>;
    }
    return gather<From, double>;
  });
}

CastLoop find_cast_loop(DType work, DType to) {
  return visit_real(to, [&]<class To>(To) -> CastLoop {
    if (is_floating(work)) return work == DType::float32 ? cast<float, To> : cast<double, To>;
    return work == DType::int64 ? cast<int64_t, To> : cast<uint64_t, To>;
  });
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_gather_loop);
HWY_EXPORT(find_cast_loop);
HWY_EXPORT(find_stream_loop);

GatherLoop gather_loop(DType from, DType work) {
  return HWY_DYNAMIC_DISPATCH(find_gather_loop)(from, work);
}

CastLoop cast_loop(DType work, DType to) { return HWY_DYNAMIC_DISPATCH(find_cast_loop)(work, to); }

StreamLoop stream_loop() { return HWY_DYNAMIC_DISPATCH(find_stream_loop)(); }

void finish_streaming() { hwy::FlushStream(); }

}  // namespace serried::cpu
#endif
