#include "rows/cpu/link_loader.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/table.h"
#include "runtime/cpu/short_size.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/vectors.h"
#include "scalar/order.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rows/cpu/link_loader.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

/// Adds up the links of one piece of a row, a block of features at a time.
template <class Element, Formula kFormula, bool kWeighted>
class Adder {
 public:
  using Real = RealFor<Element>;

  [[gnu::flatten]] static void add(const LinkLoader& loader, int64_t row, Extent places,
                                   std::byte* sums) {
    const Adder adder(loader, row, places, reinterpret_cast<Real*>(sums));
    for (const LinkLoader::WeightRun& run : loader.runs) adder.add_run(run, run.begin);
  }

 private:
  static constexpr int kVector = SERRIED_VECTOR_BYTES / sizeof(Real);
  static constexpr int kWidestBlock = kVector * (kFormula == Formula::entry ? 8 : 4);

  Adder(const LinkLoader& loader, int64_t row, Extent places, Real* sums)
      : loader_(loader), row_(row), places_(places), sums_(sums) {}

  template <int kBlock = kWidestBlock>
  void add_run(const LinkLoader::WeightRun& run, int first) const {
    for (; first + kBlock <= run.end; first += kBlock) add_block<kBlock>(first, run.offset);
    if constexpr (kBlock > 1) {
      if (first < run.end) add_run<kBlock / 2>(run, first);
    }
  }

  template <int kBlock>
  void add_block(int first, int64_t weight_offset) const {
    constexpr int kWidth = lesser(kBlock, kVector);
    constexpr int kBytes = kBlock * sizeof(Element);
    using Vector = VectorOf<Real, kWidth>;
    const Linking& linking = loader_.linking;
    const Slope slope = linking.slope;
    const Entries& weights = linking.weights;
    const std::byte* const* entries = loader_.entries + (places_.start - loader_.first_place);
    constexpr int64_t kAhead = links_ahead(has_shares(kFormula) ? 2 * kBytes : kBytes);
    const Real* near = static_cast<const Real*>(linking.near);
    if constexpr (kFormula != Formula::entry)
      near += row_ * loader_.source.features + loader_.first_feature + first;
    const auto far_of = [&](int64_t i) {
      return reinterpret_cast<const Element*>(entries[i]) + first;
    };
    const auto shares_of = [&](int64_t i) {
      if (entries[i] == loader_.zeros.data()) return reinterpret_cast<const Real*>(entries[i]);
      const auto* table = static_cast<const std::byte*>(loader_.source.data);
      return reinterpret_cast<const Real*>(static_cast<const std::byte*>(linking.shares) +
                                           (entries[i] - table)) +
             first;
    };
    // Testing the dtype at each link, as weight_at() does, slows narrow rows by an eighth.
    const auto* like_entries =
        weights.dtype == kDTypeOf<Element> ? static_cast<const Element*>(weights.data) : nullptr;
    const auto weight_of = [&, stride = weights.stride](int64_t i) {
      const int64_t offset = (places_.start + i) * stride + weight_offset;
      if (like_entries != nullptr) [[likely]]
        return convert<Real>(like_entries[offset]);
      return weight_at<Real>(weights, offset);
    };
    const auto add_link = [&](int64_t i, auto add_vector) {
      prefetch_entry(far_of(i + kAhead), kBytes);
      const Element* far = far_of(i);
      const Real* shares = nullptr;
      if constexpr (has_shares(kFormula)) {
        prefetch_entry(shares_of(i + kAhead), kBytes);
        shares = shares_of(i);
      }
      const Real weight = kWeighted ? weight_of(i) : 1;
#pragma GCC unroll 8
      for (int at = 0; at < kBlock; at += kWidth) {
        Vector values;
        if constexpr (kFormula == Formula::entry) {
          values = weight * load<kWidth>(far + at);
        } else {
          Real each[kWidth];
#pragma GCC unroll 1
          for (int f = 0; f < kWidth; ++f) {
            each[f] = link_value<kFormula>(slope, weight, far[at + f], near[at + f],
                                           has_shares(kFormula) ? shares[at + f] : Real{0});
          }
          values = load<kWidth>(each);
        }
        add_vector(at, values);
      }
    };

    if (places_.length <= kLanes) {
      Vector sums[kBlock / kWidth]{};
      for (int64_t i = 0; i < places_.length; ++i)
        add_link(i, [&](int at, const Vector& values) { sums[at / kWidth] += values; });
#pragma GCC unroll 8
      for (int at = 0; at < kBlock; at += kWidth) store(sums_ + first + at, sums[at / kWidth]);
      return;
    }
    for (int64_t i = 0; i < places_.length; ++i) {
      Real* lane = sums_ + i % kLanes * loader_.width + first;
      add_link(i, [&](int at, const Vector& values) {
        store(lane + at, load<kWidth>(lane + at) + values);
      });
    }
  }

