// Checks a call of compress, and picks the back end.
#include "base/checks.h"
#include "base/dims.h"
#include "ops/compress/problem.h"
#include "ops/copy/repack.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "rows/row_set.h"
#include "serried/filter.h"

namespace serried {

RaggedSpec compress_result(const Input& x) {
  return as_operator("compress", [&] { return ops::ragged_bound(rows_along(x, -1, "x")); });
}

void compress(const Input& x, const Input& mask, const Ragged& out, const Context& context) {
  as_operator("compress", [&] {
    const RowSet rows = rows_along(x, -1, "x");
    const Dims shape = shape_of(x);
    check_paired(mask, "mask", x, "x",
                 Dims(std::span(shape).first(shape.size() - rows.features.size())), context.device);
    const RowSet chosen = rows_along(mask, -1, "mask");
    if (chosen.source.dtype != DType::boolean && !is_empty_batch(mask))
      fail<TypeError>("mask has dtype ", chosen.source.dtype, ", but must be bool");

    const RaggedSpec spec = ops::ragged_bound(rows);
    ops::check_bounded_output(out, {spec.values.shape, spec.rows + 1}, context.device);
    if (!is_empty_batch(x)) check_dtype(out, "out", spec.values.dtype);
    check_apart_from(out, x);
    check_apart_from(out, mask, "mask");

    const CompressProblem problem{
        {directed(rows.source.rows, false), memory_of(rows), memory_of(chosen),
         memory_of(rows_along(out, -1, "out")), index_array(out.offsets),
         make_divisor(rows.source.features),
         indices_of(mask) != nullptr && !are_same_rows(chosen.source.rows, rows.source.rows)},
        rows.table,
        chosen.table};
    context.device.is_cuda() ? cuda::compress(problem, context)
                             : cpu::compress(problem.layout, context);
  });
}

}  // namespace serried
