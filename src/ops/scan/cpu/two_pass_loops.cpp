// The CPU's inner loops for the scans whose state is not a plain value: products of floats, and
// sums with a decay. They take a chunk's worth of segments side by side, once for the totals and
// again for the results.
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

/// kLanes segments, by place and then by segment.
template <class Value>
struct Turned {
  static constexpr int kWidth = SERRIED_VECTOR_BYTES / sizeof(Value);
  static constexpr int kAhead = 2 * kPrefetchBytes / sizeof(Value);
  using Vector = VectorOf<Value, kWidth>;

  alignas(Vector) Value at[kScanGroup][kLanes];

  static int places_of(Segments segments) {
    return segments.reach < kScanGroup / 2 ? kScanGroup / 2 : kScanGroup;
  }

  static void prefetch(const Value* values, const TileExtent* segments) {
    for (int lane = 0; lane < kWidth; ++lane)
      __builtin_prefetch(values + segments[lane].begin + kAhead);
  }

  void load(const Value* in, Segments segments) {
    for (int first = 0; first < kLanes; first += kWidth) {
      for (int place = 0; place < places_of(segments); place += kWidth) {
        prefetch(in + place, segments.at + first);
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
        prefetch(out + place, segments.at + first);
        Vector square[kWidth];
#pragma GCC unroll 16
        for (int i = 0; i < kWidth; ++i)
          std::memcpy(&square[i], &at[place + i][first], sizeof(Vector));
        transpose(square);
#pragma GCC unroll 16
        for (int lane = 0; lane < kWidth; ++lane)
          std::memcpy(out + segments.at[first + lane].begin + place, &square[lane], sizeof(Vector));
      }
    }
  }
};

/// Calls `visit(place, lane)`, in loops that vectorise over the lanes.
template <class Visit>
void for_each_place(int places, Visit visit) {
  for (int place = 0; place < places; ++place) {
#pragma GCC unroll 1  // else it is taken apart before the vectoriser sees it
    for (int lane = 0; lane < kLanes; ++lane) visit(place, lane);
  }
}

template <class State>
Lanes<State> filled(const State& state) {
  Lanes<State> lanes;
  for (int lane = 0; lane < kLanes; ++lane) lanes.set(lane, state);
  return lanes;
}

/// Gives what enters each segment, and leaves in `carry` what enters the next. A row's first one
/// gets `start`. `find_totals()` is called only if a row goes on.
template <class Carry, class FindTotals, class Join>
Lanes<Carry> enter(Segments segments, Carry& carry, const Carry& start, FindTotals find_totals,
                   Join join) {
  Lanes<Carry> entering = filled(start);
  if (segments.reach < kScanGroup) {
    entering.set(0, std::exchange(carry, start));
  } else {
    const auto totals = find_totals();
    for (int lane = 0; lane < segments.count; ++lane) {
      entering.set(lane, carry);
      carry = select(segments.at[lane].length > kScanGroup, join(carry, totals.get(lane)), start);
    }
  }
  // The repeats of the last segment write its results again.
  for (int lane = segments.count; lane < kLanes; ++lane) entering.set(lane, entering.get(lane - 1));
  return entering;
}

template <class Visit>
void for_chunk(int length, Visit visit) {
  const TileExtent whole{0, length};
  for_segments_of<kLanes>({&whole, 1}, visit);
}

template <class Real>
struct ProductLoops {
  using Reducer = Prod<Real>;
  using State = typename Reducer::State;

  static Lanes<State> totals_of(const Turned<Real>& values) {
    Lanes<State> totals = filled(Reducer::identity());
    for_each_place(kScanGroup, [&](int place, int lane) {
      totals.set(lane, Reducer::step(totals.get(lane), values.at[place][lane], 0));
    });
    return totals;
  }

