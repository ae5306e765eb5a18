#include "ops/reduce/cpu/loops.h"

#include <algorithm>
#include <bit>
#include <cstring>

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

/// Four places of kLanes rows, turned so that each place is one vector across the rows.
template <class Value>
void transpose_places(const Value* values, const int* begins, Value (&places)[4][kLanes]) {
  for (int row = 0; row < kLanes; row += 4) {
    VectorOf<Value, 4> square[4];
    for (int i = 0; i < 4; ++i) std::memcpy(&square[i], values + begins[row + i], sizeof square[i]);
    transpose(square);
    for (int i = 0; i < 4; ++i) std::memcpy(&places[i][row], &square[i], sizeof square[i]);
  }
}

// A loop whose length changes from row to row is mispredicted every time, which costs more than a
// short row does. So these loops have fixed widths, and mask what does not exist.
template <class Reducer>
struct Loops {
  using State = typename Reducer::State;
  using Value = typename Reducer::Value;
  static constexpr int kAhead = kPrefetchBytes / sizeof(Value);

  static State step_if(bool exists, const Reducer& reducer, State state, Value value,
                       int64_t index) {
    const State stepped = reducer.step(state, value, index);
    return select(exists, stepped, state);
  }

  template <int kHalf>
  static State halve(const Reducer& reducer, Lanes<State>& lanes) {
    for (int lane = 0; lane < kHalf; ++lane) {
      lanes.set(lane, reducer.combine(lanes.get(lane), lanes.get(lane + kHalf)));
    }
    if constexpr (kHalf == 1) {
      return lanes.get(0);
    } else {
      return halve<kHalf / 2>(reducer, lanes);
    }
  }

  static State fold_lanes(const Reducer& reducer, const Value* values, int length, int64_t index) {
    const auto prefetch = [&](int done) {
      for (int at = 0; at < kLanes; at += kCacheLineBytes / sizeof(Value)) {
        __builtin_prefetch(values + done + at + kAhead);
      }
    };
    Lanes<State> lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes.set(lane, reducer.identity());
    int done = 0;
    for (; done + kLanes < length; done += kLanes) {
      prefetch(done);
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes.set(lane, reducer.step(lanes.get(lane), values[done + lane], index + done + lane));
      }
    }
    prefetch(done);
    for (int lane = 0; lane < kLanes; ++lane) {
      lanes.set(lane, step_if(lane < length - done, reducer, lanes.get(lane), values[done + lane],
                              index + done + lane));
    }
    return halve<kLanes / 2>(reducer, lanes);
  }

  /// Folds kLanes rows side by side, each from left to right. Rows past kLanes values are left out.
  static void fold_short_rows(const Reducer& reducer, const Value* values, const int* begins,
                              const int* lengths, State* __restrict results) {
    Lanes<State> states;
    int longest = 0;
    for (int row = 0; row < kLanes; ++row) {
      states.set(row, reducer.identity());
      longest = greater(longest, lengths[row] <= kLanes ? lengths[row] : 0);
    }
    for (int done = 0; done < longest; done += 4) {
      Value places[4][kLanes];
      transpose_places(values + done, begins, places);
      for (int row = 0; row < kLanes; ++row) {
        State state = states.get(row);
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i)
          state = step_if(done + i < lengths[row], reducer, state, places[i][row], done + i);
        states.set(row, state);
      }
    }
    for (int row = 0; row < kLanes; ++row) results[row] = states.get(row);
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
      uint32_t longer = 0;
      for (int row = 0; row < kLanes; ++row) {
        longer |= static_cast<uint32_t>(lengths[row] > kLanes) << row;
      }
      // The longer rows go first: they read memory in order, and so fetch the short ones too.
      State longer_states[kLanes];
      for (uint32_t left = longer; left != 0; left &= left - 1) {
        const int row = std::countr_zero(left);
        fold_chunk(parameter, values + begins[row], lengths[row], 0, &longer_states[row]);
      }
      for (int row = 0; row < kLanes; row += 2) {
        __builtin_prefetch(values + begins[row] + kAhead);
      }
      fold_short_rows(reducer, values, begins, lengths, states);
      for (; longer != 0; longer &= longer - 1) {
        states[std::countr_zero(longer)] = longer_states[std::countr_zero(longer)];
      }
    }
  }

  static void refold(double parameter, const void* values, int length, int64_t index,
                     void* result) {
    if constexpr (kRescales<Reducer>) {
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
              Own::refold,
              Own::step,
              Own::finish,
              Own::are_sound,
              Own::in_range,
              Joins<Reducer>::kLoops,
              Joins<InRange<Reducer>>::kLoops};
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
