// Dot products and weighted copies of links. A block learns the row and the entry of each of its
// tile's places, and then shares out their lines, whatever rows they are in.
#pragma once

#include "ops/dot/mapping.h"
#include "ops/reduce/cuda/fold.cuh"
#include "rows/cuda/link_item.cuh"
#include "rows/cuda/locate_tile.cuh"
#include "rows/cuda/owners.cuh"

namespace serried::cuda {

/// The last axis of one head of one link, in packets of `kEach` features.
template <class Map, int kEach>
class LinkLine {
 public:
  using Item = LinkItem<Map, kEach>;
  using Near = typename Map::Near;
  using Weight = typename Map::Weight;

  LinkLine() = default;
  LinkLine(const LinkMapping& mapping, int64_t row, int64_t place, int64_t entry, int64_t head)
      : exists_(entry >= 0),
        far_(address_in<typename Map::Far>(
            mapping.far.data, mapping.far.offset(entry, head) + row * mapping.far_row_step)),
        near_(Map::kFormula != Formula::entry ? mapping.near.offset(row, head) : 0),
        weight_(Map::kWeighted ? mapping.linking.weights.offset(place, head) : 0),
        out_(mapping.out.offset(place, head) + row * mapping.out_row_step) {}

  /// A packet of several features has strides of 1, and one weight.
  [[nodiscard]] Item load(const LinkMapping& mapping, int64_t at) const {
    const auto along = [at](const Entries& entries) {
      return kEach > 1 ? at : at * entries.last_stride;
    };
    const Entries& weights = mapping.linking.weights;
    Item item;
    item.slope = mapping.linking.slope;
    item.far = load_or_zero<typename Item::Far>(
        exists_, far_ + along(mapping.far) * static_cast<int64_t>(sizeof(typename Map::Far)));
    const auto load_near = [&](const void* data) {
      return load_global<typename Item::Near>(address_in<Near>(data, near_ + along(mapping.near)));
    };
    if constexpr (Map::kFormula != Formula::entry) item.near = load_near(mapping.near.data);
    if constexpr (has_shares(Map::kFormula)) item.shares = load_near(mapping.linking.shares);
    if constexpr (Map::kWeighted) {
      item.weight = load_global<Weight>(
          address_in<Weight>(weights.data, weight_ + (kEach > 1 ? 0 : along(weights))));
    }
    return item;
  }

  /// The result has the type of the near operand.
  template <class Stored>
  void store(const LinkMapping& mapping, int64_t at, const Stored& result) const {
    store_global(address_in<Near>(mapping.out.data, out_ + at * mapping.out.last_stride), result);
  }

 private:
  bool exists_;
  int64_t far_;  ///< An address. The others are offsets.
  int64_t near_;
  int64_t weight_;
  int64_t out_;
};

/// Adds a packet's values from left to right.
template <class Real, int kEach>
struct AlongPacket : Sum<Real> {
  template <class Item>
  static Real step(Real sum, const Item& item, int64_t /*index*/) {
#pragma unroll
    for (int f = 0; f < kEach; ++f) sum += item[f];
    return sum;
  }
};

template <class Map, int kEach, int kLoads>
class TileLines {
 public:
  using Real = typename Map::Real;
  using Near = typename Map::Near;
  using Line = LinkLine<Map, kEach>;
  using Owners = PlaceOwners<kDotTilePlaces>;

  TileLines(const LinkMapArguments& arguments, const Tile& tile, const Owners& owners,
            const int64_t* entries)
      : arguments_(arguments),
        mapping_(arguments.mapping),
        tile_(tile),
        owners_(owners),
        entries_(entries),
        count_(tile.values * mapping_.heads) {}

  /// Stands for the entry of a place outside the rows.
  static constexpr int64_t kOutside = -2;

  void store_all() const {
    const int64_t packets = arguments_.by_packets.value;
#pragma unroll 1
    for (int64_t first = thread_index(); first < count_ * packets;
         first += kLoads * kBlockThreads) {
      Line lines[kLoads];
      int64_t at[kLoads];
      typename Line::Item items[kLoads];
#pragma unroll
      for (int n = 0; n < kLoads; ++n) {
        const int64_t packet = lesser(first + n * kBlockThreads, count_ * packets - 1);
        const int64_t number = arguments_.by_packets.quotient(packet);
        at[n] = (packet - number * packets) * kEach;
        find(number, lines[n]);
        items[n] = lines[n].load(mapping_, at[n]);
      }
#pragma unroll
      for (int n = 0; n < kLoads; ++n) {
        Unpacked<Near, kEach> results;
#pragma unroll
        for (int f = 0; f < kEach; ++f) results.at[f] = convert<Near>(items[n][f]);
        if (first + n * kBlockThreads < count_ * packets)
          lines[n].store(mapping_, at[n], bit_cast<Packet<Near, kEach>>(results));
      }
    }
  }

