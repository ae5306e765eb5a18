// A warp's unit of a custom update, where every operand is aligned and adjacent or is one value.
#pragma once

#include "ops/update/cuda/strand.cuh"
#include "ops/update/tuning.h"
#include "rows/cuda/packet.cuh"

namespace serried::cuda {

template <class Body>
struct VectorRunner {
  /// Elements in a vector of the widest operand.
  static constexpr int kWidth = [] {
    int widest = 1;
    Body::each_operand([&]<class Operand>(Operand) {
      widest = greater<int>(widest, sizeof(typename Operand::Stored));
    });
    return lesser(kVectorBytes / widest, greater(elements_at_once<Body>(1), kLongCodeElements));
  }();
  static constexpr int kVectors = greater(elements_at_once<Body>(1) / kWidth, 1);
  static constexpr int kRound = kWarp * kWidth * kVectors;
  static_assert(kUpdateTuning.inner_reach % kRound == 0);

  template <class Operand>
  using PacketOf = Packet<typename Operand::Stored, kWidth>;
  template <class Operand>
  using UnpackedOf = Unpacked<typename Operand::Stored, kWidth>;

  const Tracks<Body::kTracks>& start;
  const Tracks<Body::kTracks>& steps;

  [[nodiscard]] bool suit() const {
    bool suits = true;
    Body::each_operand([&]<class Operand>(Operand) {
      constexpr int kBytes = sizeof(typename Operand::Stored);
      const bool aligned = (start.at[Operand::kTrack] & (kWidth * kBytes - 1)) == 0;
      suits &= (steps.at[Operand::kTrack] == kBytes && aligned) || is_shared<Operand>();
    });
    return suits;
  }

  /// Takes whole rounds, and says how many elements those were.
  [[nodiscard]] int run(const typename Body::Constants& constants, int reach) const {
    reach -= reach % kRound;
    typename Body::Elements shared{};
    Body::each_operand([&]<class Operand>(Operand) {
      if (Operand::kLoaded && is_shared<Operand>())
        get<Operand>(shared) = load_global<typename Operand::Stored>(start.at[Operand::kTrack]);
    });
#pragma unroll 1
    for (int first = warp_lane() * kWidth; first < reach; first += kRound) {
      typename Body::template ForOperands<PacketOf> packets[kVectors] = {};
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        Body::each_operand([&]<class Operand>(Operand) {
          if (Operand::kLoaded && !is_shared<Operand>())
            get<Operand>(packets[v]) = load_global<PacketOf<Operand>>(address<Operand>(first, v));
        });
      }
#pragma unroll
      for (int v = 0; v < kVectors; ++v) run_vector(constants, shared, packets[v], first, v);
    }
    return reach;
  }

 private:
  template <class Operand>
  [[nodiscard]] bool is_shared() const {
    return !Operand::kStored && steps.at[Operand::kTrack] == 0;
  }

  template <class Operand>
  [[nodiscard]] int64_t address(int first, int vector) const {
    constexpr int kBytes = sizeof(typename Operand::Stored);
    return start.at[Operand::kTrack] + first * kBytes + vector * kWarp * kWidth * kBytes;
  }

  template <class Packets>
  void run_vector(const typename Body::Constants& constants, const typename Body::Elements& shared,
                  const Packets& packets, int first, int vector) const {
    constexpr int kIndex = Body::kFirstCounter + update::kIndex;
    typename Body::template ForOperands<UnpackedOf> unpacked;
    Body::each_operand([&]<class Operand>(Operand) {
      get<Operand>(unpacked) = bit_cast<UnpackedOf<Operand>>(get<Operand>(packets));
    });
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      typename Body::Elements elements = shared;
      Body::each_operand([&]<class Operand>(Operand) {
        if (!is_shared<Operand>()) get<Operand>(elements) = get<Operand>(unpacked).at[i];
      });
      const int place = first + vector * kWarp * kWidth + i;
      Body::apply(elements, constants, {start.at[kIndex] + place * steps.at[kIndex], 0, 0, 0});
      Body::each_operand(
          [&]<class Operand>(Operand) { get<Operand>(unpacked).at[i] = get<Operand>(elements); });
    }
    Body::each_operand([&]<class Operand>(Operand) {
      if constexpr (Operand::kStored)
        store_global(address<Operand>(first, vector),
                     bit_cast<PacketOf<Operand>>(get<Operand>(unpacked)));
    });
  }
};

}  // namespace serried::cuda
