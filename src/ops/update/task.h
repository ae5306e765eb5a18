// A custom update's work, as both back ends read it from a table.
//
// A task covers one member with *strands*: runs of elements along one axis, which is cut if it is
// long. The other axes and those cuts number the task's *columns*, of which each holds one strand.
// A *track* is whatever has a position for each element: an operand, a reduction's output, or a
// counter.
#pragma once

#include "ops/update/rows.h"
#include "scalar/table_array.h"

namespace serried::update {

/// The tracks that follow the operands and the outputs, and count instead of addressing.
enum Counter : unsigned char {
  kIndex,  ///< the built-in `index`
  kPlace,  ///< the place among all values, where there are rows
  kAlong,  ///< along the strands' axis
  kCounters,
};

/// The rows of a task's steps. Each has an entry for every track, in bytes unless it counts.
enum StepRow : unsigned char {
  kOrigins,
  kStrandSteps,
  kRowSteps,     ///< For each row, in a task by rows.
  kPerRowSteps,  ///< For each row, in other tasks, whose strands may pass from row to row.
  kColumnSteps,
};

/// A param's value lies in a tensor, or among the numbers of the call.
struct ParamSource {
  int64_t at;     ///< An address, or a position among the job's numbers.
  int32_t shift;  ///< The position of how far the tensor has moved, or -1.
  DType dtype;
  bool in_tensor;
  bool is_real;  ///< Whether it is wanted as the bits of a float64. If not, of an int64.
  char unused;
};

struct ArraySpan {
  int64_t address;
  int64_t size;
  int64_t step;
};

/// An operand that is a slot lies `index` modulo `size` steps from its origin.
struct Ring {
  int64_t index;  ///< An address, or 0 for an operand that is no slot.
  int64_t size;
  int64_t step;
  DType dtype;
};

/// An axis of a member, for pos() and size().
struct MemberAxis {
  Divisor size;
  Divisor elements_within;
};

/// Where a fused reduction's results go.
struct Output {
  int64_t partials;  ///< In scratch: for the chunks of long rows, in a task by rows.
  DType dtype;
};

/// How a back end wants its tasks cut.
struct UpdateTuning {
  int lanes;           ///< Threads that share a unit.
  int least_strand;    ///< A shorter innermost axis does not carry the strands.
  int inner_reach;     ///< Elements of a strand along the innermost axis.
  int unit_bytes;      ///< A unit that moves less is made longer, to repay its search.
  int outer_reach;     ///< Elements of a strand along another axis.
  int least_across;    ///< From this many inner columns on, a reduction runs across them.
  int unit_elements;   ///< Elements in a unit, where one thread runs it.
  int across_columns;  ///< Columns in a unit that one thread runs across.
  int staged_bytes;    ///< The most bytes for one element of a tile's transposed operands.
  int chosen_units;   ///< The entries of a choice are spread over so many units, if it has as many.
  Tiling row_tiling;  ///< The scheduler's tiles for a task by rows.
  Tiling wide_tiling;   ///< Those for one with features side by side.
  Tiling block_tiling;  ///< Those for a task that runs over whole tiles.
};

/// The side of a transposing tile.
constexpr int kTileSide = 32;
/// The bytes that a GPU writes to memory at a time.
constexpr int kSectorBytes = 32;

// A reducing strand has a team of 1, one of these, or kLanes.
constexpr int kLeastTeam = 4;
constexpr int kShortStrandTeam = 8;
constexpr int kShortStrand = 256;
constexpr int team_along(int64_t length) {
  return length <= kLanes ? 1 : length <= kShortStrand ? kShortStrandTeam : kLanes;
}

/// A block takes kTilesPerUnit tiles if there are at least so many, which shares out its search.
constexpr int kTilesPerUnit = 3;
constexpr int64_t kManyTiles = 8192;

struct Task {
  // Where the job's records, scratch and numbers start. The arrays below count from `records`.
  int64_t records;
  int64_t scratch;
  int64_t numbers;

