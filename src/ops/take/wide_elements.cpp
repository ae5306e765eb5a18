#include "ops/take/wide_elements.h"

#include <cstring>

#include "base/merge_axes.h"
#include "base/table.h"

namespace serried {
namespace {

/// Calls `visit` with each stride that is ever taken, but those of the features.
template <class Visit>
void for_each_stride(Source& rows, Visit visit) {
  const auto visit_axes = [&](const Axes& axes, Strides& strides) {
    for (int axis = 0; axis < axes.count; ++axis) {
      if (axes.sizes[axis].value > 1) visit(strides.along[axis]);
    }
  };
  visit(rows.start_stride);
  visit_axes(rows.row_axes, rows.row_strides);
  visit_axes(rows.walk.axes, rows.walk.strides);
}

}  // namespace

void widen_elements(PlaceJob& job) {
  const bool fills = job.kind == PlaceJob::Kind::fill;
  if (job.features.value == 1 || !(fills ? job.near.has_adjacent_features() : job.moves_vectors()))
    return;
  int64_t bits = job.features.value * job.bytes;
  for (Source* rows : {&job.near, &job.far}) {
    bits |= address_of(rows->data);
    for_each_stride(*rows, [&](int64_t stride) { bits |= stride * job.bytes; });
  }
  const int joined = widest_unit(bits) / job.bytes;
  if (joined <= 1) return;
  for (Source* rows : {&job.near, &job.far}) {
    rows->features /= joined;
    for_each_stride(*rows, [&](int64_t& stride) { stride /= joined; });
  }
  for (Pair<uint64_t>* value : {&job.inside, &job.outside}) {
    auto* first = reinterpret_cast<std::byte*>(value);
    for (int i = 1; i < joined; ++i) std::memcpy(first + i * job.bytes, first, job.bytes);
  }
  job.features = make_divisor(job.features.value / joined);
  job.bytes *= joined;
  job.aligned = true;
}

}  // namespace serried
