// The source files that are compiled at run time. cmake/embed.cmake writes the definitions.
#pragma once

#include <span>

namespace serried::jit {

struct SourceFile {
  const char* name;  ///< As an #include spells it.
  const char* text;
};

std::span<const SourceFile> embedded_sources();

/// Changes whenever one of the files does.
const char* embedded_digest();

}  // namespace serried::jit
