// Launches dot products and weighted copies of links.
#include <span>

#include "base/dims.h"
#include "base/table.h"
#include "ops/dot/mapping.h"
#include "rows/cuda/cuts.h"
#include "rows/cuda/link_map.h"
#include "runtime/cuda/launch.h"

namespace serried::cuda {
namespace {

/// The most features that every operand has in aligned packets.
int features_per_packet(const LinkMapping& mapping) {
  if (mapping.linking.has_weights() && mapping.linking.weights.last_stride != 0) return 1;
  const Entries& other = mapping.adds() ? mapping.near : mapping.out;
  int64_t all = mapping.width | mapping.far_row_step |
                address_of(mapping.linking.shares) / info(other.dtype).bytes;
  for (const Entries* operand : {&mapping.far, &other}) {
    const int bytes = info(operand->dtype).bytes;
    if (operand->last_stride != 1) return 1;
    all |= kVectorBytes / bytes | address_of(operand->data) / bytes | operand->stride;
    if (mapping.heads == 1) continue;
    for (const int64_t stride :
         std::span(operand->features.strides.along, operand->features.axes.count))
      all |= stride;
  }
  return static_cast<int>(all & -all);
}

LinkSink sink_for(const LinkMapping& mapping) {
  if (!mapping.adds()) return LinkSink::stored;
  if (mapping.width <= kLanes) return LinkSink::serial;
  return mapping.width <= kChunk ? LinkSink::lanes : LinkSink::chunked;
}

}  // namespace

void map_links(const LinkMapping& mapping, const Context& context) {
  const Stream stream(context);
  const LinkMapChoice map(mapping.far.dtype, mapping.out.dtype, mapping.linking);
  const LinkSink sink = sink_for(mapping);
  const int each = features_per_packet(mapping);
  const std::string key =
      map.key().insert(0, {'d', static_cast<char>(sink), static_cast<char>(each)});
  const auto& kernels = load_kernels(stream, key, [&] {
    return Program{"ops/dot/cuda/dot.cuh",
                   {message("serried::cuda::map_links<", map.name(), ", serried::cuda::LinkSink{",
                            static_cast<int>(sink), "}, ", each, '>')}};
  });

  const int64_t bytes = greater(mapping.heads * mapping.width, 1L) * info(mapping.far.dtype).bytes;
  const int64_t places =
      std::clamp<int64_t>(kDotTileBytes / bytes, kLeastDotTilePlaces, kDotTilePlaces);
  LinkMapArguments arguments{
      mapping,
      {shrunk_tile(static_cast<int>(places), mapping.rows, 1, stream.gpu()), 1, 1},
      nullptr,
      make_divisor(mapping.rows.capacity),
      make_divisor(mapping.heads),
      make_divisor(mapping.width / each)};
  const int64_t blocks = arguments.tiling.tile_count(mapping.rows);
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.cuts = carve_cuts(carver, stream, mapping.rows, arguments.tiling, blocks);
  });
  find_cuts(stream, mapping.rows, arguments.tiling, arguments.cuts);
  launch(stream, kernels[0], blocks, {&arguments});
}

}  // namespace serried::cuda
