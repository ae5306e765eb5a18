// What Ragged and Padded need: checking, placing and converting their indices.
#include "ops/offsets/offsets.h"

#include "base/checks.h"
#include "bindings/arguments.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "ops/take/places.h"
#include "rows/layouts.h"
#include "rows/operand_checks.h"
#include "runtime/cuda/transfer.h"

namespace serried::python {
namespace {

/// A constructor's values, and the indices that divide them into rows.
class Construction {
 public:
  Construction(nb::handle values, const char* values_name, nb::handle indices, const char* name)
      : values_(import_array(values, values_name)), object_(unwrapped(indices, name)) {
    // Whether the values require grad is the operators' concern.
    call.join(*values_.library, values_.tensor.device, values_name);
    const bool is_array = find_library(indices) != nullptr;
    if (!is_array) object_ = from_integers(indices, name);
    indices_ = call.indices(object_, name);
    check_index_vector(indices_, name);
    if (indices_.device.is_cuda()) check_device(indices_.device, name, call.device());
    in_place_ = is_array && indices_.device == call.device();
  }

  [[nodiscard]] const Tensor& values() const { return values_.tensor; }
  [[nodiscard]] const Tensor& indices() const { return indices_; }

  /// Runs `check(context)` where the indices are, unless that would wait inside a graph capture.
  template <class Check>
  void validate(Check check) {
    if (!indices_.device.is_cuda()) return check(Context{});
    call.run([&](const Context& context) {
      if (!cuda::is_capturing(context)) check(context);
    });
  }

  /// Brings the indices to the values' device, if they are not there.
  nb::object place() {
    if (!in_place_) std::tie(object_, indices_) = call.place_indices(indices_);
    in_place_ = true;
    return object_;
  }

  Call call;

 private:
  static nb::object from_integers(nb::handle indices, const char* name) {
    try {
      return nb::module_::import_("serried._libraries").attr("index_array")(indices);
    } catch (const nb::python_error& error) {
      fail<TypeError>(name, " must be an array or a list of integers: ", reason(error));
    }
  }

  Array values_;
  nb::object object_;
  Tensor indices_;
  bool in_place_ = false;
};

/// N, the length of a Ragged's values.
std::int64_t length_of(const Tensor& values) {
  check_packed_values(values);
  return values.shape[0];
}

nb::object prepare_ragged(nb::handle values, nb::handle offsets, nb::handle check) {
  Construction rows(values, "values", offsets, "offsets");
  check_structure(Ragged{rows.values(), rows.indices()});
  if (read_flag(check, "check")) {
    rows.validate([&](const Context& context) {
      ops::validate_offsets(rows.indices(), rows.values().shape[0], context);
    });
  }
  return rows.place();
}

nb::object prepare_padded(nb::handle data, nb::handle lengths, nb::handle check) {
  Construction rows(data, "data", lengths, "lengths");
  check_structure(Padded{rows.values(), rows.indices()});
  if (read_flag(check, "check")) {
    rows.validate([&](const Context& context) {
      ops::validate_lengths(rows.indices(), rows.values().shape[1], context);
    });
  }
  return rows.place();
}

nb::object offsets_from_lengths(nb::handle values, nb::handle lengths, nb::handle check) {
  Construction rows(values, "values", lengths, "lengths");
  const std::int64_t size = length_of(rows.values());
  const std::int64_t count = rows.indices().shape[0];
  const auto validate = [&](const Tensor& offsets) {
    if (!read_flag(check, "check")) return;
    rows.validate([&](const Context& context) {
      ops::validate_packed_lengths(rows.indices(), offsets, size, context);
    });
  };
  if (rows.call.device() != rows.indices().device) {
    // Lengths that come from the host are summed and checked there, which needs no wait.
    std::vector<std::int64_t> sums(count + 1);
    const Tensor offsets = Tensor::contiguous(sums.data(), DType::int64, {count + 1});
    ops::offsets_from_lengths(rows.indices(), offsets, {});
    validate(offsets);
    return rows.call.place_indices(offsets).first;
  }
  const auto offsets = rows.call.allocate_indices(count + 1);
  rows.call.run([&](const Context& context) {
    ops::offsets_from_lengths(rows.indices(), offsets.second, context);
  });
  validate(offsets.second);
  return offsets.first;
}

nb::object offsets_from_row_ids(nb::handle values, nb::handle ids, nb::handle row_count,
                                nb::handle check) {
  Construction rows(values, "values", ids, "sorted_ids");
  const std::int64_t count = read_integer(row_count, "rows");
  if (count < 0 || count == kHighest<int64_t>)
    fail<ValueError>("rows is ", count, ", which is no number of rows");
  if (rows.indices().shape[0] != length_of(rows.values())) {
    fail<ValueError>("sorted_ids has ", rows.indices().shape[0], " entries, but values has length ",
                     rows.values().shape[0]);
  }
  if (read_flag(check, "check"))
    rows.validate(
        [&](const Context& context) { ops::validate_row_ids(rows.indices(), count, context); });
  rows.place();
  const auto offsets = rows.call.allocate_indices(count + 1);
  rows.call.run([&](const Context& context) {
    ops::offsets_from_row_ids(rows.indices(), offsets.second, context);
  });
  return offsets.first;
}

nb::object lengths_of_rows(nb::handle values, nb::handle offsets) {
  Construction parts(values, "values", offsets, "offsets");
  const Ragged rows{parts.values(), parts.indices()};
  const auto result = parts.call.allocate_indices(rows.offsets.shape[0] - 1);
  parts.call.run([&](const Context& context) { row_lengths(rows, result.second, context); });
  return result.first;
}

nb::object ids_of_rows(nb::handle values, nb::handle offsets) {
  Construction parts(values, "values", offsets, "offsets");
  const Ragged rows{parts.values(), parts.indices()};
  const TensorSpec spec{parts.call.result_dtype(DType::int64), {length_of(rows.values)}};
  const Output ids = allocate_elements(parts.call, rows, spec, Blank::minus_ones);
  parts.call.run([&](const Context& context) {
    ops::row_ids(rows, std::get<Ragged>(ids.operand).values, ids.needs_fill, context);
  });
  return ids.object;
}

/// A result for an update, which writes only inside the rows.
nb::object blank_like(nb::handle x, nb::handle dtype) {
  Call call;
  const Input model = read_operand(call, x, "x", Role::input);
  const Output made =
      allocate_like(call, x, model, {parse_dtype(dtype, "dtype"), shape_of(model)}, Blank::zeros);
  if (made.needs_fill && indices_of(model) != nullptr) {
    call.run([&](const Context& context) {
      ops::fill_rows(rows_along(made.operand, -1, "x"), std::nullopt, 0, context);
    });
  }
  return made.object;
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<prepare_ragged, GradientTo::none>(module, "prepare_ragged", "Ragged");
  define_operator<prepare_padded, GradientTo::none>(module, "prepare_padded", "Padded");
  define_operator<offsets_from_lengths, GradientTo::none>(module, "offsets_from_lengths",
                                                          "Ragged.from_lengths");
  define_operator<offsets_from_row_ids, GradientTo::none>(module, "offsets_from_row_ids",
                                                          "Ragged.from_row_ids");
  define_operator<lengths_of_rows, GradientTo::none>(module, "row_lengths", "Ragged.lengths");
  define_operator<ids_of_rows, GradientTo::none>(module, "row_ids", "Ragged.row_ids");
  define_operator<blank_like, GradientTo::none>(module, "blank_like", "Update");
});

}  // namespace
}  // namespace serried::python
