// A scan of rows with features.
#pragma once

#include "ops/scan/cuda/columns.cuh"
#include "ops/scan/cuda/rescan.cuh"

namespace serried::cuda {

template <class Panel, class Reducer>
class ColumnScan {
 public:
  using Plan = ColumnPlan<Panel>;
  using Value = typename Reducer::Value;
  using State = typename Reducer::State;

  struct alignas(2 * kVectorBytes) Storage {
    /// First a segment's total, and then that of the segments before it in its piece.
    State segments[Plan::kMostSegments][Panel::kWidth];
    State carries[Plan::kMostLong][kChunkLevels][Panel::kWidth];
    State chunks[Plan::kMostLong][Panel::kWidth];
  };

  ColumnScan(const ScanArguments& arguments, const Panel& panel, const Plan& plan, Storage& storage)
      : arguments_(arguments),
        panel_(panel),
        plan_(plan),
        storage_(storage),
        start_(scan_start<Reducer>(arguments.mode)) {}

  void run() {
    add_up_segments();
    __syncthreads();
    join_segments();
    plan_.for_own_short_rows(arguments_.layout.rows, panel_.tile(), [&](Column column) {
      scan(column, [](State state, int /*f*/) { return state; });
    });
    __syncthreads();
    if (plan_.long_pieces.pushed > 0) {
      join_chunks();
      __syncthreads();
    }
    scan_segments();
    if constexpr (kChecks) check_carries();
    if (all_harmless<kChecks>(harmless_)) return panel_.store_settled(0, panel_.tile().values);
    if constexpr (kChecks) {
      rescan_tile<typename Panel::In, Value, typename Panel::Out, Panel::kPacked>(
          arguments_, panel_.tile(), plan_.long_pieces.items, plan_.long_pieces.pushed,
          panel_.first_feature(), panel_.features());
    }
  }

 private:
  static constexpr bool kChecks = kMayOverflow<Reducer, typename Panel::In>;

  void add_up_segments() const {
    plan_.for_own_segments([&](const ColumnPiece& piece, int i) {
      Panel::own(storage_.segments[i]) = Panel::template fold<Value>(
          piece.segment(i), start_,
          [](State state, Value x, int /*f*/) { return Reducer::step(state, x, 0); });
    });
  }

  /// Posts the totals of chunks.
  void join_segments() const {
    plan_.for_own_lines(panel_, [&](const ColumnPiece& piece, int feature) {
      State before = start_;
#pragma unroll 4
      for (int i = 0; i < piece.segments; ++i) {
        State& entry = storage_.segments[piece.first_segment + i][feature];
        const State through = Reducer::combine(before, entry);
        entry = before;
        before = through;
      }
      if (!piece.is_long()) return;
      storage_.chunks[piece.long_number][feature] = before;
      look_back(feature).post_own(plan_.long_pieces.items[piece.long_number].slot(), before);
    });
  }

  void join_chunks() const {
    plan_.for_own_long_lines(panel_, [&](int number, int feature) {
      State carries[kChunkLevels];
      find_carries<Reducer>(look_back(feature), plan_.long_pieces.items[number], start_,
                            storage_.chunks[number][feature], carries);
#pragma unroll
      for (int level = 0; level < kChunkLevels; ++level) {
        if (warp_lane() == 0) storage_.carries[number][level][feature] = carries[level];
      }
    });
  }

  /// In join_chunks(), this would spill registers.
  void check_carries() {
    const State* carries = &storage_.carries[0][0][0];
#pragma unroll 1
    for (int i = thread_index(); i < plan_.long_pieces.pushed * kChunkLevels * Panel::kWidth;
         i += kBlockThreads)
      harmless_ &= is_harmless<true>(carries[i]) || i % Panel::kWidth >= panel_.features();
  }

  void scan_segments() {
    plan_.for_own_segments([&](const ColumnPiece& piece, int i) {
      // Few rows reach the higher levels, which would cost the others registers.
      constexpr int kUsualLevels = 2;
      const auto before = Panel::own(storage_.segments[i]);
      const int number = greater<int>(piece.long_number, 0);
      auto& levels = storage_.carries[number];
      typename Panel::template Each<State> usual[kUsualLevels];
#pragma unroll
      for (int level = 0; level < kUsualLevels; ++level)
        usual[level] = piece.is_long() ? Panel::own(levels[level]) : starts();
      const auto add_usual = [&](State state, int f) {
        state = with_carry<Reducer>(before.at[f], state);
#pragma unroll
        for (const auto& level : usual) state = with_carry<Reducer>(level.at[f], state);
        return state;
      };
      if (!piece.is_long() ||
          plan_.long_pieces.items[number].chunk >> kUsualLevels * kScanGroupBits == 0)
        return scan(piece.segment(i), add_usual);
      scan(piece.segment(i), [&](State state, int f) {
        state = add_usual(state, f);
#pragma unroll
        for (int level = kUsualLevels; level < kChunkLevels; ++level)
          state = with_carry<Reducer>(Panel::own(levels[level]).at[f], state);
        return state;
      });
    });
  }

  [[nodiscard]] LookBack<State> look_back(int feature) const {
    return {arguments_, panel_.first_feature() + feature};
  }

  [[nodiscard]] auto starts() const {
    return Panel::each([&](int) { return start_; });
  }

  template <class AddEarlier>
  void scan(Column column, AddEarlier add_earlier) {
    auto running = starts();
    Panel::template map<Value>(column, [&](Value x, int f) {
      const State before = running.at[f];
      running.at[f] = Reducer::step(before, x, 0);
      return Reducer::finish(add_earlier(arguments_.mode.exclusive ? before : running.at[f], f), 0);
    });
#pragma unroll
    for (int f = 0; f < Panel::kEach; ++f)
      harmless_ &=
          is_harmless<kChecks>(running.at[f]) || Panel::own_first() + f >= panel_.features();
  }

  const ScanArguments& arguments_;
  const Panel& panel_;
  const Plan& plan_;
  Storage& storage_;
  State start_;
  bool harmless_ = true;
};

template <class Panel, class Reducer>
__global__ void __launch_bounds__(kBlockThreads, column_blocks(Panel::kPlaceBytes))
    scan_columns(const __grid_constant__ ScanArguments arguments) {
  using Scan = ColumnScan<Panel, Reducer>;
  __shared__ ColumnPlan<Panel> plan;
  __shared__ typename Scan::Storage storage;
  with_panel(arguments, plan, kLongestScannedRow,
             [&](const Panel& panel) { Scan(arguments, panel, plan, storage).run(); });
}

}  // namespace serried::cuda
