// Reductions, scans, selections and the formulas of backward passes.
#include "base/mutex.h"
#include "bindings/lookup.h"
#include "bindings/xla/operators.h"
#include "ops/dot/dot.h"
#include "ops/reduce/reduce.h"
#include "ops/sample/sample.h"
#include "ops/scan/scan.h"
#include "ops/select/quantile.h"
#include "ops/select/select.h"
#include "ops/take/places.h"
#include "ops/update/update.h"
#include "rows/operand_checks.h"

namespace serried::python::xla {
namespace {

using Text = std::string_view;

Lookup lookup_of(Frame& frame, Frame::Name table) {
  const auto entries = frame.operand<Tensor>(table);
  Lookup lookup(entries, {frame.operand<Ragged>("ids"), entries.shape[0]});
  if (frame.has("weights")) lookup.weights = frame.operand<Tensor>("weights");
  return lookup;
}

/// `names` is one reducer's, or a tuple.
template <class AnyRows>
void reduce_with(Frame& frame, Frame::Name names, const AnyRows& x) {
  std::vector<Text> reducers(frame.members(names));
  for (std::size_t i = 0; i < reducers.size(); ++i) reducers[i] = frame.get<Text>(member(names, i));
  if (reducers.empty()) reducers = {frame.get<Text>(names)};
  std::vector<Tensor> out(reducers.size());
  for (std::size_t i = 0; i < out.size(); ++i) out[i] = frame.result<Tensor>(i);
  const ReduceOptions options{frame.optional<Dims>("axis"),    frame.get<bool>("keepdims"),
                              frame.optional<DType>("dtype"),  frame.get<bool>("skip_nan"),
                              frame.optional<Scalar>("empty"), frame.get<double>("correction"),
                              frame.get<double>("ord")};
  ops::Reduction(reducers, x, options, frame.get<bool>("narrows")).run(out, frame.context());
}

void reduce(Frame& frame) { reduce_with(frame, "reducer", frame.rows("x")); }

void reduce_lookup(Frame& frame) {
  reduce_with(frame, "names", CheckedLookup(lookup_of(frame, "table")));
}

void look_up(Frame& frame) {
  ops::copy_rows(CheckedLookup(lookup_of(frame, "table")), frame.result<Ragged>().values,
                 frame.context());
}

void dot(Frame& frame) {
  const auto per_row = frame.operand<Tensor>("per_row");
  const Input out = frame.result();
  const DotOptions options{.fill_outside = true};
  if (frame.has("ids"))
    serried::dot(lookup_of(frame, "x"), per_row, elements_of(out), options, frame.context());
  else
    serried::dot(frame.rows("x"), per_row, elements_of(out), options, frame.context());
}

void add_slopes(Frame& frame) {
  SlopeOperands slopes =
      slope_operands(frame.get<Text>("formula"), frame.get<Text>("kind"),
                     frame.get<bool>("skips_nan"), frame.operand<Tensor>("near"));
  if (frame.has("shares")) slopes.shares = frame.operand<Tensor>("shares");
  python::add_slopes(CheckedLookup(lookup_of(frame, "far"), slopes), slopes, frame.result<Tensor>(),
                     frame.context());
}

void scan(Frame& frame) {
  const Input x = frame.rows("x");
  const Input out = frame.result();
  ScanOptions options{axis_of(frame, x), frame.get<bool>("exclusive"), frame.get<bool>("reverse"),
                      frame.optional<DType>("dtype"), true};
  if (frame.is_number("decay"))
    options.decay = frame.get<double>("decay");
  else if (frame.has("decay"))
    options.decay = frame.rows("decay");
  const Text reducer = ops::scanned_reducer(frame.get<Text>("function"));
  const auto empty = frame.optional<double>("empty");
  const ops::Scan usual(reducer, x, options, empty);
  options.dtype = dtype_of(out, "out");  // which may be narrowed
  if (options.dtype == usual.result().dtype) return usual.run(out, frame.context());
  ops::Scan(reducer, x, options, empty).run(out, frame.context());
}

/// `use` gets the checked call.
template <class Use>
void select(Frame& frame, Frame::Name largest, Use use) {
  const Input x = frame.rows("x");
  const SelectOptions options{axis_of(frame, x), frame.get<bool>(largest),
                              frame.optional<std::int64_t>("max_k"), true};
  Count k;
  if (frame.is_number("k")) {
    k = frame.get<std::int64_t>("k");
  } else if (frame.is_listed("k")) {
    static_cast<void>(ops::Select(x, k = frame.listed("k"), options));  // checks them on the host
    k = frame.numbers("k");
  } else if (frame.has("k")) {
    k = frame.indices("k");
  }
  use(ops::Select(x, k, options));
}

void select_values(Frame& frame, Frame::Name largest) {
  const Input values = frame.result();
  const auto indices = frame.members("result") > 1 ? std::optional(frame.result(1)) : std::nullopt;
  select(frame, largest, [&](const ops::Select& checked) {
    checked.run(&values, indices ? &*indices : nullptr, frame.context());
  });
}

void argsort(Frame& frame) {
  const Input indices = frame.result();
  select(frame, "descending",
         [&](const ops::Select& checked) { checked.run(nullptr, &indices, frame.context()); });
}

void topk_mask(Frame& frame) {
  select(frame, "largest",
         [&](const ops::Select& checked) { checked.run_mask(frame.result(), frame.context()); });
}

void quantile(Frame& frame) {
  const Input x = frame.rows("x");
  const QuantileOptions options{frame.optional<Dims>("axis"), frame.get<Text>("method"),
                                frame.get<bool>("keepdims"), frame.get<bool>("skip_nan"),
                                frame.optional<Scalar>("empty")};
  const ops::Quantile::Form form{frame.get<bool>("narrows"), frame.get<bool>("in_parts")};
  const auto checked = [&](const Tensor& q) {
    return ops::Quantile(x, frame.get<bool>("is_per_row") ? Fractions(PerRow{q}) : q, options,
                         form);
  };
  const auto out = frame.result<Tensor>();
  if (frame.is_number("q")) {
    const bool is_median = frame.get<Text>("function") == "median";
    const auto q = is_median ? std::nullopt : std::optional<Fractions>(frame.get<double>("q"));
    return ops::Quantile(x, q, options, form).run(out, frame.context());
  }
  if (frame.is_listed("q")) checked(frame.listed("q"));
  checked(frame.numbers("q")).run(out, frame.context());
}

void sample(Frame& frame) {
  const Input logits = frame.rows("logits");
  const auto tokens = frame.result<Tensor>();
  SampleOptions options;
  for (int i = 0; i < sampling::kOptions; ++i) {
    const ops::NamedOption& option = ops::kSampleOptions.at(i);
    if (i == sampling::kTopK && !frame.has(option.name)) continue;
    if (frame.is_listed(option.name))
      ops::check_option(frame.listed(option.name), static_cast<sampling::Option>(i), tokens.shape);
    options.*option.member = frame.is_number(option.name)
                                 ? RowOption(frame.get<Scalar>(option.name))
                                 : frame.numbers(option.name);
  }
  ops::Sample(logits).run(options, tokens, frame.result<Tensor>(1), frame.context());
}

/// Each keeps its last plan.
ops::JobState& built_in(Text body) {
  static auto& mutex = *new Mutex;
  static auto& bodies = *new std::map<std::string, ops::JobState, std::less<>>;
  const std::scoped_lock lock(mutex);
  if (const auto found = bodies.find(body); found != bodies.end()) return found->second;
  return bodies.try_emplace(std::string(body), update::built_in_definition(body, Rounding::nearest))
      .first->second;
}

Argument as_argument(const Input& rows) {
  return std::visit(
      []<class Layout>(const Layout& own) -> Argument {
        if constexpr (std::is_same_v<Layout, Batch>)
          return own;
        else
          return Binding(own);
      },
      rows);
}

/// As Formula.run in _formulas.py.
void formula(Frame& frame) {
  const bool is_dense = std::holds_alternative<Tensor>(frame.rows("each.0.1"));
  const auto beside_rows = [&](const Tensor& values) {
    return is_dense ? Binding(values) : PerRow{values};
  };
  const auto for_each_pair = [&](Frame::Name name, auto use) {
    for (std::size_t i = 0, count = frame.members(name); i < count; ++i)
      use(std::string(frame.get<Text>(member(member(name, i), 0))), member(member(name, i), 1));
  };
  Arguments each;
  for_each_pair("each", [&](const std::string& name, Frame::Name value) {
    each[name] = as_argument(frame.rows(value));
  });
  Arguments all = each;
  for_each_pair("shared", [&](const std::string& name, Frame::Name value) {
    all[name] = frame.is_number(value) ? frame.get<Scalar>(value)
                                       : beside_rows(frame.operand<Tensor>(value));
  });

  const Context& context = frame.context();
  const Input result = frame.result();
  ops::JobState& body = built_in(frame.get<Text>("body"));
  if (frame.has("sum_shape") && !frame.has("total_body")) {
    all["sum"] = beside_rows(std::get<Tensor>(result));
    return body.run(body.prepare(all), context);
  }
  if (indices_of(result) != nullptr)
    ops::fill_rows(rows_along(result, -1, "x"), std::nullopt, 0, context);
  all["result"] = as_argument(result);
  if (!frame.has("total_body")) return body.run(body.prepare(all), context);
  const DType real = dtype_of(result, "x") == DType::float64 ? DType::float64 : DType::float32;
  all["total"] = each["sum"] = beside_rows(frame.allocate({real, frame.get<Dims>("sum_shape")}));
  ops::JobState& total = built_in(frame.get<Text>("total_body"));
  body.run_in_turn(total, total.prepare(each), body.prepare(all), context);
}

const Operators kOperators{
    {"reduce", reduce},
    {"stats", reduce},
    {"reduce_lookup", reduce_lookup},
    {"look_up", look_up},
    {"dot", dot},
    {"add_slopes", add_slopes},
    {"scan", scan},
    {"topk", [](Frame& frame) { select_values(frame, "largest"); }},
    {"sort", [](Frame& frame) { select_values(frame, "descending"); }},
    {"argsort", argsort},
    {"topk_mask", topk_mask},
    {"quantile", quantile},
    {"sample", sample},
    {"formula", formula},
};

}  // namespace
}  // namespace serried::python::xla
