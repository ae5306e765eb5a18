#include "ops/update/view.h"

#include <array>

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

}  // namespace serried::update
