#include "ops/update/view.h"

#include "base/checks.h"
#include "base/table.h"
#include "ops/update/only.h"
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

void open_choice(const Only& only, View& view) {
  if (view.tensor.rank() == 0)
    fail<ValueError>(view.label, " has shape (), and so no rows to choose from");
  view.all_rows = view.tensor.shape[0];
  check_choice(only.rows, view.rows().count, view.label);
  view.choice = &only.rows;
  if (view.as<Ragged>() == nullptr) view.tensor.shape[0] = only.rows.shape[0];
}

}  // namespace

Rows View::rows() const {
  if (as<Ragged>() != nullptr) return rows_of(*as<Ragged>());
  return as<Padded>() != nullptr ? rows_of(*as<Padded>()) : Rows{all_rows, 0, {}, {}, 0};
}

const char* View::kind() const {
  if (has_rows()) return as<Ragged>() != nullptr ? "a Ragged" : "a Padded";
  return as<Slot>() != nullptr ? "a slot" : as<PerRow>() != nullptr ? "a per_row" : "a tensor";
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
  view.choice = nullptr;
  const auto* only = std::get_if<Only>(view.binding);
  if (only != nullptr && name >= arguments.definition().operands)
    fail<TypeError>(view.label, " comes from only(), which is for reads and writes");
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
  if (only != nullptr) {
    note(only->rows, Part::choice);
    open_choice(*only, view);
  }
  // A cast that rounds at random is a built-in body, and takes float8 too.
  const Definition& definition = arguments.definition();
  const bool converts =
      definition.built_in >= 0 && definition.rounds_at_random && name < definition.operands;
  if (converts ? is_complex(view.tensor.dtype) : !is_arithmetic(view.tensor.dtype)) {
    fail<TypeError>(view.label, " has dtype ", view.tensor.dtype,
                    ", which an update cannot compute with");
  }
  return true;
}

}  // namespace serried::update
