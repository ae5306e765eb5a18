// A team's way to the few smallest of a short line. The teams of a warp run the same instructions,
// so their lines share what finding a bound and sorting cost.
#pragma once

#include "ops/select/cuda/levels.cuh"
#include "ops/select/tuning.h"

namespace serried::cuda {

/// Narrows a line to at most kWarp places, and ranks those. A set of places is a word in each lane,
/// with a bit for each of kWarp places in a row. The whole warp must make every call.
template <class Bits>
class TeamSelector {
 public:
  using Key = KeyOf<Bits>;

  /// A team that is not `busy` writes nothing.
  TeamSelector(const Selection& selection, const Line<Bits>& line, bool busy)
      : selection_(selection),
        line_(line),
        member_(fresh_lane() % kTeam),
        length_(busy ? static_cast<int>(line.length) : 0),
        k_(busy ? static_cast<int>(line.k) : 0),
        longest_(__reduce_max_sync(kWholeWarp, length_)) {}

  void select(TeamStorage<Key>& storage) const {
    const int count = list(longest_ > kWarp ? narrow() : all_places(), storage.indices);
    __syncwarp();
    rank(count, storage);
    __syncwarp();
#pragma unroll 1
    for (int place = member_; place < k_; place += kTeam)
      selection_.emit<false>(line_, place, storage.sorted[place]);
  }

 private:
  static constexpr int kTeam = kSelectTeam;
  static constexpr int kItems = kTeamLine / kTeam;
  static constexpr int kEach = kWarp / kTeam;  // of the groups, and of the places that are ranked
  static_assert(kTeam == 8 && kItems == 32, "transposed() works on the bytes of one word");

  struct Sum {
    int before;  ///< In earlier lanes.
    int all;
  };
  static Sum size_of(uint32_t places) {
    const int through_own = scan_warp<kTeam>(__popc(places));
    return {through_own - __popc(places), __shfl_sync(kWholeWarp, through_own, kTeam - 1, kTeam)};
  }

  [[nodiscard]] uint32_t all_places() const {
    return __funnelshift_lc(~0U, 0, greater(length_ - member_ * kWarp, 0));
  }

  /// Item i of a lane is place `i * kTeam + member_`. Leaves out runs that no team has.
  template <class Visit>
  void for_each_item(Visit visit) const {
    constexpr int kRun = 8;
#pragma unroll
    for (int first = 0; first < kItems; first += kRun) {
      if (first > 0 && longest_ <= first * kTeam) break;
#pragma unroll
      for (int i = first; i < first + kRun; ++i) visit(i);
    }
  }

  /// Bit l of lane m's byte b becomes bit m of lane l's.
  [[nodiscard]] uint32_t transposed(uint32_t word) const {
#pragma unroll
    for (int distance = 1; distance < kTeam; distance *= 2) {
      const bool lower = (member_ & distance) == 0;
      const uint32_t lower_bits = ~0U / ((1U << distance) + 1);
      const uint32_t kept = lower ? lower_bits : ~lower_bits;
      const uint32_t other = __shfl_xor_sync(kWholeWarp, word, distance);
      word = (word & kept) | (__funnelshift_l(other, other, lower ? distance : -distance) & ~kept);
    }
    return word;
  }

  [[nodiscard]] uint32_t places_up_to(const Key (&keys)[kItems], Key bound) const {
    uint32_t word = 0;
    for_each_item([&](int i) {
      if (keys[i] <= bound) word += 1U << (i % kEach * kTeam + i / kEach);
    });
    return transposed(word) & all_places();
  }

  /// At most kWarp places, among which are those of the k smallest.
  [[nodiscard]] uint32_t narrow() const {
    const KeyRule& rule = selection_.rule;
    const Bits* data = as_global(line_.data + member_);
    const Bits absent = rule.last<Bits>();
    const int left = length_ - member_;
    Key keys[kItems];
#pragma unroll
    for (Key& key : keys) key = absent;
    for_each_item([&](int i) {
      if (i * kTeam < left) keys[i] = data[i * kTeam];
    });
    Key least[kEach] = {kHighest<Key>, kHighest<Key>, kHighest<Key>, kHighest<Key>};
    for_each_item([&](int i) {
      keys[i] = rule.key(static_cast<Bits>(keys[i]));
      least[i % kEach] = lesser(least[i % kEach], keys[i]);
    });

    // k groups each have a key up to `high`. Mostly few others do; if not, bisect from `low`.
    const SortedAcrossLanes<Key, kTeam> groups{least[0], least[1], least[2], least[3]};
    Key low = groups[0];
    Key high = groups[k_ - 1];
    uint32_t below = 0;
    uint32_t through = places_up_to(keys, high);
    bool too_many = size_of(through).all > kWarp;
    if (!__any_sync(kWholeWarp, too_many)) return through;
    Key trial = high - 1;  // a tie is likeliest
#pragma unroll 1
    while (__any_sync(kWholeWarp, too_many && low < high)) {
      trial = too_many && low < high ? trial : high;
      const uint32_t places = places_up_to(keys, trial);
      const int count = size_of(places).all;
      below = count < k_ ? places : below;
      through = count < k_ ? through : places;
      low = count < k_ ? trial + 1 : low;
      high = count < k_ ? high : trial;
      too_many = count < k_ || count > kWarp;
      trial = low + (high - low) / 2;
    }

    // What is still too many is tied, and the earliest win.
    uint32_t losing = too_many ? through ^ below : 0;
    int winning = k_ - size_of(below).all;
    winning -= size_of(losing).before;
#pragma unroll 1
    for (; winning > 0 && losing != 0; --winning) losing &= losing - 1;
    return through ^ losing;
  }

