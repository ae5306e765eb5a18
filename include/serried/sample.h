// Draws one index from each row of logits. docs/operators.md spells the draw out.
#pragma once

#include <cstdint>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

/// A number, a 0-d tensor, or a tensor of the results' shape with a number for each row.
using RowOption = std::variant<Scalar, Tensor>;

/// The last four apply in this order. Bad values are refused, except in a tensor on a GPU.
struct SampleOptions {
  RowOption seed;  ///< Any 64 bits. Unless each row has its own, the row's number enters too.
  RowOption counter;
  RowOption temperature = 1.0;        ///< 0 takes the first of the largest logits.
  RowOption top_k = std::int64_t{0};  ///< Below 1 it is no limit.
  RowOption top_p = 1.0;
  RowOption min_p = 0.0;
};

/// The shape of both results, and the dtype of `logprobs`.
TensorSpec sample_result(const Input& logits);

/// The rows of a dense `logits` run along its last axis, and other layouts have no features.
/// `tokens` is int64 or int32. A row whose largest logit is not finite gives -1 and NaN.
void sample(const Input& logits, const SampleOptions& options, const Tensor& tokens,
            const Tensor& logprobs, const Context& context = {});

}  // namespace serried
