#include "cpu/loops.h"

#include "core/message.h"
#include "cpu/tuning.h"
#include "rules/convert.h"
#include "rules/order.h"
#include "rules/result.h"

// Highway includes this file again for each target. The loops are plain C++, which the compiler
// vectorises for that target.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {

template <class Reducer>
struct Loops {
  using State = typename Reducer::State;
  using Value = typename Reducer::Value;

  static State fold_serial(const Reducer& reducer, const Value* values, int length, int64_t index) {
    State state = reducer.identity();
    for (int i = 0; i < length; ++i) state = reducer.step(state, values[i], index + i);
    return state;
  }

  template <int kHalf>
  static State halve(const Reducer& reducer, State* lanes) {
    for (int lane = 0; lane < kHalf; ++lane) lanes[lane] = reducer.combine(lanes[lane], lanes[lane + kHalf]);
    if constexpr (kHalf == 1) {
      return lanes[0];
    } else {
      return halve<kHalf / 2>(reducer, lanes);
    }
  }

  static State fold_lanes(const Reducer& reducer, const Value* values, int length, int64_t index) {
    State lanes[kLanes];
    for (State& lane : lanes) lane = reducer.identity();
    int done = 0;
    for (; done + kLanes <= length; done += kLanes) {
      for (int line = 0; line < kLanes; line += 64 / sizeof(Value)) {
        __builtin_prefetch(values + done + line + kPrefetchBytes / sizeof(Value));
      }
#pragma GCC unroll 1  // unrolled first, it would not be vectorised
      for (int lane = 0; lane < kLanes; ++lane) {
        lanes[lane] = reducer.step(lanes[lane], values[done + lane], index + done + lane);
      }
    }
    for (int lane = 0; lane < length - done; ++lane) {
      lanes[lane] = reducer.step(lanes[lane], values[done + lane], index + done + lane);
    }
    return halve<kLanes / 2>(reducer, lanes);
  }

  [[gnu::flatten]] static void fold_pieces(double parameter, std::span<const Piece> pieces, void* states) {
    const auto reducer = make_reducer<Reducer>(parameter);
    auto* state = static_cast<State*>(states);
    for (const Piece& piece : pieces) {
      const auto* values = static_cast<const Value*>(piece.values);
      *state++ = piece.length <= kLanes ? fold_serial(reducer, values, piece.length, piece.index)
                                        : fold_lanes(reducer, values, piece.length, piece.index);
    }
  }

  [[gnu::flatten]] static void reset(void* states, int width) {
    for (int i = 0; i < width; ++i) static_cast<State*>(states)[i] = Reducer::identity();
  }

  [[gnu::flatten]] static void step(double parameter, void* __restrict states, const void* __restrict values,
                                    int64_t index, int width) {
    const auto reducer = make_reducer<Reducer>(parameter);
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i) {
      state[i] = reducer.step(state[i], static_cast<const Value*>(values)[i], index);
    }
  }

  [[gnu::flatten]] static void combine(void* __restrict states, const void* __restrict later_states, int width) {
    auto* state = static_cast<State*>(states);
    for (int i = 0; i < width; ++i) {
      state[i] = Reducer::combine(state[i], static_cast<const State*>(later_states)[i]);
    }
  }
};

template <class From, class To>
[[gnu::flatten]] void gather(const void* __restrict from, int64_t stride, int64_t count, void* __restrict to) {
  const auto* source = static_cast<const From*>(from);
  auto* converted = static_cast<To*>(to);
  if (stride == 1) {
    for (int64_t i = 0; i < count; ++i) converted[i] = convert<To>(source[i]);
  } else {
    for (int64_t i = 0; i < count; ++i) converted[i] = convert<To>(source[i * stride]);
  }
}

void find_reducer_loops(ReducerChoice choice, ReducerLoops* found) {
  visit_reducer(choice, [&](auto reducer) {
    using Own = Loops<decltype(reducer)>;
    *found = {Own::fold_pieces, Own::reset, Own::step, Own::combine};
  });
}

GatherLoop find_gather_loop(DType from, DType work) {
  return visit_arithmetic(from, [&](auto element) -> GatherLoop {
    using From = decltype(element);
    if (work == DType::float64) return gather<From, double>;
    if constexpr (is_floating(kDTypeOf<From>)) {
      return gather<From, float>;
    } else {
      return gather<From, Either<is_signed_integer(kDTypeOf<From>), int64_t, uint64_t>>;
    }
  });
}

int64_t compiled_target() { return HWY_TARGET; }

}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(find_reducer_loops);
HWY_EXPORT(find_gather_loop);
HWY_EXPORT(compiled_target);

ReducerLoops reducer_loops(ReducerChoice choice) {
  ReducerLoops loops{};
  HWY_DYNAMIC_DISPATCH(find_reducer_loops)(choice, &loops);
  return loops;
}

GatherLoop gather_loop(DType from, DType work) {
  return HWY_DYNAMIC_DISPATCH(find_gather_loop)(from, work);
}

std::vector<std::string> vector_units() {
  const int64_t in_use = HWY_DYNAMIC_DISPATCH(compiled_target)();
  std::vector<std::string> names{hwy::TargetName(in_use)};
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target != in_use) names.emplace_back(hwy::TargetName(target));
  }
  hwy::GetChosenTarget().Update(in_use);  // listing them chose the best again
  return names;
}

void use_vector_unit(const std::string& name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name.empty() || name == hwy::TargetName(target)) return hwy::GetChosenTarget().Update(target);
  }
  fail<ValueError>("there is no vector unit named '", name, "'");
}

}  // namespace serried::cpu
#endif
