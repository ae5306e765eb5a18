// How an update's code sees stored elements: those of its operands, and those of its arrays.
#pragma once

#include "ops/update/task.h"
#include "scalar/atomic.h"
#include "scalar/cast.h"
#include "scalar/stochastic.h"

namespace serried::update {

/// What the code sees of a stored element.
template <class Stored>
using Local = Either<kSame<Stored, Bool>, bool, Either<kIsSmallFloat<Stored>, float, Stored>>;

template <class Stored>
Local<Stored> to_local(Stored element) {
  if constexpr (kSame<Stored, Bool>) {
    return element.byte != 0;
  } else {
    return convert<Local<Stored>>(element);
  }
}

/// How a half is rounded: to the nearest, or else by this word.
struct Noise {
  bool is_used = false;
  uint32_t word = 0;
};

template <class Stored>
Stored to_stored(Local<Stored> local, [[maybe_unused]] Noise noise) {
  if constexpr (kIsSmallFloat<Stored>) {
    if (noise.is_used) local = round_at_random<Stored>(local, noise.word);
  }
  if constexpr (kSame<Stored, Bool>) {
    return {static_cast<uint8_t>(local)};
  } else {
    return PlainCast<Local<Stored>, Stored>::apply(local, {}, Rounding::nearest);
  }
}

// NOLINTBEGIN(bugprone-macro-parentheses, misc-unconventional-assign-operator)

/// An element that the code assigns to. Outside its array it reads as 0 and drops what it is given.
template <class Stored>
struct Element {
  using Value = Local<Stored>;
  Stored* at;
  Noise noise;

  [[nodiscard]] Value value() const { return at != nullptr ? to_local(*at) : Value{}; }
  Value operator=(Value value) const {
    if (at != nullptr) *at = to_stored<Stored>(value, noise);
    return value;
  }

  /// Gives the value before.
  Value add_atomically(Value change) const {  // NOLINT(modernize-use-nodiscard)
    if (at == nullptr) return {};
    if constexpr (kSame<Stored, Value>) {
      return fetch_add(at, change);
    } else {
      return to_local(change_atomically(at, [&](Stored old) {
        return to_stored<Stored>(static_cast<Value>(to_local(old) + change), noise);
      }));
    }
  }

#define SERRIED_COMPOUND(sign)                                                       \
  template <class Other>                                                             \
  auto operator sign## = (Other other) const->decltype(Value(Value {} sign other)) { \
    return *this = static_cast<Value>(value() sign other);                           \
  }
  SERRIED_COMPOUND(+)
  SERRIED_COMPOUND(-)
  SERRIED_COMPOUND(*)
  SERRIED_COMPOUND(/)
  SERRIED_COMPOUND(%)
  SERRIED_COMPOUND(&)
  SERRIED_COMPOUND(|)
  SERRIED_COMPOUND(^)
  SERRIED_COMPOUND(<<)
  SERRIED_COMPOUND(>>)
#undef SERRIED_COMPOUND

  Value operator++() const { return *this += 1; }
  Value operator--() const { return *this -= 1; }
  Value operator++(int) const { return exchange(1); }
  Value operator--(int) const { return exchange(-1); }

 private:
  [[nodiscard]] Value exchange(int change) const {
    const Value before = value();
    *this += change;
    return before;
  }
};

/// Indexing gives a plain value, so that C's rules hold for it. The generated source turns to
/// assigned() where the code assigns to an element of a mutable array.
template <class Stored, bool kAssigned = false>
struct Array {
  ArraySpan span;
  Noise noise{};

  [[nodiscard]] Array<Stored, true> assigned() const { return {span, noise}; }

  template <class Index>
    requires requires(Index index) { index % 2; }
  auto operator[](Index index) const {
    const auto i = static_cast<int64_t>(index);
    const bool inside = static_cast<uint64_t>(i) < static_cast<uint64_t>(span.size);
    const int64_t address = inside ? span.address + i * span.step : 0;
    const Noise own{noise.is_used, noise.word + static_cast<uint32_t>(i) * 0x9E3779B9};
    // NOLINTNEXTLINE(*-no-int-to-ptr)
    const Element<Stored> element{reinterpret_cast<Stored*>(address), own};
    if constexpr (kAssigned) {
      return element;
    } else {
      return element.value();
    }
  }
};

// NOLINTEND(bugprone-macro-parentheses, misc-unconventional-assign-operator)

}  // namespace serried::update
