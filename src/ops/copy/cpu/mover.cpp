#include "ops/copy/cpu/mover.h"

#include <array>
#include <cstring>
#include <utility>

#include "base/table.h"
#include "ops/copy/copy.h"
#include "ops/copy/tuning.h"
#include "rows/cpu/owners.h"
#include "rows/tuning.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/vectors.h"

namespace serried::cpu {
namespace {

template <int kBytes>
void copy_elements(const Matrix& matrix) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    Ends at = matrix.start + matrix.row_step * row;
    for (int64_t column = 0; column < matrix.columns; ++column, at = at + matrix.column_step)
      std::memmove(pointer_to(at.to), pointer_to(at.from), kBytes);
  }
}

/// Where one side is adjacent along the rows and the other along the columns, whole squares are
/// turned in registers.
template <class Bits>
void copy_maybe_turned(const Matrix& matrix) {
  constexpr int kBytes = sizeof(Bits);
  constexpr int kSide = 16 / kBytes;
  const Ends down = matrix.row_step;
  const Ends along = matrix.column_step;
  const bool reads_rows = along.from == kBytes && down.to == kBytes;
  if (!reads_rows && (along.to != kBytes || down.from != kBytes))
    return copy_elements<kBytes>(matrix);
  const Ends between = reads_rows ? Ends{down.from, along.to} : Ends{along.from, down.to};
  const int64_t rows = matrix.rows & -kSide;
  const int64_t columns = matrix.columns & -kSide;
  for (int64_t row = 0; row < rows; row += kSide) {
    Ends at = matrix.start + down * row;
    for (int64_t column = 0; column < columns; column += kSide, at = at + along * kSide) {
      VectorOf<Bits, kSide> square[kSide];
      for (int i = 0; i < kSide; ++i)
        std::memcpy(&square[i], pointer_to(at.from + i * between.from), sizeof square[i]);
      transpose(square);
      for (int i = 0; i < kSide; ++i)
        std::memcpy(pointer_to(at.to + i * between.to), &square[i], sizeof square[i]);
    }
  }
  if (columns < matrix.columns)
    copy_elements<kBytes>(
        {matrix.start + along * columns, rows, down, matrix.columns - columns, along});
  copy_elements<kBytes>(
      {matrix.start + down * rows, matrix.rows - rows, down, matrix.columns, along});
}

void copy_bits(Matrix matrix, int64_t bytes, StreamLoop stream = nullptr) {
  if (matrix.column_step.from == bytes && matrix.column_step.to == bytes) {
    // Each row is one long element.
    bytes *= matrix.columns;
    matrix = {matrix.start, 1, {}, matrix.rows, matrix.row_step};
    if (matrix.column_step.from == bytes && matrix.column_step.to == bytes)
      bytes *= std::exchange(matrix.columns, 1);
  }
  switch (bytes) {
    case 1:
      return copy_elements<1>(matrix);
    case 2:
      return copy_maybe_turned<uint16_t>(matrix);
    case 4:
      return copy_maybe_turned<uint32_t>(matrix);
    case 8:
      return copy_maybe_turned<uint64_t>(matrix);
    case 16:
      return copy_elements<16>(matrix);
    default:
      for (int64_t i = 0; i < matrix.columns; ++i) {
        const Ends at = matrix.start + matrix.column_step * i;
        if (stream != nullptr && bytes >= kLeastStreamedRunBytes && at.from != at.to) {
          stream(pointer_to(at.from), bytes, pointer_to(at.to));
        } else {
          std::memmove(pointer_to(at.to), pointer_to(at.from), bytes);
        }
      }
  }
}

/// Gives the narrowest working type that holds every source value, or the one that a scale needs.
DType working_type(DType from, DType to, bool scaled) {
  if (scaled) return scales_in_float32(from, to) ? DType::float32 : DType::float64;
  if (!is_floating(from) && (info(from).bytes == 8 || (!is_floating(to) && info(to).bytes == 8)))
    return is_signed_integer(from) ? DType::int64 : DType::uint64;
  return fits_float32(from) ? DType::float32 : DType::float64;
}

}  // namespace

Mover::Mover(DType from, DType to, const CopyCall& call, bool streams)
    : call_(call),
      bytes_{info(from).bytes, info(to).bytes},
      work_(working_type(from, to, call.scaled)),
      converts_(from != to || call.scaled),
      widens_(from != work_),
      stream_(streams ? stream_loop() : nullptr) {
  if (!converts_) return;
  gather_ = gather_loop(from, work_);
  cast_ = cast_loop(work_, to);
}

