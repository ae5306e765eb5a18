#include "ops/reduce/cpu/loops.h"

#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "rows/result.h"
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

/// kLanes states, stored field by field so that loops over them vectorise.
template <class State, class Indices = std::make_integer_sequence<int, kFieldCount<State>>>
class Lanes;

template <class Number>
class Lanes<Number, std::integer_sequence<int>> {
 public:
  Lanes() {}  // NOLINT(*-equals-default): a tuple would then zero it
  [[nodiscard]] Number get(int lane) const { return numbers_[lane]; }
  void set(int lane, Number number) { numbers_[lane] = number; }

 private:
  Number numbers_[kLanes];
};

template <class State, int... kIndex>
class Lanes<State, std::integer_sequence<int, kIndex...>> {
 public:
  [[nodiscard]] State get(int lane) const { return {std::get<kIndex>(fields_).get(lane)...}; }
  void set(int lane, const State& state) {
    (std::get<kIndex>(fields_).set(lane, field<kIndex>(state)), ...);
  }

 private:
  std::tuple<Lanes<decltype(field<kIndex>(State{}))>...> fields_;
};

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

  [[gnu::flatten]] static void reset(void* states, int width) {
    for (int i = 0; i < width; ++i) static_cast<State*>(states)[i] = Reducer::identity();
  }

  [[gnu::flatten]] static void step(double parameter, void* __restrict states,
                                    const void* __restrict values, int64_t index, int width) {
    const auto reducer = make_reducer<Reducer>(parameter);
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i) {
      state[i] = reducer.step(state[i], static_cast<const Value*>(values)[i], index);
    }
  }

  [[gnu::flatten]] static void combine(void* __restrict states, const void* __restrict later_states,
                                       int width) {
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i) {
      state[i] = Reducer::combine(state[i], static_cast<const State*>(later_states)[i]);
    }
  }
};

void find_reducer_loops(ReducerChoice choice, ReducerLoops* found) {
  visit_reducer(choice, [&](auto reducer) {
    using Own = Loops<decltype(reducer)>;
    *found = {Own::fold_chunk, Own::fold_rows, Own::reset, Own::step, Own::combine};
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
