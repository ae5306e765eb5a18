// Rows that an index names: neighbours in a graph, bags of embeddings, or the groups of a scatter.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "serried/context.h"
#include "serried/reduce.h"
#include "serried/rows.h"

namespace serried {

/// Which entries of a table belong to each row. An id of -1 reads 0. Operators do not validate: any
/// other id outside the table acts as -1.
struct Links {
  Ragged ids;         ///< int32 or int64, without features.
  std::int64_t size;  ///< Of the table.
};

/// Rows whose elements are `weights[i] * table[ids[i]]`. They have the dtype of the table.
struct Lookup {
  Lookup(const Tensor& table, const Links& links, const std::optional<Tensor>& weights = {})
      : table(table), links(links), weights(weights) {}

  Tensor table;  ///< [size, features...]
  Links links;
  /// One for each place of `links.ids.values`, with none or more of the table's leading features.
  /// The table must hold floats. The weights have its dtype, or are float32 beside 16-bit floats.
  std::optional<Tensor> weights;
};

/// Throws ValueError at the first bad offset or id, and waits for the GPU.
void validate(const Links& links, const Context& context = {});

// The next three group links by a stable sort, and never wait. Their outputs are int32 or int64,
// with a place for each link. A key outside the rows is in no row, and -1 follows the last row.

/// Row r of `ids` gets the positions where `keys` is r, ascending.
void links_from_keys(const Tensor& keys, const Ragged& ids, const Context& context = {});

/// Row r of `out.ids` gets the sources of the edges whose target is r. `order` gets the position of
/// each of those edges, so that index_select() by it brings values for the edges into row order.
void links_from_edges(const Tensor& sources, const Tensor& targets, const Links& out,
                      const Tensor& order, const Context& context = {});

/// Row i of `out` gets the rows that have the id i, and `order` where they have it.
void transpose(const Links& links, const Ragged& out, const Tensor& order,
               const Context& context = {});

// These are as in serried/reduce.h, and do not copy the rows.

TensorSpec reduce_result(std::string_view reducer, const Lookup& x,
                         const ReduceOptions& options = {});
void reduce(std::string_view reducer, const Lookup& x, const Tensor& out,
            const ReduceOptions& options = {}, const Context& context = {});
void stats(std::span<const std::string_view> reducers, const Lookup& x, std::span<const Tensor> out,
           const ReduceOptions& options = {}, const Context& context = {});

// A dot product runs along the last feature axis, of each element with its row's entry of
// `per_row`. That has the rows' dtype, or is float32 beside 16-bit floats, and so is the result.

/// The dtype and shape of the elements of `out`.
TensorSpec dot_result(const Lookup& x, const Tensor& per_row);
TensorSpec dot_result(const Input& x, const Tensor& per_row);

struct DotOptions {
  bool fill_outside = false;  ///< Also zeroes a Ragged output outside its rows.
};

/// `out` has a place for each place of `x.links.ids.values`.
void dot(const Lookup& x, const Tensor& per_row, const Tensor& out, const DotOptions& options = {},
         const Context& context = {});

/// `x` is a Ragged or a Padded, and `out` has a place for each place of it.
void dot(const Input& x, const Tensor& per_row, const Tensor& out, const DotOptions& options = {},
         const Context& context = {});

/// Copies the rows, converted as by cast(). `out` gets the offsets of the links, and must have room
/// for all their places.
void to_ragged(const Lookup& x, const Ragged& out, const Context& context = {});

/// Lets any other operator take a Lookup: calls `use` with a copy of the rows, which lies in
/// scratch. With weights, 16-bit floats are copied as float32.
void with_copied_rows(const Lookup& x, const Context& context,
                      const std::function<void(const Ragged&)>& use);

}  // namespace serried
