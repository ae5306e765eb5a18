// What a job's names stand for, and the questions that span all of its members.
#pragma once

#include <memory>
#include <vector>

#include "base/message.h"
#include "ops/update/definition.h"

namespace serried::update {

class BoundArguments {
 public:
  /// Names that `given` leaves out keep what they had `before`, which may be null.
  BoundArguments(std::shared_ptr<const Definition> definition, const Arguments& given,
                 const BoundArguments* before);

  [[nodiscard]] const Definition& definition() const { return *definition_; }
  [[nodiscard]] const Argument& operator[](int name) const { return *arguments_[name]; }

  /// Whether an operand is a list. If none is, there is one member.
  [[nodiscard]] bool is_listed() const { return listed_; }
  [[nodiscard]] int64_t members() const { return members_; }
  [[nodiscard]] bool is_skipped(int64_t member) const;

  /// Gives the dtypes of all members' operands together.
  [[nodiscard]] std::vector<DType> operand_dtypes() const;

  /// `name`, or `name[member]` if that is bound to a list.
  [[nodiscard]] Label label(int name, int64_t member) const;

  /// The numbers that params are bound to, as ParamSource describes them. They travel with each
  /// run.
  [[nodiscard]] const std::vector<uint64_t>& numbers() const { return numbers_; }
  /// Gives the position of a param's first number in numbers().
  [[nodiscard]] int64_t first_number(int param) const { return first_numbers_[param]; }

 private:
  void count_members();
  void collect_numbers();

  std::shared_ptr<const Definition> definition_;
  std::vector<std::shared_ptr<const Argument>> arguments_;
  bool listed_ = false;
  int64_t members_ = 1;
  std::vector<uint64_t> numbers_;
  std::vector<int64_t> first_numbers_;
};

/// Null unless the binding is of this kind, or is an Only of it.
template <class Kind>
const Kind* bound_as(const Binding* binding) {
  if constexpr (std::is_convertible_v<Kind, decltype(Only::x)>) {
    if (const auto* only = std::get_if<Only>(binding)) return std::get_if<Kind>(&only->x);
  }
  return std::get_if<Kind>(binding);
}

/// Null unless all members share one binding, of just this kind.
template <class Kind>
const Kind* single(const Argument& argument) {
  return std::get_if<Kind>(std::get_if<Binding>(&argument));
}

/// The tensor that the elements lie in, or null for a number or None.
const Tensor* elements_in(const Binding& binding);

inline bool is_list(const Argument& argument) { return !std::holds_alternative<Binding>(argument); }

}  // namespace serried::update
