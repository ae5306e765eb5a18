// Elements that a copy moves with one instruction.
#pragma once

#include "runtime/cuda/global.cuh"
#include "scalar/cast.h"

namespace serried::cuda {

/// `kCount` elements are held as words, since the compiler would give each small element a register
/// of its own.
template <class Element, int kCount, int kBytes = kCount * sizeof(Element)>
using Packet = Either<kCount == 1, Element,
                      Either<kBytes == 2, uint16_t, Vector<uint32_t, greater(kBytes / 4, 1)>>>;

template <class Element, int kCount>
struct Unpacked {
  Element at[kCount];
};

/// The features that a thread loads at one place: a packet, or one by one.
template <class Element, int kCount, bool kIsPacket = (kCount & (kCount - 1)) == 0>
struct Features {
  Either<kIsPacket, Packet<Element, kCount>, Unpacked<Element, kCount>> held;

  Element operator[](int feature) const {
    return bit_cast<Unpacked<Element, kCount>>(held).at[feature];
  }
};

/// A packet at any address that suits its elements. Words are the smallest loads worth making, so
/// smaller elements come with up to three bytes from either side.
template <class Element, int kCount>
class LoosePacket {
 public:
  static constexpr int kBytes = kCount * sizeof(Element);
  static constexpr bool kShifts = sizeof(Element) < 4 && kBytes >= 4;

  void load(int64_t address) {
    if constexpr (kShifts) {
      shift_ = static_cast<uint32_t>(address) % 4 * 8;
      address &= ~int64_t{3};
      if (shift_ != 0) last_ = load_global<Unit>(address + kBytes);
    }
#pragma unroll
    for (int i = 0; i < kUnits; ++i) units_.at[i] = load_global<Unit>(address + i * sizeof(Unit));
  }

  [[nodiscard]] Packet<Element, kCount> get() const {
    Unpacked<Unit, kUnits> units = units_;
    if constexpr (kShifts) {
#pragma unroll
      for (int i = 0; i < kUnits; ++i)
        units.at[i] =
            __funnelshift_r(units_.at[i], i + 1 < kUnits ? units_.at[i + 1] : last_, shift_);
    }
    return bit_cast<Packet<Element, kCount>>(units);
  }

 private:
  using Unit = Either<kShifts, uint32_t, Element>;
  static constexpr int kUnits = kBytes / sizeof(Unit);

  Unpacked<Unit, kUnits> units_;
  uint32_t last_ = 0;
  uint32_t shift_ = 0;
};

/// As LoosePacket, for an address that is a multiple of the packet's size.
template <class Element, int kCount>
class AlignedPacket {
 public:
  void load(int64_t address) { packet_ = load_global<Packet<Element, kCount>>(address); }
  [[nodiscard]] Packet<Element, kCount> get() const { return packet_; }

 private:
  Packet<Element, kCount> packet_;
};

template <class Cast, int kCount>
Packet<typename Cast::To, kCount> cast_packet(Packet<typename Cast::From, kCount> packet,
                                              typename Cast::Factor factor, Rounding rounding) {
  using From = typename Cast::From;
  using To = typename Cast::To;
  if constexpr (kSame<Cast, PlainCast<To, To>>) {
    return packet;
  } else {
    const auto from = bit_cast<Unpacked<From, kCount>>(packet);
    Unpacked<To, kCount> to;
#pragma unroll
    for (int i = 0; i < kCount; ++i) to.at[i] = Cast::apply(from.at[i], factor, rounding);
    return bit_cast<Packet<To, kCount>>(to);
  }
}

}  // namespace serried::cuda
