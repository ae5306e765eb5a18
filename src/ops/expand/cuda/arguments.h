// What the host hands to the kernel of expand.
#pragma once

#include "ops/expand/expansion.h"

namespace serried::cuda {

struct ExpandArguments {
  Expansion expansion;
  Cut* cuts;
  int width;        ///< Threads side by side on an entry: a power of two.
  uint32_t panels;  ///< Blocks that share an entry.
  uint32_t parts;   ///< Blocks that share a tile's places.
};

}  // namespace serried::cuda
