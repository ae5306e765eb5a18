// A value for each link and head: its dot product along the last axis, or a copy of that axis. The
// kernel includes this file, and so it has no system header.
#pragma once

#include "rows/linking.h"
#include "rows/tiles.h"
#include "runtime/tuning.h"

namespace serried {

struct Context;

/// The longest last axis of a dot product.
constexpr int64_t kWidestDot = int64_t{kChunk} * kChunk;

/// The formula `entry` is stored as it is. The others are added along the last axis.
struct LinkMapping {
  Rows rows;
  Linking linking;
  Entries far;
  Entries near;
  Entries out;
  /// In a Padded, what each row adds to an offset besides its places.
  int64_t far_row_step;
  int64_t out_row_step;
  int64_t heads;
  int64_t width;

  [[nodiscard]] bool adds() const { return linking.formula != Formula::entry; }

  [[nodiscard]] int64_t entry_of(int64_t place) const {
    return linking.ids.data != nullptr ? linking.id(place) : place;
  }
};

/// Adds up to kChunk items in the fixed order, with one thread.
template <class Real, class Item>
Real add_in_order(int count, Item item) {
  const int used = count <= kLanes ? 1 : kLanes;
  Real lanes[kLanes];
  for (int lane = 0; lane < used; ++lane) lanes[lane] = 0;
  SERRIED_NO_UNROLL
  for (int i = 0; i < count; ++i) lanes[i & (used - 1)] += item(i);
  for (int half = used / 2; half > 0; half /= 2) {
    for (int lane = 0; lane < half; ++lane) lanes[lane] += lanes[lane + half];
  }
  return lanes[0];
}

}  // namespace serried

namespace serried::cpu {

constexpr int64_t kDotTileValues = 131072;

void map_links(const LinkMapping& mapping, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

constexpr int kDotTilePlaces = 2048;
constexpr int kLeastDotTilePlaces = 4;
constexpr int kDotTileBytes = 262144;
constexpr int kDotLoads = 4;
constexpr int kDotBlocks = 4;
constexpr int kLightDotBlocks = 6;

/// How the values along the last axis leave.
enum class LinkSink : unsigned char {
  stored,
  serial,   ///< a thread adds up to kLanes of them
  lanes,    ///< a team adds up to a chunk
  chunked,  ///< a team adds chunk after chunk
};

struct LinkMapArguments {
  LinkMapping mapping;
  Tiling tiling;
  Cut* cuts;
  Divisor by_capacity;  ///< Of a Padded.
  Divisor by_heads;
  Divisor by_packets;  ///< Of the last axis.
};

void map_links(const LinkMapping& mapping, const Context& context);

}  // namespace serried::cuda