  template <int kWidth, class Stored>
  static VectorOf<Real, kWidth> load(const Stored* from) {
    VectorOf<Real, kWidth> loaded;
    if constexpr (kSame<Stored, Real>) {
      std::memcpy(&loaded, from, sizeof loaded);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    } else if constexpr (kSame<Stored, BFloat16> && kWidth == kVector) {
      // g++ would widen each half of the vector by itself.
      const hwy::HWY_NAMESPACE::ScalableTag<uint32_t> words;
      const hwy::HWY_NAMESPACE::Rebind<uint16_t, decltype(words)> halves;
      const auto widened = PromoteTo(words, LoadU(halves, reinterpret_cast<const uint16_t*>(from)));
      loaded =
          reinterpret_cast<VectorOf<Real, kWidth>>(hwy::HWY_NAMESPACE::ShiftLeft<16>(widened).raw);
#endif
    } else if constexpr (kSame<Stored, BFloat16>) {
      VectorOf<uint16_t, kWidth> halves;
      std::memcpy(&halves, from, sizeof halves);
      const auto words = __builtin_convertvector(halves, VectorOf<uint32_t, kWidth>) << 16;
      std::memcpy(&loaded, &words, sizeof loaded);
    } else {
      Real each[kWidth];
#pragma GCC unroll 1
      for (int f = 0; f < kWidth; ++f) each[f] = convert<Real>(from[f]);
      std::memcpy(&loaded, each, sizeof loaded);
    }
    return loaded;
  }

  template <class Vector>
  static void store(Real* to, const Vector& values) {
    std::memcpy(to, &values, sizeof values);
  }

  const LinkLoader& loader_;
  int64_t row_;
  Extent places_;
  Real* sums_;
};

/// The usual case of for_each_entry(), in vectors.
void list_entries(const int32_t* __restrict ids, int64_t count, uint32_t size, uint32_t step,
                  const std::byte* table, const std::byte* zeros,
                  const std::byte** __restrict entries) {
  for (int64_t i = 0; i < count; ++i) {
    const auto id = static_cast<uint32_t>(ids[i]);
    entries[i] = id < size ? table + uint64_t{id} * step : zeros;
  }
}

using AddLoop = void (*)(const LinkLoader&, int64_t, Extent, std::byte*);

template <class Element>
AddLoop add_loop_for(const Linking& linking) {
  if constexpr (kIsFloat<Element>) {
    if (linking.formula == Formula::ties) return Adder<Element, Formula::ties, true>::add;
    if (linking.formula == Formula::table_slope)
      return Adder<Element, Formula::table_slope, true>::add;
  }
  return linking.has_weights() ? Adder<Element, Formula::entry, true>::add
                               : Adder<Element, Formula::entry, false>::add;
}

