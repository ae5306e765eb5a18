// A tensor in scratch, for an operator that is made of others.
#pragma once

#include <functional>

#include "serried/context.h"

namespace serried {

/// Calls `use` with an unwritten, contiguous tensor on the context's device.
void with_temporary(const TensorSpec& spec, const Context& context,
                    const std::function<void(const Tensor&)>& use);

}  // namespace serried
