// One unsigned key for every dtype and both directions. Select and sort always take the smallest
// keys, so their code depends on a key's width alone.
#pragma once

#include "rules/scalar.h"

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

/// Both zeros have one key, and so have all NaNs, above that of +inf. With the defaults, the bits
/// are the key.
struct KeyRule {
  uint64_t magnitude = ~uint64_t{0};  ///< Bits above this are a negative float's sign.
  uint64_t highest = ~uint64_t{0};    ///< Larger magnitudes are all alike: NaNs, or true.
  uint64_t flip = 0;

  static constexpr KeyRule of(DType dtype, bool descending) {
    const uint64_t all = ~uint64_t{0} >> (64 - 8 * info(dtype).bytes);
    const uint64_t sign = all / 2 + 1;
    const uint64_t direction = descending ? all : 0;
    if (dtype == DType::boolean) return {all, 0, direction};
    if (!is_floating(dtype)) return {all, all, direction ^ (is_signed_integer(dtype) ? sign : 0)};
    const int mantissa = dtype == DType::float16    ? 10
                         : dtype == DType::bfloat16 ? 7
                         : dtype == DType::float32  ? 23
                                                    : 52;
    return {sign - 1, (sign - 1) >> mantissa << mantissa, direction ^ sign};
  }

  template <class Bits>
  [[nodiscard]] KeyOf<Bits> key(Bits bits) const {
    using Key = KeyOf<Bits>;
    const bool alike = (bits & static_cast<Key>(magnitude)) > static_cast<Key>(highest);
    return (alike ? static_cast<Key>(highest) + 1 : mirrored<Bits>(bits)) ^ static_cast<Key>(flip);
  }

  /// Whether several elements may have this key, so that bits() may not give the one it came from.
  template <class Key>
  [[nodiscard]] bool is_shared(Key key) const {
    const Key plain = key ^ static_cast<Key>(flip);
    return plain == 0 || plain == static_cast<Key>(highest + 1);
  }

  template <class Bits>
  [[nodiscard]] Bits bits(KeyOf<Bits> key) const {
    return static_cast<Bits>(mirrored<Bits>(key ^ static_cast<KeyOf<Bits>>(flip)));
  }

 private:
  /// Between sign-and-magnitude and two's complement, in either direction.
  template <class Bits>
  [[nodiscard]] KeyOf<Bits> mirrored(KeyOf<Bits> bits) const {
    const auto limit = static_cast<KeyOf<Bits>>(magnitude);
    return bits > limit ? static_cast<Bits>(limit + 1 - bits) : bits;
  }
};

/// An element's key and its place in its row. No two in a row are equal, so any correct way to
/// select or sort them gives the one stable answer. Its bytes are also those of a wider integer
/// that compares the same.
template <class Key>
struct alignas(2 * sizeof(Key)) Ranked {
  Key index;
  Key key;

  /// After every element.
  static constexpr Ranked end() { return {kHighest<uint32_t>, kHighest<Key>}; }
  /// After every element with this key, and before end().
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
