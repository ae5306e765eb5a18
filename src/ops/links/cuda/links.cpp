// Launches the steps that build Links.
#include "ops/links/links.h"

#include "runtime/cuda/launch.h"
#include "runtime/cuda/scratch.h"
#include "runtime/cuda/transfer.h"

namespace serried::cuda {
namespace {

template <class... Steps>
Program link_program(const std::variant<Steps...>& /*any*/) {
  return {"ops/links/cuda/links.cuh",
          {message("serried::cuda::run_link_step<", type_name<Steps>(), '>')...}};
}

}  // namespace

Findings run_step(const LinkStep& step, bool waits, const Context& context) {
  const Stream stream(context);
  const Kernel& kernel =
      load_kernels(stream, "links", [&] { return link_program(step); })[step.index()];
  Findings* on_gpu = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) {
    if (waits) on_gpu = carver.take<Findings>(1);
  });
  // All ones is the largest position to the kernel, and -1 here. So the count starts at -1 too.
  if (waits) {
    check(driver().cuMemsetD8Async(address(on_gpu), 0xff, sizeof *on_gpu, stream.handle()),
          "checking ids");
  }
  std::visit(
      [&](const auto& own) {
        launch(stream, kernel, ceil_div<int64_t>(own.count(), int64_t{kLinkSteps} * kBlockThreads),
               {&own, static_cast<const void*>(&on_gpu)});
      },
      step);
  Findings found;
  if (!waits) return found;
  download(context, &found, on_gpu, sizeof found);
  ++found.missing;
  return found;
}

}  // namespace serried::cuda
