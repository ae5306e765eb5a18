// Which of the CPU's vector units the loops run on.
#pragma once

#include <string>
#include <vector>

namespace serried::cpu {

/// The vector units that this build and this CPU both have. The one in use comes first.
std::vector<std::string> vector_units();

/// For tests: keeps to one of vector_units(), or to the best if `name` is empty.
void use_vector_unit(const std::string& name);

}  // namespace serried::cpu
