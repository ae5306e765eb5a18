#include "ops/update/moves.h"

#include <bit>

#include "base/checks.h"
#include "rows/batch_table.h"

namespace serried::update {
namespace {

bool is_same_but_for_numbers(const Argument& a, const Argument& b) {
  using Numbers = std::vector<Scalar>;
  return &a == &b || (single<Scalar>(a) != nullptr && single<Scalar>(b) != nullptr) ||
         (std::holds_alternative<Numbers>(a) && std::holds_alternative<Numbers>(b)) || a == b;
}

bool has_moved_as_operand(const Argument& now, const Argument& before) {
  const auto* own = std::get_if<Batch>(&now);
  const auto* earlier = std::get_if<Batch>(&before);
  return own != nullptr && earlier != nullptr && own->table().has_same_layouts(earlier->table());
}

bool has_moved_as_param(const Argument& now, const Argument& before) {
  const auto* own = single<Tensor>(now);
  const auto* earlier = single<Tensor>(before);
  if (own == nullptr || earlier == nullptr || own->data == nullptr) return false;
  Tensor moved = *earlier;
  moved.data = own->data;
  return moved == *own && is_aligned(moved);
}

}  // namespace

std::optional<NameSet> moved_names(const BoundArguments& now, const BoundArguments& before) {
  if (now.members() != before.members()) return std::nullopt;
  const Definition& definition = now.definition();
  NameSet moved;
  for (int name = 0; name < std::ssize(definition.names); ++name) {
    if (is_same_but_for_numbers(now[name], before[name])) continue;
    moved[name] = definition.names[name].kind == Name::Kind::param
                      ? has_moved_as_param(now[name], before[name])
                      : name < definition.operands && has_moved_as_operand(now[name], before[name]);
    if (!moved[name]) return std::nullopt;
  }
  return moved;
}

Moves::Moves(const BoundArguments& planned, const NameSet& names)
    : planned_(planned), names_(names) {
  const Definition& definition = planned.definition();
  for (int name = 0; name < std::ssize(definition.names); ++name) {
    if (!names[name]) continue;
    if (name < definition.operands)
      operands_ |= uint64_t{1} << name;
    else
      params_.push_back(name);
  }
}

int64_t Moves::position(int64_t member) const {
  return std::ssize(planned_.numbers()) + std::ssize(params_) + member * std::popcount(operands_);
}

int32_t Moves::position_of_param(int name) const {
  if (!names_[name]) return -1;
  return static_cast<int32_t>(std::ssize(planned_.numbers()) +
                              (std::ranges::find(params_, name) - params_.begin()));
}

std::vector<int64_t> Moves::shifts_to(const BoundArguments& now) const {
  std::vector<int64_t> shifts(end() - planned_.numbers().size());
  std::size_t next = 0;
  for (const int name : params_) {
    shifts[next++] = address_of(single<Tensor>(now[name])->data) -
                     address_of(single<Tensor>(planned_[name])->data);
  }
  const int each = std::popcount(operands_);
  for (uint64_t left = operands_; left != 0; left &= left - 1, ++next) {
    const BatchTable& own = std::get<Batch>(now[std::countr_zero(left)]).table();
    const BatchTable& planned = std::get<Batch>(planned_[std::countr_zero(left)]).table();
    for (int64_t member = 0; member < own.size(); ++member)
      shifts[next + member * each] = own.range(member).begin - planned.range(member).begin;
  }
  return shifts;
}

}  // namespace serried::update
