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

int tuned(const char* name, int usual) {  // TUNING
  const char* text = std::getenv(name);
  return text != nullptr && *text != 0 ? std::atoi(text) : usual;
}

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
  const std::string tuning = message(sink == LinkSink::lanes ? tuned("D_ONCE", 2) : 1, ", ", tuned("D_LOADS", sink == LinkSink::lanes ? 2 : 4), ", ", tuned("D_BLOCKS", 3));
  const std::string key =
      map.key().insert(0, {'d', static_cast<char>(sink), static_cast<char>(each)}) + tuning;
  const auto& kernels = load_kernels(stream, key, [&] {
    return Program{"ops/dot/cuda/dot.cuh",
                   {message("serried::cuda::map_links<", map.name(), ", serried::cuda::LinkSink{",
                            static_cast<int>(sink), "}, ", each, ", ", tuning, '>')}};
  });

  const int64_t bytes = greater(mapping.heads * mapping.width, 1L) * info(mapping.far.dtype).bytes;
  const int64_t places =
      std::clamp<int64_t>(tuned("D_TILE", kDotTileBytes) / bytes, kLeastDotTilePlaces, kDotTilePlaces);
  LinkMapArguments arguments{mapping,
                             {static_cast<int>(places), 1, 1},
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
