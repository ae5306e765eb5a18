#include "ops/update/recorder.h"

#include "base/dims.h"

namespace serried::update {

void Recorder::record(const Member& member, const BodySource& body, Task& task) {
  task.member = member.number;
  task.moving = moves_.operands();
  task.first_shift = moves_.position(member.number);
  if (!std::ranges::equal(std::as_bytes(std::span(member.params)),
                          std::as_bytes(std::span(last_params_)))) {
    last_params_ = member.params;
    recorded_params_ = records_.append(member.params);
  }
  task.params = recorded_params_;
  task.arrays = records_.append(member.arrays);
  task.has_rings = std::ranges::any_of(member.rings, &Ring::index);
  if (task.has_rings) task.rings = records_.append(member.rings);
  if (!body.asks_position) return;
  const Dims& shape = member.seen_shape;
  std::vector<MemberAxis> axes(shape.size());
  int64_t within = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    axes[axis] = {make_divisor(shape[axis]), make_divisor(within)};
    if (axis > 0) within *= shape[axis];
  }
  task.member_axes = records_.append(axes);
  task.member_rank = shape.size();
}

TaskChoice Recorder::record_choice(const Member& member, const BodySource& body) {
  if (!member.choice) return {};
  const MemberChoice& chosen = *member.choice;
  TaskChoice choice{TaskChoice::Part::first_chunks, !member.targets.empty(), chosen.model};
  std::vector<ChosenTrack> tracks;
  for (const auto& [operand, track] : chosen.operands) {
    choice.shifted |= uint64_t{1} << operand;
    tracks.push_back(track);
  }
  // The index counts in the whole of what is chosen from.
  if (body.needs_index && chosen.model.rows.offsets.data == nullptr) {
    Dims row = member.shape;
    row[0] = 1;
    choice.shifted |= uint64_t{1} << (body.tracks.size() + kIndex);
    tracks.push_back({chosen.model, product(row), 0, false});
  }
  choice.tracks = records_.append(tracks);
  return choice;
}

}  // namespace serried::update
