// The CPU's inner loops for scans.
#include "ops/scan/cpu/loops.h"

#include <array>
#include <cstring>
#include <functional>
#include <numeric>

#include "ops/scan/cpu/segments.h"
#include "ops/scan/cpu/tile.h"
#include "ops/scan/unbounded_sum.h"
#include "runtime/tuning.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/scan/cpu/scan_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

template <class Reducer>
struct Loops {
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;
  static constexpr int kWidth = SERRIED_VECTOR_BYTES / sizeof(Value);
  static constexpr int kPerCacheLine = kCacheLineBytes / sizeof(Value);
  static constexpr int kAhead = 2 * kPrefetchBytes / sizeof(Value);
  static_assert(kScanGroup <= kPieceOverrun && sizeof(State) == sizeof(Value));
  using Values = VectorOf<Value, kWidth>;
  using States = VectorOf<State, kWidth>;
  using Counts = decltype(States{} < States{});

  /// The vector of `of_lane(lane)`.
  template <class Vector>
  static Vector by_lane(auto of_lane) {
    std::array<decltype(of_lane(0)), kWidth> lanes;  // NOLINT(*-member-init)
#pragma GCC unroll 1  // else it is taken apart before the vectoriser sees it
    for (int lane = 0; lane < kWidth; ++lane) lanes[lane] = of_lane(lane);
    return __builtin_bit_cast(Vector, lanes);
  }

  static States splat(State state) {
    return by_lane<States>([&](int) { return state; });
  }

  /// Takes kWidth more places of each segment. Leaves the running states after each in `steps`.
  static void advance(const Value* values, const TileExtent* segments, States& running,
                      States (&steps)[kWidth]) {
    Values square[kWidth];
    load_turned(values, segments, square);
#pragma GCC unroll 16
    for (int i = 0; i < kWidth; ++i) {
      steps[i] = running = by_lane<States>(
          [&](int lane) { return Reducer::step(running[lane], square[i][lane], 0); });
    }
  }

  /// Scans the first `kPlaces` values of kWidth segments, and writes those of `count` segments.
  template <int kPlaces>
  static void scan_segments(const Value* in, Value* out, const TileExtent* segments, int count,
                            bool exclusive, States start, States& carry, bool& harmless) {
    States parts[kPlaces / kWidth][kWidth];
    States running = start;
    for (int place = 0; auto& part : parts) {
      States steps[kWidth];
      advance(in + place, segments, running, steps);
      transpose(steps);
      std::memcpy(part, steps, sizeof steps);
      place += kWidth;
    }
    if constexpr (kMayOverflow<Reducer>) {
      // A lane has run on past its segment's end, perhaps into what no row holds.
      const Counts suspects =
          !(running < kHarmlessBound<State> && running > -kHarmlessBound<State>);
      std::array<uint64_t, SERRIED_VECTOR_BYTES / 8> words{};
      std::memcpy(words.data(), &suspects, sizeof words);
      if (std::reduce(words.begin(), words.end(), uint64_t{0}, std::bit_or{}) != 0) [[unlikely]] {
        for (int i = 0; i < count; ++i) {
          const int last = lesser(segments[i].length, kPlaces) - 1;
          harmless &= is_harmless<true>(parts[last / kWidth][i][last % kWidth]);
        }
      }
    }
    for (int i = 0; i < count; ++i) {
      const auto [begin, length] = segments[i];
      for (int place = 0; place < kPlaces; place += kPerCacheLine) {
        __builtin_prefetch(in + begin + place + kAhead);
        __builtin_prefetch(out + begin + place + kAhead, 1);
      }
      // An exclusive scan is an inclusive one, a place later.
      out[begin] = Reducer::finish(carry[0], 0);
      Value* to = out + begin + (exclusive ? 1 : 0);
      for (const auto& part : parts) {
        const auto results = by_lane<Values>([&](int lane) {
          return Reducer::finish(Reducer::combine(carry[lane], part[i][lane]), 0);
        });
        std::memcpy(to, &results, sizeof results);
        to += kWidth;
      }
      if constexpr (kPlaces == kScanGroup) {
        const auto through =
            by_lane<States>([&](int lane) { return Reducer::combine(carry[lane], running[i]); });
        carry = Counts{} + length > kScanGroup ? through : start;
      } else {
        carry = start;
      }
    }
  }

  [[gnu::flatten, gnu::noinline]] static bool rows(const ScanMode& mode, const void* in, void* out,
                                                   std::span<const TileExtent> rows) {
    constexpr int kHalf = kScanGroup / 2;
    const States start = splat(scan_start<Reducer>(mode));
    const bool exclusive = mode.exclusive;
    States carry = start;
    bool harmless = true;
    for_segments_of<kWidth>(rows, [&](Segments segments) {
      const auto scan = [&]<int kPlaces> {
        scan_segments<kPlaces>(static_cast<const Value*>(in), static_cast<Value*>(out), segments.at,
                               segments.count, exclusive, start, carry, harmless);
      };
      segments.reach < kHalf ? scan.template operator()<kHalf>()
                             : scan.template operator()<kScanGroup>();
    });
    return harmless;
  }

  [[gnu::flatten]] static void measure(const ScanMode& mode, const void* in, void* total) {
    const State start = scan_start<Reducer>(mode);
    TileExtent adjacent[kWidth];
#pragma GCC unroll 16
    for (int lane = 0; lane < kWidth; ++lane) adjacent[lane] = {lane * kScanGroup, kScanGroup};
    State through = start;
    for (int first = 0; first < kChunk; first += kWidth * kScanGroup) {
      const Value* values = static_cast<const Value*>(in) + first;
      States running = splat(start);
      for (int place = 0; place < kScanGroup; place += kWidth) {
        for (int at = 0; at < kWidth * kWidth; at += kPerCacheLine)
          __builtin_prefetch(values + place * kWidth + at + kAhead);
        States steps[kWidth];
        advance(values + place, adjacent, running, steps);
      }
      for (int lane = 0; lane < kWidth; ++lane) through = Reducer::combine(through, running[lane]);
    }
    *static_cast<State*>(total) = through;
  }

  [[gnu::flatten]] static bool apply(const ScanMode& mode, const void* in, void* out, int length,
                                     const void* carries) {
    Value alone[kChunk + kPieceOverrun];
    const TileExtent whole{0, length};
    const bool harmless = rows(mode, in, alone, {&whole, 1});
    State above[kChunkLevels];
    std::memcpy(above, carries, sizeof above);
    auto* results = static_cast<Value*>(out);
    for (int at = 0; at < length; at += kPerCacheLine) __builtin_prefetch(results + at + kAhead, 1);
    for (int i = 0; i < length; ++i) {
      const State state = Reducer::step(above[0], alone[i], 0);
      results[i] = Reducer::finish(with_carries<Reducer>(above, state, 1), 0);
    }
    return harmless;
  }
};

ScanLoops find_scan_loops(ReducerChoice choice) {
  ScanLoops found{};
  visit_scan_reducer(choice, [&]<class Reducer>(Reducer) {
    using Own = Loops<Reducer>;
    if constexpr (kResumes<Reducer>) found = {Own::rows, Own::measure, Own::apply};
  });
  return found;
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_scan_loops);

ScanLoops scan_loops(ReducerChoice choice) { return HWY_DYNAMIC_DISPATCH(find_scan_loops)(choice); }

}  // namespace serried::cpu
#endif
