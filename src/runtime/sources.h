// The source files that are compiled at run time. cmake/embed.cmake writes the definitions.
#pragma once

#include <span>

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

}  // namespace serried::jit
