// Runs another program, with no shell in between.
#pragma once

#include <string>
#include <vector>

namespace serried::jit {

struct Finished {
  bool succeeded;
  std::string output;  ///< With its errors, in English.
};

/// Looks for `command[0]` on the PATH. Throws std::system_error if it cannot be started.
Finished run_process(const std::vector<std::string>& command);

}  // namespace serried::jit
