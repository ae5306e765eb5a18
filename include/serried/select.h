// Top-k and sort: exact and stable. Equal values keep their order in both directions, -0.0 equals
// +0.0, and every NaN ranks above +inf. Indices count within a row, and are int32 or int64.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <variant>

#include "serried/context.h"
#include "serried/rows.h"

namespace serried {

struct WholeRow {};

/// How many elements a row gives at most. A tensor has one number for each row, or is one for all.
using Count = std::variant<WholeRow, std::int64_t, Tensor>;

struct SelectOptions {
  std::optional<std::int64_t> axis = -1;  ///< For a dense input. Without one, it is flattened.
  bool largest = true;
  std::optional<std::int64_t> max_k{};  ///< Caps k. With a tensor k it also picks faster kernels.
  /// Outside the rows of a Ragged that shares the input's, writes 0 to values and -1 to indices.
  bool fill_outside = false;
};

/// What both outputs of topk() must look like.
struct TopKSpec {
  enum class Layout : unsigned char { dense, ragged, padded };

  Layout layout;
  /// Of the tensor, values or data. New rows may have a longer buffer, or a larger capacity.
  Dims shape;
  std::int64_t rows;
  bool
      shares_rows;  ///< The result has the input's offsets or lengths, and may use that very array.
};

TopKSpec topk_result(const Input& x, const Count& k, const SelectOptions& options = {});

/// Gives each row's k largest or smallest elements, in order. Either output may be left out, so
/// WholeRow makes this a sort or an argsort, which ascends if `largest` is false. The outputs'
/// offsets or lengths are written too, unless they are the input's own.
void topk(const Input& x, const Count& k, const std::optional<Input>& values,
          const std::optional<Input>& indices, const SelectOptions& options = {},
          const Context& context = {});

/// `out` has the layout and shapes of `x`, and gets 1 where topk() would choose and 0 elsewhere.
void topk_mask(const Input& x, const Count& k, const Input& out, const SelectOptions& options = {},
               const Context& context = {});

/// The size of a FixedScratch that these calls need on a GPU, with any outputs. Needs no GPU.
std::size_t topk_scratch_bytes(const Input& x, const Count& k, const SelectOptions& options = {});

}  // namespace serried
