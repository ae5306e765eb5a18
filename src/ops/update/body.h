// A user's code with its types: what happens to one element. Generated source is a class that holds
// the code, and one instance of Body. The back ends' loops are templates over that.
#pragma once

#include "ops/update/built_in.h"
#include "ops/update/language.h"
#include "scalar/reducers.h"

namespace serried::update {

template <class... Entries>
struct List {};

enum class Use : unsigned char {
  none,  ///< The code never names it.
  read,
  read_per_row,
  write,
  overwrite,  ///< The code assigns it before anything else, so it is not loaded.
};

constexpr bool is_loaded(Use use) { return use != Use::none && use != Use::overwrite; }
constexpr bool is_stored(Use use) { return use >= Use::write; }

template <int kOwnTrack, class StoredType, Use kUse, bool kHasOwnRows>
struct Operand {
  using Stored = StoredType;
  using Value = Local<Stored>;
  static constexpr int kTrack = kOwnTrack;
  static constexpr bool kLoaded = is_loaded(kUse);
  static constexpr bool kStored = is_stored(kUse);
  static constexpr bool kPerRow = kUse == Use::read_per_row;
  static constexpr bool kOwnRows = kHasOwnRows;

  /// A local that still holds what was loaded gives the same bits back, NaNs too.
  static void store(Stored& element, Value local, Noise noise) {
    if constexpr (kLoaded && kStored && !kSame<Stored, Value>) {
      using Bits = Either<sizeof(Stored) == 1, uint8_t, uint16_t>;
      using LocalBits = Either<sizeof(Value) == 1, uint8_t, uint32_t>;
      const bool kept = bit_cast<LocalBits>(local) == bit_cast<LocalBits>(to_local(element));
      const auto changed = bit_cast<Bits>(to_stored<Stored>(local, noise));
      element = bit_cast<Stored>(kept ? bit_cast<Bits>(element) : changed);
    } else if constexpr (kStored) {
      element = to_stored<Stored>(local, noise);
    }
  }
};

template <int kOwnTrack, class ReducerType, bool kSkipsNan>
struct Reduce {
  using Reducer = ReducerType;
  using Value = typename Reducer::Value;
  static constexpr int kTrack = kOwnTrack;

  static Value nothing() { return Reducer::finish(Reducer::identity(), 0); }
  static Value contribution(Value given) { return kSkipsNan && is_nan(given) ? nothing() : given; }
};

template <int kOwnNumber, class Type>
struct TypedParam {
  using Value = Type;
  static constexpr int kNumber = kOwnNumber;

  static Value from(uint64_t bits) {
    if constexpr (kIsFloat<Value>) {
      return static_cast<Value>(bit_cast<double>(bits));
    } else if constexpr (kSame<Value, bool> || sizeof(Value) == sizeof bits) {
      return static_cast<Value>(bits);
    } else {
      return convert<Value>(static_cast<int64_t>(bits));
    }
  }
};

template <int kOwnNumber, class Stored>
struct Indexed {
  using Value = Array<Stored>;
  static constexpr int kNumber = kOwnNumber;
};

/// One field of a struct that has one for each entry of a List.
template <class Entry, class Type>
struct Field {
  Type value;
};

template <class Entry, class Type>
Type& get(Field<Entry, Type>& field) {
  return field.value;
}
template <class Entry, class Type>
const Type& get(const Field<Entry, Type>& field) {
  return field.value;
}

/// `kLong` says that the code is too long or slow to gain by being compiled many times over.
template <class Code, bool kLong, class Operands, class Reduces, class Params, class Arrays>
struct Body;

template <class Code, bool kLong, class... Operands, class... Reduces, class... Params,
          class... Arrays>
struct Body<Code, kLong, List<Operands...>, List<Reduces...>, List<Params...>, List<Arrays...>> {
  static constexpr bool kHasRows = Code::kHasRows;
  static constexpr bool kChooses = Code::kChooses;
  static constexpr bool kHasOwnRows = (Operands::kOwnRows || ...);
  static constexpr bool kReadsPerRow = (Operands::kPerRow || ...);
  static constexpr bool kAsksPosition = Code::kAsksPosition;
  static constexpr bool kIsLong = kLong;
  static constexpr int kOperands = sizeof...(Operands);
  static constexpr int kReduces = sizeof...(Reduces);
  static constexpr int kFirstCounter = kOperands + kReduces;
  static constexpr int kTracks = kFirstCounter + kCounters;
  static constexpr bool kIsRandom = Code::kDraws || Code::kRoundsAtRandom;
  /// Random code has a seed and a counter after its own.
  static constexpr int kParams = sizeof...(Params) + (kIsRandom ? 2 : 0);

  /// A struct with a `Type<Operand>` for each operand; likewise for the reduces.
  template <template <class> class Type>
  struct ForOperands : Field<Operands, Type<Operands>>... {};
  template <template <class> class Type>
  struct ForReduces : Field<Reduces, Type<Reduces>>... {};

  template <class Entry>
  using StoredOf = typename Entry::Stored;
  template <class Entry>
  using ValueOf = typename Entry::Value;
  using Elements = ForOperands<StoredOf>;
  using Contributions = ForReduces<ValueOf>;

  template <class Visit>
  static constexpr void each_operand(Visit visit) {
    (visit(Operands{}), ...);
  }
  template <class Visit>
  static constexpr void each_reduce([[maybe_unused]] Visit visit) {
    (visit(Reduces{}), ...);
  }

  struct Constants : Field<Params, ValueOf<Params>>..., Field<Arrays, ValueOf<Arrays>>... {
    MemberFacts facts;

    /// `param(i)` gives what view.param(i) does.
    template <class ReadParam>
    Constants(const TaskView& view, [[maybe_unused]] ReadParam param)
        : Field<Params, ValueOf<Params>>{Params::from(param(Params::kNumber))}...,
          Field<Arrays, ValueOf<Arrays>>{{view(view.task.arrays)[Arrays::kNumber]}}...,
          facts{view.task.member, view(view.task.member_axes), view.task.member_rank, {}} {
      if constexpr (kIsRandom) {
        const uint64_t seed = param(kParams - 2);
        facts.random = RandomStream(seed, param(kParams - 1), facts.number);
      }
    }
  };

  static Contributions nothing() { return {{Reduces::nothing()}...}; }

  static Contributions apply(Elements& elements, const Constants& constants,
                             const Position& position) {
    ForOperands<ValueOf> locals{{to_local(get<Operands>(elements))}...};
    [[maybe_unused]] Contributions given = nothing();
    const auto noise = [&](uint32_t name) {
      return Code::kRoundsAtRandom ? Noise{true, constants.facts.random.noise(position.index, name)}
                                   : Noise{};
    };
    Code(position, constants.facts)
        .run(
            get<Operands>(locals)..., get<Reduces>(given)...,
            ValueOf<Arrays>{get<Arrays>(constants).span, noise(kFirstCounter + Arrays::kNumber)}...,
            get<Params>(constants)...);
    (Operands::store(get<Operands>(elements), get<Operands>(locals), noise(Operands::kTrack)), ...);
    return {{Reduces::contribution(get<Reduces>(given))}...};
  }
};

}  // namespace serried::update
