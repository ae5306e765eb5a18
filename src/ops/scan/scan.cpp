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

Scan::Scan(std::string_view name, const Input& x, const ScanOptions& options,
           std::optional<double> empty)
    : x_(x),
      options_(options),
      empty_(empty),
      kind_(options.decay ? ScanProblem::Kind::decayed_sum : kind_of(name)),
      rows_(rows_to_scan(x, "x")),
      result_{rows_.source.dtype, shape_of(x)} {
  check_dtypes(name);
  if (rows_.source.longest > kLongestScannedRow)
    fail<ValueError>("a row of x may have ", rows_.source.longest,
                     " values, but the limit is 2^35");
  // The others work in floating point, as a mean does.
  const DType dtype = rows_.source.dtype;
  reducer_ =
      choose_reducer(kind_ == ScanProblem::Kind::scan ? name : "mean", dtype, options.dtype, false);
  result_.dtype = options.dtype.value_or(default_result_dtype(reducer_, dtype));
  if (!options.axis && !ScanProblem::is_softmax(kind_)) result_.shape = {rows_.source.rows.values};
}

void Scan::check_dtypes(std::string_view name) const {
  constexpr const char* kMustBeFloat = ", but must be float16, bfloat16, float32 or float64";
  if (options_.decay && name != "sum")
    fail<ValueError>("only a sum has a decay, and not '", name, "'");
  const bool is_scan = !ScanProblem::is_softmax(kind_);
  const auto suits = [&](DType dtype) {
    return is_arithmetic(dtype) && (is_scan || is_floating(dtype));
  };
  if (!suits(rows_.source.dtype))
    fail<TypeError>("x has dtype ", rows_.source.dtype,
                    is_scan ? ", which cannot be scanned" : kMustBeFloat);
  if (options_.dtype && !suits(*options_.dtype))
    fail<TypeError>("dtype is ", *options_.dtype, is_scan ? ", which no scan gives" : kMustBeFloat);
}

const Input* Scan::decays() const {
  return options_.decay ? std::get_if<Input>(&*options_.decay) : nullptr;
}

RowSet Scan::rows_to_scan(const Input& operand, const char* name) const {
  RowSet rows = rows_along(operand, options_.axis, name);
  const auto* dense = std::get_if<Tensor>(&operand);
  if (dense == nullptr || rows.source.features <= 1 || rows.source.rows.values >= kLeastPanelPlaces)
    return rows;
  return dense_rows(with_axis_last(*dense, rows.outer.size()), dense->rank() - 1, dense->rank());
}

uint64_t Scan::start() const {
  if (kind_ != ScanProblem::Kind::scan)
    return convert_to_bits(empty_.value_or(not_a_number<double>()), reducer_.work);
  uint64_t start = 0;
  visit_scan_reducer(reducer_, [&]<class Reducer>(Reducer) {
    using Value = typename Reducer::Value;
    start = visit_arithmetic(rows_.source.dtype, [&]<class Element>(Element) {
      const auto limit = convert<Element>(Reducer::finish(Reducer::identity(), 0));
      return convert_to_bits(limit, kDTypeOf<Value>);
    });
  });
  return start;
}

ScanProblem Scan::problem(const RowSet& out) const {
  const bool is_steady = options_.decay && decays() == nullptr;
  return {kind_,
          reducer_,
          {start(), options_.exclusive},
          {directed(rows_.source.rows, options_.reverse), memory_of(rows_), memory_of(out),
           rows_.source.features},
          rows_.table,
          out.table,
          empty_.has_value(),
          is_steady ? std::get<double>(*options_.decay) : 1};
}

void Scan::add_decays(ScanProblem& problem, const RowSet& decays, Device device) const {
  problem.decay_table = decays.table;
  RowMemory& memory = problem.decays.emplace(memory_of(decays));
  Source& source = memory.source;
  if (indices_of(x_) == nullptr || are_same_rows(source.rows, rows_.source.rows)) return;
  if (device.is_cuda()) {
    memory.packed = false;
    memory.has_own_rows = true;
  } else if (memory.packed) {
    source.data =
        source.first_value(0, places_behind(source.rows, rows_.source.rows), memory.bytes);
  }
}

void Scan::run(const Input& out, const Context& context) const {
  check_device(x_, context.device);
  check_like(out, "out", x_, "x", result_.shape);
  if (decays() != nullptr) check_paired(*decays(), "decay", x_, "x", shape_of(x_), context.device);
  if (is_empty_batch(x_)) return;
  check_dtype(out, "out", result_.dtype);
  check_output(out, "out", context.device, {{x_, "x", true}});
  std::optional<RowSet> decay_rows;
  if (decays() != nullptr) {
    check_output(out, "out", context.device, {{*decays(), "decay"}});
    const DType dtype = decay_rows.emplace(rows_to_scan(*decays(), "decay")).source.dtype;
    if (!is_arithmetic(dtype))
      fail<TypeError>("decay has dtype ", dtype, ", which cannot be scanned");
  }
  RowSet written = rows_to_scan(out, "out");
  written.share_rows(rows_);
  if (rows_.source.rows.values * rows_.source.features == 0) return;
  const bool fills = options_.fill_outside && indices_of(out) != nullptr;
  ScanProblem checked = problem(written);
  if (decay_rows) add_decays(checked, *decay_rows, context.device);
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
    ops::Scan(name, x,
              {.axis = options.axis, .dtype = options.dtype, .fill_outside = options.fill_outside},
              options.empty)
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