  /// `add_above(state)` joins what lies before the chunk.
  static void scan(const ScanMode& mode, const void* in, void* out, Segments segments, State& carry,
                   auto add_above) {
    Turned<Real> values;  // NOLINT(*-member-init)
    values.load(static_cast<const Real*>(in), segments);
    const Lanes<State> entering = enter(
        segments, carry, Reducer::identity(), [&] { return totals_of(values); }, Reducer::combine);
    Lanes<State> running = filled(Reducer::identity());
    for_each_place(values.places_of(segments),
                   [&, exclusive = mode.exclusive](int place, int lane) {
                     const State before = running.get(lane);
                     const State after = Reducer::step(before, values.at[place][lane], 0);
                     running.set(lane, after);
                     const State in_chunk =
                         with_carry<Reducer>(entering.get(lane), select(exclusive, before, after));
                     values.at[place][lane] = Reducer::finish(add_above(in_chunk), 0);
                   });
    values.store(static_cast<Real*>(out), segments);
  }

  [[gnu::flatten]] static void rows(const ScanMode& mode, const void* in, void* out,
                                    std::span<const TileExtent> rows) {
    State carry = Reducer::identity();
    for_segments_of<kLanes>(rows, [&](Segments segments) {
      scan(mode, in, out, segments, carry, [](State state) { return state; });
    });
  }

  [[gnu::flatten]] static void measure(const ScanMode& /*mode*/, const void* in, void* total) {
    for_chunk(kChunk, [&](Segments segments) {
      Turned<Real> values;  // NOLINT(*-member-init)
      values.load(static_cast<const Real*>(in), segments);
      const Lanes<State> totals = totals_of(values);
      State through = Reducer::identity();
      for (int lane = 0; lane < kLanes; ++lane)
        through = Reducer::combine(through, totals.get(lane));
      *static_cast<State*>(total) = through;
    });
  }

  [[gnu::flatten]] static void apply(const ScanMode& mode, const void* in, void* out, int length,
                                     const void* carries) {
    State above[kChunkLevels];
    std::memcpy(above, carries, sizeof above);
    State carry = Reducer::identity();
    for_chunk(length, [&](Segments segments) {
      scan(mode, in, out, segments, carry,
           [&](State state) { return with_carries<Reducer>(above, state); });
    });
  }
};

template <class Rule>
struct DecayedLoops {
  using Real = typename Rule::Value;
  using Total = typename Rule::Total;

  struct Loaded {
    const Rule& rule;
    Turned<Real> values;
    Turned<Real> decays;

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
      Lanes<Total> totals = filled(rule.none());
      for_each_place(kScanGroup, [&](int place, int lane) {
        totals.set(lane, rule.add(totals.get(lane), values.at[place][lane], decay(place, lane)));
      });
      return totals;
    }
  };

  [[gnu::flatten]] static void rows(const Rule& given, bool exclusive, Reads<Real> in, Real* out,
                                    std::span<const TileExtent> rows, Real carry) {
    const Rule rule = given;  // which no store can change
    for_segments_of<kLanes>(rows, [&](Segments segments) {
      Loaded loaded(rule, in, segments);
      Lanes<Real> running = enter(
          segments, carry, Real{0}, [&] { return loaded.totals(); },
          [&](Real y, const Total& total) { return rule.carry(y, total, 0); });
      for_each_place(loaded.values.places_of(segments), [&](int place, int lane) {
        Real y = running.get(lane);
        Real& value = loaded.values.at[place][lane];
        value = advance_decayed(y, value, loaded.decay(place, lane), exclusive);
        running.set(lane, y);
      });
      loaded.values.store(out, segments);
    });
  }

  [[gnu::flatten]] static Total measure(const Rule& given, Reads<Real> in) {
    const Rule rule = given;
    Total total = rule.none();
    for_chunk(kChunk, [&](Segments segments) {
      const Lanes<Total> totals = Loaded(rule, in, segments).totals();
      for (int lane = 0; lane < kLanes; ++lane) total = rule.join(total, totals.get(lane), 0);
    });
    return total;
  }
};

template <class Real>
FloatScanLoops<Real> loops_for() {
  using Products = ProductLoops<Real>;
  using Steady = DecayedLoops<SteadyDecay<Real>>;
  using Varying = DecayedLoops<VaryingDecay<Real>>;
  return {{Products::rows, Products::measure, Products::apply},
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
