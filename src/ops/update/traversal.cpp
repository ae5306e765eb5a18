#include "ops/update/traversal.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/dims.h"

namespace serried::update {
namespace {

/// A tile pays off from this many elements on each side.
constexpr int kLeastTileSide = 8;
constexpr int kMostRounds = 8;
/// Columns that keep a GPU busy with a thread for each.
constexpr int64_t kManyColumns = 1 << 17;
/// Interleaved columns stop paying off where the inner axes hold this many elements.
constexpr int kWideInner = 128;

Dims axes_where(const Dims& axes, uint32_t bits, bool set) {
  Dims chosen;
  for (const int64_t axis : axes) {
    if (((bits >> axis & 1) != 0) == set) chosen.push_back(axis);
  }
  return chosen;
}

Axes merge_tracks(const Dims& shape, const Dims& chosen, std::span<const Track> tracks,
                  std::span<Strides> merged) {
  std::array<MergeOperand, kMostNames + kCounters> operands;  // NOLINT(*-member-init)
  for (std::size_t i = 0; i < tracks.size(); ++i) operands[i] = {&tracks[i].strides, &merged[i]};
  return merge_axes(shape, chosen, {operands.data(), tracks.size()});
}

bool is_finer(int64_t step, int64_t other) { return step != 0 && std::abs(step) < std::abs(other); }

}  // namespace

Track still_track(const Dims& shape) {
  Track track;
  for (int axis = 0; axis < shape.size(); ++axis) track.strides.push_back(0);
  return track;
}

Track compact_track(const Dims& shape, const Dims& order, uint32_t reduced, int64_t step) {
  Track track = still_track(shape);
  const auto lay_out = [&](int axis) {
    if (shape[axis] != 1) track.strides[axis] = std::exchange(step, step * shape[axis]);
  };
  bool placed = false;
  for (int i = order.size() - 1; i >= 0; --i) {
    const auto axis = static_cast<int>(order[i]);
    if ((reduced >> axis & 1) == 0) {
      lay_out(axis);
    } else if (!std::exchange(placed, true)) {
      for (int inner = shape.size() - 1; inner >= 0; --inner) {
        if ((reduced >> inner & 1) != 0) lay_out(inner);
      }
    }
  }
  return track;
}

Track row_major_track(const Dims& shape, int64_t step) {
  return compact_track(shape, axis_range(0, shape.size()), 0, step);
}

Dims memory_order(const Dims& shape, const Track& operand) {
  Dims order;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) order.push_back(axis);
  }
  const auto rank = [&](int64_t axis) {
    const int64_t step = std::abs(operand.strides[static_cast<int>(axis)]);
    return std::pair(step == 0 ? kLowest<int64_t> : -step, axis);
  };
  std::ranges::sort(std::span(&order[0], order.size()), {}, rank);
  return order;
}

int leading_operand(std::span<const Track> operands) {
  const auto shared_axes = [](const Track& track) { return std::ranges::count(track.strides, 0); };
  return static_cast<int>(std::ranges::min_element(operands, {}, shared_axes) - operands.begin());
}

bool forms_one_strand(const Dims& shape, uint32_t reduced, std::span<const Track> tracks) {
  if (std::ranges::count(shape, 0) > 0) return true;
  std::array<Strides, kMostNames + kCounters> merged;  // NOLINT(*-member-init)
  const Dims chosen = axes_where(axis_range(0, shape.size()), reduced, true);
  return merge_tracks(shape, chosen, tracks, merged).count == 1;
}

void Traversal::start(Task& task, std::span<const Track> tracks) {
  tracks_ = tracks.size();
  merged_.resize(tracks_);
  steps_.assign(kColumnSteps * tracks_, 0);
  sizes_.clear();
  task.columns = 1;
  task.spacing = task.team = 1;
  for (std::size_t i = 0; i < tracks_; ++i) {
    steps(kOrigins)[i] = tracks[i].origin;
    task.in_scratch |= uint64_t{tracks[i].in_scratch} << i;
  }
}