AddLoop find_add_loop(DType dtype, const Linking& linking) {
  if (dtype == DType::float16) return add_loop_for<Float16>(linking);
  if (dtype == DType::bfloat16) return add_loop_for<BFloat16>(linking);
  return dtype == DType::float32 ? add_loop_for<float>(linking) : add_loop_for<double>(linking);
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {
namespace {

thread_local Buffer entry_buffer;
thread_local Buffer unweighted_buffer;

/// Calls `visit(i, address)` for the entry of each place, from `offset` on, or with `zeros`.
template <class Visit>
void for_each_entry(const LinkLoader& loader, Extent places, int64_t offset, Visit visit) {
  const int64_t table = address_of(loader.source.data) + offset;
  const int64_t zeros = address_of(loader.zeros.data());
  const int64_t step = loader.source.start_stride * loader.reader.element_bytes();
  const auto size = static_cast<uint64_t>(loader.linking.size);
  const auto visit_all = [=](auto id_of) {
    for (int64_t i = 0; i < places.length; ++i) {
      const auto id = static_cast<uint64_t>(id_of(places.start + i));
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      visit(i, reinterpret_cast<const std::byte*>(id < size ? table + id * step : zeros));
    }
  };
  const IndexArray ids = loader.linking.ids;
  if (ids.wide || ids.byte_stride != sizeof(int32_t))
    return visit_all([ids](int64_t place) { return ids[place]; });
  visit_all(
      [all = static_cast<const int32_t*>(ids.data)](int64_t place) { return int64_t{all[place]}; });
}

void copy_unweighted(LinkLoader& loader, Extent places, std::byte* to) {
  const Source& source = loader.source;
  const int64_t element = loader.reader.element_bytes();
  const int64_t pitch = loader.width * element;
  if (source.has_adjacent_features() && pitch > int64_t{sizeof(double)}) {
    loader.find_entries(places, entry_buffer);
    const int64_t ahead = links_ahead(pitch);
    for (int64_t i = 0; i < places.length; ++i) {
      prefetch_entry(loader.entries[i + ahead], pitch);
      std::memcpy(to + i * pitch, loader.entries[i], pitch);
    }
    return;
  }
  // The processor runs far enough ahead of so short a loop.
  const int at_once = source.has_adjacent_features() ? loader.width : 1;
  with_short_size(at_once * element, [&](auto bytes) {
    for (int feature = 0; feature < loader.width; feature += at_once) {
      for_each_entry(loader, places,
                     source.feature_offset(loader.first_feature + feature) * element,
                     [=, first = to + feature * element](int64_t i, const std::byte* entry) {
                       std::memcpy(first + i * pitch, entry, bytes);
                     });
    }
  });
}

template <class Real>
void weigh(const LinkLoader& loader, Extent places, std::byte* copied) {
  const Entries weights = loader.linking.weights;
  auto* values = reinterpret_cast<Real*>(copied);
  if (loader.width == 1 && weights.dtype == kDTypeOf<Real> && weights.stride == 1) {
    const Real* own = static_cast<const Real*>(weights.data) + places.start + loader.runs[0].offset;
    for (int64_t i = 0; i < places.length; ++i) values[i] = own[i] * values[i];
    return;
  }
  for (int64_t i = 0; i < places.length; ++i, values += loader.width) {
    for (const LinkLoader::WeightRun& run : loader.runs) {
      const auto weight =
          weight_at<Real>(weights, (places.start + i) * weights.stride + run.offset);
      for (int f = run.begin; f < run.end; ++f) values[f] = weight * values[f];
    }
  }
}

}  // namespace

HWY_EXPORT(find_add_loop);
HWY_EXPORT(list_entries);

LinkLoader::LinkLoader(const Source& source, const Linking& linking, int64_t first_feature,
                       int width)
    : source(source),
      linking(linking),
      first_feature(first_feature),
      width(width),
      reader(source.dtype, is_floating(source.dtype) ? real_dtype(source.dtype) : DType::float64),
      zeros(sizeof(double) * width),
      add_(HWY_DYNAMIC_DISPATCH(find_add_loop)(source.dtype, linking)) {
  const int64_t each = linking.features_per_weight;
  for (int begin = 0; begin < width; begin = runs.back().end) {
    const int64_t feature = first_feature + begin;
    runs.push_back({begin, static_cast<int>(lesser<int64_t>(begin + each - feature % each, width)),
                    linking.weights.features.offset(feature)});
  }
}

void LinkLoader::find_entries(Extent places, Buffer& room) {
  const int64_t count = places.length + kMostLinksAhead;
  entries = reinterpret_cast<const std::byte**>(room.reserve(count * sizeof(void*)));
  first_place = places.start;
  const int64_t offset = first_feature * reader.element_bytes();
  const int64_t step = source.start_stride * reader.element_bytes();
  const IndexArray ids = linking.ids;
  if (!ids.wide && ids.byte_stride == sizeof(int32_t) && std::in_range<uint32_t>(step) &&
      std::in_range<int32_t>(linking.size)) {
    HWY_DYNAMIC_DISPATCH(list_entries)
    (static_cast<const int32_t*>(ids.data) + places.start, places.length, linking.size, step,
     static_cast<const std::byte*>(source.data) + offset, zeros.data(), entries);
  } else {
    for_each_entry(*this, places, offset,
                   [all = entries](int64_t i, const std::byte* entry) { all[i] = entry; });
  }
  std::fill(entries + places.length, entries + count, zeros.data());
}

void LinkLoader::copy(Extent places, std::byte* to) {
  if (copied_dtype(source, linking) == source.dtype) {
    copy_unweighted(*this, places, to);
  } else {
    std::byte* halves = unweighted_buffer.reserve(places.length * width * reader.element_bytes());
    copy_unweighted(*this, places, halves);
    reader.read(halves, 1, places.length * width, to);
  }
  if (!linking.has_weights()) return;
  (source.dtype == DType::float64 ? weigh<double> : weigh<float>)(*this, places, to);
}

}  // namespace serried::cpu
#endif
