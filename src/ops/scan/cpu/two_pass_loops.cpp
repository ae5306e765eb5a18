// The CPU's inner loops for the scans whose state is not a plain value: products of floats, and
// sums with a decay. They take a batch of segments side by side, once for the totals and
// again for the results.
#include <functional>

#include "ops/scan/cpu/loops.h"
#include "ops/scan/cpu/segments.h"
#include "runtime/cpu/lanes.h"
#include "runtime/tuning.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/scan/cpu/two_pass_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

/// A batch of segments, by place and then by segment.
template <class Value>
struct Turned {
  static constexpr int kWidth = SERRIED_VECTOR_BYTES / sizeof(Value);
  /// Each step waits for the one before it, and so two vectors go side by side.
  static constexpr int kSegments = 2 * kWidth;
  static_assert(kSegments <= kLanes);
  static constexpr int kPerCacheLine = kCacheLineBytes / sizeof(Value);
  static constexpr int kAhead = 2 * kPrefetchBytes / sizeof(Value);
  using Vector = VectorOf<Value, kWidth>;

  alignas(kCacheLineBytes) Value at[kScanGroup][kSegments];

  static int places_of(Segments segments) {
    return segments.reach < kScanGroup / 2 ? kScanGroup / 2 : kScanGroup;
  }

  /// Asks for what lies ahead of a segment. Many requests at once would stall, so they go among the
  /// steps from one segment to the next, which wait for each other anyway.
  static void prefetch(const Value* values, TileExtent segment, int places = kScanGroup) {
    for (int place = 0; place < places; place += kPerCacheLine)
      __builtin_prefetch(values + segment.begin + place + kAhead);
  }

  /// Asks for one square's share of the cache lines that lie ahead of its segments.
  static void prefetch_share(const Value* values, const TileExtent* segments, int place) {
    constexpr int kSquares = lesser(kPerCacheLine / kWidth, kWidth);
    const int own = place / kWidth % kSquares;
#pragma GCC unroll 16
    for (int lane = 0; lane < kWidth; lane += kSquares)
      __builtin_prefetch(values + segments[lane + own].begin + (place & -kPerCacheLine) + kAhead);
  }

  void load(const Value* in, Segments segments) {
    for (int first = 0; first < kSegments; first += kWidth) {
      for (int place = 0; place < places_of(segments); place += kWidth) {
        Vector square[kWidth];
        load_turned(in + place, segments.at + first, square);
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i)
          std::memcpy(&at[place + i][first], &square[i], sizeof(Vector));
      }
    }
  }

  /// A segment may write over those that follow it, and so its places go from last to first.
  void store(Value* out, Segments segments) const {
    for (int first = 0; first < segments.count; first += kWidth) {
      for (int place = places_of(segments) - kWidth; place >= 0; place -= kWidth) {
        Vector square[kWidth];
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i)
          std::memcpy(&square[i], &at[place + i][first], sizeof(Vector));
        transpose(square);
#pragma GCC unroll 16
        for (int lane = 0; lane < kWidth; ++lane)
          std::memcpy(out + segments.at[first + lane].begin + place, &square[lane], sizeof(Vector));
        prefetch_share(out, segments.at + first, place);
      }
    }
  }

  /// Calls `visit(lane)`, in a loop that vectorises.
  static void for_each_lane(auto visit) {
#pragma GCC unroll 1  // else it is taken apart before the vectoriser sees it
    for (int lane = 0; lane < kSegments; ++lane) visit(lane);
  }

  /// Takes each lane from `start(lane)` over the places, by `step(state, place, lane)`.
  static auto walk(int places, auto start, auto step) {
    constexpr int kAtOnce = 8;
    Lanes<decltype(start(0))> states;
    for_each_lane([&](int lane) { states.set(lane, start(lane)); });
    for (int first = 0; first < places; first += kAtOnce) {
      for_each_lane([&](int lane) {
        auto state = states.get(lane);
#pragma GCC unroll 8
        for (int i = 0; i < kAtOnce; ++i) state = step(state, first + i, lane);
        states.set(lane, state);
      });
    }
    return states;
  }

  /// Gives what enters each segment, and leaves in `carry` what enters the next. A row's first one
  /// gets `start`. `find_totals()` is called only if a row goes on.
  template <class Carry>
  static Lanes<Carry> enter(Segments segments, Carry& carry, Carry start, auto find_totals,
                            auto join, auto look_ahead) {
    Lanes<Carry> entering;
    if (segments.reach < kScanGroup) {
      // Only the first segment, and its repeats, can be the end of a longer row.
      for_each_lane([&](int lane) {
        entering.set(lane, select(segments.at[lane].begin == segments.at[0].begin, carry, start));
      });
      carry = start;
      for (int lane = 0; lane < kSegments; ++lane) look_ahead(segments.at[lane], kScanGroup / 2);
      return entering;
    }
    const auto totals = find_totals();
    for (int lane = 0; lane < segments.count; ++lane) {
      look_ahead(segments.at[lane], kScanGroup);
      entering.set(lane, carry);
      carry = segments.at[lane].length > kScanGroup ? join(carry, totals.get(lane)) : start;
    }
    // The repeats of the last segment write its results again.
    for (int lane = segments.count; lane < kSegments; ++lane)
      entering.set(lane, entering.get(lane - 1));
    return entering;
  }

  static void for_chunk(int length, auto visit) {
    const TileExtent whole{0, length};
    for_segments_of<kSegments>({&whole, 1}, visit);
  }
};