void Traversal::merge(const Dims& shape, const Dims& chosen, std::span<const Track> tracks) {
  axes_ = merge_tracks(shape, chosen, tracks, merged_);
}

void Traversal::take_strand(Task& task, int axis) {
  task.length = size(axis);
  for (std::size_t i = 0; i < tracks_; ++i)
    steps(kStrandSteps)[i] = task.length > 1 ? merged_[i].along[axis] : 0;
  steps(kStrandSteps)[tracks_ - kCounters + kAlong] = 1;
}

void Traversal::add_columns(Task& task, int first_axis, int end_axis) {
  for (int axis = first_axis; axis < end_axis; ++axis) {
    if (size(axis) == 1) continue;
    sizes_.push_back(make_divisor(size(axis)));
    for (const Strides& strides : merged_) steps_.push_back(strides.along[axis]);
    task.columns *= size(axis);
    ++task.column_axes;
  }
}

void Traversal::add_along_strand(Task& task, int64_t size, int64_t places) {
  if (size == 1) return;
  sizes_.push_back(make_divisor(size));
  for (std::size_t i = 0; i < tracks_; ++i) steps_.push_back(places * steps(kStrandSteps)[i]);
  task.columns *= size;
  ++task.column_axes;
}

int64_t Traversal::elements_within(int axis) const {
  int64_t elements = 1;
  for (int inner = 0; inner < axis; ++inner) elements *= size(inner);
  return elements;
}

int Traversal::choose_transposing_axis(Task& task, const BodySource& body) {
  int chosen = 0;
  int bytes = 0;
  for (int i = 0; i < body.operands; ++i) {
    const int64_t* along = merged_[i].along;
    int finest = 0;
    for (int axis = 1; axis < axes_.count; ++axis) {
      if (is_finer(along[axis], along[finest])) finest = axis;
    }
    if (finest == 0) continue;
    met_transposed_ = true;
    if (std::min(size(finest), elements_within(finest)) < kLeastTileSide ||
        (chosen != 0 && finest != chosen) || bytes + body.tracks[i].bytes > tuning_.staged_bytes)
      continue;
    chosen = finest;
    bytes += body.tracks[i].bytes;
    task.transposed |= uint64_t{1} << i;
  }
  return chosen;
}

void Traversal::choose_aligning(Task& task, const BodySource& body, int strand) {
  uint64_t chosen = 0;
  for (int i = 0; i < body.operands; ++i) {
    if (!is_stored(body.tracks[i].use)) continue;
    // Strands that start apart would scatter the stores of an operand that is not in the tile.
    if ((task.transposed >> i & 1) == 0) return;
    int64_t address_bits = steps(kOrigins)[i];
    for (int axis = 0; axis < axes_.count; ++axis)
      address_bits |= axis == strand ? 0 : merged_[i].along[axis];
    if (address_bits % kSectorBytes != 0 && merged_[i].along[strand] == body.tracks[i].bytes)
      chosen = uint64_t{1} << i;
  }
  task.aligning = chosen;
}

void Traversal::elementwise(Task& task, const Dims& shape, std::span<const Track> tracks,
                            const BodySource& body, int leading) {
  start(task, tracks);
  merge(shape, memory_order(shape, tracks[leading]), tracks);
  int strand = body.has_rows || !body.reducers.empty() ? 0 : choose_transposing_axis(task, body);
  if (strand != 0) {
    task.max_reach = kTileSide;
    if (tuning_.lanes > 1) choose_aligning(task, body, strand);
  } else if (axes_.count == 1 || size(0) >= tuning_.least_strand) {
    task.max_reach =
        tuning_.inner_reach *
        static_cast<int>(std::bit_floor<unsigned>(clamped(
            tuning_.unit_bytes / (tuning_.inner_reach * body.moved_bytes), 1, kMostRounds)));
    task.team = tuning_.lanes;
  } else {
    // Neighbouring threads take the short inner axes, for as many places of the strand as fill a
    // warp.
    strand = 1;
    while (strand + 1 < axes_.count && elements_within(strand + 1) < 4 * tuning_.least_strand)
      ++strand;
    const int64_t inner = elements_within(strand);
    if (inner < kWideInner) {
      task.spacing = static_cast<int>(std::bit_floor<uint64_t>(
          std::min<int64_t>(tuning_.lanes / std::gcd(inner, tuning_.lanes), size(strand))));
    }
    task.max_reach = task.spacing * tuning_.outer_reach;
  }
  take_strand(task, strand);
  add_columns(task, 0, strand);
  add_along_strand(task, task.spacing, 1);
  const int64_t moved_back = task.aligning != 0 ? kSectorBytes - 1 : 0;
  add_along_strand(task, ceil_div(task.length + moved_back, int64_t{task.max_reach}),
                   task.max_reach);
  add_columns(task, strand + 1, axes_.count);
  task.unit_columns =
      tuning_.lanes > 1
          ? tuning_.lanes / task.team
          : tuning_.unit_elements / static_cast<int>(lesser<int64_t>(task.length, task.max_reach));
}

