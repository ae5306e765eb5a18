#include "ops/offsets/offsets.h"

#include <vector>

#include "base/checks.h"
#include "ops/offsets/back_ends.h"
#include "rows/layouts.h"
#include "runtime/cuda/transfer.h"

namespace serried {
namespace ops {
namespace {

int64_t find_bad_index(const Tensor& indices, int64_t highest, bool ascending,
                       const Context& context, int64_t widest_step = kHighest<int64_t>) {
  const IndexCheck check{index_array(indices), indices.shape[0], highest, ascending, widest_step};
  return context.device.is_cuda() ? cuda::find_bad_index(check, context)
                                  : cpu::find_bad_index(check);
}

/// `limit` says where `highest` comes from.
void validate_indices(const Tensor& indices, std::string_view name, int64_t highest, bool ascending,
                      const std::string& limit, const Context& context) {
  check_device(indices.device, {name, -1}, context.device);
  const int64_t at = find_bad_index(indices, highest, ascending, context);
  if (at < 0) return;
  const int64_t value = read_index(indices, at, context);
  const std::string found = message(Label(name, at), " is ", value, ", but ");
  if (value < 0) fail<ValueError>(found, "must not be negative");
  if (value > highest) fail<ValueError>(found, limit);
  fail<ValueError>(found, "must not fall below ", Label(name, at - 1), ", which is ",
                   read_index(indices, at - 1, context));
}

/// Checks that `out` is a vector of `size` indices that may be written while `in` is read.
void check_derived_indices(const Tensor& in, Label in_label, const Tensor& out, Label out_label,
                           int64_t size, Device device) {
  check_device(in.device, in_label, device);
  check_index_vector(out, out_label);
  check_output(out, out_label, {out.dtype, {size}}, device);
  check_disjoint(out, out_label, in, in_label);
}

}  // namespace

int64_t read_index(const Tensor& indices, int64_t i, const Context& context) {
  if (!context.device.is_cuda()) return index_array(indices)[i];
  const int bytes = info(indices.dtype).bytes;
  union {
    int64_t wide;
    int32_t narrow;
  } entry{};
  cuda::download(context, &entry, index_array(indices).address(i), bytes);
  return indices.dtype == DType::int64 ? entry.wide : entry.narrow;
}

void validate_offsets(const Tensor& offsets, int64_t values, const Context& context) {
  validate_indices(offsets, "offsets", values, true, message("values has length ", values),
                   context);
}

void validate_lengths(const Tensor& lengths, int64_t capacity, const Context& context) {
  validate_indices(lengths, "lengths", capacity, false, message("the capacity is ", capacity),
                   context);
}

void validate_capacity(const Ragged& rows, int64_t capacity, const Context& context) {
  const int64_t values = rows.values.shape[0];
  const int64_t at = find_bad_index(rows.offsets, values, true, context, capacity);
  if (at < 0) return;
  validate_offsets(rows.offsets, values, context);
  const int64_t length =
      read_index(rows.offsets, at, context) - read_index(rows.offsets, at - 1, context);
  fail<ValueError>("row ", at - 1, " has length ", length, ", but the capacity is ", capacity,
                   "; check=False cuts long rows short");
}

void validate_row_ids(const Tensor& sorted_ids, int64_t rows, const Context& context) {
  validate_indices(sorted_ids, "sorted_ids", rows - 1, true, message("there are ", rows, " rows"),
                   context);
}

void validate_packed_lengths(const Tensor& lengths, const Tensor& offsets, int64_t values,
                             const Context& context) {
  const std::string limit = message("values has length ", values);
  validate_indices(lengths, "lengths", values, false, limit, context);
  if (const int64_t at = find_bad_index(offsets, values, false, context); at >= 0) {
    fail<ValueError>(Label("lengths", at - 1), " brings the total to ",
                     read_index(offsets, at, context), ", but ", limit);
  }
}

void offsets_from_lengths(const Tensor& lengths, const Tensor& offsets, const Context& context) {
  check_index_vector(lengths, "lengths");
  check_derived_indices(lengths, "lengths", offsets, "offsets", lengths.shape[0] + 1,
                        context.device);
  (context.device.is_cuda() ? cuda::offsets_from_lengths : cpu::offsets_from_lengths)(
      Counts::listed(index_array(lengths), lengths.shape[0]), index_array(offsets), context);
}

void offsets_from_row_ids(const Tensor& sorted_ids, const Tensor& offsets, const Context& context) {
  check_index_vector(sorted_ids, "sorted_ids");
  const int64_t rows = std::max<int64_t>(offsets.size() - 1, 0);
  check_derived_indices(sorted_ids, "sorted_ids", offsets, "offsets", rows + 1, context.device);
  (context.device.is_cuda() ? cuda::offsets_from_row_ids : cpu::offsets_from_row_ids)(
      index_array(sorted_ids), sorted_ids.shape[0], index_array(offsets), rows, context);
}

void row_lengths(const Ragged& rows, int64_t most, const Tensor& out, const Context& context) {
  (context.device.is_cuda() ? cuda::row_lengths : cpu::row_lengths)({rows_of(rows), {}, most},
                                                                    index_array(out), context);
}

void row_ids(const Ragged& rows, const Tensor& out, bool fills_outside, const Context& context) {
  check_structure(rows);
  check_derived_indices(rows.offsets, "offsets", out, "out", rows.values.shape[0], context.device);
  context.device.is_cuda() ? cuda::row_ids(rows_of(rows), index_array(out), context)
                           : cpu::row_ids(rows_of(rows), index_array(out), fills_outside, context);
}

void copy_host_indices(const Tensor& from, const Tensor& to, const Context& context) {
  const bool uploads = context.device.is_cuda();
  std::vector<std::byte> staging(uploads ? to.size() * info(to.dtype).bytes : 0);
  const IndexArray source = index_array(from);
  const IndexArray copy{uploads ? staging.data() : to.data, info(to.dtype).bytes,
                        to.dtype == DType::int64};
  for (int64_t i = 0; i < from.shape[0]; ++i) copy.set(i, source[i]);
  if (uploads) cuda::upload(context, to.data, staging.data(), staging.size());
}

}  // namespace ops

void validate(const Ragged& rows, const Context& context) {
  as_operator("Ragged", [&] {
    check_structure(rows);
    check_device(rows, context.device);
    ops::validate_offsets(rows.offsets, rows.values.shape[0], context);
  });
}

void validate(const Padded& rows, const Context& context) {
  as_operator("Padded", [&] {
    check_structure(rows);
    check_device(rows, context.device);
    ops::validate_lengths(rows.lengths, rows.data.shape[1], context);
  });
}

void offsets_from_lengths(const Tensor& lengths, const Tensor& offsets, const Context& context) {
  as_operator("offsets_from_lengths",
              [&] { ops::offsets_from_lengths(lengths, offsets, context); });
}

void offsets_from_row_ids(const Tensor& sorted_ids, const Tensor& offsets, const Context& context) {
  as_operator("offsets_from_row_ids",
              [&] { ops::offsets_from_row_ids(sorted_ids, offsets, context); });
}

void row_lengths(const Ragged& rows, const Tensor& out, const Context& context) {
  as_operator("row_lengths", [&] {
    check_structure(rows);
    ops::check_derived_indices(rows.offsets, "offsets", out, "out", rows.offsets.shape[0] - 1,
                               context.device);
    ops::row_lengths(rows, kHighest<int64_t>, out, context);
  });
}

void row_ids(const Ragged& rows, const Tensor& out, const Context& context) {
  as_operator("row_ids", [&] { ops::row_ids(rows, out, true, context); });
}

}  // namespace serried
