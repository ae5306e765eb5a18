// Dot products and weighted copies of links on the CPU.
#include <array>

#include "ops/dot/mapping.h"
#include "rows/cpu/link_loader.h"
#include "rows/cpu/spans.h"
#include "runtime/cpu/vectors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/dot/cpu/dot.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

/// Reads up to a chunk of an operand's last axis.
template <class Real>
class ChunkReader {
 public:
  ChunkReader(const Entries& entries, const void* data)
      : data_(static_cast<const std::byte*>(data)),
        stride_(entries.last_stride),
        reader_(data != nullptr ? entries.dtype : kDTypeOf<Real>, kDTypeOf<Real>) {}

  const Real* read(int64_t offset, int64_t first, int count) {
    return reinterpret_cast<const Real*>(
        reader_.read(data_ + (offset + first * stride_) * reader_.element_bytes(), stride_, count,
                     reinterpret_cast<std::byte*>(buffer_.data())));
  }

 private:
  const std::byte* data_;
  int64_t stride_;
  RunReader reader_;
  std::array<Real, kChunk> buffer_;
};

template <int kHalf, class Real>
Real halve(Real (&lanes)[kLanes]) {
  for (int lane = 0; lane < kHalf; ++lane) lanes[lane] += lanes[lane + kHalf];
  if constexpr (kHalf == 1) {
    return lanes[0];
  } else {
    return halve<kHalf / 2>(lanes);
  }
}

/// As add_in_order(), in loops that vectorise.
template <class Real, class Item>
Real add_chunk(int count, Item item) {
  Real lanes[kLanes];
  if (count <= kLanes) {
    Real sum = 0;
    for (int i = 0; i < count; ++i) sum += item(i);
    return sum;
  }
#pragma GCC unroll 1
  for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = Real{0} + item(lane);
  int done = kLanes;
  for (; done + kLanes <= count; done += kLanes) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += item(done + lane);
  }
  for (int lane = 0; lane < count - done; ++lane) lanes[lane] += item(done + lane);
  return halve<kLanes / 2>(lanes);
}

template <class Real, Formula kFormula>
class Mapper {
 public:
  explicit Mapper(const LinkMapping& mapping)
      : mapping_(mapping),
        linking_(mapping.linking),
        far_(mapping.far, mapping.far.data),
        near_(mapping.near, mapping.near.data),
        shares_(mapping.near, linking_.shares),
        weights_(linking_.weights, linking_.weights.data),
        narrow_(cast_loop(kDTypeOf<Real>, mapping.out.dtype)) {}

  [[gnu::flatten]] void map_row(int64_t row, Extent places) {
    const Entries& far = mapping_.far;
    const int64_t bytes = info(far.dtype).bytes;
    const int64_t entry_bytes = mapping_.heads * mapping_.width * bytes;
    const bool prefetches = linking_.ids.data != nullptr && far.stride * bytes == entry_bytes;
    const int64_t ahead = links_ahead(entry_bytes);
    for (int64_t place = places.start; place < places.start + places.length; ++place) {
      const int64_t later =
          prefetches ? linking_.id(lesser(place + ahead, mapping_.rows.values - 1)) : -1;
      if (later >= 0) {
        prefetch_entry(static_cast<const std::byte*>(far.data) + later * entry_bytes,
                       lesser<int64_t>(entry_bytes, kPrefetchBytes));
      }
      const int64_t entry = mapping_.entry_of(place);
      for (int64_t head = 0; head < mapping_.heads; ++head) map_line(row, place, entry, head);
    }
  }

