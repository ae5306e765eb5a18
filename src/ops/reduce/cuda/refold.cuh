// Folds a tile again if one of its states is unsound. That is rare, and so this has one small loop
// where tile_folds.cuh has three quick ones.
#pragma once

#include "ops/reduce/cuda/tile_folds.cuh"

namespace serried::cuda {

/// A thread takes each line of up to kLanes values, and a warp each longer one. The sink's
/// `store_again(state, piece, feature)` gets a state in range for all of them.
template <class PassType, class Sink, class Loader, class Plan>
void refold_tile(const PassType& pass, const Sink& sink, const Loader& loader, const Plan& plan,
                 const Tile& tile, Panels panels) {
  constexpr int kPanelWidth = Loader::kWidth * Loader::kFeatures;
  const int64_t first_feature = panels.first * kPanelWidth;
  const int features = kPanelWidth > 1
                           ? static_cast<int>(lesser<int64_t>(kPanelWidth << panels.shift,
                                                              panels.features - first_feature))
                           : 1;
  const auto whole_row = [&](int i) {
    const ShortExtent own = loader.extents()[i];
    return Piece{tile.first_row + i, {tile.first_value + own.begin, own.length}, 0, own.length};
  };
  const int short_jobs = ceil_div(tile.rows * features, kWarp);
  const int medium_rows = plan.medium_count();
#pragma unroll 1
  for (int job = agreed_warp(); job < short_jobs + (medium_rows + plan.piece_count()) * features;
       job += kBlockThreads / kWarp) {
    const bool is_short = job < short_jobs;
    const int line = is_short ? job * kWarp + warp_lane() : job - short_jobs;
    const int i = line / features;
    Piece piece = is_short          ? whole_row(lesser(i, tile.rows - 1))
                  : i < medium_rows ? whole_row(plan.medium_row(i))
                                    : plan.piece(i - medium_rows);
    const bool stores = is_short ? i < tile.rows && piece.length <= kLanes : warp_lane() == 0;
    if (is_short && !stores) piece.length = 0;
    const int64_t feature = first_feature + line % features;
    const int within = line % features % Loader::kFeatures;
    const auto read = loader.reader(piece.row, piece.extent.start, piece.index, feature - within);
    const auto state =
        pass.refold([&](int at) { return read(at)[within]; }, piece.length, piece.index);
    if (stores) sink.store_again(state, piece, feature);
    meet_again();
  }
}

}  // namespace serried::cuda
