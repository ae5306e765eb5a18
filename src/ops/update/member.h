// One member of a job: its arguments, checked against each other and laid over one shape.
#pragma once

#include <optional>

#include "ops/update/footprint.h"
#include "ops/update/source.h"
#include "ops/update/task.h"
#include "ops/update/traversal.h"

namespace serried::update {

/// What one name stands for in one member, as a tensor.
struct View {
  Tensor tensor;  ///< Its elements. Those of a slot are the ring's first slice.
  Label label = "";
  const Binding* binding = nullptr;  ///< Null for a plain tensor.
  Ring ring{};

  template <class Kind>
  [[nodiscard]] const Kind* as() const {
    return std::get_if<Kind>(binding);
  }
  [[nodiscard]] bool has_rows() const { return as<Ragged>() != nullptr || as<Padded>() != nullptr; }
  /// Names the kind for an error message, as in "a Ragged".
  [[nodiscard]] const char* kind() const;
};

/// Checks the tensors by themselves, and notes them in `footprint`. A per_row beside lists gives
/// the member's own entry. False if the name stands for a number.
bool open_view(const BoundArguments& arguments, int name, int64_t member, Footprint& footprint,
               View& view);

/// Turns a view with an entry for each member into that of one.
void take_entry(View& view, int64_t member, int64_t members);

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
  std::optional<Rows> rows;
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

class MemberReader {
 public:
  /// Notes all tensors that it meets in `footprint`, and rows that differ in `pairs`.
  MemberReader(const BoundArguments& arguments, Footprint& footprint, std::vector<RowPair>& pairs);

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
  void add_target(int name);
  void add_array(int name);
  void add_param(int number);

  const BoundArguments& arguments_;
  const Definition& definition_;
  Footprint& footprint_;
  std::vector<RowPair>& pairs_;
  Member member_;
  std::vector<View> operands_;
  View other_;
  const View* model_ = nullptr;  ///< The first operand with rows.
  Dims frame_;                   ///< The member's shape as the user sees it.
};

/// What a reduce adds or compares in, beside operands of these dtypes.
DType working_type(DType target, std::span<const DType> operands);

}  // namespace serried::update
