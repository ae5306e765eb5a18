#include "ops/select/cpu/key_loops.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/cpu/vectors.h"
#include "runtime/tuning.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/select/cpu/key_loops.cpp"
#include <hwy/contrib/sort/vqsort.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

// SVE's vectors are built-in types, so argument-dependent lookup would not find Highway.
namespace hn = hwy::HWY_NAMESPACE;

template <class Bits>
struct Loops {
  using Key = KeyOf<Bits>;
  static constexpr int kAhead = kPrefetchBytes / sizeof(Bits);

  [[gnu::flatten]] static void encode(const Bits* __restrict from, int64_t stride, int64_t count,
                                      const KeyRule& given, Key* __restrict keys) {
    const KeyRule rule = given;
    int64_t done = 0;
    for (; stride == 1 && done + kKeyBlock <= count; done += kKeyBlock) {
      for (int at = 0; at < kKeyBlock; at += kCacheLineBytes / sizeof(Bits))
        __builtin_prefetch(from + done + at + kAhead);
      for (int i = 0; i < kKeyBlock; ++i) keys[done + i] = rule.key(from[done + i]);
    }
    for (; done < count; ++done) keys[done] = rule.key(from[done * stride]);
  }

  [[gnu::flatten]] static bool decode(const Key* __restrict keys, int64_t count,
                                      const KeyRule& given, Bits* __restrict to, int64_t stride) {
    const KeyRule rule = given;
    Key shared = 0;
    for (int64_t i = 0; i < count; ++i) {
      to[i * stride] = rule.bits<Bits>(keys[i]);
      shared |= rule.is_shared(keys[i]) ? 1 : 0;
    }
    return shared != 0;
  }

  [[gnu::flatten]] static void find_least(const Key* __restrict keys, int64_t count, int64_t groups,
                                          Key* __restrict least) {
    std::memcpy(least, keys, groups * sizeof(Key));
    // What is left over is in no group, which only makes the bound looser.
    for (int64_t done = groups; done + groups <= count; done += groups) {
      for (int64_t first = 0; first < groups; first += kMostRanked) {
        for (int i = 0; i < kMostRanked; ++i)
          least[first + i] = lesser(least[first + i], keys[done + first + i]);
      }
    }
  }

  /// A bit for each of kKeyBlock keys that is above `bound`.
  static uint64_t above(const Key* keys, Key bound) {
    const hn::ScalableTag<Key> vector;
    uint64_t bits = 0;
    for (std::size_t done = 0; done < kKeyBlock; done += hn::Lanes(vector)) {
      uint64_t some = 0;
      hn::StoreMaskBits(vector, hn::Lt(hn::Set(vector, bound), hn::LoadU(vector, keys + done)),
                        reinterpret_cast<uint8_t*>(&some));
      bits |= some << done;
    }
    return bits;
  }

  [[gnu::flatten]] static int64_t collect(const Key* keys, int64_t count, Key bound, int64_t ties,
                                          int64_t first_index, Ranked<Key>* to) {
    int64_t held = 0;
    Key limit = bound;
    for (int64_t done = 0; done < count; done += kKeyBlock) {
      uint64_t passing = ~above(keys + done, limit);
      if (count - done < kKeyBlock) passing &= (uint64_t{1} << (count - done)) - 1;
      for (; passing != 0; passing &= passing - 1) {
        const int64_t at = done + std::countr_zero(passing);
        to[held] = {static_cast<Key>(first_index + at), keys[at]};
        ties -= keys[at] == bound ? 1 : 0;
        held += keys[at] != bound || ties >= 0 ? 1 : 0;
      }
      if (ties <= 0 && bound == 0) break;
      if (ties <= 0) limit = bound - 1;
    }
    return held;
  }

  struct Unsorted {
    const Key* keys;
    int64_t count;

    [[nodiscard]] uint32_t count_below(Key bound) const {
      Key below = 0;
      for (int64_t i = 0; i < count; ++i) below += keys[i] < bound ? 1 : 0;
      return static_cast<uint32_t>(below);
    }

    [[nodiscard]] Neighbours<Key> span_from(Key bound) const {
      Key first = kHighest<Key>;
      Key last = 0;
      for (int64_t i = 0; i < count; ++i) {
        first = lesser(first, keys[i] - bound);
        last = greater(last, keys[i] - bound);
      }
      return {first, last};
    }
  };

