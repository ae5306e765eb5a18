#include "ops/update/footprint.h"

#include <array>

#include "base/checks.h"
#include "rows/batch_table.h"

namespace serried::update {

namespace {

constexpr int kParts = 3;

/// The bytes that some ranges cover.
class Coverage {
 public:
  explicit Coverage(std::vector<ByteRange> ranges) {
    std::erase_if(ranges, [](ByteRange range) { return range.empty(); });
    std::ranges::sort(ranges, {}, &ByteRange::begin);
    for (const ByteRange range : ranges) {
      if (apart_.empty() || apart_.back().end <= range.begin) {
        apart_.push_back(range);
      } else {
        apart_.back() = apart_.back().around(range);
        has_overlaps_ = true;
      }
    }
  }

  [[nodiscard]] bool has_overlaps() const { return has_overlaps_; }

  [[nodiscard]] bool meets_any(std::span<const ByteRange> ranges) const {
    return std::ranges::any_of(ranges, [&](ByteRange range) {
      const auto next = std::ranges::upper_bound(apart_, range.begin, {}, &ByteRange::end);
      return next != apart_.end() && next->intersects(range);
    });
  }

 private:
  std::vector<ByteRange> apart_;
  bool has_overlaps_ = false;
};

/// Null unless the binding is an Only with indices. A mask leaves each row in its place.
const Tensor* indices_in(const Binding* binding) {
  const auto* only = std::get_if<Only>(binding);
  return only != nullptr && only->rows.dtype != DType::boolean ? &only->rows : nullptr;
}

}  // namespace

Footprint::Footprint(const BoundArguments& arguments)
    : arguments_(arguments), noted_(kParts * arguments.definition().names.size()) {}

Footprint::Footprint(const Footprint& planned, const BoundArguments& now)
    : arguments_(now), uses_(planned.uses_), claims_(planned.claims_), device_(planned.device_) {
  for (Claim& claim : claims_) claim.range = byte_range(tensor_of(uses_[claim.owner]));
}

void Footprint::add(const Tensor& tensor, int name, int64_t member, Part part) {
  const Argument& argument = arguments_[name];
  auto noted = noted_[kParts * name + static_cast<int>(part)];
  if (noted && !is_list(argument)) return;
  noted = true;

  const Use use{name, part, member};
  const Label label = arguments_.label(name, member);
  const bool is_output = part == Part::elements && arguments_.definition().names[name].is_output();
  const auto* batch = std::get_if<Batch>(&argument);  // its members were checked when it was built
  if (batch == nullptr) check_view(tensor, label);
  if (is_output) check_writable(tensor, label);
  if (!device_) device_ = tensor.device;
  if (tensor.device != device_) {
    fail<ValueError>(label_of(use), " is on ", tensor.device, ", but ", label_of(uses_[0]),
                     " is on ", *device_);
  }
  claims_.push_back({batch != nullptr ? batch->table().range(member) : byte_range(tensor),
                     std::ssize(uses_), is_output});
  uses_.push_back(use);
}

const Binding* Footprint::binding_of(const Use& use) const {
  const Argument& argument = arguments_[use.name];
  const auto* list = std::get_if<std::vector<Binding>>(&argument);
  return list != nullptr ? &(*list)[use.member] : std::get_if<Binding>(&argument);
}

Tensor Footprint::tensor_of(const Use& use) const {
  const Binding* binding = binding_of(use);
  if (binding == nullptr) return std::get<Batch>(arguments_[use.name])[use.member];
  if (use.part == Part::elements) return *elements_in(*binding);
  if (use.part == Part::choice) return std::get<Only>(*binding).rows;
  if (const auto* x = bound_as<Ragged>(binding)) return x->offsets;
  if (const auto* x = bound_as<Padded>(binding)) return x->lengths;
  return std::get<Slot>(*binding).index;
}

std::string Footprint::label_of(const Use& use) const {
  const Label label = arguments_.label(use.name, use.member);
  if (use.part == Part::elements) return message(label);
  const Binding* binding = binding_of(use);
  return message(label, use.part == Part::choice               ? ".rows"
                        : bound_as<Ragged>(binding) != nullptr ? ".offsets"
                        : bound_as<Padded>(binding) != nullptr ? ".lengths"
                                                               : ".index");
}

bool Footprint::may_share(const Use& output, const Use& other) const {
  const std::vector<Name>& names = arguments_.definition().names;
  if (other.part != Part::elements) return false;
  if (names[output.name].kind == Name::Kind::mutable_array) return output.name == other.name;
  if (names[output.name].kind != Name::Kind::write || names[other.name].kind != Name::Kind::read)
    return false;
  if (output.member != other.member ||
      (arguments_.members() > 1 && !is_list(arguments_[other.name])))
    return false;
  const Tensor* indices = indices_in(binding_of(output));
  const Tensor* others = indices_in(binding_of(other));
  if (indices == nullptr || others == nullptr ? indices != others : *indices != *others)
    return false;
  // Two slots of one ring either coincide or lie apart.
  const auto slot_axis = [&](const Use& use) -> int64_t {
    const Binding* binding = binding_of(use);
    if (bound_as<PerRow>(binding) != nullptr) return -2;
    const auto* slot = std::get_if<Slot>(binding);
    return slot != nullptr ? (slot->axis + slot->ring.rank()) % slot->ring.rank() : -1;
  };
  return slot_axis(output) == slot_axis(other) && coincide(tensor_of(output), tensor_of(other));
}

void Footprint::check_alone() const {
  const auto claimed = [&](const Claim& claim) { return tensor_of(uses_[claim.owner]); };
  for_each_meeting(claims_, claimed, [&](const Claim& output, const Claim& other) {
    const Use& written = uses_[output.owner];
    const Use& met = uses_[other.owner];
    if (!may_share(written, met) && overlap(claimed(output), claimed(other)))
      fail<ValueError>(label_of(written), " overlaps ", label_of(met));
  });
}

bool Footprint::stays_apart(const BoundArguments& now, const NameSet& moved) const {
  std::array<std::vector<ByteRange>, 2> ranges;  // the moved inputs, and the outputs
  Memo::Key names;
  for (int name = 0; const Name& described : now.definition().names) {
    if (moved[name]) {
      names.push_back(name);
      std::vector<ByteRange>& own = ranges.at(described.is_output() ? 1 : 0);
      if (const auto* tensor = single<Tensor>(now[name])) own.push_back(byte_range(*tensor));
      if (const auto* batch = std::get_if<Batch>(&now[name])) {
        for (int64_t i = 0; i < now.members(); ++i) own.push_back(batch->table().range(i));
      }
    }
    ++name;
  }
  using Unmoved = std::pair<Coverage, Coverage>;
  const auto unmoved = memo_.get<Unmoved>(Memo::Topic::unmoved, std::move(names), [&] {
    std::array<std::vector<ByteRange>, 2> kept;
    for (const Claim& claim : claims_) {
      if (!moved[uses_[claim.owner].name]) kept.at(claim.is_output ? 1 : 0).push_back(claim.range);
    }
    return std::make_shared<Unmoved>(Coverage(std::move(kept[0])), Coverage(std::move(kept[1])));
  });
  const auto& [inputs, outputs] = ranges;
  const Coverage written(outputs);
  return !written.has_overlaps() && !written.meets_any(inputs) &&
         !unmoved->second.meets_any(inputs) && !unmoved->second.meets_any(outputs) &&
         !unmoved->first.meets_any(outputs);
}

void Footprint::check_together(std::span<const Footprint* const> jobs) {
  std::vector<Claim> claims;
  std::vector<std::pair<int64_t, const Use*>> owners;
  for (int64_t job = 0, first = -1; job < std::ssize(jobs); ++job) {
    const std::optional<Device> device = jobs[job]->device_;
    if (!device) continue;
    if (first < 0) first = job;
    if (device != jobs[first]->device_) {
      fail<ValueError>(Label("jobs", job), " is on ", *device, ", but ", Label("jobs", first),
                       " is on ", jobs[first]->device_.value_or(Device{}));
    }
    for (const Claim& claim : jobs[job]->claims_) {
      claims.push_back({claim.range, std::ssize(owners), claim.is_output});
      owners.emplace_back(job, &jobs[job]->uses_[claim.owner]);
    }
  }
  const auto claimed = [&](const Claim& claim) {
    return jobs[owners[claim.owner].first]->tensor_of(*owners[claim.owner].second);
  };
  for_each_meeting(std::move(claims), claimed, [&](const Claim& output, const Claim& other) {
    const auto [writer, written] = owners[output.owner];
    const auto [job, met] = owners[other.owner];
    if (writer == job || !overlap(claimed(output), claimed(other))) return;
    fail<ValueError>(Label("jobs", writer), " writes ", jobs[writer]->label_of(*written),
                     ", which overlaps ", jobs[job]->label_of(*met), " that ", Label("jobs", job),
                     other.is_output ? " writes" : " reads");
  });
}

}  // namespace serried::update
