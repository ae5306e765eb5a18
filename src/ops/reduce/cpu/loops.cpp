#include "ops/reduce/cpu/loops.h"

#include <algorithm>
#include <bit>

#include "ops/reduce/cpu/shortcuts.h"
#include "rows/result.h"
#include "runtime/cpu/lanes.h"
#include "runtime/cpu/vectors.h"
#include "runtime/tuning.h"
#include "scalar/order.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/reduce/cpu/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

/// A few places of kLanes rows, turned so that each place lies across the rows. They are written in
/// whole vectors, since a load that spans two recent stores has to wait for both.
template <class Value, int kPlaces>
void transpose_places(const Value* values, const int* begins, Value (&places)[kPlaces][kLanes]) {
  using Vector = VectorOf<Value, kPlaces>;
  using InMemory [[gnu::aligned(sizeof(Value)), gnu::may_alias]] = Vector;
  for (int row = 0; row < kLanes; row += kPlaces) {
    Vector square[kPlaces];
    for (int i = 0; i < kPlaces; ++i)
      square[i] = *reinterpret_cast<const InMemory*>(values + begins[row + i]);
    transpose(square);
    for (int i = 0; i < kPlaces; ++i) *reinterpret_cast<InMemory*>(&places[i][row]) = square[i];
  }
}

template <int kHalf = kLanes / 2, class Joiner, class State>
State halve(const Joiner& joiner, Lanes<State>& lanes) {
  for (int lane = 0; lane < kHalf; ++lane) {
    lanes.set(lane, joiner.combine(lanes.get(lane), lanes.get(lane + kHalf)));
  }
  if constexpr (kHalf == 1) {
    return lanes.get(0);
  } else {
    return halve<kHalf / 2>(joiner, lanes);
  }
}

/// The steps of a reducer or of its shortcut, in kLanes lanes. A loop whose length changes from row
/// to row is mispredicted every time, which costs more than a short row does. So these loops have
/// fixed widths, and mask what does not exist.
template <class Stepper>
struct Steps {
  using State = typename Stepper::State;
  using Value = typename Stepper::Value;
  static constexpr int kAhead = kPrefetchBytes / sizeof(Value);
  static constexpr bool kIsShortcut = requires { Stepper::kNeutral; };

  static State first_if(bool exists, const Stepper& stepper, Value value, int64_t index) {
    if constexpr (kIsShortcut) {
      return Stepper::first(select(exists, value, Stepper::kNeutral));
    } else {
      return step_if(exists, stepper, stepper.identity(), value, index);
    }
  }

  static State step_if(bool exists, const Stepper& stepper, State state, Value value,
                       int64_t index) {
    if constexpr (kIsShortcut) {
      return stepper.step(state, select(exists, value, Stepper::kNeutral), index);
    } else {
      const State stepped = stepper.step(state, value, index);
      return select(exists, stepped, state);
    }
  }

  /// For more than kLanes values.
  static void along(const Stepper& stepper, const Value* values, int length, int64_t index,
                    Lanes<State>& lanes) {
    const auto prefetch = [&](int done) {
      for (int at = 0; at < kLanes; at += kCacheLineBytes / sizeof(Value)) {
        __builtin_prefetch(values + done + at + kAhead);
      }
    };
    prefetch(0);
    for (int lane = 0; lane < kLanes; ++lane)
      lanes.set(lane, first_if(true, stepper, values[lane], index + lane));
    int done = kLanes;
    for (; done + kLanes < length; done += kLanes) {
      prefetch(done);
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes.set(lane, stepper.step(lanes.get(lane), values[done + lane], index + done + lane));
      }
    }
    prefetch(done);
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes.set(lane, step_if(lane < length - done, stepper, lanes.get(lane), values[done + lane],
                              index + done + lane));
    }
  }

  /// Takes kLanes rows side by side, each from left to right, up to the place `longest`.
  static void across(const Stepper& stepper, const Value* values, const int* begins,
                     const int* lengths, int longest, Lanes<State>& lanes) {
    constexpr int kPlaces = lesser<int>(SERRIED_VECTOR_BYTES / sizeof(Value), 8);
    Value places[kPlaces][kLanes];
    transpose_places(values, begins, places);
    for (int row = 0; row < kLanes; ++row)
      lanes.set(row, first_if(lengths[row] > 0, stepper, places[0][row], 0));
    for (int at = 1; at < longest; ++at) {
      if (at % kPlaces == 0) transpose_places(values + at, begins, places);
      for (int row = 0; row < kLanes; ++row)
        lanes.set(row, step_if(at < lengths[row], stepper, lanes.get(row),
                               places[at % kPlaces][row], at));
    }
  }
};

