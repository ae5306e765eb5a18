// Neighbouring features of a scan's tile, turned so that each lies in a line of its own. Memory is
// then read and written once for all of them.
#pragma once

#include "ops/copy/cpu/mover.h"
#include "ops/scan/rules.h"
#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {

class ScanPanel {
 public:
  /// Whether enough features lie side by side in both operands.
  static bool suits(const ScanLayout& layout);

  /// Makes room for `places` of the `width` features from `first` on.
  void start(const ScanLayout& layout, DType work, int64_t first, int64_t width, int64_t places);

  /// Move `count` places from `at` on. `run` is that of the first feature.
  void load(Stretch run, int64_t count, int64_t at) const;
  void store(Stretch run, int64_t count, int64_t at) const;

  /// A feature's results take the line of the one before, so features must go in order.
  [[nodiscard]] std::byte* values(int64_t feature) const { return results(feature + 1); }
  [[nodiscard]] std::byte* results(int64_t feature) const {
    return lines_ + (feature - first_) * pitch_;
  }

 private:
  const ScanLayout* layout_ = nullptr;
  DType work_{};
  int64_t first_ = 0;
  int64_t width_ = 0;
  int64_t pitch_ = 0;
  std::byte* lines_ = nullptr;
  Buffer buffer_;
};

}  // namespace serried::cpu
