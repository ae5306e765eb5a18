// Functions from a library that is opened at run time.
#pragma once

#include <dlfcn.h>

#include "base/message.h"

namespace serried::jit {

template <class Function>
Function find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail<RuntimeError>("a library is too old: ", dlerror());
  return reinterpret_cast<Function>(symbol);
}

}  // namespace serried::jit

// Declares a member named and typed as `function`, found in the member `library`. Vendor headers
// map names to versioned ones with macros; the second step lets those expand before the name is
// quoted.
#define SERRIED_SYMBOL(function) SERRIED_EXPANDED_SYMBOL(function)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SERRIED_EXPANDED_SYMBOL(function) \
  decltype(&::function) function = jit::find_symbol<decltype(&::function)>(library, #function)
// NOLINTEND(bugprone-macro-parentheses)