/// The product of each segment of a batch. Plain floats round as Wide does while they stay in
/// range, and take a fraction of the time.
template <class Real>
struct Products {
  using Batch = Turned<Real>;
  /// Leaves room for the mantissas of all carries, and for Wide::rounded().
  static constexpr Real kBound = kSame<Real, float> ? 0x1p90 : 0x1p900;

  Lanes<Wide<Real>> totals;
  bool are_plain;

  Products(const Batch& values, int places) {
    struct Checked {
      Real product;
      Exponent<Real> strays;
    };
    const auto plain = Batch::walk(
        places, [](int) { return Checked{1, 0}; },
        [&](Checked before, int place, int lane) {
          const Real x = values.at[place][lane];
          const Real size = magnitude(before.product * x);
          const bool is_exact =
              (size <= kBound) & ((size >= 1 / kBound) | (x == 0) | (before.product == 0));
          return Checked{before.product * x, before.strays | Exponent<Real>{!is_exact}};
        });
    Exponent<Real> strays = 0;
    Batch::for_each_lane([&](int lane) {
      strays |= plain.get(lane).strays;
      totals.set(lane, Wide<Real>::of(plain.get(lane).product));
    });
    are_plain = strays == 0;
    if (are_plain) return;
    totals = Batch::walk(
        places, [](int) { return Prod<Real>::identity(); },
        [&](Wide<Real> total, int place, int lane) { return total.times(values.at[place][lane]); });
  }
};

template <class Real>
struct ProductLoops {
  using Reducer = Prod<Real>;
  using State = typename Reducer::State;
  using Batch = Turned<Real>;

  /// The mantissas of a chunk's segments stay in range together.
  static State join(State carry, State total) { return carry.times(total); }

  /// `add_above(state)` joins what lies before the chunk.
  static void scan(const ScanMode& mode, const void* in, void* out, Segments segments, State& carry,
                   auto add_above) {
    Batch values;  // NOLINT(*-member-init)
    values.load(static_cast<const Real*>(in), segments);
    const Products<Real> products(values, Batch::places_of(segments));
    Lanes<State> entering = Batch::enter(
        segments, carry, Reducer::identity(), [&] { return products.totals; }, join,
        [&](TileExtent segment, int places) {
          Batch::prefetch(static_cast<const Real*>(in), segment, places);
        });
    Batch::for_each_lane([&](int lane) {
      State own = State::of(entering.get(lane).mantissa, entering.get(lane).exponent);
      // Where every result rounds to zero, multiplying by a zero is quicker than underflowing.
      const State all = add_above(own);
      const bool is_tiny = all.exponent < -3 * kExponentBias<Real>;
      const bool is_finite = magnitude(all.mantissa) < infinity<Real>();
      const bool vanishes = products.are_plain & is_tiny & is_finite;
      own.mantissa = select(vanishes, own.mantissa * 0, own.mantissa);
      entering.set(lane, own);
    });
    const auto write = [&, exclusive = mode.exclusive](auto one, auto times, auto widen) {
      Batch::walk(
          Batch::places_of(segments), [&](int) { return one; },
          [&](auto before, int place, int lane) {
            Real& value = values.at[place][lane];
            const auto after = times(before, value);
            value = add_above(entering.get(lane).times(widen(select(exclusive, before, after))))
                        .rounded();
            return after;
          });
    };
    if (products.are_plain) {
      write(Real{1}, std::multiplies{}, [](Real product) { return State{product, 0}; });
    } else {
      write(
          Reducer::identity(), [](State product, Real x) { return product.times(x); },
          std::identity{});
    }
    values.store(static_cast<Real*>(out), segments);
  }

  [[gnu::flatten]] static bool rows(const ScanMode& mode, const void* in, void* out,
                                    std::span<const TileExtent> rows) {
    State carry = Reducer::identity();
    for_segments_of<Batch::kSegments>(rows, [&](Segments segments) {
      scan(mode, in, out, segments, carry, [](State state) { return state; });
    });
    return true;
  }

