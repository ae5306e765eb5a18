#include "ops/scan/scan.h"

#include "base/checks.h"
#include "ops/scan/problem.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"

namespace serried {
namespace ops {
namespace {

/// With fewer places than this, a dense input's features are taken as rows: a tile holds a few
/// features of many places, and would be nearly empty.
constexpr int64_t kLeastPanelPlaces = 512;

ScanProblem::Kind kind_of(std::string_view name) {
  if (name == "softmax") return ScanProblem::Kind::softmax;
  if (name == "log_softmax") return ScanProblem::Kind::log_softmax;
  if (name != "sum" && name != "prod" && name != "min" && name != "max")
    fail<ValueError>("there is no scan named '", name, "'");
  return ScanProblem::Kind::scan;
}

Tensor with_axis_last(Tensor x, int axis) {
  for (Dims* dims : {&x.shape, &x.strides})
    std::rotate(&(*dims)[axis], &(*dims)[axis] + 1, &(*dims)[0] + dims->size());
  return x;
}

}  // namespace

Scan::Scan(std::string_view name, const Input& x, const ScanOptions& options)
    : x_(x),
      options_(options),
      kind_(kind_of(name)),
      rows_(rows_to_scan(x, "x")),
      result_{rows_.source.dtype, shape_of(x)} {
  const DType dtype = rows_.source.dtype;
  const bool is_scan = kind_ == ScanProblem::Kind::scan;
  if (!is_arithmetic(dtype) || (!is_scan && !is_floating(dtype))) {
    fail<TypeError>("x has dtype ", dtype,
                    is_scan ? ", which cannot be scanned"
                            : ", but must be float16, bfloat16, float32 or float64");
  }
  if (options.dtype && !is_arithmetic(*options.dtype))
    fail<TypeError>("dtype is ", *options.dtype, ", which no scan gives");
  if (rows_.source.longest > kLongestScannedRow)
    fail<ValueError>("a row of x may have ", rows_.source.longest,
                     " values, but the limit is 2^35");
  reducer_ = choose_reducer(is_scan ? name : "sum", dtype, options.dtype, false);
  if (!is_scan) return;
  result_.dtype = options.dtype.value_or(default_result_dtype(reducer_, dtype));
  if (!options.axis) result_.shape = {rows_.source.rows.values};
}

RowSet Scan::rows_to_scan(const Input& operand, const char* name) const {
  RowSet rows = rows_along(operand, options_.axis, name);
  const auto* dense = std::get_if<Tensor>(&operand);
  if (dense == nullptr || rows.source.features <= 1 || rows.source.rows.values >= kLeastPanelPlaces)
    return rows;
  return dense_rows(with_axis_last(*dense, rows.outer.size()), dense->rank() - 1, dense->rank());
}

ScanProblem Scan::problem(const RowSet& out) const {
  uint64_t start = 0;
  visit_scan_reducer(reducer_, [&]<class Reducer>(Reducer) {
    using Value = typename Reducer::Value;
    start = visit_arithmetic(rows_.source.dtype, [&]<class Element>(Element) {
      const auto limit = convert<Element>(Reducer::finish(Reducer::identity(), 0));
      return convert_to_bits(limit, kDTypeOf<Value>);
    });
  });
  return {kind_,
          reducer_,
          {start, options_.exclusive},
          {directed(rows_.source.rows, options_.reverse), memory_of(rows_), memory_of(out),
           rows_.source.features},
          rows_.table,
          out.table};
}

void Scan::run(const Input& out, const Context& context) const {
  check_device(x_, context.device);
  check_like(out, "out", x_, "x", result_.shape);
  if (is_empty_batch(x_)) return;
  check_dtype(out, "out", result_.dtype);
  check_output(out, "out", context.device, {{x_, "x", true}});
  RowSet written = rows_to_scan(out, "out");
  written.share_rows(rows_);
  if (rows_.source.rows.values * rows_.source.features == 0) return;
  const bool fills = options_.fill_outside && indices_of(out) != nullptr;
  const ScanProblem checked = problem(written);
  if (context.device.is_cuda() && cuda::scan_without_tiles(checked, fills, context)) return;
  if (fills) fill_rows(written, std::nullopt, 0, context);
  if (rows_.source.rows.count == 0) return;
  context.device.is_cuda() ? cuda::scan(checked, context) : cpu::scan(checked, context);
}

std::vector<cuda::Program> Scan::gpu_programs() const {
  RowSet out = rows_;
  out.source.dtype = result_.dtype;
  return cuda::scan_programs(problem(out));
}

}  // namespace ops

namespace {

/// The names of softmax, which a Scan takes too, have functions of their own.
ops::Scan running(std::string_view reducer, const Input& x, const ScanOptions& options) {
  if (ops::kind_of(reducer) != ScanProblem::Kind::scan)
    fail<ValueError>("'", reducer, "' is no scan; call the function of that name");
  return {reducer, x, options};
}

void run_softmax(const char* name, const Input& x, const Input& out, const SoftmaxOptions& options,
                 const Context& context) {
  as_operator(name, [&] {
    ops::Scan(name, x, {.axis = options.axis, .fill_outside = options.fill_outside})
        .run(out, context);
  });
}

}  // namespace

TensorSpec scan_result(std::string_view reducer, const Input& x, const ScanOptions& options) {
  return as_operator("scan", [&] { return running(reducer, x, options).result(); });
}

void scan(std::string_view reducer, const Input& x, const Input& out, const ScanOptions& options,
          const Context& context) {
  as_operator("scan", [&] { running(reducer, x, options).run(out, context); });
}

void softmax(const Input& x, const Input& out, const SoftmaxOptions& options,
             const Context& context) {
  run_softmax("softmax", x, out, options, context);
}

void log_softmax(const Input& x, const Input& out, const SoftmaxOptions& options,
                 const Context& context) {
  run_softmax("log_softmax", x, out, options, context);
}

}  // namespace serried
