#include "ops/update/member.h"

#include <array>
#include <ranges>

#include "base/checks.h"
#include "base/table.h"
#include "rows/layouts.h"

namespace serried::update {
namespace {

Tensor slice(const Tensor& tensor, int dropped, int64_t position) {
  Tensor part{nullptr, tensor.dtype, tensor.device, {}, {}};
  if (tensor.data != nullptr) {
    part.data = static_cast<char*>(tensor.data) +
                position * tensor.strides[dropped] * info(tensor.dtype).bytes;
  }
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (axis == dropped) continue;
    part.shape.push_back(tensor.shape[axis]);
    part.strides.push_back(tensor.strides[axis]);
  }
  return part;
}

void open_slot(const Slot& slot, View& view) {
  const Tensor& ring = slot.ring;
  const int axis = checked_axis(slot.axis, "the slot's axis", ring.rank(), view.label);
  if (ring.shape[axis] == 0)
    fail<ValueError>(view.label, " has shape ", ring.shape, ", and so no slots on axis ", axis);
  const DType dtype = slot.index.dtype;
  if (!is_integer(dtype))
    fail<TypeError>(view.label, ".index has dtype ", dtype, ", but must be an integer");
  if (slot.index.size() != 1)
    fail<ValueError>(view.label, ".index has shape ", slot.index.shape, ", but must be one number");
  view.tensor = slice(ring, axis, 0);
  view.ring = {address_of(slot.index.data), ring.shape[axis],
               ring.strides[axis] * info(ring.dtype).bytes, dtype};
}

Rows rows_of_view(const View& view) {
  return view.as<Ragged>() != nullptr ? rows_of(*view.as<Ragged>()) : rows_of(*view.as<Padded>());
}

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

const char* View::kind() const {
  constexpr std::array kKinds{"None",     "a number", "a tensor", "a Ragged",
                              "a Padded", "a slot",   "a per_row"};
  return binding != nullptr ? kKinds.at(binding->index()) : "a tensor";
}

void take_entry(View& view, int64_t member, int64_t members) {
  if (view.tensor.shape[0] != members) {
    fail<ValueError>(view.label, " has shape ", view.tensor.shape, ", but the job has ", members,
                     members == 1 ? " member" : " members");
  }
  view.tensor = slice(view.tensor, 0, member);
  view.binding = nullptr;
}

bool open_view(const BoundArguments& arguments, int name, int64_t member, Footprint& footprint,
               View& view) {
  using Part = Footprint::Part;
  const Argument& argument = arguments[name];
  const auto* list = std::get_if<std::vector<Binding>>(&argument);
  view.binding = list != nullptr ? &(*list)[member] : std::get_if<Binding>(&argument);
  view.label = arguments.label(name, member);
  view.ring = {};
  const auto note = [&](const Tensor& tensor, Part part = Part::elements) {
    footprint.add(tensor, name, member, part);
  };

  if (const auto* batch = std::get_if<Batch>(&argument)) {
    note(view.tensor = (*batch)[member]);
  } else if (const auto* tensor = view.as<Tensor>()) {
    note(view.tensor = *tensor);
    view.binding = nullptr;
  } else if (const auto* ragged = view.as<Ragged>()) {
    check_structure(*ragged);
    note(view.tensor = ragged->values);
    note(ragged->offsets, Part::indices);
  } else if (const auto* padded = view.as<Padded>()) {
    check_structure(*padded);
    note(view.tensor = padded->data);
    note(padded->lengths, Part::indices);
  } else if (const auto* slot = view.as<Slot>()) {
    note(slot->ring);
    note(slot->index, Part::indices);
    open_slot(*slot, view);
  } else if (const auto* per_row = view.as<PerRow>()) {
    note(view.tensor = per_row->values);
    if (view.tensor.rank() == 0)
      fail<ValueError>(view.label, " has shape (), but a per_row needs an axis for the rows");
    if (arguments.is_listed() && !is_list(argument)) take_entry(view, member, arguments.members());
  } else {
    return false;
  }
  if (!is_arithmetic(view.tensor.dtype)) {
    fail<TypeError>(view.label, " has dtype ", view.tensor.dtype,
                    ", which an update cannot compute with");
  }
  return true;
}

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

MemberReader::MemberReader(const BoundArguments& arguments, Footprint& footprint,
                           std::vector<RowPair>& pairs)
    : arguments_(arguments),
      definition_(arguments.definition()),
      footprint_(footprint),
      pairs_(pairs),
      operands_(definition_.operands) {}

Member& MemberReader::read(int64_t number) {
  member_.number = number;
  member_.signature.dtypes.clear();
  member_.signature.per_row = member_.signature.own_rows = 0;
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
  if (model_ != nullptr) pair_rows();

  for (int i = 0; i < definition_.reduces; ++i) add_target(name++);
  for (int i = 0; i < definition_.arrays; ++i) add_array(name++);
  for (int i = 0; i < std::ssize(definition_.params); ++i) add_param(i);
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
  const auto first = std::ranges::find_if(operands_, &View::has_rows);
  model_ = first != operands_.end() ? &*first : nullptr;
  member_.rows = model_ != nullptr ? std::optional(rows_of_view(*model_)) : std::nullopt;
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
}

Dims MemberReader::align(const View& view, Track& track) const {
  const Tensor& tensor = view.tensor;
  const bool per_row = view.as<PerRow>() != nullptr;
  if (view.has_rows()) {
    if (model_ == nullptr || view.binding->index() != model_->binding->index()) {
      fail<TypeError>(view.label, " is ", view.kind(), ", but ",
                      (model_ != nullptr ? *model_ : operands_[0]).label, " is ",
                      (model_ != nullptr ? *model_ : operands_[0]).kind());
    }
    if (rows_of_view(view).count != rows_of_view(*model_).count) {
      fail<ValueError>(view.label, " has ", rows_of_view(view).count, " rows, but ", model_->label,
                       " has ", rows_of_view(*model_).count);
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
      const int64_t rows = model_ != nullptr ? rows_of_view(*model_).count : frame_[0];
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
  const Rows model = rows_of_view(*model_);
  const auto rows_for = [&](const View& view) {
    return view.has_rows() ? rows_of_view(view) : model;
  };
  for (int name = 0; const View& view : operands_) {
    if (const Rows rows = rows_for(view); !are_same_rows(rows, model)) {
      const Tensor& tensor = view.tensor;
      const bool packed = view.as<Ragged>() != nullptr && tensor.shape[0] > 1;
      member_.signature.own_rows |= uint64_t{1} << name;
      member_.own_rows.resize(operands_.size());
      member_.own_rows[name] = {rows, packed ? tensor.strides[0] * info(tensor.dtype).bytes : 0};
      pairs_.push_back({rows, view.label, model, model_->label, false});
    }
    ++name;
  }
  if (member_.own_rows.empty()) return;
  // The footprint lets a read be the same view as a write, and knows nothing of their rows.
  for (int name = 0; const View& written : operands_) {
    if (!definition_.names[name++].is_output()) continue;
    for (const View& read : operands_) {
      if (&read != &written && coincide(read.tensor, written.tensor))
        pairs_.push_back({rows_for(written), written.label, rows_for(read), read.label, true});
    }
  }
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
    member_.params.push_back({at, {}, false, param.is_real(), {}});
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
  member_.params.push_back(
      {address_of(view.tensor.data), view.tensor.dtype, true, param.is_real(), {}});
}

}  // namespace serried::update
