#include "cuda/indices.h"

#include "cuda/launch.h"
#include "cuda/scratch.h"
#include "cuda/transfer.h"
#include "cuda/tuning.h"

namespace serried::cuda {
namespace {

enum IndexKernel : unsigned char { kFindBadIndex };

template <class... Arguments>
void launch_per_entry(const Stream& stream, IndexKernel kernel, int64_t entries,
                      const Arguments&... arguments) {
  launch(stream, load_kernels(stream, "indices", index_program)[kernel],
         ceil_div(entries, int64_t{kBlockThreads}), {static_cast<const void*>(&arguments)...});
}

}  // namespace

Program index_program() { return {"cuda/kernels/indices.cuh", {"serried::cuda::find_bad_index"}}; }

int64_t find_bad_index(const IndexCheck& check, const Context& context) {
  const Stream stream(context);
  int64_t* first = nullptr;
  const Scratch scratch(stream, [&](Carver& carver) { first = carver.take<int64_t>(1); });
  // All ones is the largest position to the kernel, and -1 here.
  cuda::check(driver().cuMemsetD8Async(address(first), 0xff, sizeof *first, stream.handle()),
              "checking indices");
  launch_per_entry(stream, kFindBadIndex, check.count, check, first);
  int64_t position = 0;
  download(context, &position, first, sizeof position);
  return position;
}

}  // namespace serried::cuda
