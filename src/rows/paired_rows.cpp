#include "rows/paired_rows.h"

namespace serried {
namespace {

bool are_same(const IndexArray& a, const IndexArray& b) {
  return a.data == b.data && a.byte_stride == b.byte_stride && a.wide == b.wide;
}

/// Negative where unchecked offsets fall, so that equal lengths always mean a constant distance.
int64_t signed_length(const Rows& rows, int64_t row) {
  return rows.offsets.data != nullptr ? rows.start(row + 1) - rows.start(row)
                                      : rows.extent(row).length;
}

}  // namespace

bool are_same_rows(const Rows& a, const Rows& b) {
  return a.count == b.count && a.values == b.values && are_same(a.offsets, b.offsets) &&
         are_same(a.lengths, b.lengths);
}

void check_equal_lengths(const Rows& rows, Label label, const Rows& model, Label model_label) {
  if (are_same_rows(rows, model)) return;
  for (int64_t row = 0; row < rows.count; ++row) {
    if (signed_length(rows, row) != signed_length(model, row)) {
      fail<ValueError>("row ", row, " of ", label, " has length ", signed_length(rows, row),
                       ", but that of ", model_label, " has ", signed_length(model, row));
    }
  }
}

}  // namespace serried
