// Updates over contiguous Ragged operands without features, whose code needs the rows. What depends
// on the row is spread over a tile's places, and the code runs over all of them alike.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "ops/update/cpu/loaded_body.h"
#include "ops/update/cpu/strip.h"

namespace serried::cpu {

/// Refers to the view and the body.
class TileUpdate {
 public:
  TileUpdate(const update::TaskView& view, const LoadedBody& body);

  [[nodiscard]] Tile tile(int64_t index) const;

  /// Adds the tile's parts of rows that have several chunks to `long_parts`, if the body reduces.
  void run(const Tile& tile, std::vector<RowPart>* long_parts = nullptr) const;

  /// Leaves out `parts`, which are in order. For a body without a reduction.
  void run_around(const Tile& tile, std::span<const RowPart> parts) const;

 private:
  /// Gives where the tile's contributions are.
  // NOLINTNEXTLINE(*-use-nodiscard): most bodies have none
  const std::byte* map(const Tile& tile, std::span<const RowPart> left_out) const;
  void fold(const Tile& tile, const std::byte* contributions,
            std::vector<RowPart>* long_parts) const;

  const update::TaskView& view_;
  const LoadedBody& body_;
  const update::TaskRows& task_rows_;
  Tracks origins_;
  std::array<uint64_t, update::kMostNames + 2>
      params_{};  ///< A seed and a counter may follow them.
};

}  // namespace serried::cpu
