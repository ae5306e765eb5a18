// Finds the tensors that may overlap among many, without trying every pair.
#pragma once

#include <functional>
#include <vector>

#include "base/overlap.h"

namespace serried {

/// The bytes that a tensor may touch.
struct Claim {
  ByteRange range;
  std::int64_t owner;  ///< The caller's number for the tensor.
  bool is_output;
};

/// Calls `meet(output, other)` for at least each pair that overlaps and has an output in it. Of two
/// outputs, the one with the later owner comes first.
void for_each_meeting(std::vector<Claim> claims,
                      const std::function<Tensor(const Claim&)>& tensor_of,
                      const std::function<void(const Claim&, const Claim&)>& meet);

}  // namespace serried
