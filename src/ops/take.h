// Take, put and flat indices, as the bindings need them. Errors from here do not name an operator
// yet.
#pragma once

#include "serried/take.h"

namespace serried::ops {

Dims take_shape(const Input& x, const Input& indices, const TakeOptions& options);
void take(const Input& x, const Input& indices, const Input& out, const TakeOptions& options,
          const Context& context);
void put(const Input& values, const Input& indices, const Input& out, const TakeOptions& options,
         const Context& context);
void flat_indices(const Input& indices, const Input& like, const Input& out,
                  const FlatIndicesOptions& options, const Context& context);

}  // namespace serried::ops
