// Values as the CPU's loops want them: adjacent, and in a reducer's working type.
#pragma once

#include <cstddef>

#include "ops/reduce/cpu/loops.h"
#include "rows/cpu/convert_loops.h"
#include "rows/rows.h"

namespace serried::cpu {

/// Each method returns the values where they lie if that will do, and else gathers them in
/// `buffer`.
class Reader {
 public:
  Reader(const Source& source, DType work)
      : source_(source),
        gather_(gather_loop(source.dtype, work)),
        converts_(source.dtype != work),
        element_bytes_(info(source.dtype).bytes),
        work_bytes_(info(work).bytes) {}

  [[nodiscard]] int64_t work_bytes() const { return work_bytes_; }

  /// `count` places of the line of packed rows. The loops may read kLanes more.
  const std::byte* packed(int64_t start, int64_t count, int64_t feature, std::byte* buffer) const {
    return along(0, start, count, feature, buffer, start + count + kLanes <= source_.rows.values);
  }

  /// One chunk of a row that is not packed. The loops may read up to a multiple of kLanes.
  const std::byte* chunk(int64_t row, int64_t index, int count, int64_t feature,
                         std::byte* buffer) const {
    return along(row, index, count, feature, buffer, count % kLanes == 0);
  }

  /// A whole row that is not packed, always into `buffer`.
  void gather(int64_t row, int length, int64_t feature, std::byte* buffer) const {
    along(row, 0, length, feature, buffer, false);
  }

  /// `count` features, from `feature` on, of one place in a row.
  const std::byte* across(int64_t row, int64_t row_start, int64_t index, int64_t count,
                          int64_t feature, std::byte* buffer) const {
    return read(first_value(row, row_start) + source_.walk_of(row).offset(index) * element_bytes_,
                source_.feature_axes, source_.feature_strides, feature, count, buffer, true);
  }

 private:
  [[nodiscard]] const std::byte* first_value(int64_t row, int64_t start) const {
    return static_cast<const std::byte*>(source_.first_value(row, start, element_bytes_));
  }

  const std::byte* along(int64_t row, int64_t index, int64_t count, int64_t feature,
                         std::byte* buffer, bool may_stay) const {
    const Walk& walk = source_.walk_of(row);
    return read(first_value(row, 0) + source_.feature_offset(feature) * element_bytes_, walk.axes,
                walk.strides, index, count, buffer, may_stay);
  }

  const std::byte* read(const std::byte* base, const Axes& axes, const Strides& strides,
                        int64_t first, int64_t count, std::byte* buffer, bool may_stay) const {
    // One run along the innermost axis at a time.
    for (int64_t done = 0; done < count;) {
      const int64_t at = first + done;
      const int64_t inner = axes.sizes[0].value;
      const int64_t run = axes.count == 1
                              ? count
                              : lesser(count - done, (axes.sizes[0].divide(at) + 1) * inner - at);
      const std::byte* from = base + axes.offset(at, strides) * element_bytes_;
      if (may_stay && run == count && strides.along[0] == 1 && !converts_) return from;
      gather_(from, strides.along[0], run, buffer + done * work_bytes_);
      done += run;
    }
    return buffer;
  }

  const Source& source_;
  GatherLoop gather_;
  bool converts_;
  int64_t element_bytes_;
  int64_t work_bytes_;
};

}  // namespace serried::cpu
