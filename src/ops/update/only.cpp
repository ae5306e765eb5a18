// With a choice, every task goes by rows. A unit deals out the first chunks of some entries, and
// notes each longer row at its multiples of 1024 places. A second launch probes those notes for the
// other chunks. It checks each against the offsets, so the notes need no clearing, and no prefix
// sum of the chosen lengths is needed either.
#include "ops/update/only.h"

#include "base/checks.h"
#include "ops/update/member.h"
#include "rows/layouts.h"

namespace serried::update {
namespace {

ChosenRows chosen_rows(const View& view) {
  if (view.choice == nullptr) return {view.rows(), {}, false};
  return {view.rows(), index_array(*view.choice), !view.has_indices()};
}

bool have_same_choice(const View& a, const View& b) {
  return a.choice == nullptr || b.choice == nullptr ? a.choice == b.choice : *a.choice == *b.choice;
}

/// Gives one that is, or else -1. Few indices are sorted, and many are marked.
int64_t find_repeated(std::vector<int64_t> rows, int64_t count) {
  constexpr int64_t kRowsPerMark = 512;
  if (count / kRowsPerMark > std::ssize(rows)) {
    std::ranges::sort(rows);
    const auto repeated = std::ranges::adjacent_find(rows);
    return repeated == rows.end() ? -1 : *repeated;
  }
  std::vector<bool> is_marked(count);
  for (const int64_t row : rows) {
    if (is_marked[row]) return row;
    is_marked[row] = true;
  }
  return -1;
}

/// A choice is made along the member's first axis.
void check_first_axis(const View& view, const View* model, const Member& member) {
  if (view.has_rows() || view.as<PerRow>() != nullptr) return;
  const bool is_beside_ragged = model != nullptr && model->as<Ragged>() != nullptr;
  if (view.choice != nullptr && (is_beside_ragged || view.tensor.rank() != member.shape.size() ||
                                 view.tensor.shape[0] != member.shape[0])) {
    fail<ValueError>(
        view.label, " stands for shape ", view.tensor.shape,
        ", whose first axis is not the operands' rows; a value for each row is a per_row");
  }
}

/// Gives a dense member an axis of one place, so that all its own axes but the first are features.
void insert_place_axis(Member& member) {
  const auto insert = [](Dims& dims, int64_t entry) {
    Dims longer{dims[0], entry};
    for (int axis = 1; axis < dims.size(); ++axis) longer.push_back(dims[axis]);
    dims = longer;
  };
  insert(member.shape, 1);
  for (Track& track : member.operands) insert(track.strides, 0);
  for (ReduceTrack& target : member.targets) {
    insert(target.track.strides, 0);
    target.reduced = (target.reduced & kRowAxis) | (target.reduced & ~kRowAxis) << 1;
  }
}

/// Its second axis serves as the places, unless that would change the order of a reduction.
void give_rows_to_dense(Member& member) {
  const auto reduces_each_row = [&](const ReduceTrack& target) {
    return member.shape.size() == 2 && target.reduced == kPlaceAxis;
  };
  if (member.shape.size() < 2 || !std::ranges::all_of(member.targets, reduces_each_row))
    insert_place_axis(member);
  for (ReduceTrack& target : member.targets) target.per_row = (target.reduced & kRowAxis) == 0;
  member.signature.has_rows = member.signature.is_dense = true;
}

}  // namespace

void check_choice(const Tensor& choice, int64_t count, Label owner) {
  if (choice.dtype != DType::boolean && !is_index_dtype(choice.dtype)) {
    fail<TypeError>(owner, ".rows has dtype ", choice.dtype, ", but must be bool, int32 or int64",
                    or_any_integer(choice.dtype));
  }
  if (choice.rank() != 1)
    fail<ValueError>(owner, ".rows has shape ", choice.shape, ", but must have one axis");
  if (choice.dtype == DType::boolean && choice.shape[0] != count)
    fail<ValueError>(owner, ".rows is a mask of ", choice.shape[0], ", but there are ", count,
                     " rows");
}

void check_chosen_indices(const Tensor& choice, int64_t count, Label owner) {
  if (choice.dtype == DType::boolean) return;
  const IndexArray indices = index_array(choice);
  std::vector<int64_t> rows;
  rows.reserve(choice.shape[0]);
  for (int64_t i = 0; i < choice.shape[0]; ++i) {
    const int64_t row = indices[i];
    if (row < -1 || row >= count)
      fail<ValueError>(owner, ".rows[", i, "] is ", row, ", but there are ", count, " rows");
    if (row >= 0) rows.push_back(row);
  }
  if (const int64_t row = find_repeated(std::move(rows), count); row >= 0)
    fail<ValueError>(owner, ".rows has ", row, " more than once, but the rows must be distinct");
}

void ChoiceCheck::check() const {
  const Operand& model = operands[0];
  for (const Operand& own : operands) {
    const bool is_checked = &own != &model && model.choice != nullptr && own.choice != nullptr &&
                            *own.choice == *model.choice &&
                            own.chosen.rows.count == model.chosen.rows.count;
    if (own.choice != nullptr && !is_checked)
      check_chosen_indices(*own.choice, own.chosen.rows.count, own.label);
    if (&own == &model || !own.has_rows) continue;
    for (int64_t entry = 0; entry < entries; ++entry) {
      if (model.chosen.row(entry) < 0 || own.chosen.row(entry) < 0) continue;
      const int64_t length = own.chosen.extent(entry).length;
      if (const int64_t expected = model.chosen.extent(entry).length; length != expected) {
        fail<ValueError>("row ", own.chosen.row(entry), " of ", own.label, " has length ", length,
                         ", but row ", model.chosen.row(entry), " of ", model.label, " has ",
                         expected);
      }
    }
  }
}

ChoiceCheck apply_choice(std::span<const View> operands, const View* model, Member& member) {
  for (const View& view : operands) check_first_axis(view, model, member);
  const View& leader = model != nullptr ? *model : *std::ranges::find_if(operands, &View::choice);
  const bool is_packed = leader.as<Ragged>() != nullptr;
  member.signature.chooses = true;
  member.seen_shape[0] = leader.rows().count;
  MemberChoice& choice = member.choice.emplace(MemberChoice{chosen_rows(leader), {}});
  if (model == nullptr) {
    give_rows_to_dense(member);
    choice.model.rows.capacity = member.shape[1];
  }
  Rows& rows = member.rows.emplace(choice.model.rows);
  rows.count = leader.entries();
  if (!is_packed) rows.values = rows.count * rows.capacity;

  ChoiceCheck check{rows.count, {{choice.model, leader.label, leader.choice, leader.has_rows()}}};
  for (int name = -1; const View& view : operands) {
    ++name;
    const bool is_ragged = view.as<Ragged>() != nullptr;
    if (is_packed && leader.has_indices() && !is_ragged && member.operands[name].strides[1] != 0) {
      fail<ValueError>(view.label, " is a tensor with an axis of places, but the places of ",
                       leader.label, " depend on its indices; make it a Ragged");
    }
    const bool is_like_model = view.has_rows() && have_same_choice(view, leader) &&
                               are_same_rows(view.rows(), leader.rows());
    if (is_like_model ? is_packed : view.choice == nullptr && !view.has_rows()) continue;
    const int64_t step = view.tensor.strides[0] * info(view.tensor.dtype).bytes;
    const bool has_lengths = view.has_rows() && !is_like_model;
    choice.operands.emplace_back(
        name, ChosenTrack{chosen_rows(view), is_ragged ? 0 : step,
                          is_ragged && view.tensor.shape[0] > 1 ? step : 0, has_lengths});
    if (&view != &leader && !is_like_model)
      check.operands.push_back({chosen_rows(view), view.label, view.choice, view.has_rows()});
  }
  return check;
}

}  // namespace serried::update
