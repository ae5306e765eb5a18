// Building Links, as the bindings need it, and the back ends' entries for that. Errors from here do
// not name an operator yet.
#pragma once

#include <variant>

#include "ops/links/rules.h"
#include "serried/links.h"

namespace serried {

using LinkStep = std::variant<CleanIds, EndGroups, PickIds, InvertOrder, ListSparse>;

}  // namespace serried

namespace serried::ops {

/// The narrower index dtype, if it holds `highest`.
constexpr DType index_dtype_for(int64_t highest) {
  return highest <= kHighest<int32_t> ? DType::int32 : DType::int64;
}

/// A caller's ids or keys, which must be -1 or below `limit`.
struct GivenIds {
  GivenIds(const Tensor& ids, const char* name, int64_t limit, const char* limit_name);
  GivenIds(const Ragged& ids, int64_t size);

  /// Takes a vector for so many rows of one length.
  void split_into(int64_t count);

  Tensor ids;
  Rows rows;
  bool has_rows;  ///< Whether an error names a row and a place in it.
  const char* name;
  int64_t limit;
  const char* limit_name;
};

struct CleanedIds {
  const Tensor* ids = nullptr;
  const Tensor* offsets = nullptr;
};

/// Writes the ids with -1 for all that are absent or bad. With `check` it waits for a GPU, refuses
/// bad ones, and gives the number of absent ones. Otherwise it gives 0.
int64_t clean_ids(const GivenIds& given, CleanedIds out, bool check, const Context& context);

/// Row r of `order` gets the positions where `clean_keys` is r.
void group(const Tensor& clean_keys, const Ragged& order, const Context& context);

/// `out[i] = ids[order[i]]`.
void pick_ids(const Tensor& ids, const Tensor& order, const Tensor& out, const Context& context);

/// `places[order[i]] = i`, and -1 where `order` does not point.
void invert_order(const Tensor& order, const Tensor& places, const Context& context);

/// Writes the `indices` and `sources` of a ListSparse.
void list_sparse(const Links& links, bool by_rows, const Tensor& indices, const Tensor& sources,
                 const Context& context);

/// As in serried/links.h. Gives how many links are in no row, as clean_ids() does.
int64_t links_from_edges(const Tensor& sources, const Tensor& targets, const Links& out,
                         const Tensor& order, bool check, const Context& context);
void transpose(const Links& links, const Ragged& out, const Tensor& order, const Context& context);

}  // namespace serried::ops

namespace serried::cpu {

Findings run_step(const LinkStep& step, const Context& context);

/// A counting sort.
void group(const IndexArray& keys, int64_t links, const IndexArray& order,
           const IndexArray& offsets, int64_t rows, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

/// Finds nothing unless it `waits`.
Findings run_step(const LinkStep& step, bool waits, const Context& context);

}  // namespace serried::cuda