template <class Reducer>
struct Loops {
  using State = typename Reducer::State;
  using Value = typename Reducer::Value;
  using Short = Shortcut<Reducer>;

  /// Fills the lanes by `take_steps(stepper, lanes)`, with the shortcut as the stepper.
  template <class TakeSteps>
  static void take_shortcut(TakeSteps take_steps, Lanes<State>& lanes) {
    Lanes<typename Short::State> own;
    take_steps(Short{}, own);
    for (int lane = 0; lane < kLanes; ++lane) lanes.set(lane, Short::widened(own.get(lane)));
  }

  static State fold_lanes(const Reducer& reducer, const Value* values, int length, int64_t index) {
    const auto take_steps = [&]<class Stepper>(const Stepper& stepper, auto& lanes) {
      Steps<Stepper>::along(stepper, values, length, index, lanes);
    };
    Lanes<State> lanes;
    if constexpr (HasShortcut<Reducer>) {
      take_shortcut(take_steps, lanes);
      const State joined = halve(typename Short::Joiner{}, lanes);
      if (Short::holds(joined)) return Short::settled(joined);
    }
    take_steps(reducer, lanes);
    return halve(reducer, lanes);
  }

  /// Folds kLanes rows. Those past kLanes values are left out.
  static void fold_short_rows(const Reducer& reducer, const Value* values, const int* begins,
                              const int* lengths, State* __restrict results) {
    int longest = 0;
    for (int row = 0; row < kLanes; ++row)
      longest = greater(longest, lengths[row] <= kLanes ? lengths[row] : 0);
    const auto take_steps = [&]<class Stepper>(const Stepper& stepper, auto& lanes) {
      Steps<Stepper>::across(stepper, values, begins, lengths, longest, lanes);
    };
    Lanes<State> lanes;
    if constexpr (HasShortcut<Reducer>) {
      take_shortcut(take_steps, lanes);
      int wrong = 0;
      for (int row = 0; row < kLanes; ++row) wrong |= Short::holds(lanes.get(row)) ? 0 : 1;
      if (wrong != 0) take_steps(reducer, lanes);
    } else {
      take_steps(reducer, lanes);
    }
    for (int row = 0; row < kLanes; ++row) results[row] = lanes.get(row);
  }

  [[gnu::flatten, gnu::noinline]] static void fold_chunk(double parameter, const void* chunk,
                                                         int length, int64_t index, void* result) {
    const auto reducer = make_reducer<Reducer>(parameter);
    const auto* values = static_cast<const Value*>(chunk);
    State state = reducer.identity();
    if (length > kLanes) {
      state = fold_lanes(reducer, values, length, index);
    } else {
      for (int i = 0; i < length; ++i) state = reducer.step(state, values[i], index + i);
    }
    *static_cast<State*>(result) = state;
  }

  [[gnu::flatten]] static void fold_rows(double parameter, const void* tile, const RowBatch& rows,
                                         void* results) {
    const auto reducer = make_reducer<Reducer>(parameter);
    const auto* values = static_cast<const Value*>(tile);
    for (int first = 0; first < rows.count; first += kLanes) {
      const int* begins = &rows.begins[first];
      const int* lengths = &rows.lengths[first];
      State* states = static_cast<State*>(results) + first;
      uint32_t alone = 0;
      uint32_t filled = 0;
      for (int row = 0; row < kLanes; ++row) {
        alone |= static_cast<uint32_t>(lengths[row] > kLanes) << row;
        filled |= static_cast<uint32_t>(lengths[row] > 0) << row;
      }
      if (std::popcount(filled & ~alone) < kLeastRowsAbreast) alone = filled;
      // These go first: they read memory in order, and so fetch the short ones too.
      State alone_states[kLanes];
      for (uint32_t left = alone; left != 0; left &= left - 1) {
        const int row = std::countr_zero(left);
        fold_chunk(parameter, values + begins[row], lengths[row], 0, &alone_states[row]);
      }
      if (alone == filled) {
        std::fill_n(states, kLanes, reducer.identity());
      } else {
        for (int row = 0; row < kLanes; row += 2)
          __builtin_prefetch(values + begins[row] + Steps<Reducer>::kAhead);
        fold_short_rows(reducer, values, begins, lengths, states);
      }
      for (; alone != 0; alone &= alone - 1) {
        states[std::countr_zero(alone)] = alone_states[std::countr_zero(alone)];
      }
    }
  }

