#include "ops/select/select.h"

#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings/arguments.h"
#include "bindings/classes.h"
#include "bindings/definitions.h"
#include "bindings/operands.h"
#include "rows/operand_checks.h"

namespace serried::python {
namespace {

/// The arguments that all of these operators have.
class Request {
 public:
  Request(nb::handle x, nb::handle k, nb::handle axis, bool largest, nb::handle max_k)
      : input(read_operand(call, x, "x", Role::input)),
        options{read_axis(axis, input), largest, read_optional_integer(max_k, "max_k")},
        x_(x) {
    if (k.is_none()) return;
    if (is_list_or_tuple(k)) {
      listed_ = read_integers(k, "k");
      count_ = Tensor::contiguous(listed_.data(), DType::int64, {std::ssize(listed_)});
    } else if (find_library(k) == nullptr || is_a(k, classes().numpy_scalar)) {
      count_ = read_integer(k, "k");
    } else {
      count_ = call.indices(k, "k");
    }
    if (const auto* host = std::get_if<Tensor>(&count_);
        host != nullptr && call.device().is_cuda() && !host->device.is_cuda()) {
      static_cast<void>(select());  // checks them while that needs no wait
      count_ = call.upload(*host);
    }
  }

  [[nodiscard]] ops::Select select() const { return {input, count_, options}; }

  /// The values, the indices, or both. Those that are None in `results` are allocated.
  void run(std::span<nb::object> results, bool has_values, nb::handle index_dtype) {
    ops::Select checked = select();
    const TopKSpec spec = checked.result();
    std::array<std::optional<Input>, 2> outputs;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const bool is_values = has_values && i == 0;
      std::optional<Input>& output = outputs[is_values ? 0 : 1];
      if (!results[i].is_none()) {
        output = read_output(results[i], spec,
                             results.size() == 1 ? "out"
                             : i == 0            ? "out[0]"
                                                 : "out[1]");
        continue;
      }
      const DType dtype =
          is_values ? checked.dtype() : call.result_dtype(parse_dtype(index_dtype, "index_dtype"));
      if (!is_values) check_index_dtype(dtype, "by index_dtype, indices", checked.longest());
      const Output made = allocate(spec, dtype, is_values ? Blank::zeros : Blank::minus_ones);
      results[i] = made.object;
      output = made.operand;
      checked.fill_outside(made.needs_fill);
    }
    const auto pointer = [](const std::optional<Input>& output) {
      return output ? &*output : nullptr;
    };
    call.run([&](const Context& context) {
      checked.run(pointer(outputs[0]), pointer(outputs[1]), context);
    });
    if (spec.layout != TopKSpec::Layout::ragged || spec.shares_rows) return;
    const bool is_bounded =
        !std::holds_alternative<Batch>(input) || std::holds_alternative<Tensor>(count_);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Input* output = pointer(outputs.at(has_values ? i : 1));
      const bool is_longer = output != nullptr && shape_of(*output)[0] > spec.shape[0];
      nb::setattr(results[i], classes().is_bounded, nb::bool_(is_bounded || is_longer));
    }
  }

  Call call;
  Input input;
  SelectOptions options;

 private:
  Input read_output(nb::handle out, const TopKSpec& spec, const char* name) {
    if (spec.shares_rows || spec.layout == TopKSpec::Layout::dense) {
      // The input's own offsets or lengths are not written, and so may be read-only.
      Input given = read_operand(call, out, name, Role::output);
      const Tensor* indices = indices_of(given);
      if (!spec.shares_rows || given.index() != input.index() ||
          coincide(*indices, *indices_of(input)))
        return given;
    }
    if (spec.layout == TopKSpec::Layout::ragged) return read_ragged(call, out, name, Role::output);
    return read_padded(call, out, name, Role::output);
  }

  /// Values and indices share their new offsets or lengths.
  Output allocate(const TopKSpec& spec, DType dtype, Blank outside) {
    if (spec.shares_rows) return allocate_like(call, x_, input, {dtype, spec.shape}, outside);
    const auto [array, elements] = call.allocate({dtype, spec.shape});
    if (spec.layout == TopKSpec::Layout::dense) return {array, elements, true};
    const bool ragged = spec.layout == TopKSpec::Layout::ragged;
    if (!new_rows_.first) new_rows_ = call.allocate_indices(spec.rows + (ragged ? 1 : 0));
    const auto& [indices, tensor] = new_rows_;
    if (ragged) return {new_ragged(array, indices, false), Ragged{elements, tensor}, true};
    return {new_padded(array, indices), Padded{elements, tensor}, true};
  }

  nb::handle x_;
  Count count_;
  std::vector<std::int64_t> listed_;
  std::pair<nb::object, Tensor> new_rows_;
};

nb::object topk(nb::handle x, nb::handle k, nb::handle axis, nb::handle largest, nb::handle sorted,
                nb::handle max_k, nb::handle index_dtype, nb::handle out) {
  read_flag(sorted, "sorted");  // sorting the few that are chosen costs next to nothing
  std::array<nb::object, 2> results{nb::none(), nb::none()};
  if (!out.is_none()) {
    if (!is_list_or_tuple(out) || nb::len(out) != 2)
      fail<TypeError>("out has type ", type_of(out), ", but must be a pair (values, indices)");
    results = {out[0], out[1]};
  }
  Request(x, k, axis, read_flag(largest, "largest"), max_k).run(results, true, index_dtype);
  return nb::make_tuple(results[0], results[1]);
}

/// Its backward pass needs the indices.
nb::object sort(nb::handle x, nb::handle axis, nb::handle descending, nb::handle with_indices,
                nb::handle out) {
  std::array<nb::object, 2> results{nb::borrow(out), nb::none()};
  const bool gives_both = with_indices.is(Py_True);
  Request(x, nb::none(), axis, read_flag(descending, "descending"), nb::none())
      .run(std::span(results).first(gives_both ? 2 : 1), true, nb::str("int64"));
  return gives_both ? nb::make_tuple(results[0], results[1]) : results[0];
}

nb::object argsort(nb::handle x, nb::handle axis, nb::handle descending, nb::handle index_dtype,
                   nb::handle out) {
  nb::object result = nb::borrow(out);
  Request(x, nb::none(), axis, read_flag(descending, "descending"), nb::none())
      .run({&result, 1}, false, index_dtype);
  return result;
}

nb::object topk_mask(nb::handle x, nb::handle k, nb::handle axis, nb::handle largest,
                     nb::handle max_k, nb::handle dtype, nb::handle out) {
  Request request(x, k, axis, read_flag(largest, "largest"), max_k);
  ops::Select checked = request.select();
  const Output output = output_like(request.call, out, x, request.input, [&] {
    return TensorSpec{parse_dtype(dtype, "dtype"), shape_of(request.input)};
  });
  checked.fill_outside(output.needs_fill);
  request.call.run([&](const Context& context) { checked.run_mask(output.operand, context); });
  return output.object;
}

nb::object select_programs(nb::handle x, nb::handle k, nb::handle axis, nb::handle max_k) {
  return nb::cast(Request(x, k, axis, true, max_k).select().gpu_programs());
}

const Definitions kDefinitions([](nb::module_& module) {
  define_operator<topk>(module, "topk");
  define_operator<sort>(module, "sort");
  define_operator<argsort>(module, "argsort");
  define_operator<topk_mask>(module, "topk_mask");
  module.def("select_programs", select_programs, nb::arg(), nb::arg().none(), nb::arg().none(),
             nb::arg().none());
});

}  // namespace
}  // namespace serried::python
