#include "runtime/cpu/vector_units.h"

#include "base/message.h"
#include "runtime/cpu/vectors.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "runtime/cpu/vector_units.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace serried::cpu::HWY_NAMESPACE {
namespace {

int64_t compiled_target() { return HWY_TARGET; }

}  // namespace
}  // namespace serried::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace serried::cpu {

HWY_EXPORT(compiled_target);

std::vector<std::string> vector_units() {
  const int64_t in_use = HWY_DYNAMIC_DISPATCH(compiled_target)();
  std::vector<std::string> names{hwy::TargetName(in_use)};
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (target != in_use) names.emplace_back(hwy::TargetName(target));
  }
  hwy::GetChosenTarget().Update(in_use);  // listing them chose the best again
  return names;
}

void use_vector_unit(const std::string& name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name.empty() || name == hwy::TargetName(target))
      return hwy::GetChosenTarget().Update(target);
  }
  fail<ValueError>("there is no vector unit named '", name, "'");
}

}  // namespace serried::cpu
#endif
