// The checks of sample that the bindings need, and the back ends' entries.
#pragma once

#include <array>

#include "base/table.h"
#include "ops/sample/requests.h"
#include "ops/select/selection.h"
#include "rows/row_set.h"
#include "serried/sample.h"

namespace serried::ops {

struct NamedOption {
  const char* name;
  RowOption SampleOptions::* member;
  bool is_real;
};

/// In the order of sampling::Option.
constexpr std::array<NamedOption, sampling::kOptions> kSampleOptions{{
    {"seed", &SampleOptions::seed, false},
    {"counter", &SampleOptions::counter, false},
    {"temperature", &SampleOptions::temperature, true},
    {"top_k", &SampleOptions::top_k, false},
    {"top_p", &SampleOptions::top_p, true},
    {"min_p", &SampleOptions::min_p, true},
}};

/// Checks an option for results of `shape`, and its values too if they are on the host.
void check_option(const RowOption& given, sampling::Option option, const Dims& shape);

/// Checked logits that still lack their options and outputs. It refers to them.
class Sample {
 public:
  explicit Sample(const Input& logits);

  /// That of the logprobs.
  [[nodiscard]] TensorSpec result() const;

  void run(const SampleOptions& options, const Tensor& tokens, const Tensor& logprobs,
           const Context& context) const;

 private:
  const Input& logits_;
  RowSet rows_;
};

}  // namespace serried::ops

namespace serried::cpu {

/// `lines` are the rows, as top-k shares them out.
void sample(const sampling::Requests& requests, const Selection& lines, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// Queues the work on the context's stream. `table` is null unless the rows are a Batch's.
void sample(sampling::Requests requests, const Selection& lines, const Table* table,
            const Context& context);

}  // namespace serried::cuda
