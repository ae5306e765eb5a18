#include "ops/rows.h"

#include <vector>

#include "core/checks.h"
#include "core/describe.h"
#include "cpu/indices.h"
#include "cuda/indices.h"
#include "cuda/transfer.h"

namespace serried {
namespace ops {
namespace {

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

/// `limit` says where `highest` comes from.
void validate_indices(const Tensor& indices, std::string_view name, int64_t highest, bool ascending,
                      const std::string& limit, const Context& context) {
  check_device(indices.device, {name, -1}, context.device);
  const IndexCheck check{index_array(indices), indices.shape[0], highest, ascending};
  const int64_t at =
      context.device.is_cuda() ? cuda::find_bad_index(check, context) : cpu::find_bad_index(check);
  if (at < 0) return;
  const int64_t value = read_index(indices, at, context);
  const std::string found = message(Label(name, at), " is ", value, ", but ");
  if (value < 0) fail<ValueError>(found, "must not be negative");
  if (value > highest) fail<ValueError>(found, limit);
  fail<ValueError>(found, "must not fall below ", Label(name, at - 1), ", which is ",
                   read_index(indices, at - 1, context));
}

}  // namespace

void validate_offsets(const Ragged& x, const Context& context) {
  const int64_t values = x.values.shape[0];
  validate_indices(x.offsets, "offsets", values, true, message("values has length ", values),
                   context);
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
    check_device(rows.values.device, "values", context.device);
    ops::validate_offsets(rows, context);
  });
}

}  // namespace serried
