// Chooses the strands and columns that cover a shape, so that its operands are read along memory.
#pragma once

#include <span>
#include <vector>

#include "ops/update/source.h"
#include "serried/tensor.h"

namespace serried::update {

/// Where something lies for each element of a shape.
struct Track {
  int64_t origin = 0;
  Dims strides;  ///< In bytes, unless the track counts. 0 along axes that it is shared over.
  bool in_scratch = false;
};

/// Gives a track with the same position for every element.
Track still_track(const Dims& shape);

/// Strides without gaps for axes that lie in `order`, outermost first. But the `reduced` ones lie
/// together, in row-major order, where the innermost of them does.
Track compact_track(const Dims& shape, const Dims& order, uint32_t reduced, int64_t step);

Track row_major_track(const Dims& shape, int64_t step);

/// The axes of more than one element, from the operand's longest stride to its shortest.
Dims memory_order(const Dims& shape, const Track& operand);

/// The operand that is shared over the fewest axes. The traversal follows its memory.
int leading_operand(std::span<const Track> operands);

/// Whether all tracks cross the `reduced` axes, in row-major order, with one stride.
bool forms_one_strand(const Dims& shape, uint32_t reduced, std::span<const Track> tracks);

/// Fills in the parts of a Task that say how it is cut, and the records that go with them.
class Traversal {
 public:
  explicit Traversal(const UpdateTuning& tuning) : tuning_(tuning) {}

  /// Cuts a task that has no fused reduction.
  void elementwise(Task& task, const Dims& shape, std::span<const Track> tracks,
                   const BodySource& body, int leading);

  /// Strands run along the `reduced` axes, a chunk each. From chunk to chunk a track moves as along
  /// the strand, and by its `chunk_steps`.
  void reducing(Task& task, const Dims& shape, std::span<const Track> tracks, int leading,
                uint32_t reduced, std::span<const int64_t> chunk_steps, int moved_bytes);

  /// Strands are chunks of rows, and columns the features.
  void by_rows(Task& task, const Dims& shape, std::span<const Track> tracks, int leading);

  int64_t* steps(int row) { return &steps_[row * tracks_]; }
  [[nodiscard]] const std::vector<int64_t>& all_steps() const { return steps_; }
  [[nodiscard]] const std::vector<Divisor>& column_sizes() const { return sizes_; }

  /// Whether some elementwise task so far had an operand that follows another axis.
  [[nodiscard]] bool met_transposed() const { return met_transposed_; }

 private:
  void start(Task& task, std::span<const Track> tracks);
  void merge(const Dims& shape, const Dims& chosen, std::span<const Track> tracks);
  void take_strand(Task& task, int axis);
  void add_columns(Task& task, int first_axis, int end_axis);
  void add_along_strand(Task& task, int64_t size, int64_t places);
  int choose_transposing_axis(Task& task, const BodySource& body);
  void choose_aligning(Task& task, const BodySource& body, int strand);
  [[nodiscard]] int64_t size(int axis) const { return axes_.sizes[axis].value; }
  [[nodiscard]] int64_t elements_within(int axis) const;

  const UpdateTuning& tuning_;
  std::size_t tracks_ = 0;
  Axes axes_{};
  std::vector<Strides> merged_;
  std::vector<int64_t> steps_;
  std::vector<Divisor> sizes_;
  bool met_transposed_ = false;
};

}  // namespace serried::update
