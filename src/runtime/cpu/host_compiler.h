// From generated source to a loaded function, through the system's C++ compiler and the disk cache.
#pragma once

#include <string>

namespace serried::cpu {

/// `source` may include the embedded headers, and is compiled for the vector unit in use. Throws
/// jit::Rejected if it is wrong. The code stays loaded for good.
void* compile_function(const std::string& source, const char* symbol);

/// Gives the compiler's command and version. Without one, throws RuntimeError with what to install.
std::string describe_host_compiler();

}  // namespace serried::cpu
