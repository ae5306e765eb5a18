// The memory that a job touches, and the checks that what it writes is its own.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/memo.h"
#include "base/overlap_sweep.h"
#include "ops/update/arguments.h"

namespace serried::update {

class Footprint {
 public:
  /// Offsets, lengths, a slot's index and an Only's rows are read, whatever their name is.
  enum class Part : unsigned char { elements, indices, choice };

  explicit Footprint(const BoundArguments& arguments);
  /// That of the same job, after some of its tensors have moved.
  Footprint(const Footprint& planned, const BoundArguments& now);

  /// `tensor` is that part of what `name` stands for in `member`. It must be on the job's device.
  void add(const Tensor& tensor, int name, int64_t member, Part part = Part::elements);

  /// Gives the device of the first tensor, if there is one.
  [[nodiscard]] std::optional<Device> device() const { return device_; }

  /// Checks that no output overlaps anything else. It may coincide with a read of its own member.
  void check_alone() const;

  /// True if check_alone() would plainly pass `now`, where only the tensors of the `moved` names
  /// lie elsewhere. It looks at no others again.
  [[nodiscard]] bool stays_apart(const BoundArguments& now, const NameSet& moved) const;

  /// Checks that no job writes what another reads or writes, and all are on one device.
  static void check_together(std::span<const Footprint* const> jobs);

 private:
  struct Use {
    int name;
    Part part;
    int64_t member;
  };

  [[nodiscard]] const Binding* binding_of(const Use& use) const;
  [[nodiscard]] Tensor tensor_of(const Use& use) const;
  [[nodiscard]] std::string label_of(const Use& use) const;
  [[nodiscard]] bool may_share(const Use& output, const Use& other) const;

  const BoundArguments& arguments_;
  std::vector<Use> uses_;
  std::vector<Claim> claims_;  ///< A claim's owner is its position in uses_.
  /// Whether each name and part has been added, so that what all members share is added once.
  std::vector<bool> noted_;
  std::optional<Device> device_;
  mutable Memo memo_;
};

}  // namespace serried::update
