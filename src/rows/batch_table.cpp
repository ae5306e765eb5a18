#include "rows/batch_table.h"

#include <atomic>

#include "base/carver.h"
#include "base/checks.h"
#include "base/dims.h"
#include "base/overlap_sweep.h"

namespace serried {

BatchTable::BatchTable(std::string_view name, std::size_t expected_size) : name_(name) {
  static std::atomic<int64_t> tables = 0;
  id_ = tables++;
  members_.reserve(expected_size);
  ranges_.reserve(expected_size);
  dims_.reserve(2 * expected_size);
}

void BatchTable::add(const Tensor& tensor, bool as_strided) {
  const Label label(name_, size());
  check_view(tensor, label);
  if (groups_.empty()) device_ = tensor.device;
  if (tensor.device != device_) {
    fail<ValueError>(label, " is on ", tensor.device, ", but ",
                     Label(name_, groups_[0].first_member), " is on ", device_);
  }

  const bool strided = as_strided || !tensor.is_contiguous();
  auto group = std::ranges::find_if(groups_, [&](const Group& candidate) {
    return candidate.dtype == tensor.dtype && candidate.strided == strided;
  });
  if (group == groups_.end()) group = groups_.insert(group, {tensor.dtype, strided, size()});
  const int64_t length = tensor.size();
  ++group->count;
  group->values += length;
  group->longest = std::max(group->longest, length);

  members_.push_back({tensor.data, length, dims_.size(), tensor.rank(),
                      static_cast<int>(group - groups_.begin())});
  ranges_.push_back(byte_range(tensor));
  for (const int64_t dim : tensor.shape) dims_.push_back(dim);
  for (const int64_t stride : tensor.strides) dims_.push_back(stride);
}

void BatchTable::skip() {
  members_.push_back({nullptr, 0, dims_.size(), 0, -1});
  ranges_.emplace_back();
}

void BatchTable::seal() {
  const auto carve = [&](std::byte* base) {
    Carver carver(base);
    for (Group& group : groups_) {
      group.offsets = carver.take<int64_t>(group.count + 1);
      group.row_data = carver.take<const void*>(group.count);
      if (group.strided) group.row_walks = carver.take<Walk>(group.count);
      if (groups_.size() > 1) group.result_rows = carver.take<int64_t>(group.count);
    }
    return carver.used();
  };
  table_.bytes.resize(carve(nullptr));
  carve(table_.bytes.data());

  std::vector<int64_t> filled(groups_.size());
  for (int64_t i = 0; i < size(); ++i) {
    if (is_skipped(i)) continue;
    bounds_ = bounds_.around(ranges_[i]);
    const Member& entry = members_[i];
    const Group& group = groups_[entry.group];
    const int64_t row = filled[entry.group]++;
    group.offsets[row + 1] = group.offsets[row] + entry.length;
    group.row_data[row] = entry.data;
    if (group.row_walks != nullptr)
      group.row_walks[row] = make_walk(member(i), axis_range(0, entry.rank));
    if (group.result_rows != nullptr) group.result_rows[row] = i;
  }
}

Tensor BatchTable::member(int64_t i) const {
  const Member& entry = members_.at(i);
  const std::span dims = std::span(dims_).subspan(entry.first_dim);
  return {entry.data, groups_[entry.group].dtype, device_, Dims(dims.first(entry.rank)),
          Dims(dims.subspan(entry.rank, entry.rank))};
}

bool BatchTable::has_same_members(const BatchTable& other) const {
  return std::ranges::equal(members_, other.members_, {}, &Member::data, &Member::data) &&
         has_same_layouts(other);
}

bool BatchTable::has_same_layouts(const BatchTable& other) const {
  const auto kind = [](const Member& member) { return std::pair(member.rank, member.group); };
  return device_ == other.device_ && std::ranges::equal(members_, other.members_, {}, kind, kind) &&
         dims_ == other.dims_ &&
         std::ranges::equal(groups_, other.groups_, {}, &Group::dtype, &Group::dtype);
}

bool BatchTable::has_member(int64_t i, const Tensor& tensor) const {
  const Member& entry = members_[i];
  if (entry.data != tensor.data || entry.rank != tensor.rank() || entry.group < 0) return false;
  const int64_t* dims = dims_.data() + entry.first_dim;
  for (int axis = 0; axis < entry.rank; ++axis) {
    if (dims[axis] != tensor.shape[axis] || dims[entry.rank + axis] != tensor.strides[axis])
      return false;
  }
  return groups_[entry.group].dtype == tensor.dtype && device_ == tensor.device;
}

int64_t BatchTable::find_overlap(const Tensor& tensor) const {
  const ByteRange range = byte_range(tensor);
  if (!bounds_.intersects(range)) return -1;
  for (int64_t i = 0; i < size(); ++i) {
    if (ranges_[i].intersects(range) && overlap(member(i), tensor)) return i;
  }
  return -1;
}

Batch::Batch(std::span<const Tensor> tensors)
    : table_(as_operator("Batch", [&] {
        auto table = std::make_shared<BatchTable>("tensors", tensors.size());
        for (const Tensor& tensor : tensors) table->add(tensor);
        table->seal();
        return table;
      })) {}

std::size_t Batch::size() const { return table_->size(); }

bool Batch::operator==(const Batch& other) const {
  return table_ == other.table_ || table_->has_same_members(*other.table_);
}

Tensor Batch::operator[](std::size_t i) const { return table_->member(static_cast<int64_t>(i)); }

void check_batch_outputs(const BatchTable& out, const BatchTable* x, const char* x_name,
                         bool in_place) {
  if (std::ranges::any_of(out.groups(), &BatchTable::Group::strided)) {
    for (int64_t i = 0; i < out.size(); ++i) {
      if (!out.is_skipped(i)) check_writable(out.member(i), {"out", i});
    }
  }
  std::vector<Claim> claims;
  for (const bool is_output : {true, false}) {
    const BatchTable* batch = is_output ? &out : x;
    for (int64_t i = 0; batch != nullptr && i < batch->size(); ++i)
      claims.push_back({batch->range(i), i, is_output});
  }
  const auto tensor_of = [&](const Claim& claim) {
    return (claim.is_output ? out : *x).member(claim.owner);
  };
  for_each_meeting(std::move(claims), tensor_of, [&](const Claim& output, const Claim& other) {
    const Tensor written = tensor_of(output);
    if (in_place && output.owner == other.owner && coincide(written, tensor_of(other))) return;
    check_disjoint(written, {"out", output.owner}, tensor_of(other),
                   {other.is_output ? "out" : x_name, other.owner});
  });
}

}  // namespace serried
