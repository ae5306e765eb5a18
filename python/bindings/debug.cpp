// What tests and benchmarks need to see of the inside.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/array.h"
#include "bindings/definitions.h"
#include "bindings/exit.h"
#include "ops/compress/problem.h"
#include "ops/copy/copy.h"
#include "ops/copy/planner.h"
#include "ops/copy/tuning.h"
#include "ops/expand/expand.h"
#include "ops/offsets/back_ends.h"
#include "ops/reduce/tuning.h"
#include "ops/sample/tuning.h"
#include "ops/scan/cuda/arguments.h"
#include "ops/scan/softmax.h"
#include "ops/scan/tuning.h"
#include "ops/select/tuning.h"
#include "ops/take/places.h"
#include "ops/update/tuning.h"
#include "rows/cuda/cuts.h"
#include "rows/cuda/small_call.h"
#include "rows/describe.h"
#include "runtime/cpu/vector_units.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/lifetime.h"
#include "runtime/cuda/scratch.h"

namespace serried::python {
namespace {

nb::dict tuning() {
  nb::dict constants;
  constants["lanes"] = kLanes;
  constants["chunk"] = kChunk;
  constants["tiny_row"] = cuda::kTinyRow;
  constants["medium_row"] = cuda::kMediumRow;
  constants["staged_tile_float32"] = cuda::staged_tiling(sizeof(float)).size;
  constants["largest_tile"] = cuda::kMaxTileSize;
  constants["largest_packed_capacity"] = kLargestPackedCapacity;
  constants["cpu_tile"] = cpu::kTiling.size;
  constants["cpu_least_panel_features"] = cpu::kLeastPanelFeatures;
  constants["cpu_narrow_panel_features"] = cpu::kNarrowPanelFeatures;
  constants["cpu_panel_features"] = cpu::kPanelFeatures;
  constants["copy_tile_bytes"] = cuda::kCopyTuning.tile_bytes;
  constants["cpu_copy_tile_bytes"] = cpu::kCopyTuning.tile_bytes;
  constants["long_copy_row_bytes"] = cuda::kLongCopyRowBytes;
  constants["converted_elements"] = cpu::kConvertedElements;
  constants["widest_part"] = kWidestPart;
  constants["least_panel_rows"] = kLeastPanelRows;
  constants["least_transposed"] = kLeastTransposed;
  constants["least_row_length"] = kLeastRowLength;
  constants["tiny_line"] = cuda::kTinyLine;
  constants["team_line"] = cuda::kTeamLine;
  constants["team_most_k"] = cuda::kTeamMostK;
  constants["warp_sort"] = cuda::kWarp * cuda::kWarpSortItems;
  constants["small_sort"] = cuda::kSmallBlockThreads * cuda::block_sort_items(4);
  constants["small_sort_64"] = cuda::kSmallBlockThreads * cuda::block_sort_items(8);
  constants["sampled_keys"] = cuda::kSampledKeys;
  constants["large_sort"] = cuda::kLargeBlockThreads * cuda::block_sort_items(4);
  constants["large_sort_64"] = cuda::kLargeBlockThreads * cuda::block_sort_items(8);
  constants["radix_tile"] = cuda::radix_tile(4);
  constants["warp_most_k"] = cuda::kWarpMostK;
  constants["small_most_k"] = cuda::kSmallMostK;
  constants["large_most_k"] = cuda::large_most_k(4);
  constants["large_most_k_64"] = cuda::large_most_k(8);
  constants["thread_line"] = cuda::kThreadLine;
  constants["thread_most_k"] = cuda::kThreadMostK;
  constants["few_long_lines"] = cuda::kFewLongLines;
  constants["held_keys"] = cuda::held_keys(4);
  constants["small_quantile_line"] = cuda::kSmallQuantileLine;
  constants["large_quantile_line"] = cuda::large_quantile_line(0);
  constants["quantile_ticket"] = cuda::kQuantileTicket;
  constants["guess_keys"] = cuda::kGuessKeys;
  constants["cpu_sorted_quantile_line"] = cpu::kSortedQuantileLine;
  constants["cpu_bisected_line"] = cpu::kBisectedLine;
  constants["sample_tile"] = cuda::kSampleTile;
  constants["cpu_segment"] = cpu::kSelectedSpan;
  constants["update_piece"] = cuda::kUpdateTuning.inner_reach;
  constants["update_least_line"] = cuda::kUpdateTuning.least_strand;
  constants["update_least_across"] = cuda::kUpdateTuning.least_across;
  constants["update_row_tile"] = cuda::kUpdateTuning.row_tiling.size;
  constants["update_short_line"] = update::kShortStrand;
  constants["update_small_numbers"] = cuda::kSmallNumbers;
  constants["cpu_update_least_across"] = cpu::kUpdateTuning.least_across;
  constants["update_block_tile"] = cuda::kUpdateTuning.block_tiling.size;
  constants["longest_warp_run"] = cuda::kLongestWarpRun;
  constants["few_joined_inputs"] = cuda::kFewJoinedInputs;
  constants["scan_group"] = kScanGroup;
  constants["scan_tile"] = cuda::scan_tiling(1).size;
  constants["softmax_held_row"] = kLongestHeldRow;
  constants["tiny_column"] = cuda::kTinyColumn;
  constants["lower_column"] = cuda::kLowerColumn;
  constants["column_tile"] = cuda::column_tiling(cuda::kColumnPanelBytes).size;
  constants["cpu_scan_tile"] = cpu::kScanTileValues;
  constants["expand_tile"] = cuda::kExpandTilePlaces;
  return constants;
}

const Definitions kDefinitions([](nb::module_& module) {
  module.def("launch_count", cuda::launch_count, "Kernels launched by this process so far.");
  module.def("last_scratch_bytes", cuda::last_scratch_bytes,
             "Scratch taken by this thread's last GPU call.");
  module.def("guard_scratch", cuda::guard_scratch,
             "While on, a GPU call waits, and raises if it wrote outside an array of its scratch.");
  module.def("act_as_small_gpu", cuda::act_as_small_gpu,
             "While on, a GPU runs sm_86's code within sm_86's limits, as if it had room for one "
             "block and no memory pools.");
  module.def("allow_small_calls", cuda::allow_small_calls,
             "While off, small calls on a GPU take the kernels of large ones.");
  module.def("table_bytes", cuda::block_bytes, "Pinned and GPU memory that is kept for tables.");
  module.def("tuning", tuning, "The sizes at which the back ends change their way of working.");
  module.def("vector_units", cpu::vector_units,
             "The CPU's usable vector units, the one in use first.");
  module.def("use_vector_unit", cpu::use_vector_unit,
             "Keeps to one vector unit, or to the best for ''.");

  nb::class_<cuda::Program>(module, "Program", "GPU kernels that are compiled together.")
      .def_ro("kernels", &cuda::Program::kernels)
      .def(
          "compile",
          [](const cuda::Program& program, int architecture) {
            return cuda::compile(program, cuda::best_target(architecture)).image.size();
          },
          nb::call_guard<InProgress, WithoutGil>(),
          "Compiles for sm_`architecture` through the disk cache, and gives the code's size. Needs "
          "no GPU.");
  module.def("last_copy_programs", ops::last_copy_programs,
             "The GPU kernels for this thread's last cast, join or split, wherever that ran.");
  module.def("longest_level", cuda::longest_level,
             "A select on longer rows builds levels of least keys.");
  module.def("place_program", cuda::place_program,
             "The kernel for take, put and fills, with or without offsets of the indices' own.");
  module.def(
      "compress_program",
      [](nb::handle dtype, bool features, bool own_rows) {
        return cuda::compress_program(parse_dtype(dtype, "dtype"), features, own_rows);
      },
      "The kernels of compress, with or without features, and offsets of the mask's own.");
  module.def("cut_program", cuda::cut_program, "The kernel that finds tiles.");
  module.def("index_program", cuda::index_program, "The kernels for offsets, lengths and row ids.");
});

}  // namespace
}  // namespace serried::python
