// One member of a job: its arguments, checked against each other and laid over one shape.
#pragma once

#include <optional>

#include "ops/update/moves.h"
#include "ops/update/only.h"
#include "ops/update/source.h"
#include "ops/update/task.h"
#include "ops/update/traversal.h"

namespace serried::update {

// The bits of a member's first two axes, where it has rows.
constexpr uint32_t kRowAxis = 1;
constexpr uint32_t kPlaceAxis = 2;

/// Where a reduction's results belong.
struct ReduceTrack {
  Track track;
  DType dtype{};
  uint32_t reduced = 0;  ///< A bit for each axis.
  bool per_row = false;  ///< Whether the places of each row are reduced, and the rows kept.
};

struct Member {
  int64_t number = 0;
  /// With rows: [rows, places, features...]. A Ragged counts as one such row of all its values, and
  /// only what is per row has a stride along the first axis.
  Dims shape;
  Dims seen_shape;  ///< As pos() and size() have it.
  std::optional<Rows> rows;
  std::optional<MemberChoice> choice;
  Signature signature;
  std::vector<Track> operands;
  std::vector<OwnRows> own_rows;  ///< For each operand, if the signature says that any has them.
  std::vector<Ring> rings;        ///< For each operand and target.
  std::vector<ReduceTrack> targets;
  std::vector<ArraySpan> arrays;
  std::vector<ParamSource> params;
};

/// Two operands with different offsets or lengths, which the host compares before each run.
struct RowPair {
  Rows rows;
  Label label;
  Rows other;
  Label other_label;
  bool shares_buffer;  ///< Then `rows` is written, and `other` is read.

  void check() const;
};

/// What may change between runs, and so is checked before each. Only the host can.
struct RunChecks {
  std::vector<RowPair> pairs;
  std::vector<ChoiceCheck> choices;
};

class MemberReader {
 public:
  /// Notes all tensors that it meets in `footprint`, and what is left to check in `checks`.
  MemberReader(const BoundArguments& arguments, const Moves& moves, Footprint& footprint,
               RunChecks& checks);

  /// Checks a member that is not skipped. The result is valid until the next call.
  Member& read(int64_t number);

  /// The target of a reduce that is one 0-d tensor beside lists, which read() gives every member.
  std::optional<ReduceTrack> target_over_members(int reduce);

 private:
  void open_tensor(int name, View& view, const char* expected);
  void open_operand(int name);
  void find_rows();
  void find_shape();
  /// The view's shape with the member's rank, as the user sees that; its strides go to `track`.
  Dims align(const View& view, Track& track) const;
  void add_operand(int name);
  void pair_rows();
  void choose_rows();
  void add_target(int name);
  void add_array(int name);
  void add_param(int number);

  const BoundArguments& arguments_;
  const Definition& definition_;
  const Moves& moves_;
  Footprint& footprint_;
  RunChecks& checks_;
  Member member_;
  std::vector<View> operands_;
  View other_;
  const View* model_ = nullptr;  ///< The first operand with rows, or the first such with a choice.
  Dims frame_;                   ///< The member's shape as the user sees it.
};

/// What a reduce adds or compares in, beside operands of these dtypes.
DType working_type(DType target, std::span<const DType> operands);

}  // namespace serried::update
