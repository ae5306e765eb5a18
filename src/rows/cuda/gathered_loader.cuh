// Reads rows without features through an index. The block gathers the tile into shared memory, and
// so reads the ids and weights in order, whatever the lengths of the rows.
#pragma once

#include "rows/cuda/link_item.cuh"
#include "rows/cuda/staged_loader.cuh"

namespace serried::cuda {

template <class Map>
using GatheredValue = Either<Map::kWeighted, typename Map::Real, typename Map::Far>;

template <class Map>
class GatheredLoader : public StagedValues<GatheredValue<Map>, 1> {
 public:
  using Element = typename Map::Far;
  static constexpr int kTileSize = kGatheredPositions;
  static constexpr int kLeastBlocks = kStagedBlocks;

  GatheredLoader(const Source& source, const Tile& tile, const Linking& linking)
      : StagedValues<GatheredValue<Map>, 1>(storage(), kStorageBytes, tile) {
    constexpr int kAtOnce = kGatheredLinks;
    using Item = LinkItem<Map, 1>;
    using Weight = typename Map::Weight;
#pragma unroll 1
    for (int first = thread_index(); first < tile.values; first += kAtOnce * kBlockThreads) {
      const auto place = [&](int n) {
        return tile.first_value + lesser(first + n * kBlockThreads, tile.values - 1);
      };
      int64_t ids[kAtOnce];
      Item items[kAtOnce];
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) ids[n] = linking.id(place(n));
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        if constexpr (Map::kWeighted) {
          items[n].weight = load_global<Weight>(
              address_in<Weight>(linking.weights.data, place(n) * linking.weights.stride));
        }
        items[n].far = load_or_zero<typename Item::Far>(
            ids[n] >= 0, address_in<Element>(source.data, ids[n] * source.start_stride));
      }
#pragma unroll
      for (int n = 0; n < kAtOnce; ++n) {
        const int i = first + n * kBlockThreads;
        if (i < tile.values) this->values()[i] = items[n][0];
      }
    }
  }

  static void await() { __syncthreads(); }

 private:
  /// Each position holds a value or the extent of a row.
  static constexpr int kStorageBytes =
      (kTileSize + kChunk + kWarp) * greater(sizeof(GatheredValue<Map>), sizeof(ShortExtent));

  static char* storage() {
    alignas(kVectorBytes) __shared__ char bytes[kStorageBytes];
    return bytes;
  }
};

}  // namespace serried::cuda