  void add_by_threads() const {
#pragma unroll 1
    for (int64_t number = thread_index(); number < count_; number += kBlockThreads) {
      Line line;
      if (find(number, line))
        line.store(mapping_, 0,
                   convert<Near>(add_serial(line, 0, static_cast<int>(mapping_.width))));
    }
  }

  /// Each thread of a team has `kEach` of the lanes.
  template <bool kChunked>
  void add_by_teams() const {
    const auto width = static_cast<int>(mapping_.width);
#pragma unroll 1
    for (int64_t first = agreed_warp() * (kWarp / kTeam); first < count_;
         first += kBlockThreads / kTeam) {
      const int64_t number = first + warp_lane() / kTeam;
      Line line;
      const bool is_real = find(lesser(number, count_ - 1), line) && number < count_;
      Real sum = 0;
      if constexpr (kChunked) {
        sum = add_in_order<Real>(ceil_div(width, kChunk), [&](int chunk) {
          const int length = lesser(width - chunk * kChunk, kChunk);
          return length <= kLanes ? add_serial(line, chunk * kChunk, length)
                                  : add_lanes(line, chunk * kChunk, length);
        });
      } else {
        sum = add_lanes(line, 0, width);
      }
      if (is_real && thread_index() % kTeam == 0) line.store(mapping_, 0, convert<Near>(sum));
      meet_again();
    }
  }

 private:
  static constexpr int kTeam = kLanes / kEach;

  /// Gives false if the line is outside the rows.
  bool find(int64_t number, Line& line) const {
    const auto i = static_cast<int>(arguments_.by_heads.quotient(number));
    const int64_t place = tile_.first_value + i;
    const int64_t row = mapping_.rows.offsets.data != nullptr
                            ? Owners::first_row(tile_) + owners_[i]
                            : arguments_.by_capacity.quotient(place);
    line = {mapping_, row, place, entries_[i], number - i * mapping_.heads};
    return entries_[i] != kOutside;
  }

  [[nodiscard]] Real add_serial(const Line& line, int first, int length) const {
    const auto read = [&](int i) { return line.load(mapping_, first + i * kEach); };
    return fold_serial<kLoads>(AlongPacket<Real, kEach>{}, read, length / kEach, 0);
  }

  /// The team's first thread gets the sum. The whole warp must call.
  [[nodiscard]] Real add_lanes(const Line& line, int first, int length) const {
    const int own = thread_index() % kTeam * kEach;
    const auto read = [&](int round) { return line.load(mapping_, first + own + round * kLanes); };
    const EachFeature<Sum<Real>, kEach> fold{};
    auto lanes = fold_serial<kLoads>(fold, read, ceil_div(length - own, kLanes), 0);
    meet_again();
    lanes = halve<kTeam>(fold, lanes);
    return halve_own<kEach>(Sum<Real>{}, lanes.at);
  }

  const LinkMapArguments& arguments_;
  const LinkMapping& mapping_;
  const Tile& tile_;
  const Owners& owners_;
  const int64_t* entries_;
  int64_t count_;
};

/// The plainest products need so few registers that more threads pay better than more loads.
template <class Map, LinkSink kSink>
constexpr bool kIsLight = kSink == LinkSink::lanes && sizeof(typename Map::Far) == 4 &&
                          Map::kFormula == Formula::product && !Map::kWeighted;

template <class Map, LinkSink kSink, int kEach>
__global__ void __launch_bounds__(kBlockThreads,
                                  kIsLight<Map, kSink> ? kLightDotBlocks : kDotBlocks)
    map_links(const __grid_constant__ LinkMapArguments arguments) {
  constexpr bool kLoadsLess = kIsLight<Map, kSink> || has_shares(Map::kFormula);
  using Lines = TileLines<Map, kEach, kLoadsLess ? kDotLoads / 2 : kDotLoads>;
  __shared__ typename Lines::Owners owners;
  __shared__ int64_t entries[kDotTilePlaces];
  const LinkMapping& mapping = arguments.mapping;
  const Rows& rows = mapping.rows;
  await_previous_kernel();
  owners.clear();
  Tile tile = locate_tile(rows, arguments.tiling, arguments.cuts, blockIdx.x);
  tile.values = lesser(tile.values, kDotTilePlaces);
  if (tile.values == 0) return;

  const bool is_packed = rows.offsets.data != nullptr;
#pragma unroll 2
  for (int i = thread_index(); i < tile.values; i += kBlockThreads) {
    const int64_t place = tile.first_value + i;
    const Extent row =
        is_packed ? Extent{place, 1} : rows.extent(arguments.by_capacity.quotient(place));
    entries[i] = place < row.start + row.length ? mapping.entry_of(place) : Lines::kOutside;
  }
  if (is_packed) owners.fill(rows, tile);
  __syncthreads();

  const Lines lines(arguments, tile, owners, entries);
  if constexpr (kSink == LinkSink::stored) {
    lines.store_all();
  } else if constexpr (kSink == LinkSink::serial) {
    lines.add_by_threads();
  } else {
    lines.template add_by_teams<kSink == LinkSink::chunked>();
  }
}

}  // namespace serried::cuda
