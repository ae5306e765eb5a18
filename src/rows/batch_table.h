// What a Batch knows of its tensors.
#pragma once

#include <string_view>
#include <vector>

#include "base/memo.h"
#include "base/overlap.h"
#include "base/table.h"
#include "rows/rows.h"
#include "serried/rows.h"

namespace serried {

class BatchTable {
 public:
  /// The members that one kernel can read: those of one dtype that are all contiguous, or all not.
  struct Group {
    DType dtype;
    bool strided;
    int64_t first_member;
    int64_t count = 0;
    int64_t values = 0;
    int64_t longest = 0;
    // These point into table(), at arrays as a Source wants them.
    int64_t* offsets = nullptr;
    const void** row_data = nullptr;
    Walk* row_walks = nullptr;
    int64_t* result_rows = nullptr;
  };

  /// Errors call the members `name[i]`. Call add() for each, then seal().
  BatchTable(std::string_view name, std::size_t expected_size);
  /// With `as_strided`, a contiguous tensor joins the group of those that are not.
  void add(const Tensor& tensor, bool as_strided = false);
  /// Leaves a position without a tensor. Only splits and updates take such gaps.
  void skip();
  void seal();

  [[nodiscard]] int64_t size() const { return std::ssize(members_); }
  [[nodiscard]] Tensor member(int64_t i) const;
  [[nodiscard]] int64_t length(int64_t i) const { return members_[i].length; }
  [[nodiscard]] std::span<const int64_t> shape(int64_t i) const {
    return std::span(dims_).subspan(members_[i].first_dim, members_[i].rank);
  }
  [[nodiscard]] ByteRange range(int64_t i) const { return ranges_[i]; }
  [[nodiscard]] bool is_skipped(int64_t i) const { return members_[i].group < 0; }
  [[nodiscard]] Device device() const { return device_; }
  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }
  [[nodiscard]] const Table& table() const { return table_; }

  /// No two tables of a process have the same id.
  [[nodiscard]] int64_t id() const { return id_; }
  /// Keeps what was worked out from this table, such as plans and verdicts on overlap.
  [[nodiscard]] Memo& memo() const { return memo_; }

  [[nodiscard]] bool has_same_members(const BatchTable& other) const;
  /// Whether the members differ in their addresses at most.
  [[nodiscard]] bool has_same_layouts(const BatchTable& other) const;
  /// As `member(i) == tensor`, but quicker.
  [[nodiscard]] bool has_member(int64_t i, const Tensor& tensor) const;

  /// The first member that overlaps `tensor`, or -1.
  [[nodiscard]] int64_t find_overlap(const Tensor& tensor) const;

 private:
  struct Member {
    void* data;
    int64_t length;
    std::size_t first_dim;  ///< In dims_: its shape, then its strides.
    int rank;
    int group;
  };

  std::string_view name_;
  Device device_;
  std::vector<Member> members_;
  std::vector<ByteRange> ranges_;
  std::vector<int64_t> dims_;
  std::vector<Group> groups_;
  ByteRange bounds_;  ///< Around all of ranges_.
  Table table_;
  int64_t id_;
  mutable Memo memo_;
};

/// Checks that no member of `out` overlaps itself, another, or a member of `x`, which may be null.
/// With `in_place`, it may coincide with the member of `x` at its own position.
void check_batch_outputs(const BatchTable& out, const BatchTable* x, const char* x_name = "x",
                         bool in_place = false);

}  // namespace serried
