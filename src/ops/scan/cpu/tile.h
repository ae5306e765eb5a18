// A tile of a scan or a softmax: its pieces, and their way to and from a buffer.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/copy/cpu/mover.h"
#include "ops/scan/rules.h"
#include "rows/cpu/convert_loops.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {

/// Neighbouring features of a tile, transposed so that the values of each are adjacent. Memory is
/// then read and written once for all of them.
class ScanPanel {
 public:
  /// Whether enough features lie side by side in both operands.
  static bool suits(const ScanLayout& layout);

  /// Makes room for `places` of the `width` features from `first` on.
  void start(const ScanLayout& layout, DType work, int64_t first, int64_t width, int64_t places);

  /// Move `count` places from `at` on. `run` is that of the first feature.
  void load(Stretch run, int64_t count, int64_t at) const;
  void store(Stretch run, int64_t count, int64_t at) const;

  /// A feature's results overwrite the values of the one before, so features must go in order.
  [[nodiscard]] std::byte* values(int64_t feature) const { return results(feature + 1); }
  [[nodiscard]] std::byte* results(int64_t feature) const {
    return memory_ + (feature - first_) * pitch_;
  }

 private:
  const ScanLayout* layout_ = nullptr;
  DType work_{};
  int64_t first_ = 0;
  int64_t width_ = 0;
  int64_t pitch_ = 0;
  std::byte* memory_ = nullptr;
  Buffer buffer_;
};

/// The loops of scans and softmax may read and write this many elements past the end of a piece.
constexpr int kPieceOverrun = kScanGroup;

/// One chunk of a row that has several.
struct LongPiece {
  int64_t row;
  Extent extent;
  int64_t chunk;
  TileExtent in_tile;
};

/// Each thread keeps one ScanTile. Its buffers are in the working type, with room to spare at their
/// ends.
class ScanTile {
 public:
  /// With `long_only`, it lists only the rows that it does not hold.
  void plan(const ScanLayout& layout, DType work, Tiling tiling, int64_t index, bool long_only);

  /// The short rows that are not empty. Each lies behind the one before, whatever the offsets hold.
  std::span<const TileExtent> short_rows;
  std::vector<LongPiece> long_pieces;

  [[nodiscard]] bool holds(Extent row) const { return tile_.clip(row).length == row.length; }

  /// These go around all reads and writes of the `width` features from `first` on.
  void start_features(int64_t first, int64_t width);
  void finish_features(int64_t first) const;

  /// Gives the values of all pieces, each at its place in the tile.
  const std::byte* read(int64_t feature);
  /// Gives the values of one piece, starting with its first.
  const std::byte* read(const LongPiece& piece, int64_t feature);

  /// Pieces that begin before `split` go straight to `direct`, and the others to `buffered`.
  struct Results {
    std::byte* direct;
    std::byte* buffered;
    int split;
  };
  Results results(int64_t feature);
  void write(const Results& results, int64_t feature);

 private:
  void add_long_row(int64_t row);
  void list_rows();
  void list_long_rows();
  template <class Visit>
  void for_each_run(const RowMemory& memory, int64_t feature, Visit visit) const;
  std::byte* reserve(Buffer& buffer) const;
  void gather(Stretch from, int64_t count, std::byte* to) const;

  const ScanLayout* layout_ = nullptr;
  Tile tile_{{}, {}, {1, 1}};
  int64_t work_bytes_ = 0;
  DType work_{};
  bool long_only_ = false;
  bool in_panel_ = false;
  ScanPanel panel_;
  GatherLoop gather_ = nullptr;
  CastLoop cast_ = nullptr;
  std::vector<TileExtent> extents_;
  std::vector<int> short_row_numbers_;  ///< Counted from the tile's start.
  Buffer values_;
  Buffer results_;
  Buffer converted_;
};

}  // namespace serried::cpu
