// How a thread, a warp and a block answer what rule.h asks of items.
#pragma once

#include "ops/sample/cuda/crew.cuh"
#include "runtime/cuda/global.cuh"

namespace serried::cuda {

using sampling::Located;
using sampling::Rule;

/// A row where it lies.
template <class Element, bool kWalked>
struct Logits {
  static constexpr int kLoads = 8;

  const Element* data;
  const Walk* walk;
  uint32_t length;

  static Logits of(const Source& source, int64_t row) {
    const Extent extent = source.rows.extent(row);
    return {static_cast<const Element*>(source.first_value(row, extent.start, sizeof(Element))),
            kWalked ? &source.walk_of(row) : nullptr, static_cast<uint32_t>(extent.length)};
  }

  RealFor<Element> operator[](uint32_t i) const {
    const Element* at = data + (kWalked ? walk->offset(i) : int64_t{i});
    return convert<RealFor<Element>>(*as_global(at));
  }
};

/// Adjacent values, of which a thread loads kBatch at a time.
template <class Real, int kBatch>
struct Adjacent {
  static constexpr int kLoads = kBatch;

  const Real* data;

  Real operator[](uint32_t i) const { return data[i]; }
};

/// A lane's own short row, beside those of the others in shared memory.
template <class Real>
struct LaneItems {
  const Real* values;
  uint32_t count;

  Real operator[](uint32_t i) const { return values[i * kWarp]; }

  template <class Weight>
  [[nodiscard]] uint64_t sum(Weight weight) const {
    uint64_t sum = 0;
#pragma unroll 1
    for (uint32_t i = 0; i < count; ++i) sum += weight((*this)[i]);
    return sum;
  }

  /// Goes down from one value to the next.
  template <class Weight>
  [[nodiscard]] Reached<Real> reach(Real floor, Weight weight, uint64_t target) const {
    for (Reached<Real> at{infinity<Real>(), 0, 0};;) {
      Real next = floor;
      uint32_t ties = 0;
#pragma unroll 4
      for (uint32_t i = 0; i < count; ++i) {
        const Real x = (*this)[i];
        ties += x == at.value ? 1 : 0;
        if (x < at.value) next = greater(next, x);
      }
      at.own = ties > 0 ? ties * weight(at.value) : 0;
      if (at.before + at.own >= target || at.value == floor) return at;
      at = {next, at.before + at.own, 0};
    }
  }

  template <class Weight, class TargetOf>
  [[nodiscard]] Located locate(Weight weight, TargetOf target_of) const {
    const auto weight_at = [&](uint32_t i) { return weight((*this)[i], i); };
    uint64_t total = 0;
#pragma unroll 1
    for (uint32_t i = 0; i < count; ++i) total += weight_at(i);
    return {sampling::walk_to(0, count - 1, weight_at, target_of(total)).value, total};
  }
};

/// Values in the order of their indices.
template <int kThreads, class Values>
struct CrewItems {
  using Real = decltype(Values{}[0]);

  Crew<kThreads> crew;
  Values values;
  uint32_t count;

  Real operator[](uint32_t i) const { return values[i]; }

  [[nodiscard]] Real peak() const {
    KeyOf<Real> least = key_of(-infinity<Real>());
    crew.template fold<Values::kLoads>(
        count, [&](uint32_t i) { return key_of(values[i]); }, least,
        [&](KeyOf<Real> key) { least = lesser(least, key); });
    return crew.template peak<Real>(least);
  }

  template <class Weight>
  [[nodiscard]] uint64_t sum(Weight weight) const {
    return crew.template sum<Values::kLoads>(count, [&](uint32_t i) { return weight(values[i]); });
  }

  template <class Weight>
  [[nodiscard]] Reached<Real> reach(Real floor, Weight weight, uint64_t target) const {
    const auto at = crew.template reach_key<Values::kLoads>(
        count, [&](uint32_t i) { return values[i]; }, [](Real x) { return key_of(x); }, weight,
        key_of(floor), target);
    return {value_of<Real>(at.value), at.before, at.own};
  }

  template <class Weight, class TargetOf>
  [[nodiscard]] Located locate(Weight weight, TargetOf target_of) const {
    const auto found =
        crew.find(count, [&](uint32_t i) { return weight(values[i], i); }, target_of);
    return {found.place.value, found.total};
  }
};

template <class Real>
struct CandidateValues {
  static constexpr int kLoads = 4;

  const Candidate<Real>* data;

  Real operator[](uint32_t i) const { return data[i].value; }
};

/// Some values of a long row, in any order.
template <class Real>
struct CandidateItems : CrewItems<kBlockThreads, CandidateValues<Real>> {
  static constexpr int kLoads = CandidateValues<Real>::kLoads;

  template <class Weight, class TargetOf>
  [[nodiscard]] Located locate(Weight weight, TargetOf target_of) const {
    const auto weight_of = [&](Candidate<Real> item) { return weight(item.value, item.index); };
    const auto load = [&](uint32_t i) { return this->values.data[i]; };
    const uint64_t total =
        WholeBlock::sum<kLoads>(this->count, [&](uint32_t i) { return weight_of(load(i)); });
    const auto at = this->crew.template reach_key<kLoads>(
        this->count, load, [](Candidate<Real> item) { return item.index; }, weight_of,
        kHighest<uint32_t>, target_of(total));
    return {at.value, total};
  }
};

/// Draws from all the items of a row, and stores the results if this thread `writes`.
template <class Items, class Real>
void sample_items(const sampling::Requests& requests, int64_t row, const Items& items,
                  const Rule<Real>& rule, bool writes) {
  const Located drawn = rule.can_draw() ? sampling::draw(items, rule) : Located{};
  if (writes) requests.store(row, rule, drawn.index, rule.logprob(items[drawn.index], drawn.total));
}

}  // namespace serried::cuda