 private:
  void map_line(int64_t row, int64_t place, int64_t entry, int64_t head) {
    const int64_t out = mapping_.out.offset(place, head) + row * mapping_.out_row_step;
    const auto map_chunk = [&](int chunk) {
      const int64_t first = int64_t{chunk} * kChunk;
      const auto count = static_cast<int>(lesser<int64_t>(mapping_.width - first, kChunk));
      const Real* far =
          entry < 0 ? zeros_.data()
                    : far_.read(mapping_.far.offset(entry, head) + row * mapping_.far_row_step,
                                first, count);
      const Real* near = nullptr;
      const Real* shares = nullptr;
      if constexpr (kFormula != Formula::entry)
        near = near_.read(mapping_.near.offset(row, head), first, count);
      if constexpr (has_shares(kFormula))
        shares = shares_.read(mapping_.near.offset(row, head), first, count);
      const auto with_weights = [&](auto weight) {
        const auto item = [&, slope = linking_.slope](int i) {
          return link_value<kFormula>(slope, weight(i), far[i],
                                      kFormula != Formula::entry ? near[i] : Real{0},
                                      has_shares(kFormula) ? shares[i] : Real{0});
        };
        if constexpr (kFormula != Formula::entry) return add_chunk<Real>(count, item);
        store(out + first * mapping_.out.last_stride, count, item);
        return Real{0};
      };
      const Entries& weights = linking_.weights;
      if (!linking_.has_weights()) return with_weights([](int) { return Real{1}; });
      const int64_t at = weights.offset(place, head);
      if (weights.last_stride == 0)
        return with_weights([weight = weight_at<Real>(weights, at)](int) { return weight; });
      return with_weights([each = weights_.read(at, first, count)](int i) { return each[i]; });
    };
    const auto chunks = static_cast<int>(chunk_count(mapping_.width));
    if constexpr (kFormula == Formula::entry) {
      for (int chunk = 0; chunk < chunks; ++chunk) map_chunk(chunk);
    } else {
      const Real sum = chunks == 1 ? map_chunk(0) : add_in_order<Real>(chunks, map_chunk);
      store(out, 1, [sum](int) { return sum; });
    }
  }

  template <class Item>
  void store(int64_t offset, int count, Item item) {
    const Entries& out = mapping_.out;
    if (out.dtype == kDTypeOf<Real>) {
      Real* first = static_cast<Real*>(const_cast<void*>(out.data)) + offset;
      for (int i = 0; i < count; ++i) first[i * out.last_stride] = item(i);
      return;
    }
    for (int i = 0; i < count; ++i) wide_[i] = item(i);
    narrow_(wide_.data(), count, halves_.data(), 1, Rounding::nearest);
    uint16_t* first = static_cast<uint16_t*>(const_cast<void*>(out.data)) + offset;
    for (int i = 0; i < count; ++i) first[i * out.last_stride] = halves_[i];
  }

  const LinkMapping& mapping_;
  const Linking& linking_;
  ChunkReader<Real> far_;
  ChunkReader<Real> near_;
  ChunkReader<Real> shares_;
  ChunkReader<Real> weights_;
  CastLoop narrow_;
  std::array<Real, kChunk> zeros_{};
  std::array<Real, kChunk> wide_;
  std::array<uint16_t, kChunk> halves_;
};

template <class Real, Formula kFormula>
void map_rows(const LinkMapping& mapping, const Tile& tile) {
  Mapper<Real, kFormula> mapper(mapping);
  for (int64_t row = greater(tile.first_row - 1, 0L); row < tile.first_row + tile.rows; ++row) {
    const TileExtent own = tile.clip(mapping.rows.extent(row));
    mapper.map_row(row, {tile.first_value + own.begin, own.length});
  }
}

template <class Real>
void map_tile_as(const LinkMapping& mapping, const Tile& tile) {
  switch (mapping.linking.formula) {
    case Formula::entry:
      return map_rows<Real, Formula::entry>(mapping, tile);
    case Formula::weight_slope:
      return map_rows<Real, Formula::weight_slope>(mapping, tile);
    default:
      return map_rows<Real, Formula::product>(mapping, tile);
  }
}

void map_tile(const LinkMapping& mapping, const Tile& tile) {
  (mapping.far.dtype == DType::float64 ? map_tile_as<double> : map_tile_as<float>)(mapping, tile);
}

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(map_tile);

void map_links(const LinkMapping& mapping, const Context& context) {
  const int64_t places = kDotTileValues / greater(mapping.heads * mapping.width, 4L);
  const Tiling tiling{static_cast<int>(greater(places, 2L)), 1, 1};
  const Extent tiles = occupied_tiles(mapping.rows, tiling);
  parallel_for(tiles.length, context.threads, [&](int64_t index) {
    HWY_DYNAMIC_DISPATCH(map_tile)(mapping, find_tile(mapping.rows, tiling, tiles.start + index));
  });
}

}  // namespace serried::cpu
#endif
