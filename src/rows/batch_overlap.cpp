#include "rows/batch_overlap.h"

#include "base/checks.h"
#include "base/overlap_sweep.h"

namespace serried {

void check_batch_outputs(const BatchTable& out, const BatchTable* x, const char* x_name,
                         bool in_place) {
  if (std::ranges::any_of(out.groups(), &BatchTable::Group::strided)) {
    for (int64_t i = 0; i < out.size(); ++i) {
      if (!out.is_skipped(i)) check_writable(out.member(i), {"out", i});
    }
  }
  std::vector<Claim> claims;
  for (const bool is_output : {true, false}) {
    const BatchTable* batch = is_output ? &out : x;
    for (int64_t i = 0; batch != nullptr && i < batch->size(); ++i)
      claims.push_back({batch->range(i), i, is_output});
  }
  const auto tensor_of = [&](const Claim& claim) {
    return (claim.is_output ? out : *x).member(claim.owner);
  };
  for_each_meeting(std::move(claims), tensor_of, [&](const Claim& output, const Claim& other) {
    const Tensor written = tensor_of(output);
    if (in_place && output.owner == other.owner && coincide(written, tensor_of(other))) return;
    check_disjoint(written, {"out", output.owner}, tensor_of(other),
                   {other.is_output ? "out" : x_name, other.owner});
  });
}

}  // namespace serried
