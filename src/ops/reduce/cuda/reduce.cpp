// Chooses and launches the kernels of a reduction.
//
// A kernel is compiled for the reducers, the input's dtype and the loader, and for whether the
// output is plain: of its usual dtype, with simple strides and no `empty`. The general store would
// cost the usual case registers and compile time. Layout and offset width are run-time arguments.
#include <bit>

#include "base/dims.h"
#include "ops/reduce/cuda/arguments.h"
#include "ops/reduce/problem.h"
#include "ops/reduce/tuning.h"
#include "rows/cuda/aligned_features.h"
#include "rows/cuda/cuts.h"
#include "rows/cuda/device_table.h"
#include "rows/cuda/link_map.h"
#include "rows/cuda/small_call.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"

namespace serried::cuda {
namespace {

/// Which loader reads a tile.
struct TileShape {
  bool staged;
  Access access;
  uint8_t across;  ///< Threads side by side.
  uint8_t each;    ///< Features for each thread.

  [[nodiscard]] int panel_width() const { return across * each; }
  [[nodiscard]] bool is_through_index() const { return access >= Access::indexed; }
};

/// Gives at least the size of the pass's state, however its parts are padded.
std::size_t state_bytes(std::span<const ReducerChoice> reducers, bool of_chunks) {
  std::size_t bytes = 0;
  for (const ReducerChoice choice : reducers) {
    visit_reducer(choice, [&]<class Reducer>(Reducer) {
      const std::size_t own =
          of_chunks ? sizeof(typename InRange<Reducer>::State) : sizeof(typename Reducer::State);
      bytes += reducers.size() == 1 ? own : ceil_div(own, sizeof(int64_t)) * sizeof(int64_t);
    });
  }
  return bytes;
}

/// How many features' states a thread may hold.
int64_t fitting_features(const ReduceProblem& problem) {
  return std::max<int64_t>(kPanelStateBytes / state_bytes(problem.reducers, false), 1);
}

TileShape choose_indexed_shape(const ReduceProblem& problem) {
  const Source& source = problem.source;
  const Linking& linking = *problem.linking;
  const int64_t bytes = info(source.dtype).bytes;
  if (source.features == 1 && linking.formula == Formula::entry)
    return {false, Access::gathered, 1, 1};
  const int64_t all = std::bit_floor<uint64_t>(fitting_features(problem)) |
                      linking.features_per_weight |
                      (address_of(linking.near) | address_of(linking.shares)) / bytes;
  const int each = features_per_packet(source, static_cast<int>(all & -all));
  const auto across =
      std::min<uint64_t>({std::bit_ceil<uint64_t>(ceil_div<int64_t>(source.features, each)),
                          static_cast<uint64_t>(kIndexedPanelBytes / (each * bytes)), kWarp});
  return {false, Access::indexed, static_cast<uint8_t>(across), static_cast<uint8_t>(each)};
}

bool has_short_ids(const Linking& linking) { return linking.size <= kHighest<uint32_t>; }

int tile_positions(const ReduceProblem& problem, TileShape shape) {
  const Source& source = problem.source;
  const int panel_bytes = shape.panel_width() * info(source.dtype).bytes;
  if (shape.access == Access::gathered) return kGatheredPositions;
  if (shape.access != Access::indexed)
    return std::min(kDirectTileBytes / panel_bytes, kMaxTileSize);
  return std::min(kIndexedTileBytes / panel_bytes,
                  kMostIndexedPositions / (has_short_ids(*problem.linking) ? 1 : 2));
}

TileShape choose_shape(const ReduceProblem& problem) {
  if (problem.linking != nullptr) return choose_indexed_shape(problem);
  const Source& source = problem.source;
  const bool walked = source.walk.axes.count > 1 || source.row_walks != nullptr;
  if (source.features == 1) {
    const bool adjacent = !walked && source.walk.strides.along[0] == 1;
    return {adjacent && problem.packed,
            adjacent ? Access::adjacent
            : walked ? Access::walked
                     : Access::strided,
            1, 1};
  }
  const int64_t bytes = info(source.dtype).bytes;
  const int64_t features = source.features;
  const int64_t fitting = fitting_features(problem);
  const bool are_adjacent = !walked && source.has_adjacent_features();
  if (are_adjacent && problem.packed && source.walk.strides.along[0] == features &&
      features <= fitting && features * bytes <= kMostStagedPlaceBytes &&
      (!std::has_single_bit<uint64_t>(features) ||
       features_per_packet(source, static_cast<int>(features)) == features))
    return {true, Access::vectors, 1, static_cast<uint8_t>(features)};

  auto each = static_cast<int>(
      std::bit_floor<uint64_t>(std::min({fitting, kVectorBytes / bytes, features})));
  // Where a packet would be one wide element, gathering several for each thread is quicker.
  const bool has_short_step = std::abs(source.walk.strides.along[0]) <= kHighest<int32_t> / bytes;
  const int packet = are_adjacent && has_short_step ? features_per_packet(source, each) : 0;
  const bool by_packets =
      packet > 1 || (packet == 1 && (bytes < 4 || features < kLeastGatheredFeatures));
  if (by_packets) each = packet;
  const int64_t most_across =
      by_packets ? std::min<int64_t>(kCacheLineBytes / (each * bytes), kWarp) : kGatheringThreads;
  const auto across =
      std::min<uint64_t>(std::bit_ceil<uint64_t>(ceil_div<int64_t>(features, each)), most_across);
  return {false,
          walked       ? Access::walked
          : by_packets ? Access::vectors
                       : Access::strided,
          static_cast<uint8_t>(across), static_cast<uint8_t>(each)};
}

/// Sets the tiling, and how many panels a block takes.
void divide_work(ReduceArguments& arguments, const ReduceProblem& problem, TileShape shape,
                 const Gpu& gpu) {
  const Source& source = arguments.source;
  const int element_bytes = info(source.dtype).bytes;
  arguments.blocks_per_tile = 1;
  if (shape.staged) {
    arguments.tiling = staged_tiling(shape.each * element_bytes);
    return;
  }
  const int64_t panels = ceil_div(source.features, int64_t{shape.panel_width()});
  int size = tile_positions(problem, shape);
  if (shape.is_through_index()) size = shrunk_tile(size, source.rows, panels, gpu);
  const bool shares_storage = shape.access == Access::gathered;  // between values and extents
  arguments.tiling = {size, shares_storage ? 1 : std::max(size / kDirectTileRows, 1)};

  // A path shorter than a tile leaves room for more panels. Where a warp takes a row, each gets
  // one.
  const int64_t path = arguments.tiling.path_length(source.rows);
  const int64_t fitting = std::max<int64_t>(
      size / path, source.longest <= kMediumRow && path <= size ? kBlockThreads / kWarp : 1);
  arguments.panel_shift = static_cast<int>(std::bit_width(
                              static_cast<uint64_t>(std::clamp<int64_t>(fitting, 1, panels)))) -
                          1;
  arguments.blocks_per_tile =
      static_cast<uint32_t>(ceil_div(panels, int64_t{1} << arguments.panel_shift));
}

bool all_plain(const ReduceProblem& problem) {
  for (std::size_t i = 0; i < problem.targets.size(); ++i) {
    if (!problem.is_plain(i)) return false;
  }
  return true;
}

bool has_short_indices(const Source& source) { return source.longest <= kHighest<int32_t>; }

template <class Reducer>
Reducer with_short_indices(Reducer);
template <class T>
ArgExtreme<T, false, int32_t> with_short_indices(ArgMin<T>);
template <class T>
ArgExtreme<T, true, int32_t> with_short_indices(ArgMax<T>);

bool stores_packets(const ReduceProblem& problem, TileShape shape) {
  const auto& target = problem.targets[0];
  const int64_t bytes = info(target.dtype).bytes;
  return (shape.access == Access::vectors || shape.access == Access::indexed) &&
         target.feature_strides.along[0] == 1 &&
         (target.row_strides.along[0] | address_of(target.data) / bytes) % shape.each == 0;
}

/// The last two template arguments of each kernel.
std::string pass_arguments(const ReduceProblem& problem) {
  std::string pass = "serried::cuda::Pass<";
  for (std::size_t i = 0; i < problem.reducers.size(); ++i) {
    visit_reducer(problem.reducers[i], [&](auto reducer) {
      const std::string name = has_short_indices(problem.source)
                                   ? type_name<decltype(with_short_indices(reducer))>()
                                   : type_name<decltype(reducer)>();
      pass += problem.targets[i].replaces_empty ? message("serried::Replacing<", name, ">,")
                                                : name + ',';
    });
  }
  pass.back() = '>';
  return pass + (all_plain(problem) ? ", true" : ", false");
}

LinkMapChoice link_map(const ReduceProblem& problem) {
  return {problem.source.dtype, problem.source.dtype, *problem.linking};
}

std::string loader_name(const ReduceProblem& problem, TileShape shape) {
  const std::string element = element_name(problem.source.dtype);
  if (shape.staged) return message("StagedLoader<", element, ", ", +shape.each, ">");
  if (problem.linking == nullptr) {
    return message("DirectLoader<", element, ", serried::cuda::Access{",
                   static_cast<int>(shape.access), "}, ", +shape.across, ", ", +shape.each, ">");
  }
  if (shape.access == Access::gathered)
    return message("GatheredLoader<", link_map(problem).name(), ">");
  return message("IndexedLoader<", link_map(problem).name(), ", ",
                 has_short_ids(*problem.linking) ? type_name<uint32_t>() : type_name<uint64_t>(),
                 ", ", +shape.across, ", ", +shape.each, ", ", tile_positions(problem, shape), ">");
}

Program make_program(const ReduceProblem& problem, TileShape shape) {
  const std::string pass = pass_arguments(problem);
  return {"ops/reduce/cuda/reduce.cuh",
          {message("serried::cuda::reduce_tiles<serried::cuda::", loader_name(problem, shape), ", ",
                   pass, problem.linking != nullptr ? ", serried::Linking>" : ">"),
           message("serried::cuda::reduce_finish<", element_name(problem.source.dtype), ", ", pass,
                   ">")}};
}

std::string program_key(const ReduceProblem& problem, TileShape shape) {
  std::string key{'r', static_cast<char>(problem.source.dtype),
                  static_cast<char>(all_plain(problem)),
                  static_cast<char>(has_short_indices(problem.source))};
  key.append(reinterpret_cast<const char*>(&shape), sizeof shape);
  if (problem.linking != nullptr)
    key.append(link_map(problem).key())
        .push_back(static_cast<char>(has_short_ids(*problem.linking)));
  for (const auto& target : problem.targets)
    key.push_back(static_cast<char>(target.replaces_empty));
  return key.append(reinterpret_cast<const char*>(problem.reducers.data()),
                    problem.reducers.size_bytes());
}

/// Gives false, and does nothing, unless the call is small.
bool reduce_if_small(const Stream& stream, const ReduceProblem& problem, const Source& source,
                     TileShape shape) {
  if (shape.access != Access::adjacent ||
      !finishes_single_tile(false, state_bytes(problem.reducers, true)))
    return false;
  const auto small =
      plan_small_call(stream.gpu(), source, 1, kMostBlockThreads, kSmallReductionValues);
  if (!small) return false;
  const auto& kernels = load_kernels(stream, program_key(problem, {}), [&] {
    return Program{"ops/reduce/cuda/small.cuh",
                   {message("serried::cuda::reduce_small<", element_name(source.dtype), ", ",
                            pass_arguments(problem), '>')}};
  });
  launch(stream, kernels[0], small->blocks, {&source, &small->team_warps, problem.targets.data()},
         {small->threads});
  return true;
}

}  // namespace

Program reduce_program(const ReduceProblem& problem) {
  return make_program(problem, choose_shape(problem));
}

void reduce(const ReduceProblem& problem, const Context& context) {
  const Source& source = problem.source;
  const Stream stream(context);
  const TileShape shape = choose_shape(problem);
  ReduceArguments arguments{};
  const DeviceTable table(stream, problem.table);
  arguments.source = table.relocate(source);
  if (reduce_if_small(stream, problem, arguments.source, shape)) return table.keep();

  const auto& kernels = load_kernels(stream, program_key(problem, shape),
                                     [&] { return make_program(problem, shape); });
  divide_work(arguments, problem, shape, stream.gpu());
  arguments.stores_packets = stores_packets(problem, shape);
  const int64_t tiles = arguments.tiling.tile_count(source.rows);
  const int64_t blocks = tiles * arguments.blocks_per_tile;

  Handover& handover = arguments.handover;
  const Scratch scratch(stream, [&](Carver& carver) {
    arguments.cuts = carve_cuts(carver, stream, source.rows, arguments.tiling, blocks);
    if (source.longest <= kChunk) return;
    const std::size_t each_state = state_bytes(problem.reducers, true);
    if (tiles == 1 && finishes_single_tile(source.features > 1, each_state)) return;
    handover.slots = slot_count(source.rows);
    handover.window_size = std::min(arguments.tiling.size, kChunk);
    handover.windows_per_tile = arguments.tiling.size / handover.window_size;
    handover.windows = tiles * handover.windows_per_tile;
    handover.by_windows = make_divisor(handover.windows);
    const int64_t states = handover.slots * source.features;
    handover.states = carver.take<std::byte>(states * each_state);
    handover.announced_rows = carver.take<int64_t>(handover.windows);
    handover.groups_done = carver.take<uint32_t>(chunk_count(states));
  });

  const std::initializer_list<const void*> pointers{&arguments, problem.targets.data(),
                                                    problem.linking};
  find_cuts(stream, arguments.source.rows, arguments.tiling, arguments.cuts);
  launch(stream, kernels[0], blocks, pointers);
  launch(stream, kernels[1], ceil_div(handover.windows * source.features, int64_t{kBlockThreads}),
         pointers);
  table.keep();
}

}  // namespace serried::cuda
