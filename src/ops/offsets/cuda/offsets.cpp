// Launches the kernels for offsets, lengths and row ids.
#include "ops/offsets/back_ends.h"
#include "ops/offsets/tuning.h"
#include "rows/cuda/device_table.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"
#include "runtime/cuda/transfer.h"

namespace serried::cuda {
namespace {

enum IndexKernel : unsigned char {
  kFindBadIndex,
  kRowLengths,
  kOffsetsFromRowIds,
  kRowIds,
  kSumLengths,
  kScanLengths,
  kPickRows
};

struct ScanSpans {
  int64_t length;
  int64_t count;

  explicit ScanSpans(int64_t rows)
      : length(std::max<int64_t>(
            ceil_div<int64_t>(rows, kMostScanSpans * kBlockThreads) * kBlockThreads,
            kLeastScanSpan)),
        count(std::max<int64_t>(ceil_div(rows, length), 1)) {}
};

template <class... Arguments>
void launch_threads(const Stream& stream, IndexKernel kernel, int64_t threads,
                    const Arguments&... arguments) {
  launch(stream, load_kernels(stream, "indices", index_program)[kernel],
         ceil_div(threads, int64_t{kBlockThreads}), {static_cast<const void*>(&arguments)...});
}

}  // namespace

Program index_program() {
  return {
      "ops/offsets/cuda/offsets.cuh",
      {"serried::cuda::find_bad_index", "serried::cuda::row_lengths",
       "serried::cuda::offsets_from_row_ids", "serried::cuda::row_ids",
       "serried::cuda::sum_lengths", "serried::cuda::scan_lengths", "serried::cuda::pick_rows"}};
}

int64_t find_bad_index(const IndexCheck& check, const Context& context) {
  const Stream stream(context);
  int64_t* first = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) { first = carver.take<int64_t>(1); });
  // All ones is the largest position to the kernel, and -1 here.
  cuda::check(driver().cuMemsetD8Async(address(first), 0xff, sizeof *first, stream.handle()),
              "checking indices");
  launch_threads(stream, kFindBadIndex, check.count, check, first);
  int64_t position = 0;
  download(context, &position, first, sizeof position);
  return position;
}

void offsets_from_lengths(const Counts& lengths, const IndexArray& offsets,
                          const Context& context) {
  const int64_t count = lengths.rows.count;
  const Stream stream(context);
  const auto [span, spans] = ScanSpans(count);
  uint64_t* sums = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) { sums = carver.take<uint64_t>(spans - 1); });
  launch_threads(stream, kSumLengths, (spans - 1) * kBlockThreads, lengths, count, span, sums);
  launch_threads(stream, kScanLengths, spans * kBlockThreads, lengths, count, span, sums, offsets);
}

void offsets_from_counts(Counts counts, const Table* table, const IndexArray& offsets,
                         const Context& context) {
  const Stream stream(context);
  const DeviceTable uploaded(stream, table);
  counts.rows = uploaded.relocate(counts.rows);
  offsets_from_lengths(counts, offsets, context);
  uploaded.keep();
}

std::size_t offsets_scratch_bytes(int64_t rows) {
  return (ScanSpans(rows).count - 1) * sizeof(uint64_t);
}

void offsets_from_row_ids(const IndexArray& ids, int64_t count, const IndexArray& offsets,
                          int64_t rows, const Context& context) {
  launch_threads(Stream(context), kOffsetsFromRowIds, rows + 1, ids, count, offsets, rows);
}

void row_lengths(const Counts& counts, const IndexArray& lengths, const Context& context) {
  launch_threads(Stream(context), kRowLengths, counts.rows.count, counts, lengths);
}

void pick_rows(RowPicker picker, const Table* table, const Context& context,
               const PickedRows& use) {
  const Stream stream(context);
  const DeviceTable uploaded(stream, table);
  picker.rows = uploaded.relocate(picker.rows);
  const bool needs_offsets = picker.offsets.data == nullptr;
  const Scratch scratch(stream,
                        [&](Carver& carver) { carve_picker(picker, needs_offsets, carver); });
  run_picker(
      picker,
      [&](RowPicker::Step step) { launch_threads(stream, kPickRows, picker.count, picker, step); },
      [&](const Counts& counts, const IndexArray& sums) {
        offsets_from_lengths(counts, sums, context);
      });
  uploaded.keep();
  use(picker);
}

void row_ids(const Rows& rows, const IndexArray& ids, const Context& context) {
  launch_threads(Stream(context), kRowIds, ceil_div<int64_t>(rows.values, kRowIdsPerWarp) * kWarp,
                 rows, ids);
}

}  // namespace serried::cuda
