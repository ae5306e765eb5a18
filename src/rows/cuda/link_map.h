// What the launchers of kernels through an index share: a tile's size, and the name of a LinkMap.
#pragma once

#include <string>

#include "base/message.h"
#include "rows/linking.h"
#include "rows/tuning.h"
#include "runtime/cuda/gpu.h"
#include "runtime/sources.h"

namespace serried::cuda {

/// Halves `size` while the tiles, each of so many blocks, would leave the GPU part empty.
inline int shrunk_tile(int size, const Rows& rows, int64_t blocks_per_tile, const Gpu& gpu) {
  const int64_t enough = int64_t{kEnoughIndexedBlocks} * gpu.multiprocessors;
  while (size / 2 >= kLeastIndexedPositions &&
         (rows.values + rows.count) / size * blocks_per_tile < enough)
    size /= 2;
  return size;
}

struct LinkMapChoice {
  DType far;
  DType near;
  DType weight;
  bool has_weights;
  Formula formula;

  LinkMapChoice(DType far, DType near, const Linking& linking)
      : far(far),
        near(near),
        weight(linking.weights.dtype),
        has_weights(linking.has_weights()),
        formula(linking.formula) {}

  [[nodiscard]] std::string key() const {
    return {static_cast<char>(far), static_cast<char>(near), static_cast<char>(weight),
            static_cast<char>(has_weights), static_cast<char>(formula)};
  }

  [[nodiscard]] std::string name() const {
    return message("serried::cuda::LinkMap<", jit::element_name(far), ", ", jit::element_name(near),
                   ", ", has_weights ? jit::element_name(weight) : "serried::cuda::Unweighted",
                   ", serried::Formula{", static_cast<int>(formula), "}>");
  }
};

}  // namespace serried::cuda
