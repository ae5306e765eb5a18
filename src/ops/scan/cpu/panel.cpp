#include "ops/scan/cpu/panel.h"

#include "base/table.h"
#include "ops/scan/tuning.h"

namespace serried::cpu {
namespace {

constexpr CopyCall kPlainCall{};

bool has_adjacent_features(const Source& source) {
  return source.feature_axes.count == 1 && source.feature_strides.along[0] == 1;
}

}  // namespace

bool ScanPanel::suits(const ScanLayout& layout) {
  return layout.features >= kLeastScanPanelFeatures && has_adjacent_features(layout.in.source) &&
         has_adjacent_features(layout.out.source);
}

void ScanPanel::start(const ScanLayout& layout, DType work, int64_t first, int64_t width,
                      int64_t places) {
  layout_ = &layout;
  work_ = work;
  first_ = first;
  width_ = width;
  // An odd number of cache lines, so that the features do not evict each other.
  pitch_ = (ceil_div<int64_t>(places * info(work).bytes, kLineBytes) | 1) * kLineBytes;
  lines_ = buffer_.reserve((width + 1) * pitch_);
}

void ScanPanel::load(Stretch run, int64_t count, int64_t at) const {
  const Mover mover(layout_->in.source.dtype, work_, kPlainCall, false);
  const Ends bytes = mover.element_bytes();
  mover.move({{run.address, address_of(values(first_)) + at * bytes.to},
              count,
              {run.step, bytes.to},
              width_,
              {bytes.from, pitch_}},
             0);
}

void ScanPanel::store(Stretch run, int64_t count, int64_t at) const {
  const Mover mover(work_, layout_->out.source.dtype, kPlainCall, false);
  const Ends bytes = mover.element_bytes();
  mover.move({{address_of(results(first_)) + at * bytes.from, run.address},
              count,
              {bytes.from, run.step},
              width_,
              {pitch_, bytes.to}},
             0);
}

}  // namespace serried::cpu
