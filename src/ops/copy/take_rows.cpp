// Take_rows picks the rows, and then has the copy engine or a PlaceJob move them.
#include "ops/copy/take_rows.h"
#include "base/checks.h"
#include "ops/copy/copy.h"
#include "ops/copy/repack.h"
#include "ops/copy/row_copies.h"
#include "ops/offsets/back_ends.h"
#include "ops/offsets/offsets.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "runtime/cuda/transfer.h"

namespace serried {
namespace ops {
namespace {

bool is_mask(const Tensor& chosen) { return chosen.dtype == DType::boolean; }

/// Calls `use` once the picks and offsets are known. Without `offsets`, temporary ones serve.
void pick_rows(const RowSet& rows, const Tensor& chosen, const IndexArray& offsets,
               int64_t capacity, const Context& context, const PickedRows& use) {
  check_device(chosen.device, "mask_or_indices", context.device);
  RowPicker picker{rows.source.rows, chosen.shape[0], nullptr, chosen.strides[0], {}, {},
                   offsets,          capacity};
  if (is_mask(chosen)) {
    picker.mask = static_cast<const uint8_t*>(chosen.data);
  } else {
    picker.picks = index_array(chosen);
  }
  context.device.is_cuda() ? cuda::pick_rows(picker, rows.table, context, use)
                           : cpu::pick_rows(picker, context, use);
}

/// The copy engine takes all but lists and tensors of more than two axes.
std::optional<StoredRows> as_stored(const Input& x) {
  if (const auto* ragged = std::get_if<Ragged>(&x)) return StoredRows(*ragged);
  if (const auto* padded = std::get_if<Padded>(&x)) return StoredRows(*padded);
  const auto* dense = std::get_if<Tensor>(&x);
  return dense != nullptr && dense->rank() == 2 ? std::optional(StoredRows(*dense)) : std::nullopt;
}

}  // namespace

RaggedSpec take_rows_bound(const Input& x, const Tensor& chosen) {
  RaggedSpec spec = ragged_bound(rows_along(x, -1, "x"));
  constexpr const char* kName = "mask_or_indices";
  if (!is_mask(chosen) && !is_index_dtype(chosen.dtype))
    fail<TypeError>(kName, " has dtype ", chosen.dtype, ", but must be bool, int32 or int64",
                    or_any_integer(chosen.dtype));
  check_view(chosen, kName);
  if (chosen.rank() != 1)
    fail<ValueError>(kName, " has shape ", chosen.shape, ", but must have one axis");
  if (is_mask(chosen) && chosen.shape[0] != spec.rows)
    fail<ValueError>("the mask has ", chosen.shape[0], " entries, but x has ", spec.rows, " rows");
  spec.rows = chosen.shape[0];
  return spec;
}

void check_row_indices(const Input& x, const Tensor& chosen) {
  if (is_mask(chosen) || chosen.device.is_cuda()) return;
  const int64_t rows = ragged_bound(rows_along(x, -1, "x")).rows;
  const IndexArray indices = index_array(chosen);
  for (int64_t i = 0; i < chosen.shape[0]; ++i) {
    if (indices[i] < -1 || indices[i] >= rows)
      fail<ValueError>(Label("indices", i), " is ", indices[i], ", but x has ", rows, " rows");
  }
}

namespace {

int64_t take_rows_size(const Input& x, const Tensor& indices, const Context& context) {
  check_row_indices(x, indices);
  check_device(x, context.device);
  if (context.device.is_cuda() && cuda::is_capturing(context))
    fail<RuntimeError>(
        "a CUDA graph is being captured, so the result's size cannot be read; give max_size");
  int64_t size = 0;
  pick_rows(rows_along(x, -1, "x"), indices, {}, kHighest<int64_t>, context,
            [&](const RowPicker& picked) {
              const Tensor last = Tensor::contiguous(picked.offsets.address(picked.count),
                                                     DType::int64, {1}, context.device);
              size = read_index(last, 0, context);
            });
  check_result_size(0, size);
  return size;
}

void take_rows(const Input& x, const Tensor& chosen, const Ragged& out, const Context& context) {
  RaggedSpec spec = take_rows_bound(x, chosen);
  check_row_indices(x, chosen);
  check_device(x, context.device);
  check_structure(out);
  const int64_t capacity = spec.values.shape[0] = out.values.shape[0];
  check_bounded_output(out, {spec.values.shape, spec.rows + 1}, context.device);
  if (!is_empty_batch(x)) check_dtype(out, "out", spec.values.dtype);
  check_apart_from(out, x);
  check_apart_from(out, chosen, "mask_or_indices");

  const RowSet rows = rows_along(x, -1, "x");
  pick_rows(rows, chosen, index_array(out.offsets), capacity, context,
            [&](const RowPicker& picked) {
              if (picked.count == 0 || rows.source.rows.values == 0) return;
              if (const std::optional<StoredRows> from = as_stored(x)) {
                return run_copy({*plan_repacking(*from, StoredRows(out), false,
                                                 copy_tuning(context.device), picked.sources),
                                 {}},
                                context);
              }
              const RowSet written = rows_along(out, -1, "out");
              PlaceProblem problem = places_of(written, PlaceJob::Kind::take_rows);
              problem.job.far = rows.source;
              problem.job.picks = picked.picks;
              problem.far_table = rows.table;
              run_places(problem, context);
            });
}

}  // namespace
}  // namespace ops

RaggedSpec take_rows_result(const Input& x, const Tensor& mask_or_indices, const Context& context) {
  return as_operator("take_rows", [&] {
    RaggedSpec spec = ops::take_rows_bound(x, mask_or_indices);
    if (!ops::is_mask(mask_or_indices))
      spec.values.shape[0] = ops::take_rows_size(x, mask_or_indices, context);
    return spec;
  });
}

void take_rows(const Input& x, const Tensor& mask_or_indices, const Ragged& out,
               const Context& context) {
  as_operator("take_rows", [&] { ops::take_rows(x, mask_or_indices, out, context); });
}

}  // namespace serried