void Mover::move(const Matrix& matrix, int64_t member) const {
  if (!converts_) return copy_bits(matrix, bytes_.to, stream_);
  const double factor = call_.scaled ? call_.scales.at(member) : 1;
  const int64_t columns = std::min<int64_t>(matrix.columns, kConvertedElements);
  const int64_t rows = matrix.rows == 1 ? 1 : kConvertedElements / columns;
  for (int64_t row = 0; row < matrix.rows; row += rows) {
    for (int64_t column = 0; column < matrix.columns; column += columns) {
      cast({matrix.start + matrix.row_step * row + matrix.column_step * column,
            std::min(rows, matrix.rows - row), matrix.row_step,
            std::min(columns, matrix.columns - column), matrix.column_step},
           factor);
    }
  }
}

/// The loops take adjacent elements, so a side that has none goes through a buffer.
void Mover::cast(const Matrix& matrix, double factor) const {
  using Elements = std::array<uint64_t, kConvertedElements>;
  alignas(kCacheLineBytes) Elements packed;
  alignas(kCacheLineBytes) Elements widened;
  const int64_t count = matrix.rows * matrix.columns;
  const auto adjacent = [&](int64_t Ends::* side) {
    return matrix.column_step.*side == bytes_.*side &&
           (matrix.rows == 1 || matrix.row_step.*side == matrix.columns * (bytes_.*side));
  };
  const auto through_buffer = [&](int64_t Ends::* side, int64_t Ends::* buffered,
                                  Elements& buffer) {
    Matrix copy = matrix;
    copy.start.*buffered = address_of(buffer.data());
    copy.column_step.*buffered = bytes_.*side;
    copy.row_step.*buffered = matrix.columns * (bytes_.*side);
    copy_bits(copy, bytes_.*side, side == &Ends::to ? stream_ : nullptr);
  };

  const void* from = pointer_to(matrix.start.from);
  if (!adjacent(&Ends::from)) {
    through_buffer(&Ends::from, &Ends::to, packed);
    from = packed.data();
  }
  const bool streams = stream_ != nullptr && count * bytes_.to >= kLeastStreamedRunBytes &&
                       matrix.start.from != matrix.start.to;
  const bool scatters = streams || !adjacent(&Ends::to);
  void* to = scatters ? packed.data() : pointer_to(matrix.start.to);
  if (widens_ || from == to) {
    gather_(from, 1, count, widened.data());
    from = widened.data();
  }
  cast_(from, count, to, factor, call_.rounding);
  if (scatters) through_buffer(&Ends::to, &Ends::from, packed);
}

void Mover::scale_rows(const Rows& rows, const Tile& tile, Ends first) const {
  thread_local Buffer buffer;
  const auto scale_as = [&]<class Work>(Work) {
    auto* factors = reinterpret_cast<Work*>(buffer.reserve(tile.values * sizeof(Work)));
    visit_arithmetic(call_.scales.dtype, [&]<class Scale>(Scale) {
      spread_over_rows<Work>(
          rows, tile, factors,
          [scales = static_cast<const Scale*>(call_.scales.data), stride = call_.scales.stride](
              int64_t row) { return static_cast<Work>(convert<double>(scales[row * stride])); });
    });
    std::array<Work, kConvertedElements> values;  // NOLINT(*-member-init)
    for (int done = 0; done < tile.values; done += kConvertedElements) {
      const int count = lesser<int>(tile.values - done, kConvertedElements);
      const Ends at = first + bytes_ * done;
      gather_(pointer_to(at.from), 1, count, values.data());
      for (int i = 0; i < count; ++i) values[i] *= factors[done + i];
      cast_(values.data(), count, pointer_to(at.to), 1, call_.rounding);
    }
  };
  work_ == DType::float32 ? scale_as(float{}) : scale_as(double{});
}

void Mover::fill(Matrix matrix) const {
  const bool zero = (call_.fill.halves[0] | call_.fill.halves[1]) == 0;
  if (zero && matrix.rows == 1 && matrix.column_step.to == bytes_.to) {
    std::memset(pointer_to(matrix.start.to), 0, matrix.columns * bytes_.to);
    return;
  }
  matrix.start.from = address_of(&call_.fill);
  matrix.row_step.from = matrix.column_step.from = 0;
  copy_bits(matrix, bytes_.to);
}

}  // namespace serried::cpu
