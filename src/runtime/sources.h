// The source that is compiled at run time: the files that cmake/embed.cmake puts into the library,
// and the names of types to instantiate their templates with.
#pragma once

#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <typeinfo>

#include "scalar/scalar.h"
#include "serried/error.h"

namespace serried::jit {

/// A compiler ran, and found fault with the source. The message holds its log.
struct Rejected : RuntimeError {
  using RuntimeError::RuntimeError;
};

struct SourceFile {
  const char* name;  ///< As an #include spells it.
  const char* text;
};

std::span<const SourceFile> embedded_sources();

/// Changes whenever one of the files does.
const char* embedded_digest();

/// A type as source text, to instantiate a template with.
template <class T>
std::string type_name() {
  const std::unique_ptr<char, decltype(&std::free)> name(
      abi::__cxa_demangle(typeid(T).name(), nullptr, nullptr, nullptr), &std::free);
  return name.get();
}

/// Gives the type of a real dtype's elements, as source text.
inline std::string element_name(DType dtype) {
  return visit_real(dtype, [](auto stored) { return type_name<decltype(stored)>(); });
}

}  // namespace serried::jit
