// A body with its compiled loop, and the reduction engine's loops for what it contributes.
#pragma once

#include <vector>

#include "ops/reduce/cpu/loops.h"
#include "ops/update/cpu/strip_loop.h"
#include "ops/update/source.h"
#include "rows/row_map.h"

namespace serried::cpu {

struct Folder {
  ReducerLoops loops;
  std::size_t bytes;  ///< Of a value, and of a state.
  /// As TaskView::store_result(), for `count` results that lie `step` bytes or one slot apart.
  void (*store)(const update::TaskView& view, int reduce, Stretch to, int64_t partial,
                const std::byte* states, int count);
};

struct LoadedBody {
  explicit LoadedBody(const update::BodySource& body);

  const update::BodySource* source;
  update::StripLoop loop;
  std::vector<Folder> folders;
};

}  // namespace serried::cpu