  [[gnu::flatten]] static uint32_t count_below(const Key* keys, int64_t count, Key bound) {
    return Unsorted{keys, count}.count_below(bound);
  }

  [[gnu::flatten]] static Neighbours<Key> neighbours(const Key* keys, int64_t count,
                                                     uint32_t place) {
    const Unsorted unsorted{keys, count};
    const auto [least, most] = unsorted.span_from(0);
    return bisect(unsorted, least, most, place);
  }

  [[gnu::flatten]] static int64_t keep_between(Key* keys, int64_t count, Key low, Key high,
                                               Key highest, Sides& sides) {
    Sides own = sides;
    for (int64_t i = 0; i < count; ++i) {
      own.below += keys[i] < low ? 1 : 0;
      own.through_low += keys[i] <= low ? 1 : 0;
      own.through_high += keys[i] <= high ? 1 : 0;
      own.highest += keys[i] == highest ? 1 : 0;
    }
    sides = own;
    int64_t kept = 0;
    for (int64_t done = 0; low < high && done < count; done += kKeyBlock) {
      uint64_t inside = above(keys + done, low) & ~above(keys + done, high - 1);
      if (count - done < kKeyBlock) inside &= (uint64_t{1} << (count - done)) - 1;
      for (; inside != 0; inside &= inside - 1)
        keys[kept++] = keys[done + std::countr_zero(inside)];
    }
    return kept;
  }

  template <int kWidth>
  static void rank_among(const Key* keys, int count, Key* ranks) {
    const hn::CappedTag<Key, kWidth> vector;
    for (std::size_t first = 0; first < kWidth; first += hn::Lanes(vector)) {
      const auto own = hn::LoadU(vector, keys + first);
      const auto places = hn::Iota(vector, static_cast<Key>(first));
      auto rank = hn::Zero(vector);
      for (int i = 0; i < count; ++i) {
        const auto other = hn::Set(vector, keys[i]);
        const auto before = hn::Or(
            hn::Lt(other, own),
            hn::And(hn::Eq(other, own), hn::Lt(hn::Set(vector, static_cast<Key>(i)), places)));
        rank = hn::Sub(rank, hn::VecFromMask(vector, before));
      }
      hn::StoreU(rank, vector, ranks + first);
    }
  }

  [[gnu::flatten]] static void rank(const Key* keys, int count, Key* ranks) {
    if (count <= kMostRanked / 2) return rank_among<kMostRanked / 2>(keys, count, ranks);
    rank_among<kMostRanked>(keys, count, ranks);
  }
};

bool has_vectors() { return HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128; }

void find_key_loops(int bytes, void* found) {
  visit_width(bytes, [&]<class Bits>(Bits) {
    using Own = Loops<Bits>;
    *static_cast<KeyLoops<Bits>*>(found) = {Own::encode,     Own::decode,      Own::find_least,
                                            Own::collect,    Own::rank,        Own::count_below,
                                            Own::neighbours, Own::keep_between};
  });
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {
HWY_EXPORT(has_vectors);

namespace {

template <class Integer, class Item>
void sort_as(Item* keys, int64_t count) {
  // VQSort 1.0.3 aborts on a target without vectors.
  if (!HWY_DYNAMIC_DISPATCH(has_vectors)()) return std::sort(keys, keys + count);
  thread_local const hwy::Sorter sorter;
  sorter(reinterpret_cast<Integer*>(keys), count, hwy::SortAscending{});
}

}  // namespace

HWY_EXPORT(find_key_loops);

template <class Bits>
KeyLoops<Bits> key_loops() {
  KeyLoops<Bits> loops{};
  HWY_DYNAMIC_DISPATCH(find_key_loops)(sizeof(Bits), &loops);
  return loops;
}
template KeyLoops<uint8_t> key_loops();
template KeyLoops<uint16_t> key_loops();
template KeyLoops<uint32_t> key_loops();
template KeyLoops<uint64_t> key_loops();

void sort_keys(uint32_t* keys, int64_t count) { sort_as<uint32_t>(keys, count); }
void sort_keys(uint64_t* keys, int64_t count) { sort_as<uint64_t>(keys, count); }
void sort_keys(Ranked<uint32_t>* entries, int64_t count) { sort_as<uint64_t>(entries, count); }
void sort_keys(Ranked<uint64_t>* entries, int64_t count) {
  sort_as<hwy::uint128_t>(entries, count);
}

}  // namespace serried::cpu
#endif
