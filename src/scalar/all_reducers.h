// The register of reducers. An entry makes a reducer's kName work on both back ends.
#pragma once

#include "scalar/real_reducers.h"
#include "scalar/reducers.h"

namespace serried {

template <template <class> class... Reducers>
struct ReducerList {};

using AllReducers = ReducerList<Sum, Prod, Min, Max, ArgMin, ArgMax, CountNonzero, Any, All, Mean,
                                Var, Std, LogSumExp, Norm0, Norm1, Norm2, NormP, NormMax, NormMin>;

}  // namespace serried