  int64_t member;
  int64_t first_shift;
  int64_t length;  ///< Of the strands' axis.
  int64_t columns;
  TableArray<int64_t> steps;
  TableArray<Divisor> column_sizes;  ///< Innermost first.
  TableArray<ParamSource> params;
  TableArray<ArraySpan> arrays;
  TableArray<Ring> rings;  ///< One for each operand and output, if `has_rings`.
  TableArray<MemberAxis> member_axes;
  TableArray<TaskRows> rows;
  TableArray<Output> outputs;

  // A bit for each track.
  uint64_t in_scratch;
  uint64_t moving;      ///< Operands that have moved by the numbers from `first_shift` on.
  uint64_t fused;       ///< Outputs that get a strand's result. The others get each contribution.
  uint64_t transposed;  ///< Operands that are adjacent along a strand, but not across columns.
  uint64_t aligning;    ///< The transposed operand, if any, on whose sectors strands start.

  int body;
  int column_axes;
  int member_rank;
  int max_reach;     ///< How far a strand reaches along its axis.
  int spacing;       ///< It takes every so many elements: columns may interleave. A power of 2.
  int team;          ///< Threads that share a strand.
  int unit_columns;  ///< Columns in one unit of work or, where blocks take the task, tiles.
  bool across;       ///< Whether a reduction's columns lie closer than a strand's elements.
  bool by_rows;      ///< The strands are chunks of rows, and the columns their features.
  bool has_rings;
};

/// The tasks of one launch, and the number of each one's first unit of work.
struct Stage {
  TableArray<Task> tasks;
  TableArray<int64_t> first_units;  ///< With one more entry, for the end.
  int64_t task_count;
  int64_t units;
};

/// This and the others that switch on a dtype are not inlined, so that kernels compile quickly.
__attribute__((noinline)) inline uint64_t read_number(int64_t address, DType dtype, bool as_real) {
  return visit_arithmetic(dtype, [&]<class Stored>(Stored) {
    const Stored number = *reinterpret_cast<const Stored*>(address);  // NOLINT(*-no-int-to-ptr)
    if constexpr (kSame<Stored, uint64_t>) {
      if (!as_real) return number;
    }
    return as_real ? bit_cast<uint64_t>(convert<double>(number))
                   : static_cast<uint64_t>(convert<int64_t>(number));
  });
}

__attribute__((noinline)) inline int64_t slot_offset(const Ring& ring) {
  if (ring.index == 0) return 0;
  const uint64_t bits = read_number(ring.index, ring.dtype, false);
  const bool negative = ring.dtype != DType::uint64 && static_cast<int64_t>(bits) < 0;
  const auto rest = static_cast<int64_t>((negative ? ~bits : bits) % ring.size);
  return (negative ? ring.size - 1 - rest : rest) * ring.step;
}

template <class Value>
__attribute__((noinline)) void store_output(int64_t address, Value result, DType dtype) {
  // The greatest of no bools is false.
  if constexpr (kIsFloat<Value>) {
    if (dtype == DType::boolean && result == -infinity<Value>()) result = 0;
  } else {
    if (dtype == DType::boolean && result == kLowest<Value>) result = 0;
  }
  // NOLINTNEXTLINE(*-no-int-to-ptr)
  store_bits(reinterpret_cast<void*>(address), 0, convert_to_bits(result, dtype), dtype);
}

/// A task in one run.
class TaskView {
 public:
  TaskView(const Task& task, int tracks, const void* table, const uint64_t* numbers,
           int64_t scratch)
      : task(task),
        records_(static_cast<const char*>(table) + task.records),
        steps_(task.steps.in(records_)),
        numbers_(numbers + task.numbers),
        scratch_(scratch + task.scratch),
        tracks_(tracks) {}

  const Task& task;

  template <class T>
  [[nodiscard]] const T* operator()(TableArray<T> array) const {
    return array.in(records_);
  }

  [[nodiscard]] const int64_t* steps(int row) const { return steps_ + row * tracks_; }
  [[nodiscard]] bool is_fused(int track) const { return (task.fused >> track & 1) != 0; }

  [[nodiscard]] uint64_t param(int i) const {
    const ParamSource source = (*this)(task.params)[i];
    if (!source.in_tensor) return numbers_[source.at];
    const int64_t shift = source.shift < 0 ? 0 : static_cast<int64_t>(numbers_[source.shift]);
    return read_number(source.at + shift, source.dtype, source.is_real);
  }

