// Top-k and sort, as the bindings need them. Errors from here do not name an operator yet.
#pragma once

#include "ops/select/problem.h"
#include "rows/row_set.h"
#include "runtime/cuda/compiler.h"
#include "serried/select.h"

namespace serried::ops {

/// A checked call that still lacks its outputs. It refers to `x` and `k`.
class Select {
 public:
  Select(const Input& x, const Count& k, const SelectOptions& options);

  [[nodiscard]] DType dtype() const { return rows_.source.dtype; }
  [[nodiscard]] int64_t longest() const { return rows_.source.longest; }
  [[nodiscard]] TopKSpec result() const;

  void fill_outside(bool fills) { options_.fill_outside = fills; }

  /// Promises that the order of the values is that of so many of their lowest bits.
  void sort_only(int bits) { key_bits_ = bits; }

  /// Either output may be null.
  void run(const Input* values, const Input* indices, const Context& context) const;
  void run_mask(const Input& out, const Context& context) const;

  [[nodiscard]] std::size_t scratch_bytes() const;
  [[nodiscard]] std::vector<cuda::Program> gpu_programs() const;

 private:
  void take_counts(const Tensor& k);
  [[nodiscard]] Selection selection() const;
  void check_inputs(const Input& out, const char* name, const Context& context) const;

  [[nodiscard]] RowSet rows_of_result(const Input& out, const TopKSpec& spec) const;
  void write_indices(const Input& out, const TopKSpec& spec, const Context& context) const;

  const Input& x_;
  const Tensor* k_tensor_;
  SelectOptions options_;
  RowSet rows_;
  Counts counts_;
  bool takes_whole_rows_;
  int key_bits_ = 64;
};

}  // namespace serried::ops
