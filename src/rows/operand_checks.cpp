#include "rows/operand_checks.h"

#include <array>

#include "base/checks.h"
#include "rows/batch_table.h"
#include "rows/layouts.h"

namespace serried {
namespace {

int64_t row_count(const Input& x) {
  if (const auto* ragged = std::get_if<Ragged>(&x)) return rows_of(*ragged).count;
  if (const auto* padded = std::get_if<Padded>(&x)) return rows_of(*padded).count;
  const auto* batch = std::get_if<Batch>(&x);
  return batch != nullptr ? batch->table().size() : 0;
}

void check_structure_of(const Input& x) {
  if (const auto* ragged = std::get_if<Ragged>(&x)) check_structure(*ragged);
  if (const auto* padded = std::get_if<Padded>(&x)) check_structure(*padded);
}

void check_elements(const Input& x, const char* name, const Dims& shape) {
  check_view(elements_of(x), name);
  if (shape_of(x) != shape)
    fail<ValueError>(name, " has shape ", shape_of(x), ", but must have ", shape);
}

[[noreturn]] void refuse_axis(const std::string& axis) {
  fail<ValueError>("axis is ", axis, ", but only a dense tensor has axes to choose from");
}

/// Whether rows have features, or are tensors of several axes.
bool has_inner_axes(const Input& x) {
  const auto* batch = std::get_if<Batch>(&x);
  if (batch == nullptr) return elements_of(x).rank() > (std::holds_alternative<Ragged>(x) ? 1 : 2);
  for (int64_t i = 0; i < batch->table().size(); ++i) {
    if (batch->table().shape(i).size() > 1) return true;
  }
  return false;
}

}  // namespace

const Tensor* indices_of(const Input& x) {
  if (const auto* ragged = std::get_if<Ragged>(&x)) return &ragged->offsets;
  const auto* padded = std::get_if<Padded>(&x);
  return padded != nullptr ? &padded->lengths : nullptr;
}

Dims shape_of(const Input& x) {
  return std::holds_alternative<Batch>(x) ? Dims{} : elements_of(x).shape;
}

const char* layout_name(std::size_t input_index) {
  return std::array{"a dense tensor", "a Ragged", "a Padded", "a batch"}.at(input_index);
}

bool is_empty_batch(const Input& x) {
  return std::holds_alternative<Batch>(x) && row_count(x) == 0;
}

void check_same_layout(const Input& x, const char* name, const Input& model,
                       const char* model_name) {
  if (x.index() != model.index())
    fail<TypeError>(name, " is ", layout_name(x.index()), ", but ", model_name, " is ",
                    layout_name(model.index()));
  check_structure_of(x);
  check_structure_of(model);
  if (row_count(x) != row_count(model))
    fail<ValueError>(name, " has ", row_count(x), " rows, but ", model_name, " has ",
                     row_count(model));
}

void check_shape(const Input& x, const char* name, const Dims& shape) {
  if (std::holds_alternative<Batch>(x)) return;
  check_structure_of(x);
  check_elements(x, name, shape);
}

void check_like(const Input& x, const char* name, const Input& model, const char* model_name,
                const Dims& shape) {
  check_same_layout(x, name, model, model_name);
  const auto* batch = std::get_if<Batch>(&x);
  if (batch == nullptr) return check_elements(x, name, shape);
  for (int64_t i = 0; i < row_count(x); ++i) {
    const auto own = batch->table().shape(i);
    const auto wanted = std::get<Batch>(model).table().shape(i);
    if (!std::ranges::equal(own, wanted))
      fail<ValueError>(Label(name, i), " has shape ", Dims(own), ", but ", Label(model_name, i),
                       " has ", Dims(wanted));
  }
}

void check_paired(const Input& x, const char* name, const Input& model, const char* model_name,
                  Dims shape, Device device) {
  check_same_layout(x, name, model, model_name);
  const bool has_rows = indices_of(x) != nullptr;
  const bool packed = std::holds_alternative<Ragged>(x);
  if (has_rows) shape[packed ? 0 : 1] = shape_of(x)[packed ? 0 : 1];
  check_like(x, name, model, model_name, shape);
  check_device(x, device, name);
  check_device(model, device, model_name);
  const auto rows = [&](const Input& each) {
    return packed ? rows_of(std::get<Ragged>(each)) : rows_of(std::get<Padded>(each));
  };
  if (has_rows && !device.is_cuda()) check_equal_lengths(rows(x), name, rows(model), model_name);
}

void share_rows(const Input& model, Input& x) {
  if (auto* ragged = std::get_if<Ragged>(&x)) ragged->offsets = std::get<Ragged>(model).offsets;
  if (auto* padded = std::get_if<Padded>(&x)) padded->lengths = std::get<Padded>(model).lengths;
}

void check_axis_is_dense(const Input& x, std::optional<int64_t> axis) {
  if (axis != -1 && !std::holds_alternative<Tensor>(x)) refuse_axis(axis ? message(*axis) : "None");
}

void check_named_axes(const Input& x, const Dims& axes) {
  if (std::holds_alternative<Tensor>(x) || (axes == Dims{-1} && !has_inner_axes(x))) return;
  refuse_axis(axes.size() == 1 ? message(axes[0]) : message(axes));
}

void check_dtype(const Input& x, const char* name, DType expected) {
  const auto check = [&](DType dtype, Label label) {
    if (dtype != expected)
      fail<TypeError>(label, " has dtype ", dtype, ", but the result has ", expected);
  };
  const auto* batch = std::get_if<Batch>(&x);
  if (batch == nullptr) return check(elements_of(x).dtype, name);
  for (const BatchTable::Group& group : batch->table().groups())
    check(group.dtype, {name, group.first_member});
}

void check_index_dtype(DType dtype, Label label, int64_t places) {
  if (!is_index_dtype(dtype))
    fail<TypeError>(label, " would have dtype ", dtype, ", but indices must be int32 or int64");
  if (dtype == DType::int32 && places - 1 > kHighest<int32_t>)
    fail<ValueError>(label, " would have dtype int32, which cannot hold the index ", places - 1);
}

void check_output(const Input& out, const char* name, Device device,
                  std::initializer_list<NamedInput> inputs) {
  const auto* batch = std::get_if<Batch>(&out);
  if (batch == nullptr) {
    const Tensor& elements = elements_of(out);
    check_output(elements, name, {elements.dtype, elements.shape}, device);
    for (const NamedInput& input : inputs) {
      if (!input.may_coincide || !coincide(elements, elements_of(input.operand))) {
        check_apart_from(elements, name, input.operand, input.name);
      } else if (const Tensor* indices = indices_of(input.operand)) {
        check_disjoint(elements, name, *indices, "the rows' indices");
      }
    }
    return;
  }
  check_device(batch->table(), name, device);
  for (const NamedInput& input : inputs) {
    const auto* others = std::get_if<Batch>(&input.operand);
    const BatchTable* table = others != nullptr ? &others->table() : nullptr;
    const Memo::Key key{table != nullptr ? table->id() : -1, input.may_coincide ? 1 : 0};
    batch->table().memo().get<bool>(Memo::Topic::apart, key, [&] {
      check_batch_outputs(batch->table(), table, input.name, input.may_coincide);
      return std::make_shared<bool>(true);
    });
    for_each_part(input.operand, input.name, [&](const Tensor& part, Label label) {
      check_disjoint(part, label, batch->table(), name);
    });
  }
}

}  // namespace serried
