// The layouts in which operators take their rows.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <variant>

#include "serried/context.h"
#include "serried/tensor.h"

namespace serried {

/// Packed rows: row i is values[offsets[i]:offsets[i + 1]].
struct Ragged {
  Tensor values;   ///< [N, features...]
  Tensor offsets;  ///< [rows + 1], int32 or int64

  bool operator==(const Ragged&) const = default;
};

/// Rows of one capacity: row i is data[i, :lengths[i]].
struct Padded {
  Tensor data;     ///< [rows, capacity, features...]
  Tensor lengths;  ///< [rows], int32 or int64

  bool operator==(const Padded&) const = default;
};

class BatchTable;

/// Separate tensors of any shapes on one device. Each is one row, in row-major order. A Batch is
/// checked and described once; copies share the description. It does not own the tensors' memory.
class Batch {
 public:
  explicit Batch(std::span<const Tensor> tensors);
  explicit Batch(std::shared_ptr<const BatchTable> table) : table_(std::move(table)) {}

  [[nodiscard]] std::size_t size() const;
  Tensor operator[](std::size_t i) const;
  [[nodiscard]] const BatchTable& table() const { return *table_; }

  /// Whether they hold the same views.
  bool operator==(const Batch& other) const;

 private:
  std::shared_ptr<const BatchTable> table_;
};

/// An operator's input. A Tensor is dense: its rows run along the axes that the call names.
using Input = std::variant<Tensor, Ragged, Padded, Batch>;

// Operators do not validate: bad offsets or lengths give unspecified results, but touch no other
// memory. These throw ValueError at the first bad entry, and wait for the GPU.
void validate(const Ragged& rows, const Context& context = {});
void validate(const Padded& rows, const Context& context = {});

// Between the ways of describing packed rows. All vectors are int32 or int64. These do not wait,
// and so do not validate either.

/// `offsets` gets 0 and then the running sum of `lengths`.
void offsets_from_lengths(const Tensor& lengths, const Tensor& offsets,
                          const Context& context = {});

/// `offsets`, of rows + 1 entries, gets where each row starts among `sorted_ids`.
void offsets_from_row_ids(const Tensor& sorted_ids, const Tensor& offsets,
                          const Context& context = {});

/// `out` gets the length of each row.
void row_lengths(const Ragged& rows, const Tensor& out, const Context& context = {});

/// `out`, of N entries, gets the row of each value, or -1 outside the rows.
void row_ids(const Ragged& rows, const Tensor& out, const Context& context = {});

}  // namespace serried