  [[gnu::flatten]] static void measure(const ScanMode& /*mode*/, const void* in, void* total) {
    State through = Reducer::identity();
    Batch::for_chunk(kChunk, [&](Segments segments) {
      Batch values;  // NOLINT(*-member-init)
      values.load(static_cast<const Real*>(in), segments);
      const Products<Real> products(values, kScanGroup);
      for (int lane = 0; lane < Batch::kSegments; ++lane) {
        Batch::prefetch(static_cast<const Real*>(in), segments.at[lane]);
        through = join(through, products.totals.get(lane));
      }
    });
    *static_cast<State*>(total) = State::of(through.mantissa, through.exponent);
  }

  [[gnu::flatten]] static bool apply(const ScanMode& mode, const void* in, void* out, int length,
                                     const void* carries) {
    State above[kChunkLevels];
    std::memcpy(above, carries, sizeof above);
    State carry = Reducer::identity();
    Batch::for_chunk(length, [&](Segments segments) {
      scan(mode, in, out, segments, carry,
           [&](State state) { return with_carries<Reducer>(above, state); });
    });
    return true;
  }
};

template <class Rule>
struct DecayedLoops {
  using Real = typename Rule::Value;
  using Total = typename Rule::Total;
  using Batch = Turned<Real>;

  struct Loaded {
    const Rule& rule;
    Batch values;
    Batch decays;

    // NOLINTNEXTLINE(*-member-init)
    Loaded(const Rule& rule, Reads<Real> in, Segments segments) : rule(rule) {
      values.load(in.values, segments);
      if (Rule::kVaries) decays.load(in.decays, segments);
    }

    [[nodiscard]] Real decay(int place, int lane) const {
      if constexpr (Rule::kVaries) {
        return decays.at[place][lane];
      } else {
        return rule.decay;
      }
    }

    [[nodiscard]] Lanes<Total> totals() const {
      const auto sums = Batch::walk(
          kScanGroup, [](int) { return Real{0}; },
          [&](Real y, int place, int lane) {
            return SteadyDecay<Real>::add(y, values.at[place][lane], decay(place, lane));
          });
      if constexpr (Rule::kVaries) {
        const Products<Real> factors(decays, kScanGroup);
        Lanes<Total> totals;
        Batch::for_each_lane(
            [&](int lane) { totals.set(lane, {sums.get(lane), factors.totals.get(lane)}); });
        return totals;
      } else {
        return sums;
      }
    }
  };

  static void prefetch(Reads<Real> in, TileExtent segment, int places) {
    Batch::prefetch(in.values, segment, places);
    if (Rule::kVaries) Batch::prefetch(in.decays, segment, places);
  }

  [[gnu::flatten]] static void rows(const Rule& given, bool exclusive, Reads<Real> in, Real* out,
                                    std::span<const TileExtent> rows, Real carry) {
    const Rule rule = given;  // which no store can change
    for_segments_of<Batch::kSegments>(rows, [&](Segments segments) {
      Loaded loaded(rule, in, segments);
      const Lanes<Real> entering = Batch::enter(
          segments, carry, Real{0}, [&] { return loaded.totals(); },
          [&](Real y, const Total& total) { return rule.carry(y, total, 0); },
          [&](TileExtent segment, int places) { prefetch(in, segment, places); });
      const auto write = [&](bool shifts) {
        Batch::walk(
            Batch::places_of(segments), [&](int lane) { return entering.get(lane); },
            [&](Real y, int place, int lane) {
              Real& value = loaded.values.at[place][lane];
              value = advance_decayed(y, value, loaded.decay(place, lane), shifts);
              return y;
            });
      };
      exclusive ? write(true) : write(false);  // which leaves no choice in the loop
      loaded.values.store(out, segments);
    });
  }

  [[gnu::flatten]] static Total measure(const Rule& given, Reads<Real> in) {
    const Rule rule = given;
    Total total = rule.none();
    Batch::for_chunk(kChunk, [&](Segments segments) {
      const Lanes<Total> totals = Loaded(rule, in, segments).totals();
      for (int lane = 0; lane < Batch::kSegments; ++lane) {
        prefetch(in, segments.at[lane], kScanGroup);
        total = rule.join(total, totals.get(lane), 0);
      }
    });
    return total;
  }
};

template <class Real>
FloatScanLoops<Real> loops_for() {
  using Multiplied = ProductLoops<Real>;
  using Steady = DecayedLoops<SteadyDecay<Real>>;
  using Varying = DecayedLoops<VaryingDecay<Real>>;
  return {{Multiplied::rows, Multiplied::measure, Multiplied::apply},
          {Steady::rows, Steady::measure},
          {Varying::rows, Varying::measure}};
}

void find_two_pass_loops(TwoPassLoops* found) {
  *found = {loops_for<float>(), loops_for<double>()};
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_two_pass_loops);

TwoPassLoops two_pass_loops() {
  TwoPassLoops loops{};
  HWY_DYNAMIC_DISPATCH(find_two_pass_loops)(&loops);
  return loops;
}

}  // namespace serried::cpu
#endif