  // `at` has a position for each track. On a GPU its size is a constant, which keeps it in
  // registers.

  /// Sets each track to the start of a column.
  template <class Tracks>
  void locate(int64_t column, Tracks& at) const {
    const uint64_t in_scratch = task.in_scratch;
    SERRIED_UNROLL
    for (int i = 0; i < at.size(); ++i)
      at[i] = steps(kOrigins)[i] + ((in_scratch >> i & 1) != 0 ? scratch_ : 0);
    if (const uint64_t moving = task.moving; moving != 0) {
      const uint64_t* shift = numbers_ + task.first_shift;
      SERRIED_UNROLL
      for (int i = 0; i < at.size() - kCounters; ++i) {
        if ((moving >> i & 1) != 0) at[i] += static_cast<int64_t>(*shift++);
      }
    }
    if (task.has_rings) {
      SERRIED_UNROLL
      for (int i = 0; i < at.size() - kCounters; ++i) at[i] += slot_offset((*this)(task.rings)[i]);
    }
    SERRIED_NO_UNROLL
    for (int axis = 0; axis < task.column_axes; ++axis) {
      const Divisor& size = (*this)(task.column_sizes)[axis];
      const int64_t outer = axis + 1 < task.column_axes ? size.divide(column) : 0;
      advance(at, kColumnSteps + axis, column - outer * size.value);
      column = outer;
    }
  }

  template <class Tracks>
  void advance(Tracks& at, int row, int64_t times) const {
    SERRIED_UNROLL
    for (int i = 0; i < at.size(); ++i) at[i] += times * steps(row)[i];
  }

  /// In a task by rows: from a column's start to `place`, which counts over all values and lies in
  /// `row`.
  template <class Tracks>
  void enter_row(Tracks& at, int64_t row, int64_t place) const {
    advance(at, kRowSteps, row);
    advance(at, kStrandSteps, place);
  }

  /// After enter_row(), where the rows are the entries of a choice: on to the chosen rows. Gives a
  /// follower for the places that all operands have there.
  template <class Tracks>
  RowFollower enter_choice(Tracks& at, const RowShare& share) const {
    const TaskChoice& choice = (*this)(task.rows)->choice;
    const ChosenTrack* next = (*this)(choice.tracks);
    const uint64_t shifted = choice.shifted;
    Extent common = share.extent;
    SERRIED_UNROLL
    for (int i = 0; i < at.size(); ++i) {
      if ((shifted >> i & 1) == 0) continue;
      const ChosenTrack::Reach reach = next++->follow(share.row, share.extent);
      at[i] += reach.shift;
      common.length = lesser(common.length, reach.length);
    }
    return RowFollower::fixed(choice.model.row(share.row), common);
  }

  /// How far a column's strand reaches along its axis. With a `spacing`, it takes only some of
  /// those elements.
  template <class Tracks>
  [[nodiscard]] int reach(Tracks& at) const {
    return static_cast<int>(
        lesser<int64_t>(task.length - at[at.size() - kCounters + kAlong], task.max_reach));
  }

  /// Where the results of an output's chunks wait for the next stage.
  [[nodiscard]] int64_t partials(int output) const {
    return scratch_ + (*this)(task.outputs)[output].partials;
  }

  /// See TaskRows. Null if there are none.
  [[nodiscard]] int64_t* long_rows() const {
    const int64_t offset = (*this)(task.rows)->long_rows;
    return offset < 0 ? nullptr
                      : reinterpret_cast<int64_t*>(scratch_ + offset);  // NOLINT(*-no-int-to-ptr)
  }

  /// Stores the result of a strand. `partial` is what TaskRows::partial_slot() gave, or -1.
  template <class Value>
  void store_result(int output, int64_t address, int64_t partial, Value result) const {
    const Output& described = (*this)(task.outputs)[output];
    if (partial >= 0) address = partials(output) + partial * sizeof(Value);
    store_output(address, result, partial >= 0 ? kDTypeOf<Value> : described.dtype);
  }

 private:
  const void* records_;
  const int64_t* steps_;
  const uint64_t* numbers_;
  int64_t scratch_;
  int tracks_;
};

}  // namespace serried::update
