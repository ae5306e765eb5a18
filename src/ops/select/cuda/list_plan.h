// What the host plans for any operator that sorts lines into classes by their length.
#pragma once

#include <array>

#include "base/carver.h"
#include "ops/select/cuda/arguments.h"
#include "runtime/cuda/gpu.h"

namespace serried::cuda {

constexpr int kWarpsPerBlock = kBlockThreads / kWarp;

struct ListPlan {
  SelectArguments arguments{};
  int element_bytes;
  bool lists_lines;  ///< Otherwise all lines have one length, and so one class.

  explicit ListPlan(const Selection& selection);

  /// Sizes the lists, for classes that start above these lengths.
  void divide(const std::array<uint32_t, kLineClasses>& starts, int long_ticket_length);

  /// Whether the first kernel has lines to take or to list.
  [[nodiscard]] bool has_short_lines() const;
  [[nodiscard]] bool has(LineClass lines) const { return arguments.lists[lines].capacity > 0; }

  /// Sets the lists' pointers into scratch. Their totals come first, to be cleared at once.
  void carve_lists(Carver& carver);
  void clear_lists(const Stream& stream) const;

  // Grids of kernels that loop over their lines.
  [[nodiscard]] int64_t blocks_for_short_lines(const Stream& stream) const;
  [[nodiscard]] int64_t blocks_for(LineClass lines, const Stream& stream, int threads,
                                   int waves) const;

  /// The name of a kernel template's instance for these lines, and `more` of its arguments.
  [[nodiscard]] std::string kernel(const char* name, const std::string& more = "") const;

 private:
  void size_list(LineClass lines, int long_ticket_length);
};

/// How many blocks of so many threads fit on the GPU.
inline int64_t resident_blocks(const Stream& stream, int threads) {
  return int64_t{stream.gpu().multiprocessors} * (kResidentSortThreads / threads);
}

}  // namespace serried::cuda
