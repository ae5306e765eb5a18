#include "core/batch_overlap.h"

#include "core/checks.h"

namespace serried {
namespace {

/// From this many tensors with intersecting ranges on, sorting them again beats trying all pairs.
constexpr std::size_t kLargeCluster = 32;

/// The bytes that a tensor may touch.
struct Claim {
  ByteRange range;
  int64_t member;
  bool is_output;
};

class OverlapCheck {
 public:
  OverlapCheck(const BatchTable& out, const BatchTable* x, const char* x_name, bool in_place)
      : out_(out), x_(x), x_name_(x_name), in_place_(in_place) {}

  void run() {
    std::vector<Claim> all;
    for (const bool is_output : {true, false}) {
      const BatchTable* batch = is_output ? &out_ : x_;
      for (int64_t i = 0; batch != nullptr && i < batch->size(); ++i) {
        if (!batch->range(i).empty()) all.push_back({batch->range(i), i, is_output});
      }
    }
    sort(all);
    for (auto first = all.begin(), end = first; first != all.end(); first = end) {
      for (std::intptr_t reach = first->range.end; end != all.end() && end->range.begin < reach;
           ++end)
        reach = std::max(reach, end->range.end);
      if (end - first > 1) check_cluster({first, end});
    }
  }

 private:
  static void sort(std::vector<Claim>& claims) {
    std::ranges::sort(claims, {}, [](const Claim& claim) { return claim.range.begin; });
  }

  [[nodiscard]] Tensor tensor(const Claim& claim) const {
    return (claim.is_output ? out_ : *x_).member(claim.member);
  }

  /// Such as the columns of one array. Their ranges all intersect, but not modulo its row's length.
  void check_cluster(std::span<const Claim> cluster) {
    const int64_t period = cluster.size() < kLargeCluster ? 0 : sparsest_period(tensor(cluster[0]));
    if (period == 0) return check_intersecting(cluster);
    std::vector<Claim> phases;
    for (const Claim& claim : cluster) {
      const int64_t begin = (claim.range.begin - cluster[0].range.begin) % period;
      const int64_t end = begin + width_modulo(tensor(claim), period);
      phases.push_back({{begin, end}, claim.member, claim.is_output});
      if (end > period) phases.push_back({{0, end - period}, claim.member, claim.is_output});
    }
    sort(phases);
    check_intersecting(phases);
  }

  void check_intersecting(std::span<const Claim> sorted) {
    open_outputs_.clear();
    open_inputs_.clear();
    for (const Claim& claim : sorted) {
      const auto meet = [&](std::vector<Claim>& open) {
        std::erase_if(open, [&](const Claim& old) { return old.range.end <= claim.range.begin; });
        for (const Claim& old : open) check_pair(old, claim);
      };
      meet(open_outputs_);
      if (claim.is_output) meet(open_inputs_);
      (claim.is_output ? open_outputs_ : open_inputs_).push_back(claim);
    }
  }

  void check_pair(Claim output, Claim other) const {
    if (!output.is_output || (other.is_output && other.member > output.member))
      std::swap(output, other);
    const Tensor written = tensor(output);
    if ((in_place_ || other.is_output) && output.member == other.member &&
        coincide(written, tensor(other)))
      return;
    check_disjoint(written, {"out", output.member}, tensor(other),
                   {other.is_output ? "out" : x_name_, other.member});
  }

  const BatchTable& out_;
  const BatchTable* x_;
  const char* x_name_;
  bool in_place_;
  std::vector<Claim> open_outputs_;
  std::vector<Claim> open_inputs_;
};

}  // namespace

void check_batch_outputs(const BatchTable& out, const BatchTable* x, const char* x_name,
                         bool in_place) {
  if (std::ranges::any_of(out.groups(), &BatchTable::Group::strided)) {
    for (int64_t i = 0; i < out.size(); ++i) {
      if (!out.is_skipped(i)) check_writable(out.member(i), {"out", i});
    }
  }
  OverlapCheck(out, x, x_name, in_place).run();
}

}  // namespace serried
