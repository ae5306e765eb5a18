#include "ops/update/arguments.h"

#include "base/checks.h"
#include "rows/batch_table.h"

namespace serried::update {
namespace {

int64_t list_size(const Argument& list) {
  return std::visit(
      [](const auto& entries) -> int64_t {
        if constexpr (requires { entries.size(); }) return static_cast<int64_t>(entries.size());
        return 1;
      },
      list);
}

uint64_t number_bits(const Scalar& number, const ParamSpec& param, Label label) {
  if (!param.dtype || param.is_real()) return scalar_bits(number, DType::float64, label);
  if (param.keys_draws && std::holds_alternative<uint64_t>(number))
    return std::get<uint64_t>(number);
  return scalar_bits(number, *param.dtype, label);
}

std::string known_names(const Definition& definition) {
  std::string text;
  for (const Name& name : definition.names) text += message(text.empty() ? "" : ", ", name.text);
  return text;
}

}  // namespace

const Tensor* elements_in(const Binding& binding) {
  if (const auto* x = bound_as<Ragged>(&binding)) return &x->values;
  if (const auto* x = bound_as<Padded>(&binding)) return &x->data;
  if (const auto* x = bound_as<Slot>(&binding)) return &x->ring;
  if (const auto* x = bound_as<PerRow>(&binding)) return &x->values;
  return bound_as<Tensor>(&binding);
}

BoundArguments::BoundArguments(std::shared_ptr<const Definition> definition, const Arguments& given,
                               const BoundArguments* before)
    : definition_(std::move(definition)) {
  const std::vector<Name>& names = definition_->names;
  arguments_ = before != nullptr ? before->arguments_ : decltype(arguments_)(names.size());
  for (const auto& [name, argument] : given) {
    const int found = definition_->find(name);
    if (found < 0)
      fail<TypeError>("'", name, "' is unknown; the names are ", known_names(*definition_));
    if (!is_list(argument) && std::holds_alternative<std::monostate>(std::get<Binding>(argument)))
      fail<TypeError>(name, " is None, which only an entry of a list may be");
    arguments_[found] = std::make_shared<const Argument>(argument);
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    const bool for_draws =
        definition_->is_random() && (names[i].text == "seed" || names[i].text == "counter");
    if (arguments_[i] == nullptr) {
      fail<TypeError>(names[i].text, " is missing",
                      !for_draws ? ""
                      : definition_->draw_sites > 0
                          ? "; code that draws needs a seed and a counter"
                          : "; stochastic rounding needs a seed and a counter");
    }
  }
  count_members();
  collect_numbers();
}

void BoundArguments::count_members() {
  const std::vector<Name>& names = definition_->names;
  std::size_t first = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (!is_list(*arguments_[i])) continue;
    const int64_t size = list_size(*arguments_[i]);
    if (!listed_ && std::cmp_less(i, definition_->operands)) {
      listed_ = true;
      members_ = size;
      first = i;
    } else if (size != members_) {
      fail<ValueError>(names[i].text, " has ", size, size == 1 ? " entry" : " entries", ", but ",
                       names[first].text, listed_ ? " has " : " is no list, so there is ", members_,
                       listed_ ? "" : " member");
    }
  }
}

void BoundArguments::collect_numbers() {
  for (const ParamSpec& param : definition_->params) {
    const int64_t first = std::ssize(numbers_);
    first_numbers_.push_back(first);
    const auto add = [&](const Scalar* number) {
      const Label own = label(param.name, std::ssize(numbers_) - first);
      numbers_.push_back(number != nullptr ? number_bits(*number, param, own) : 0);
    };
    const Argument& argument = *arguments_[param.name];
    if (const auto* number = single<Scalar>(argument)) {
      add(number);
    } else if (const auto* numbers = std::get_if<std::vector<Scalar>>(&argument)) {
      for (const Scalar& each : *numbers) add(&each);
    } else if (const auto* mixed = std::get_if<std::vector<Binding>>(&argument)) {
      for (const Binding& each : *mixed) add(std::get_if<Scalar>(&each));
    }
  }
}

bool BoundArguments::is_skipped(int64_t member) const {
  return std::ranges::any_of(arguments_, [&](const auto& argument) {
    if (const auto* batch = std::get_if<Batch>(argument.get()))
      return batch->table().is_skipped(member);
    const auto* list = std::get_if<std::vector<Binding>>(argument.get());
    return list != nullptr && std::holds_alternative<std::monostate>((*list)[member]);
  });
}

std::vector<DType> BoundArguments::operand_dtypes() const {
  std::vector<DType> dtypes;
  const auto add = [&](const Binding& binding) {
    if (const Tensor* elements = elements_in(binding)) dtypes.push_back(elements->dtype);
  };
  for (const auto& argument : std::span(arguments_).first(definition_->operands)) {
    if (const auto* batch = std::get_if<Batch>(argument.get())) {
      for (const BatchTable::Group& group : batch->table().groups()) dtypes.push_back(group.dtype);
    } else if (const auto* list = std::get_if<std::vector<Binding>>(argument.get())) {
      std::ranges::for_each(*list, add);
    } else if (const auto* single = std::get_if<Binding>(argument.get())) {
      add(*single);
    }
  }
  return dtypes;
}

Label BoundArguments::label(int name, int64_t member) const {
  return {definition_->names[name].text, is_list(*arguments_[name]) ? member : -1};
}

}  // namespace serried::update
