#include "bindings/stand_in.h"

#include "base/checks.h"
#include "base/dims.h"
#include "base/overlap_sweep.h"
#include "bindings/allocation.h"
#include "bindings/array.h"
#include "ops/copy/cast.h"

namespace serried::python {
namespace {

/// Bytes, as not every library has every dtype.
std::pair<nb::object, Tensor> allocate(const Library& library, DType dtype, const Tensor& model) {
  nb::object memory =
      new_array(library, {DType::uint8, {model.size() * info(dtype).bytes}}, model.device);
  void* data = import_array(memory, "a copy").tensor.data;
  return {std::move(memory), Tensor::contiguous(data, dtype, model.shape, model.device)};
}

}  // namespace

std::shared_ptr<const StandIn> StandIn::aligned(const Tensor& array, Label label) {
  if (array.rank() == kMaxRank)
    fail<ValueError>(label, " is not aligned, and so may have only ", kMaxRank - 1, " axes");
  auto [memory, tensor] = allocate(numpy_library(), array.dtype, array);
  const Tensor bytes{array.data, DType::uint8, array.device,
                     followed_by(array.shape, {info(array.dtype).bytes}),
                     followed_by(array.strides, {1})};
  return std::make_shared<StandIn>(
      StandIn{tensor, bytes, Tensor::contiguous(tensor.data, DType::uint8, bytes.shape),
              std::move(memory)});
}

std::shared_ptr<const StandIn> StandIn::widened(const Tensor& indices, const Library& library,
                                                std::shared_ptr<const StandIn> earlier) {
  auto [memory, tensor] =
      allocate(indices.device.is_cuda() ? library : numpy_library(), DType::int64, indices);
  return std::make_shared<StandIn>(
      StandIn{tensor, indices, tensor, std::move(memory), std::move(earlier)});
}

void StandIn::read(const Context& context) const {
  if (earlier != nullptr) ops::cast(earlier->original, earlier->copy, {}, context);
  ops::cast(original, copy, {}, context);
}

void StandIns::add(std::shared_ptr<const StandIn> stand_in, Label label, bool written) {
  if (written) check_writable(stand_in->original, label);
  uses_.push_back({std::move(stand_in), label, written});
}

void StandIns::check_apart() const {
  if (uses_.size() < 2) return;
  std::vector<Claim> claims;
  claims.reserve(uses_.size());
  for (const Use& use : uses_)
    claims.push_back({byte_range(use.stand_in->original), std::ssize(claims), use.written});
  const auto original = [&](const Claim& claim) { return uses_[claim.owner].stand_in->original; };
  for_each_meeting(std::move(claims), original, [&](const Claim& output, const Claim& other) {
    const bool is_one_copy = uses_[output.owner].stand_in == uses_[other.owner].stand_in;
    const bool is_in_place = !other.is_output && coincide(original(output), original(other));
    if (is_one_copy || is_in_place) return;
    check_disjoint(original(output), uses_[output.owner].label, original(other),
                   uses_[other.owner].label);
  });
}

void StandIns::write_back() const {
  for (const Use& use : uses_) {
    if (use.written) ops::cast(use.stand_in->copy, use.stand_in->original, {}, {});
  }
}

}  // namespace serried::python