  static void refold(double parameter, const void* values, int length, int64_t index,
                     void* result) {
    using Joiner = Rescaled<Reducer>;
    *static_cast<typename Joiner::State*>(result) = Joiner::of([&](Value factor) {
      Value scaled[kChunk];
      std::fill_n(scaled + (length & -kLanes) % kChunk, kLanes, 0);
      for (int i = 0; i < length; ++i) scaled[i] = static_cast<const Value*>(values)[i] * factor;
      State state;
      fold_chunk(parameter, scaled, length, index, &state);
      return state;
    });
  }

  [[gnu::flatten]] static void step(double parameter, void* __restrict states,
                                    const void* __restrict values, int64_t index, int width) {
    const auto reducer = make_reducer<Reducer>(parameter);
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i) {
      state[i] = reducer.step(state[i], static_cast<const Value*>(values)[i], index);
    }
  }

  [[gnu::flatten]] static void finish(double parameter, const void* __restrict states,
                                      const int* lengths, int64_t length, int width,
                                      void* __restrict results) {
    const auto reducer = make_reducer<Reducer>(parameter);
    const auto finish_all = [&](auto length_of) {
      for (int i = 0; i < width; ++i) {
        const State state = static_cast<const State*>(states)[i];
        static_cast<ResultOf<Reducer>*>(results)[i] =
            reducer.finish(state, reducer.counted(state, length_of(i)));
      }
    };
    if (lengths != nullptr) return finish_all([=](int i) { return lengths[i]; });
    finish_all([=](int) { return length; });
  }

  [[gnu::flatten]] static bool are_sound(const void* states, int width) {
    int unsound = 0;
    for (int i = 0; i < width; ++i)
      unsound |= is_sound<Reducer>(static_cast<const State*>(states)[i]) ? 0 : 1;
    return unsound == 0;
  }

  static void in_range(const void* __restrict states, int width, void* __restrict to) {
    for (int i = 0; i < width; ++i) {
      static_cast<typename InRange<Reducer>::State*>(to)[i] =
          as_in_range<Reducer>(static_cast<const State*>(states)[i]);
    }
  }
};

template <class Reducer>
struct Joins {
  using State = typename Reducer::State;

  [[gnu::flatten]] static void reset(void* states, int width) {
    for (int i = 0; i < width; ++i) static_cast<State*>(states)[i] = Reducer::identity();
  }

  [[gnu::flatten]] static void combine(double parameter, void* __restrict states,
                                       const void* __restrict later_states, int width) {
    const auto reducer = make_reducer<Reducer>(parameter);
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i)
      state[i] = reducer.combine(state[i], static_cast<const State*>(later_states)[i]);
  }

  static constexpr StateLoops kLoops{sizeof(State), reset, combine};
};

void find_reducer_loops(ReducerChoice choice, ReducerLoops* found) {
  visit_reducer(choice, [&]<class Reducer>(Reducer) {
    using Own = Loops<Reducer>;
    *found = {Own::fold_chunk,
              Own::fold_rows,
              nullptr,
              Own::step,
              Own::finish,
              Own::are_sound,
              Own::in_range,
              Joins<Reducer>::kLoops,
              Joins<InRange<Reducer>>::kLoops};
    if constexpr (kRescales<Reducer>) found->refold = Own::refold;
  });
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_reducer_loops);

ReducerLoops reducer_loops(ReducerChoice choice) {
  ReducerLoops loops{};
  HWY_DYNAMIC_DISPATCH(find_reducer_loops)(choice, &loops);
  return loops;
}

}  // namespace serried::cpu
#endif
