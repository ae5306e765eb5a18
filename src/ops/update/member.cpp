#include "ops/update/member.h"

#include <array>
#include <ranges>

#include "base/checks.h"
#include "base/table.h"
#include "rows/layouts.h"

namespace serried::update {
namespace {

/// How many of a view's axes run over rows and places, and so are matched from the front. The
/// others are matched from the end, as in NumPy.
int front_axes(const View& view) {
  if (view.as<Padded>() != nullptr) return 2;
  return view.as<Ragged>() != nullptr || view.as<PerRow>() != nullptr ? 1 : 0;
}

int axis_in_frame(const View& view, int axis, int rank) {
  return axis < front_axes(view) ? axis : axis + rank - view.tensor.rank();
}

Dims ones(int rank) {
  Dims dims;
  for (int axis = 0; axis < rank; ++axis) dims.push_back(1);
  return dims;
}

[[noreturn]] void refuse_pair(const View& view, const char* relation, const View& other) {
  const auto part = [](const View& each) { return each.as<Ragged>() != nullptr ? ".buffer" : ""; };
  fail<ValueError>(view.label, part(view), " has shape ", view.tensor.shape, relation, other.label,
                   part(other), ", of shape ", other.tensor.shape);
}

}  // namespace

DType working_type(DType target, std::span<const DType> operands) {
  const auto has = [&](DType dtype) { return std::ranges::count(operands, dtype) > 0; };
  const bool has_floats = std::ranges::any_of(operands, is_floating);
  if (is_floating(target))
    return target != DType::float64 ? precision_of(operands) : DType::float64;
  // float64 counts exactly, unless both ends have 64-bit integers.
  if (has_floats && (info(target).bytes < 8 || !(has(DType::int64) || has(DType::uint64))))
    return DType::float64;
  return has(DType::uint64) && !is_signed_integer(target) ? DType::uint64 : DType::int64;
}

void RowPair::check() const {
  check_equal_lengths(rows, label, other, other_label);
  const int64_t distance = std::abs(places_behind(rows, other));
  if (shares_buffer && distance != 0 && distance < rows.start(rows.count) - rows.start(0))
    fail<ValueError>("the rows of ", label, " overlap other rows of ", other_label);
}

MemberReader::MemberReader(const BoundArguments& arguments, const Moves& moves,
                           Footprint& footprint, RunChecks& checks)
    : arguments_(arguments),
      definition_(arguments.definition()),
      moves_(moves),
      footprint_(footprint),
      checks_(checks),
      operands_(definition_.operands) {}

Member& MemberReader::read(int64_t number) {
  member_.number = number;
  member_.signature.dtypes.clear();
  member_.signature.per_row = member_.signature.own_rows = 0;
  member_.signature.chooses = member_.signature.is_dense = false;
  member_.choice.reset();
  member_.own_rows.clear();
  member_.operands.resize(definition_.operands);
  member_.rings.clear();
  member_.targets.clear();
  member_.arrays.clear();
  member_.params.clear();

  for (int name = 0; name < definition_.operands; ++name) open_operand(name);
  find_rows();
  find_shape();
  int name = 0;
  while (name < definition_.operands) add_operand(name++);
  const bool chooses = std::ranges::any_of(operands_, &View::choice);
  if (model_ != nullptr && !chooses) pair_rows();

  for (int i = 0; i < definition_.reduces; ++i) add_target(name++);
  for (int i = 0; i < definition_.arrays; ++i) add_array(name++);
  for (int i = 0; i < std::ssize(definition_.params); ++i) add_param(i);
  if (chooses) choose_rows();
  return member_;
}

void MemberReader::open_tensor(int name, View& view, const char* expected) {
  if (!open_view(arguments_, name, member_.number, footprint_, view))
    fail<TypeError>(view.label, " is a number, but must be ", expected);
}

void MemberReader::open_operand(int name) {
  View& view = operands_[name];
  open_tensor(name, view, "a tensor; a number can be one of the params");
  if (definition_.names[name].kind != Name::Kind::write) return;
  if (view.as<PerRow>() != nullptr)
    fail<ValueError>(view.label, " is a per_row, which the elements share; make it a reduce");
  const auto* single = std::get_if<Binding>(&arguments_[name]);
  if (single != nullptr && arguments_.members() > 1 && !std::holds_alternative<PerRow>(*single)) {
    fail<ValueError>(view.label, " is written, so each of the ", arguments_.members(),
                     " members needs its own");
  }
}

void MemberReader::find_rows() {
  auto first = std::ranges::find_if(
      operands_, [](const View& view) { return view.has_rows() && view.choice != nullptr; });
  if (first == operands_.end()) first = std::ranges::find_if(operands_, &View::has_rows);
  model_ = first != operands_.end() ? &*first : nullptr;
  member_.rows = model_ != nullptr ? std::optional(model_->rows()) : std::nullopt;
  member_.signature.has_rows = model_ != nullptr;
}

void MemberReader::find_shape() {
  int rank = 0;
  for (const View& view : operands_) {
    if (model_ != nullptr ? view.has_rows() : view.as<PerRow>() == nullptr)
      rank = std::max(rank, view.tensor.rank());
  }
  frame_ = ones(rank);
  // The writes go first, so that a read is blamed if it does not fit them.
  std::array<const View*, kMaxRank> set_by{};
  for (const View& view : operands_ | std::views::reverse) {
    if (view.as<PerRow>() != nullptr) continue;
    if (view.tensor.rank() > rank) refuse_pair(view, ", with more axes than ", *model_);
    // Only the first operand with rows says how many places there are.
    for (int own = &view == model_ ? 0 : front_axes(view); own < view.tensor.rank(); ++own) {
      const int axis = axis_in_frame(view, own, rank);
      const int64_t size = view.tensor.shape[own];
      if (size == 1 && own >= front_axes(view)) continue;
      if (set_by[axis] != nullptr && size != frame_[axis])
        refuse_pair(view, ", which does not broadcast against ", *set_by[axis]);
      frame_[axis] = size;
      set_by[axis] = &view;
    }
  }

  member_.shape = {};
  if (model_ != nullptr && model_->as<Ragged>() != nullptr) member_.shape.push_back(1);
  for (const int64_t size : frame_) member_.shape.push_back(size);
  member_.seen_shape = member_.shape;
  if (model_ != nullptr) member_.seen_shape[0] = model_->rows().count;
}

Dims MemberReader::align(const View& view, Track& track) const {
  const Tensor& tensor = view.tensor;
  const bool per_row = view.as<PerRow>() != nullptr;
  if (view.has_rows()) {
    if (model_ == nullptr || front_axes(view) != front_axes(*model_)) {
      fail<TypeError>(view.label, " is ", view.kind(), ", but ",
                      (model_ != nullptr ? *model_ : operands_[0]).label, " is ",
                      (model_ != nullptr ? *model_ : operands_[0]).kind());
    }
    if (view.entries() != model_->entries()) {
      fail<ValueError>(view.label, " has ", view.entries(), " rows, but ", model_->label, " has ",
                       model_->entries());
    }
  }
  const bool has_places = per_row && model_ != nullptr && model_->as<Padded>() != nullptr;
  const auto refuse = [&] {
    fail<ValueError>(view.label, " has shape ", tensor.shape, ", which does not fit ",
                     per_row ? "the rows and features of " : "", "the operands' shape ", frame_);
  };
  if (tensor.rank() > frame_.size() - (has_places ? 1 : 0)) refuse();

  const int hidden = member_.shape.size() - frame_.size();  // the row of a Ragged
  Dims shape = ones(frame_.size());
  track = still_track(member_.shape);
  track.origin = address_of(tensor.data);
  for (int own = 0; own < tensor.rank(); ++own) {
    const int axis = axis_in_frame(view, own, frame_.size());
    const int64_t size = tensor.shape[own];
    const int64_t stride = size == 1 ? 0 : tensor.strides[own] * info(tensor.dtype).bytes;
    if (per_row && own == 0) {
      const int64_t rows = model_ != nullptr ? model_->entries() : frame_[0];
      if (size != rows)
        fail<ValueError>(view.label, " has shape ", tensor.shape, ", but there are ", rows,
                         " rows");
      track.strides[0] = stride;
      if (hidden == 0) shape[0] = size;
      continue;
    }
    if (size != frame_[axis] && size != 1 && own >= front_axes(view)) refuse();
    shape[axis] = own < front_axes(view) ? frame_[axis] : size;
    track.strides[hidden + axis] = stride;
  }
  return shape;
}

void MemberReader::add_operand(int name) {
  const View& view = operands_[name];
  const Dims shape = align(view, member_.operands[name]);
  if (definition_.names[name].is_output() &&
      (shape != frame_ || view.tensor.rank() != frame_.size())) {
    fail<ValueError>(view.label, " has shape ", view.tensor.shape,
                     ", but the operands broadcast to ", frame_,
                     ", and a written one must have that shape");
  }
  member_.rings.push_back(view.ring);
  member_.signature.dtypes.push_back(view.tensor.dtype);
  if (model_ != nullptr && view.as<PerRow>() != nullptr)
    member_.signature.per_row |= uint64_t{1} << name;
}

void MemberReader::pair_rows() {
  const Rows model = model_->rows();
  const auto rows_for = [&](const View& view) { return view.has_rows() ? view.rows() : model; };
  for (int name = 0; const View& view : operands_) {
    if (const Rows rows = rows_for(view); !are_same_rows(rows, model)) {
      const Tensor& tensor = view.tensor;
      const bool packed = view.as<Ragged>() != nullptr && tensor.shape[0] > 1;
      member_.signature.own_rows |= uint64_t{1} << name;
      member_.own_rows.resize(operands_.size());
      member_.own_rows[name] = {rows, packed ? tensor.strides[0] * info(tensor.dtype).bytes : 0};
      checks_.pairs.push_back({rows, view.label, model, model_->label, false});
    }
    ++name;
  }
  if (member_.own_rows.empty()) return;
  // The footprint lets a read be the same view as a write, and knows nothing of their rows.
  for (int name = 0; const View& written : operands_) {
    if (!definition_.names[name++].is_output()) continue;
    for (const View& read : operands_) {
      if (&read != &written && coincide(read.tensor, written.tensor))
        checks_.pairs.push_back(
            {rows_for(written), written.label, rows_for(read), read.label, true});
    }
  }
}

void MemberReader::choose_rows() {
  for (int name = 0; const View& written : operands_) {
    if (!definition_.names[name++].is_output() || written.as<Ragged>() == nullptr) continue;
    for (const View& read : operands_) {
      if (!read.has_rows() || read.tensor.size() == 0 || !coincide(read.tensor, written.tensor) ||
          are_same_rows(read.rows(), written.rows()))
        continue;
      if (read.rows().count != written.rows().count)
        fail<ValueError>(written.label, " overlaps ", read.label, ", which has other rows");
      checks_.pairs.push_back({written.rows(), written.label, read.rows(), read.label, true});
    }
  }
  for (int name = definition_.operands; const ReduceTrack& target : member_.targets) {
    const Label label = arguments_.label(name++, member_.number);
    if (model_ != nullptr && target.track.strides[1] != 0)
      fail<ValueError>(label, " has an axis of places, which beside only() must be reduced");
  }
  checks_.choices.push_back(apply_choice(operands_, model_, member_));
}

void MemberReader::add_target(int name) {
  View& view = other_;
  open_tensor(name, view, "a tensor");
  if (view.binding != nullptr && view.as<PerRow>() == nullptr)
    fail<TypeError>(view.label, " is ", view.kind(),
                    ", but a reduce must be a tensor or a per_row");
  member_.rings.emplace_back();
  ReduceTrack& target = member_.targets.emplace_back();
  const Dims shape = align(view, target.track);
  target.dtype = view.tensor.dtype;
  const int hidden = member_.shape.size() - frame_.size();
  for (int axis = 0; axis < frame_.size(); ++axis) {
    if (shape[axis] != frame_[axis]) target.reduced |= 1U << (hidden + axis);
  }
  if (model_ != nullptr) {
    const bool keeps_padded_rows = hidden == 0 && view.tensor.rank() == frame_.size() &&
                                   shape[0] == frame_[0] && shape[1] == 1;
    target.per_row = view.as<PerRow>() != nullptr || keeps_padded_rows;
  }
  member_.signature.dtypes.push_back(
      working_type(target.dtype, std::span(member_.signature.dtypes).first(definition_.operands)));
}

std::optional<ReduceTrack> MemberReader::target_over_members(int reduce) {
  const int name = definition_.operands + reduce;
  const auto* single = std::get_if<Binding>(&arguments_[name]);
  if (!arguments_.is_listed() || single == nullptr || std::holds_alternative<PerRow>(*single))
    return std::nullopt;
  View& view = other_;
  open_tensor(name, view, "a tensor");
  if (view.binding != nullptr || view.tensor.rank() != 0) {
    fail<ValueError>(view.label, " is ", view.kind(), " of shape ", view.tensor.shape,
                     ", but beside lists a reduce is a list, a per_row, or 0-d for all members");
  }
  return ReduceTrack{{address_of(view.tensor.data), {0}}, view.tensor.dtype, 1};
}

void MemberReader::add_array(int name) {
  View& view = other_;
  open_tensor(name, view, "a 1-D tensor");
  if (view.binding != nullptr)
    fail<TypeError>(view.label, " is ", view.kind(), ", but must be a 1-D tensor");
  const Tensor& tensor = view.tensor;
  if (tensor.rank() != 1)
    fail<ValueError>(view.label, " has shape ", tensor.shape, ", but an array must have one axis");
  member_.arrays.push_back(
      {address_of(tensor.data), tensor.shape[0], tensor.strides[0] * info(tensor.dtype).bytes});
  member_.signature.dtypes.push_back(tensor.dtype);
}

void MemberReader::add_param(int number) {
  const ParamSpec& param = definition_.params[number];
  const bool listed = is_list(arguments_[param.name]);
  View& view = other_;
  if (!open_view(arguments_, param.name, member_.number, footprint_, view)) {
    const int64_t at = arguments_.first_number(number) + (listed ? member_.number : 0);
    member_.params.push_back({at, -1, {}, false, param.is_real(), 0});
    return;
  }
  if (view.binding != nullptr)
    fail<TypeError>(view.label, " is ", view.kind(), ", but must be a number or a 0-d tensor");
  if (view.tensor.shape == Dims{1}) take_entry(view, 0, 1);
  if (!listed && view.tensor.rank() == 1) take_entry(view, member_.number, arguments_.members());
  if (view.tensor.rank() != 0)
    fail<ValueError>(view.label, " has shape ", view.tensor.shape, ", but a param must be 0-d");
  if (!param.is_real() && is_floating(view.tensor.dtype))
    fail<TypeError>(view.label, " has dtype ", view.tensor.dtype, ", but must be an integer");
  member_.params.push_back({address_of(view.tensor.data), moves_.position_of_param(param.name),
                            view.tensor.dtype, true, param.is_real(), 0});
}

}  // namespace serried::update