void Traversal::reducing(Task& task, const Dims& shape, std::span<const Track> tracks, int leading,
                         uint32_t reduced, std::span<const int64_t> chunk_steps, int moved_bytes) {
  start(task, tracks);
  const Dims along = axes_where(axis_range(0, shape.size()), reduced, true);
  const bool empty =
      std::ranges::any_of(along, [&](int64_t axis) { return shape[static_cast<int>(axis)] == 0; });
  merge(shape, empty ? Dims{} : along, tracks);
  take_strand(task, 0);
  if (empty) task.length = 0;
  task.max_reach = kChunk;

  merge(shape, axes_where(memory_order(shape, tracks[leading]), reduced, false), tracks);
  int finer = 0;
  while (finer < axes_.count &&
         is_finer(merged_[leading].along[finer], steps(kStrandSteps)[leading]))
    ++finer;
  add_columns(task, 0, finer);
  if (task.length > kChunk) {
    add_along_strand(task, chunk_count(task.length), kChunk);
    for (std::size_t i = 0; i < tracks_; ++i)
      steps(kColumnSteps + task.column_axes - 1)[i] += chunk_steps[i];
  }
  add_columns(task, finer, axes_.count);

  task.across = finer > 0 && size(0) >= tuning_.least_across;
  if (tuning_.lanes == 1) {
    task.unit_columns = task.across
                            ? tuning_.across_columns
                            : tuning_.unit_elements /
                                  static_cast<int>(clamped<int64_t>(task.length, kLanes, kChunk));
    return;
  }
  task.team = task.length <= kLanes ? 1
              : task.across         ? (task.columns >= kManyColumns ? 1 : kLeastTeam)
                                    : team_along(task.length);
  const int64_t own_bytes =
      std::max<int64_t>(std::min<int64_t>(task.length, kChunk) * moved_bytes / task.team, 1);
  const int64_t rounds =
      task.columns >= kManyColumns ? tuning_.unit_bytes / (own_bytes * tuning_.lanes) : 1;
  task.unit_columns =
      tuning_.lanes / task.team * static_cast<int>(clamped<int64_t>(rounds, 1, kMostRounds));
}

void Traversal::by_rows(Task& task, const Dims& shape, std::span<const Track> tracks, int leading) {
  start(task, tracks);
  task.by_rows = true;
  for (std::size_t i = 0; i < tracks_; ++i) steps(kStrandSteps)[i] = tracks[i].strides[1];
  merge(shape, axis_range(2, shape.size()), tracks);
  add_columns(task, 0, axes_.count);
  task.across = size(0) >= tuning_.least_across &&
                is_finer(merged_[leading].along[0], steps(kStrandSteps)[leading]);
  if (tuning_.lanes == 1) {
    task.unit_columns = task.across ? tuning_.across_columns : tuning_.least_across;
  } else {
    // What is left of a warp must be one of the teams that a strand can have.
    task.unit_columns = task.columns >= kLanes / kLeastTeam         ? kLanes / kLeastTeam
                        : task.columns >= kLanes / kShortStrandTeam ? kLanes / kShortStrandTeam
                                                                    : 1;
  }
}

}  // namespace serried::update
