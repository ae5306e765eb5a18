// What a thread loads of one link, and the values that it stands for.
#pragma once

#include "rows/cuda/packet.cuh"
#include "rows/linking.h"

namespace serried::cuda {

struct Unweighted {};

/// The types of a link's operands, and what is made of them.
template <class FarType, class NearType, class WeightType, Formula kWhich>
struct LinkMap {
  using Far = FarType;
  using Near = NearType;
  using Weight = WeightType;
  using Real = RealFor<Far>;
  static constexpr Formula kFormula = kWhich;
  static constexpr bool kWeighted = !kSame<Weight, Unweighted>;
};

template <class Element>
int64_t address_in(const void* data, int64_t offset) {
  return reinterpret_cast<int64_t>(data) + offset * static_cast<int64_t>(sizeof(Element));
}

/// `kEach` adjacent features, which have one weight. What the formula does not use is never set.
template <class Map, int kEach>
struct LinkItem {
  using Real = typename Map::Real;
  using Far = Features<typename Map::Far, kEach>;
  using Near = Features<typename Map::Near, kEach>;

  Far far;
  Near near;
  Near shares;
  typename Map::Weight weight;
  Slope slope;

  auto operator[](int feature) const {
    if constexpr (Map::kFormula == Formula::entry && !Map::kWeighted) {
      return far[feature];
    } else {
      Real factor = 1;
      if constexpr (Map::kWeighted) factor = convert<Real>(weight);
      return link_value<Map::kFormula>(
          slope, factor, convert<Real>(far[feature]),
          Map::kFormula != Formula::entry ? convert<Real>(near[feature]) : 0,
          has_shares(Map::kFormula) ? convert<Real>(shares[feature]) : 0);
    }
  }
};

/// Gives zeros unless it `exists`.
template <class Loaded>
Loaded load_or_zero(bool exists, int64_t address) {
  Loaded loaded{};
  if (exists) loaded = load_global<Loaded>(address);
  return loaded;
}

}  // namespace serried::cuda
