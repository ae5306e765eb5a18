// New arrays of a library.
#pragma once

#include "bindings/library.h"

namespace serried::python {

nb::object new_array(const Library& library, const TensorSpec& spec, Device device);

/// For a new array on the host. A large one would spend most of its first write on page faults.
void ask_for_huge_pages(const Tensor& array);

/// What each byte of an array holds: all its elements are then 0, or -1.
enum class Blank : unsigned char { zeros = 0, minus_ones = 0xff };

/// On the host. A large one takes neither time nor memory for the pages that are never written.
nb::object new_blank_array(const Library& library, const TensorSpec& spec, Blank blank);

}  // namespace serried::python
