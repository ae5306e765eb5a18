// What top-k and sort ask of a back end. A line is one feature of one row; each line gives its k
// smallest keys, in order.
#pragma once

#include "rows/indices.h"
#include "scalar/sort_key.h"

namespace serried {

/// Whether rows have one feature, one axis and no table. Most do, and are then much quicker to
/// find.
inline bool is_simple(const Source& source) {
  return source.features == 1 && source.row_axes.count == 1 && source.row_data == nullptr;
}

template <bool kSimple>
char* line_address(const Source& source, int64_t row, int64_t start, int64_t feature, int bytes) {
  if (!kSimple) return source.line_address(row, start, feature, bytes);
  const int64_t offset = start * source.start_stride + row * source.row_strides.along[0];
  return static_cast<char*>(const_cast<void*>(source.data)) + offset * bytes;
}

/// An output. Its rows are those of the input, but may be shorter.
struct Sink {
  Source rows;
  int bytes;     ///< Of an element, or 0 if there is no such output.
  int64_t step;  ///< In bytes, along a row.

  /// Where a line starts, and how many elements fit.
  struct Destination {
    char* first;
    int64_t length;
  };

  /// `keeps` says that the row has the input's `extent`.
  template <bool kSimple>
  [[nodiscard]] Destination line(int64_t row, int64_t feature, Extent extent, bool keeps) const {
    if (bytes == 0) return {nullptr, extent.length};
    if (!keeps) extent = rows.rows.extent(row);
    return {line_address<kSimple>(rows, row, extent.start, feature, bytes), extent.length};
  }
};

template <class Bits>
struct Line {
  const Bits* data;
  const Walk* walk;  ///< Null if the elements are adjacent.
  char* values;
  char* indices;
  uint32_t length;
  uint32_t k;

  template <bool kWalked>
  [[nodiscard]] int64_t offset(uint32_t index) const {
    return kWalked && walk != nullptr ? walk->offset(index) : index;
  }
  template <bool kWalked>
  [[nodiscard]] Bits at(uint32_t index) const {
    return data[offset<kWalked>(index)];
  }
};

struct Selection {
  Source source;
  Counts counts;  ///< Each row's k.
  Divisor features;
  KeyRule rule;
  Sink values;
  Sink indices;
  /// If not 0, `values` is a mask, and gets these bits at the places of the chosen elements.
  uint64_t mark;
  bool walked;          ///< The elements of some line are not adjacent.
  bool keeps_rows;      ///< Every line is sorted whole, into the rows that it came from.
  bool simple = false;  ///< Whether is_simple() holds for the input and all outputs.
  int key_bits = 64;    ///< So many of a key's lowest bits are known to decide its rank.

  [[nodiscard]] int64_t line_count() const { return source.rows.count * features.value; }

  [[nodiscard]] int64_t row_of(int64_t line) const { return features.quotient(line); }

  /// Where a line would start if all followed each other, with `gap` places between them.
  [[nodiscard]] int64_t line_start(int64_t line, int64_t gap = 0) const {
    const int64_t row = row_of(line);
    const Extent extent = source.rows.extent(row);
    return extent.start * features.value + (line - row * features.value) * extent.length +
           line * gap;
  }

  /// Without `kOutputs`, it is whole and has none, which is less work to find.
  template <class Bits, bool kOutputs = true>
  [[nodiscard]] Line<Bits> line(int64_t index) const {
    return simple ? describe<Bits, true, kOutputs>(index) : describe<Bits, false, kOutputs>(index);
  }

  template <class Bits, bool kSimple, bool kOutputs>
  [[nodiscard]] Line<Bits> describe(int64_t index) const {
    const int64_t row = kSimple ? index : row_of(index);
    const int64_t feature = index - row * features.value;
    const Extent extent = source.rows.extent(row);
    const auto with = [&](char* to_values, char* to_indices, int64_t length,
                          int64_t k) -> Line<Bits> {
      return {reinterpret_cast<const Bits*>(
                  line_address<kSimple>(source, row, extent.start, feature, sizeof(Bits))),
              walked ? &source.walk_of(row) : nullptr,
              to_values,
              to_indices,
              static_cast<uint32_t>(length),
              static_cast<uint32_t>(k)};
    };
    if (!kOutputs) return with(nullptr, nullptr, extent.length, extent.length);
    const Sink::Destination for_values = values.line<kSimple>(row, feature, extent, keeps_rows);
    const Sink::Destination for_indices = indices.line<kSimple>(row, feature, extent, keeps_rows);
    const int64_t capacity = lesser(extent.length, for_values.length);
    const int64_t k = counts.cap(row, lesser(capacity, for_indices.length));
    return with(for_values.first, for_indices.first, mark != 0 ? capacity : extent.length, k);
  }

  /// Writes the result at `place` of a line.
  template <bool kWalked, class Bits>
  void emit(const Line<Bits>& line, uint32_t place, Ranked<KeyOf<Bits>> chosen) const {
    const auto index = static_cast<uint32_t>(chosen.index);
    if (mark != 0) return store_bytes(line.values + index * values.step, mark, values.bytes);
    if (values.bytes != 0) {
      *reinterpret_cast<Bits*>(line.values + place * values.step) =
          rule.is_shared(chosen.key) ? line.template at<kWalked>(index)
                                     : rule.bits<Bits>(chosen.key);
    }
    char* to = line.indices + place * indices.step;
    if (indices.bytes == 4) *reinterpret_cast<uint32_t*>(to) = index;
    if (indices.bytes == 8) *reinterpret_cast<uint64_t*>(to) = index;
  }
};

}  // namespace serried
