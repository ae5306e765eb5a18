// Gives strided elements as the CPU's loops want them: adjacent, and in a working type.
#pragma once

#include <cstddef>

#include "rows/cpu/convert_loops.h"
#include "scalar/axes.h"

namespace serried::cpu {

class RunReader {
 public:
  RunReader(DType stored, DType work)
      : gather_(gather_loop(stored, work)),
        converts_(stored != work),
        element_bytes_(info(stored).bytes),
        work_bytes_(info(work).bytes) {}

  [[nodiscard]] int64_t element_bytes() const { return element_bytes_; }
  [[nodiscard]] int64_t work_bytes() const { return work_bytes_; }

  /// Returns `count` elements where they lie if that will do and they `may_stay`, and else gathers
  /// them in `buffer`.
  const std::byte* read(const std::byte* from, int64_t stride, int64_t count, std::byte* buffer,
                        bool may_stay = true) const {
    if (may_stay && stride == 1 && !converts_) return from;
    gather_(from, stride, count, buffer);
    return buffer;
  }

  /// Likewise for the elements from `first` on, among those that `axes` count.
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
      if (run == count) return read(from, strides.along[0], count, buffer, may_stay);
      gather_(from, strides.along[0], run, buffer + done * work_bytes_);
      done += run;
    }
    return buffer;
  }

 private:
  GatherLoop gather_;
  bool converts_;
  int64_t element_bytes_;
  int64_t work_bytes_;
};

}  // namespace serried::cpu
