// The array libraries, as serried/_libraries.py describes them.
#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

#include "base/message.h"

namespace serried::python {

namespace nb = nanobind;

struct Library {
  enum class Kind : unsigned char { numpy, torch, cupy, jax };

  Kind kind;
  nb::handle adapter;
  const DLPackExchangeAPI* exchange;  ///< Null unless the array type offers it.

  /// For PyTorch: the array type's own descriptors, which saves looking them up for each tensor.
  nb::handle is_neg;
  nb::handle requires_grad;
  nb::handle forward_ad;      ///< The module.
  bool is_traced = false;     ///< A placeholder without memory, as tracers make them.
  nb::handle mark_written{};  ///< For PyTorch. It takes a sequence of tensors.
  nb::handle tracer_signs{};  ///< For PyTorch: quick functions, of which a tracer makes one true.
  nb::handle current_gpu{};   ///< For PyTorch: gives its index.
  nb::handle any_requires_grad{};  ///< For PyTorch. It may say yes in vain.
  bool may_wrap = false;  ///< Whether the values may be in another array, which `plain` gives.

  [[nodiscard]] std::string name() const;
};

/// Null if `object` is no array.
const Library* find_library(nb::handle object);

/// Throws TypeError if `object` is no array.
const Library& library_of(nb::handle object, Label label);

const Library& numpy_library();

/// An attribute of a module, kept for good.
nb::handle import_from(const char* module, const char* name);

/// An interned string, kept for good.
inline nb::handle intern(const char* text) { return PyUnicode_InternFromString(text); }

nb::object as_tuple(std::span<const std::int64_t> shape);

/// Paths and compilers' output may hold any bytes. Those that are no UTF-8 are escaped.
nb::str as_text(std::string_view bytes);

std::string str_of(nb::handle object);
std::string repr_of(nb::handle object);
std::string type_of(nb::handle object);

/// The first line of a Python exception's text.
std::string reason(const nb::python_error& error);

}  // namespace serried::python
