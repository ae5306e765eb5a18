#include "ops/reduce/reducer_choice.h"

#include <array>

#include "base/message.h"
#include "rows/result.h"

namespace serried {
namespace {

struct ReducerTraits {
  std::string_view name;
  Arithmetic arithmetic;
  bool selects;
};

template <template <class> class... Reducers>
constexpr auto make_traits(ReducerList<Reducers...> /*list*/) {
  return std::array{ReducerTraits{Reducers<float>::kName, Reducers<float>::kArithmetic,
                                  Reducers<float>::kSelects}...};
}

constexpr auto kTraits = make_traits(AllReducers{});

DType work_type(Arithmetic arithmetic, DType input, std::optional<DType> result) {
  const bool may_widen = arithmetic != Arithmetic::none;
  if (is_floating(input)) {
    const bool wide = input == DType::float64 || (may_widen && result == DType::float64);
    return wide ? DType::float64 : DType::float32;
  }
  if (arithmetic == Arithmetic::real || (may_widen && result && is_floating(*result))) {
    return DType::float64;
  }
  return is_signed_integer(input) ? DType::int64 : DType::uint64;
}

}  // namespace

ReducerChoice choose_reducer(std::string_view name, DType input, std::optional<DType> result,
                             bool skip_nan) {
  const auto* traits = std::ranges::find(kTraits, name, &ReducerTraits::name);
  if (traits == kTraits.end()) fail<ValueError>("there is no reducer named '", name, "'");
  return {static_cast<uint8_t>(traits - kTraits.begin()),
          work_type(traits->arithmetic, input, result), skip_nan && is_floating(input)};
}

std::optional<uint64_t> own_limit_bits(ReducerChoice choice, DType input, DType result) {
  if (!kTraits[choice.index].selects || is_floating(input) || input == result) return std::nullopt;
  uint64_t bits = 0;
  visit_reducer(choice, [&]<class Reducer>(Reducer reducer) {
    if constexpr (Reducer::kSelects && !kIsFloat<typename Reducer::Value>) {
      bits = visit_arithmetic(input, [&]<class Element>(Element) {
        return convert_to_bits(convert<Element>(reducer.finish(reducer.identity(), 0)), result);
      });
    }
  });
  return bits;
}

DType default_result_dtype(ReducerChoice choice, DType input) {
  if (kTraits[choice.index].selects) return input;
  DType own{};
  visit_reducer(choice, [&](auto reducer) { own = kDTypeOf<ResultOf<decltype(reducer)>>; });
  if (is_floating(own) && is_floating(input)) return input;
  return own == DType::uint64 && input == DType::boolean ? DType::int64 : own;
}

}  // namespace serried