  /// Writes the places in order, and counts them.
  int list(uint32_t places, uint8_t* indices) const {
    const Sum size = size_of(places);
    uint8_t* next = indices + size.before + __popc(places);
#pragma unroll 1
    while (places != 0) {
      const int bit = kWarp - 1 - __clz(places);
      *--next = static_cast<uint8_t>(member_ * kWarp + bit);
      places ^= 1U << bit;
    }
    return size.all;
  }

  /// Each listed place counts those that come before it. They are in order, so only within a run of
  /// kTeam does it take more than the keys to settle a tie.
  void rank(int count, TeamStorage<Key>& storage) const {
    const Bits* data = as_global(line_.data);
    const int left = count - member_;
    Ranked<Key> own[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      own[i].index = i * kTeam < left ? storage.indices[i * kTeam + member_] : 0;
      own[i].key = data[own[i].index];
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const Key key = selection_.rule.key(static_cast<Bits>(own[i].key));
      own[i].key = storage.keys[i * kTeam + member_] = key | (i * kTeam < left ? 0 : kHighest<Key>);
    }
    __syncwarp();

    const int most = __reduce_max_sync(kWholeWarp, count);
    Tally before[kEach];
#pragma unroll
    for (int run = 0; run < kEach; ++run) {
      if (most <= run * kTeam) break;
      const auto others = Rivals<Key, kTeam>::from(storage.keys + run * kTeam);
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
        if (i > run && i + 1 == kEach && most <= i * kTeam) break;  // the last run is mostly empty
        if (i == run) before[i].invert(i * kTeam);  // earlier runs counted those that come after
#pragma unroll
        for (int n = 0; n < kTeam; ++n) {
          if (run < i) before[i].add_if_less(own[i].key, others.at[n]);
          if (run > i) before[i].add_if_less(others.at[n], own[i].key);
          if (run == i) {
            before[i].add_if_less(Ranked<Key>{static_cast<Key>(n), others.at[n]},
                                  Ranked<Key>{static_cast<Key>(member_), own[i].key});
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      if (i * kTeam < left) storage.sorted[before[i].count()] = own[i];
    }
  }

  const Selection& selection_;
  const Line<Bits>& line_;
  int member_;
  int length_;
  int k_;
  int longest_;  ///< Of all teams' lines.
};

/// Hands a warp's lines to its teams. Those that would leave a team idle wait for the next group.
template <class Bits>
class TeamQueue {
 public:
  TeamQueue(const Selection& selection, WarpStorage<Bits, true>& storage)
      : selection_(selection), storage_(storage) {}

  /// `length` is that of the lane's line if it is for a team, and else 0. The whole warp must call.
  void add(int length, bool last) const {
    const int count = storage_.notes.waiting + __popc(__ballot_sync(kWholeWarp, length > 0));
    if (count == 0) return;
    order_by_length(length, count);
    const auto line_at = [&](int at) -> const Line<Bits>& {
      return storage_.lines[storage_.longer.order[lesser(at, count - 1)]];
    };
    const int team = warp_lane() / kSelectTeam;
    const int waiting = last ? 0 : count % kSelectTeams;
#pragma unroll 1
    for (int first = 0; first < count - waiting; first += kSelectTeams) {
      const Line<Bits>& next = line_at(first + kSelectTeams + team);
      const uint32_t ahead = warp_lane() % kSelectTeam * (kCacheLineBytes / sizeof(Bits));
      if (ahead < next.length) prefetch(next.data + ahead);
      TeamSelector<Bits>(selection_, line_at(first + team), first + team < count)
          .select(storage_.longer.teams[team]);
    }
    const Line<Bits> kept = line_at(count - waiting + warp_lane());
    __syncwarp();
    if (warp_lane() < waiting) storage_.lines[kWarp + warp_lane()] = kept;
    if (warp_lane() == 0) storage_.notes.waiting = waiting;
  }

 private:
  /// Teams take as long as their longest line. So if there are lines for two turns, those of like
  /// length go together.
  void order_by_length(int length, int count) const {
    constexpr int kStep = 64;
    const int own_size = ceil_div(count < 2 * kSelectTeams ? lesser(length, 1) : length, kStep);
    uint8_t* order = storage_.longer.order;
    int placed = storage_.notes.waiting;
    if (warp_lane() < placed) order[warp_lane()] = kWarp + warp_lane();
#pragma unroll 1
    for (int size = 1; placed < count; ++size) {
      const unsigned all = __ballot_sync(kWholeWarp, own_size == size);
      if (own_size == size) order[placed + __popc(all & lanes_before())] = warp_lane();
      placed += __popc(all);
      meet_again();
    }
    __syncwarp();
  }

  const Selection& selection_;
  WarpStorage<Bits, true>& storage_;
};

}  // namespace serried::cuda
