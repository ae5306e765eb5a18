// Random numbers that are a function of where they are drawn. docs/updates.md states the layout.
#pragma once

#include "scalar/scalar.h"

namespace serried {

struct PhiloxWords {
  uint32_t at[4];
};

/// Philox4x32-10, of Salmon, Moraes, Dror and Shaw (2011).
inline PhiloxWords philox(PhiloxWords counter, uint32_t key_low, uint32_t key_high) {
  SERRIED_UNROLL
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * counter.at[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * counter.at[2];
    counter = {{static_cast<uint32_t>(second >> 32) ^ counter.at[1] ^ key_low,
                static_cast<uint32_t>(second),
                static_cast<uint32_t>(first >> 32) ^ counter.at[3] ^ key_high,
                static_cast<uint32_t>(first)}};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

/// One member's draws in one run. Five numbers do not fit in Philox's key and counter, so the three
/// that the member's elements share go through it first.
class RandomStream {
 public:
  RandomStream() = default;
  RandomStream(uint64_t seed, uint64_t counter, uint64_t member)
      : key_(philox({{low(counter), high(counter), low(member), high(member)}}, low(seed),
                    high(seed))) {}

  [[nodiscard]] PhiloxWords draw(uint64_t index, uint32_t number) const {
    return philox({{low(index), high(index), number, key_.at[2]}}, key_.at[0], key_.at[1]);
  }

  /// Leading bits that are random enough to round with, in a tenth of a draw's instructions.
  [[nodiscard]] uint32_t noise(uint64_t index, uint32_t number) const {
    uint32_t x = low(index) + key_.at[0];
    x = (x ^ x >> 16) * 0x7FEB352D;
    x = ((x ^ x >> 15) + key_.at[3] + high(index) * 0x85EBCA6B + number * 0x9E3779B9) * 0x846CA68B;
    return (x ^ x >> 16) * 0xC2B2AE35;
  }

 private:
  static uint32_t low(uint64_t number) { return static_cast<uint32_t>(number); }
  static uint32_t high(uint64_t number) { return static_cast<uint32_t>(number >> 32); }

  PhiloxWords key_{};
};

/// Gives a number in [0, 1), from the leading bits of two words.
template <class Real>
Real unit_interval(uint32_t high, [[maybe_unused]] uint32_t low) {
  if constexpr (kSame<Real, float>) {
    return static_cast<float>(static_cast<int32_t>(high >> 8)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<int64_t>((uint64_t{high} << 32 | low) >> 11)) * 0x1p-53;
  }
}

}  // namespace serried
