// The operators that move values, and those that build offsets and links.
#include "bindings/arguments.h"
#include "bindings/operands.h"
#include "bindings/xla/operators.h"
#include "ops/copy/cast.h"
#include "ops/copy/repack.h"
#include "ops/links/links.h"
#include "ops/offsets/offsets.h"
#include "ops/take/take.h"
#include "serried/filter.h"
#include "serried/join.h"

namespace serried::python::xla {
namespace {

void cast(Frame& frame) {
  const auto rounding = frame.get<std::string_view>("rounding");
  CastOptions options{.rounding = rounding_named(rounding, message('\'', rounding, '\'')),
                      .fill_outside = true};
  if (frame.has("scale")) {
    options.scale =
        frame.is_number("scale") ? Scale(frame.get<double>("scale")) : frame.numbers("scale");
  }
  const auto key = [&](Frame::Name name) -> std::optional<RandomKey> {
    if (!frame.has(name)) return std::nullopt;
    return frame.is_number(name) ? RandomKey(frame.get<Scalar>(name)) : frame.operand<Tensor>(name);
  };
  options.seed = key("seed");
  options.counter = key("counter");
  ops::cast(frame.rows("x"), frame.result(), options, frame.context());
}

void concat(Frame& frame) {
  serried::concat(frame.operand<Batch>("xs"), frame.optional<std::int64_t>("axis"),
                  frame.result<Tensor>(), frame.context());
}

void concat_ragged(Frame& frame) {
  std::vector<Ragged> xs(frame.members("xs"));
  for (std::size_t i = 0; i < xs.size(); ++i) xs[i] = frame.operand<Ragged>(member("xs", i));
  serried::concat(xs, frame.get<std::int64_t>("axis"), frame.result<Ragged>(), frame.context());
}

void stack(Frame& frame) {
  serried::stack(frame.operand<Batch>("xs"), frame.get<std::int64_t>("axis"),
                 frame.result<Tensor>(), frame.context());
}

void split(Frame& frame) {
  const Sections sections = frame.is_number("sections")
                                ? Sections(frame.get<std::int64_t>("sections"))
                                : frame.get<std::vector<std::int64_t>>("sections");
  serried::split(frame.operand<Tensor>("x"), sections, frame.get<std::int64_t>("axis"),
                 frame.result<Batch>(), frame.context());
}

void unstack(Frame& frame) {
  serried::unstack(frame.operand<Tensor>("x"), frame.get<std::int64_t>("axis"),
                   frame.result<Batch>(), frame.context());
}

void to_padded(Frame& frame) {
  ops::to_padded(frame.operand<Ragged>("x"), frame.result<Padded>(),
                 {frame.get<Scalar>("fill"), frame.get<bool>("check")}, frame.context());
}

void to_ragged(Frame& frame) {
  const Input x = frame.rows("x");
  if (const auto* padded = std::get_if<Padded>(&x))
    ops::to_ragged(*padded, frame.result<Ragged>(), frame.context());
  else
    ops::to_ragged(std::get<Batch>(x), frame.result<Ragged>(), frame.context());
}

void align(Frame& frame) {
  const std::string name(frame.get<std::string_view>("label"));
  const std::string like(frame.get<std::string_view>("like_label"));
  ops::align(frame.rows("x"), name.c_str(), frame.result(), like.c_str(), true, frame.context());
}

void expand(Frame& frame) {
  const Input out = frame.result();
  serried::expand(frame.operand<Tensor>("per_row"), out, {axis_of(frame, out), true},
                  frame.context());
}

void compress(Frame& frame) {
  const Input x = frame.rows("x");
  serried::compress(x, laid_over(x, frame.rows("mask")), frame.result<Ragged>(), frame.context());
}

void take_rows(Frame& frame) {
  serried::take_rows(frame.rows("x"), frame.indices("chosen"), frame.result<Ragged>(),
                     frame.context());
}

void take(Frame& frame) {
  const Input x = frame.rows("x");
  const TakeOptions options{.axis = axis_of(frame, x),
                            .fill_outside = true,
                            .one_each = frame.optional<bool>("one_each")};
  serried::take(x, frame.index_rows("indices"), frame.result(), options, frame.context());
}

void put(Frame& frame) {
  const Input out = frame.result();
  ops::put(frame.rows("values"), frame.index_rows("indices"), out,
           {axis_of(frame, out), frame.get<Scalar>("fill"), true}, frame.context());
}

void index_select(Frame& frame) {
  ops::index_select(frame.operand<Tensor>("x"), frame.indices("ids"), frame.result<Tensor>(),
                    frame.get<std::int64_t>("axis"), frame.context());
}

void reorder(Frame& frame) {
  ops::copy_slices(rows_along(frame.rows("x"), 0, "the values"), frame.indices("order"),
                   frame.result<Tensor>(), frame.context());
}

void flat_indices(Frame& frame) {
  ops::flat_indices(frame.index_rows("indices"), frame.rows("like"), frame.result(), {true},
                    frame.context());
}

/// For offsets_from_lengths and offsets_from_row_ids.
template <auto kFunction>
void make_offsets(Frame& frame) {
  kFunction(frame.indices("indices"), frame.result<Tensor>(), frame.context());
}

/// For row_lengths and row_ids.
template <auto kFunction>
void read_offsets(Frame& frame) {
  kFunction({frame.operand<Tensor>("values"), frame.indices("indices")}, frame.result<Tensor>(),
            frame.context());
}

void links_from_ids(Frame& frame) {
  const auto out = frame.result<Ragged>();
  const auto size = frame.get<std::int64_t>("size");
  if (!frame.has("rows")) {
    const ops::GivenIds given(std::get<Ragged>(frame.index_rows("ids")), size);
    ops::clean_ids(given, {&out.values}, false, frame.context());
    return;
  }
  ops::GivenIds given(frame.indices("ids"), "ids", size, "size");
  given.split_into(frame.get<std::int64_t>("rows"));
  ops::clean_ids(given, {&out.values, &out.offsets}, false, frame.context());
}

void links_from_keys(Frame& frame) {
  const auto cleaned = frame.result<Tensor>(1);
  const ops::GivenIds given(frame.indices("keys"), "keys", frame.get<std::int64_t>("rows"), "rows");
  ops::clean_ids(given, {&cleaned}, false, frame.context());
  ops::group(cleaned, frame.result<Ragged>(), frame.context());
}

void links_from_edges(Frame& frame) {
  ops::links_from_edges(frame.indices("sources"), frame.indices("targets"),
                        {frame.result<Ragged>(), frame.get<std::int64_t>("size")},
                        frame.result<Tensor>(1), false, frame.context());
}

void transpose_links(Frame& frame) {
  ops::transpose({frame.operand<Ragged>("ids"), frame.get<std::int64_t>("size")},
                 frame.result<Ragged>(), frame.result<Tensor>(1), frame.context());
}

void invert_order(Frame& frame) {
  ops::invert_order(frame.indices("order"), frame.result<Tensor>(), frame.context());
}

const Operators kOperators{
    {"cast", cast},
    {"concat", concat},
    {"concat_ragged", concat_ragged},
    {"stack", stack},
    {"split", split},
    {"unstack", unstack},
    {"to_padded", to_padded},
    {"to_ragged", to_ragged},
    {"align", align},
    {"expand", expand},
    {"compress", compress},
    {"take_rows", take_rows},
    {"take", take},
    {"put", put},
    {"index_select", index_select},
    {"reorder", reorder},
    {"flat_indices", flat_indices},
    {"offsets_from_lengths", make_offsets<ops::offsets_from_lengths>},
    {"offsets_from_row_ids", make_offsets<ops::offsets_from_row_ids>},
    {"row_lengths", read_offsets<row_lengths>},
    {"row_ids", read_offsets<row_ids>},
    {"links_from_ids", links_from_ids},
    {"links_from_keys", links_from_keys},
    {"links_from_edges", links_from_edges},
    {"transpose_links", transpose_links},
    {"invert_order", invert_order},
};

}  // namespace
}  // namespace serried::python::xla
