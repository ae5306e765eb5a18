// Types of the library, for source that is compiled at run time.
#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <string>
#include <typeinfo>

#include "scalar/scalar.h"

namespace serried::jit {

/// A type as source text, to instantiate a template with.
template <class T>
std::string type_name() {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr), &std::free);
  return name.get();
}

/// That of the elements of an arithmetic dtype.
inline std::string element_name(DType dtype) {
  return visit_arithmetic(dtype, [](auto stored) { return type_name<decltype(stored)>(); });
}

}  // namespace serried::jit
