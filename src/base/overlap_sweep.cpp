#include "base/overlap_sweep.h"

namespace serried {
namespace {

/// From this many tensors with intersecting ranges on, sorting them again beats trying all pairs.
constexpr std::size_t kLargeCluster = 32;

void sort(std::vector<Claim>& claims) {
  std::ranges::sort(claims, {}, [](const Claim& claim) { return claim.range.begin; });
}

struct Sweep {
  const std::function<Tensor(const Claim&)>& tensor_of;
  const std::function<void(const Claim&, const Claim&)>& meet;
  std::vector<Claim> open_outputs{};
  std::vector<Claim> open_inputs{};

  /// A cluster's ranges intersect, as those of one array's columns do. Modulo a row's bytes they
  /// may not, so a large cluster is sorted again by that.
  void visit_cluster(std::span<const Claim> cluster) {
    const std::int64_t period =
        cluster.size() < kLargeCluster ? 0 : sparsest_period(tensor_of(cluster[0]));
    if (period == 0) return visit_intersecting(cluster);
    std::vector<Claim> phases;
    for (const Claim& claim : cluster) {
      const std::int64_t begin = (claim.range.begin - cluster[0].range.begin) % period;
      const std::int64_t end = begin + width_modulo(tensor_of(claim), period);
      phases.push_back({{begin, end}, claim.owner, claim.is_output});
      if (end > period) phases.push_back({{0, end - period}, claim.owner, claim.is_output});
    }
    sort(phases);
    visit_intersecting(phases);
  }

  void visit_intersecting(std::span<const Claim> sorted) {
    open_outputs.clear();
    open_inputs.clear();
    for (const Claim& claim : sorted) {
      const auto meet_all = [&](std::vector<Claim>& open) {
        std::erase_if(open, [&](const Claim& old) { return old.range.end <= claim.range.begin; });
        for (const Claim& old : open) visit_pair(old, claim);
      };
      meet_all(open_outputs);
      if (claim.is_output) meet_all(open_inputs);
      (claim.is_output ? open_outputs : open_inputs).push_back(claim);
    }
  }

  void visit_pair(Claim output, Claim other) const {
    if (!output.is_output || (other.is_output && other.owner > output.owner))
      std::swap(output, other);
    if (!other.is_output || other.owner != output.owner) meet(output, other);
  }
};

}  // namespace

void for_each_meeting(std::vector<Claim> claims,
                      const std::function<Tensor(const Claim&)>& tensor_of,
                      const std::function<void(const Claim&, const Claim&)>& meet) {
  std::erase_if(claims, [](const Claim& claim) { return claim.range.empty(); });
  sort(claims);
  Sweep sweep{tensor_of, meet};
  for (auto first = claims.begin(), end = first; first != claims.end(); first = end) {
    for (std::intptr_t reach = first->range.end; end != claims.end() && end->range.begin < reach;
         ++end)
      reach = std::max(reach, end->range.end);
    if (end - first > 1) sweep.visit_cluster({first, end});
  }
}

}  // namespace serried
