// The scan of at most one chunk of adjacent values. Its segments, or short rows, go side by side in
// the lanes of a vector, which keeps the order within each.
#pragma once

#include <array>
#include <cstring>
#include <span>

#include "cpu/quads.h"
#include "cpu/scan_tile.h"

namespace serried::cpu {

template <class Reducer>
class PieceScanner {
 public:
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  explicit PieceScanner(const ScanManner& manner)
      : start_(scan_start<Reducer>(manner)), exclusive_(manner.exclusive) {}

  [[nodiscard]] State start() const { return start_; }

  /// From front to back. A short row goes on past its end, where the next will write: that costs
  /// less than a wrong guess.
  void rows(const Value* in, Value* out, std::span<const Place> places) const {
    if constexpr (kGoesAbreast) {
      for (; places.size() >= kAbreast; places = places.subspan(kAbreast)) {
        const auto together = places.first<kAbreast>();
        int fitting = 0;
        for (const Place row : together) fitting += row.length <= kPieceOverrun ? 1 : 0;
        // Looking ahead past longer rows would spoil the hardware's prefetching.
        const bool has_heads = fitting > 1;
        Value heads[kAbreast][kPieceOverrun];
        if (has_heads) scan_abreast([&](int lane) { return in + together[lane].begin; }, heads);
        for (int lane = 0; lane < kAbreast; ++lane) {
          const auto [begin, length] = together[lane];
          if (has_heads && length <= kPieceOverrun)
            std::memcpy(open(out + begin), heads[lane], sizeof heads[lane]);
          else
            piece(in + begin, out + begin, length);
        }
      }
    }
    for (const auto [begin, length] : places) piece(in + begin, out + begin, length);
  }

  /// A whole chunk writes nothing past its end.
  void piece(const Value* in, Value* out, int length) const {
    out = open(out);
    length -= exclusive_ ? 1 : 0;
    const State start = start_;
    State carry = start;
    if constexpr (kGoesAbreast) {
      for (; length >= kAbreast * kScanGroup; in += kAbreast * kScanGroup) {
        Value segments[kAbreast][kScanGroup];
        scan_abreast([&](int lane) { return in + lane * kScanGroup; }, segments);
        for (const auto& segment : segments) {
          for (const State running : segment)
            *out++ = Reducer::finish(Reducer::combine(carry, running), 0);
          carry = Reducer::combine(carry, segment[kScanGroup - 1]);
        }
        length -= kAbreast * kScanGroup;
        if (length == 0) return;
      }
    }
    const auto scan_segment = [&](int count) {
      State running = start;
      for (int i = 0; i < count; ++i) {
        running = Reducer::step(running, in[i], 0);
        out[i] = Reducer::finish(Reducer::combine(carry, running), 0);
      }
      carry = Reducer::combine(carry, running);
    };
    for (; length > kScanGroup; length -= kScanGroup, in += kScanGroup, out += kScanGroup)
      scan_segment(kScanGroup);
    length <= kPieceOverrun ? scan_segment(kPieceOverrun) : scan_segment(length);
  }

 private:
  /// With wider values, or states that are keys, the baseline's vectors are slower than scalars.
  static constexpr bool kGoesAbreast = sizeof(Value) == 4 && kSame<State, Value>;
  static constexpr int kAbreast = 4;
  using Vector = Quad<Value>;

  /// An exclusive scan is an inclusive one, a place later. Gives where that one starts.
  Value* open(Value* out) const {
    if (exclusive_) *out++ = Reducer::finish(start_, 0);
    return out;
  }

  /// The running values of `kPlaces` from each `first_of(lane)`.
  template <class FirstOf, int kPlaces>
  void scan_abreast(FirstOf first_of, Value (&results)[kAbreast][kPlaces]) const {
    std::array<State, kAbreast> running{};
    running.fill(start_);
    for (int place = 0; place < kPlaces; place += kAbreast) {
      Vector square[kAbreast];
      for (int lane = 0; lane < kAbreast; ++lane)
        std::memcpy(&square[lane], first_of(lane) + place, sizeof(Vector));
      transpose(square);
      for (Vector& values : square) {
#pragma GCC unroll 1  // else it is taken apart before the vectoriser sees it
        for (int lane = 0; lane < kAbreast; ++lane) {
          running[lane] = Reducer::step(running[lane], values[lane], 0);
          values[lane] = Reducer::finish(running[lane], 0);
        }
      }
      transpose(square);
      for (int lane = 0; lane < kAbreast; ++lane)
        std::memcpy(&results[lane][place], &square[lane], sizeof(Vector));
    }
  }

  State start_;
  bool exclusive_;
};

}  // namespace serried::cpu
