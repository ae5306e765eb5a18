// One unsigned key for every dtype and both directions. Select and sort always take the smallest
// keys, so their code depends on a key's width alone.
#pragma once

#include "scalar/scalar.h"

namespace serried {

/// The integer that holds the key of an element of type `Bits`.
template <class Bits>
using KeyOf = Either<sizeof(Bits) == 8, uint64_t, uint32_t>;

/// Calls `visit` with a value of the unsigned type that has that many bytes.
template <class Visit>
auto visit_width(int bytes, Visit visit) {
  if (bytes <= 2) return bytes == 1 ? visit(uint8_t{}) : visit(uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

/// Both zeros have one key, and so have all NaNs. Numbers count up from -inf, so that negative NaNs
/// wrap around to the others, and one limit catches all. With the defaults, the bits are the key.
struct KeyRule {
  uint64_t magnitude = ~uint64_t{0};  ///< Bits above this are a negative float's sign.
  uint64_t zero = 0;                  ///< The key of 0, before `flip`.
  uint64_t highest = ~uint64_t{0};    ///< The key of NaNs or of true, before `flip`.
  uint64_t flip = 0;

  static constexpr KeyRule of(DType dtype, bool descending) {
    const uint64_t all = ~uint64_t{0} >> (64 - 8 * info(dtype).bytes);
    const uint64_t sign = all / 2 + 1;
    const uint64_t flip = descending ? all : 0;
    if (dtype == DType::boolean) return {all, 0, 1, flip};
    if (!is_floating(dtype)) return {all, is_signed_integer(dtype) ? sign : 0, all, flip};
    const int mantissa = dtype == DType::float16    ? 10
                         : dtype == DType::bfloat16 ? 7
                         : dtype == DType::float32  ? 23
                                                    : 52;
    const uint64_t infinite = (sign - 1) >> mantissa << mantissa;
    return {sign - 1, infinite, 2 * infinite + 1, flip};
  }

  template <class Bits>
  [[nodiscard]] KeyOf<Bits> key(Bits bits) const {
    using Key = KeyOf<Bits>;
    const Key plain = static_cast<Bits>(mirrored<Bits>(bits) + static_cast<Key>(zero));
    return lesser(plain, static_cast<Key>(highest)) ^ static_cast<Key>(flip);
  }

  /// For a rule that is known to ascend, which saves an instruction for each key.
  [[nodiscard]] KeyRule ascending() const { return {magnitude, zero, highest, 0}; }

  /// Whether each element has a key of its own, as integers do.
  [[nodiscard]] bool is_one_to_one() const { return highest == magnitude; }

  /// Whether several elements may have this key, so that bits() may not give the one it came from.
  template <class Key>
  [[nodiscard]] bool is_shared(Key key) const {
    const Key plain = key ^ static_cast<Key>(flip);
    return plain == static_cast<Key>(zero) || plain == static_cast<Key>(highest);
  }

  template <class Bits>
  [[nodiscard]] Bits bits(KeyOf<Bits> key) const {
    using Key = KeyOf<Bits>;
    const auto number = static_cast<Bits>((key ^ static_cast<Key>(flip)) - static_cast<Key>(zero));
    return static_cast<Bits>(mirrored<Bits>(number));
  }

  /// An element that no other comes after.
  template <class Bits>
  [[nodiscard]] Bits last() const {
    return bits<Bits>(static_cast<KeyOf<Bits>>(greater(highest, flip)));
  }

 private:
  /// Between sign-and-magnitude and two's complement, in either direction. Only the low `Bits`
  /// count.
  template <class Bits>
  [[nodiscard]] KeyOf<Bits> mirrored(KeyOf<Bits> bits) const {
    const auto limit = static_cast<KeyOf<Bits>>(magnitude);
    return bits > limit ? limit + 1 - bits : bits;
  }
};

/// An element's key and its place in its row. No two in a row are equal, so any correct way to
/// select or sort them gives the one stable answer. Its bytes are also those of a wider integer
/// that compares the same.
template <class Key>
struct alignas(2 * sizeof(Key)) Ranked {
  Key index;
  Key key;

  /// Comes after every element.
  static constexpr Ranked end() { return {kHighest<uint32_t>, kHighest<Key>}; }
  /// Comes after every element with this key, and before end().
  static constexpr Ranked last_of(Key key) { return {kHighest<uint32_t> - 1, key}; }

  bool operator<(const Ranked& other) const {
    if constexpr (sizeof(Key) == 4) {
      return (uint64_t{key} << 32 | index) < (uint64_t{other.key} << 32 | other.index);
    } else {
      return key != other.key ? key < other.key
                              : static_cast<uint32_t>(index) < static_cast<uint32_t>(other.index);
    }
  }
};

/// Places in a row have 32 bits, with room to run past its end.
constexpr int64_t kLongestSelectedRow = (int64_t{1} << 32) - (int64_t{1} << 16);

}  // namespace serried
