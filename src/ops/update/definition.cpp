#include "ops/update/definition.h"

#include <iterator>

#include "base/message.h"
#include "ops/update/built_in.h"

namespace serried::update {
namespace {

void check_count(std::size_t count, const char* what) {
  if (count > kMostNames)
    fail<ValueError>("there are ", count, ' ', what, ", but the limit is ", kMostNames);
}

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream words(text);
  return {std::istream_iterator<std::string>(words), {}};
}

template <class Body>
std::shared_ptr<const Definition> define_built_in(int number, Rounding rounding) {
  constexpr BuiltInNames kNames = Body::kNames;
  const bool adds = std::string_view(kNames.results) == "sum";
  UpdateNames names{words_of(kNames.reads),
                    words_of(message(kNames.changes, ' ', adds ? "" : kNames.results))};
  if (adds) names.reduces = {{"sum", "sum"}};
  for (std::string& param : words_of(kNames.params)) names.params.push_back({std::move(param)});
  auto definition = std::make_shared<Definition>("", names, rounding);
  definition->built_in = number;
  definition->needs_index |= definition->asks_position = kTakesPlace<Body>;
  return definition;
}

}  // namespace

std::shared_ptr<const Definition> built_in_definition(std::string_view body, Rounding rounding) {
  std::shared_ptr<const Definition> found;
  BuiltIns::each<float>([&]<class Body>(int number, Body) {
    if (body == Body::kNames.body) found = define_built_in<Body>(number, rounding);
  });
  if (found == nullptr) fail<ValueError>("there is no built-in body named '", body, "'");
  return found;
}

Definition::Definition(std::string text, const UpdateNames& declared, Rounding rounding)
    : code(std::move(text)), rounds_at_random(rounding == Rounding::stochastic) {
  if (rounding == Rounding::truncate)
    fail<ValueError>("rounding is 'truncate', but must be 'nearest' or 'stochastic'");
  check_count(declared.reads.size() + declared.writes.size() + declared.reduces.size(),
              "reads, writes and reduces");
  check_count(declared.params.size(), "params");
  check_count(declared.arrays.size() + declared.mutable_arrays.size(), "arrays");

  for (const std::string& name : declared.reads) declare(name, Name::Kind::read);
  for (const std::string& name : declared.writes) declare(name, Name::Kind::write);
  operands = static_cast<int>(names.size());
  if (operands == 0) fail<ValueError>("there are no reads or writes, and so no elements to run on");
  for (const auto& [name, reducer] : declared.reduces) {
    if (reducer != "sum" && reducer != "min" && reducer != "max" && reducer != "fmin" &&
        reducer != "fmax") {
      fail<ValueError>("reduces['", name, "'] is '", reducer,
                       "', but must be sum, min, max, fmin or fmax");
    }
    declare(name, Name::Kind::reduce, reducer);
    ++reduces;
  }
  for (const std::string& name : declared.arrays) declare(name, Name::Kind::array);
  for (const std::string& name : declared.mutable_arrays) declare(name, Name::Kind::mutable_array);
  arrays = static_cast<int>(names.size()) - operands - reduces;
  declare_params(declared.params);
  check_atomic_adds();
}

void Definition::check_atomic_adds() const {
  const std::vector<Token>& tokens = code.tokens();
  for (std::size_t i = 0; i + 2 < tokens.size(); ++i) {
    if (calls(i, "atomic_add") && !assigns_to_array(i + 2))
      code.refuse(tokens[i + 2].offset,
                  "atomic_add takes the name of a mutable array, an index and a value");
  }
}

void Definition::declare(const std::string& name, Name::Kind kind, const std::string& reducer) {
  if (!is_identifier(name) || is_c_keyword(name) || name.starts_with("__")) {
    fail<ValueError>("'", name, "' cannot be a name: it is ",
                     is_identifier(name) ? "reserved in C" : "no C identifier");
  }
  if (find(name) >= 0) fail<ValueError>("'", name, "' is declared twice");
  names.push_back({name, kind, reducer});
}

void Definition::declare_params(std::span<const Param> declared) {
  for (const Param& param : declared) {
    if (param.dtype && !is_arithmetic(*param.dtype)) {
      fail<TypeError>("params['", param.name, "'] is ", *param.dtype,
                      ", which an update cannot compute with");
    }
    declare(param.name, Name::Kind::param);
    params.push_back({find(param.name), param.dtype, false});
  }

  // Only now is it known which built-ins are hidden.
  for (std::size_t i = 0; i < code.tokens().size(); ++i) {
    draw_sites += draws(i) ? 1 : 0;
    asks_position |= calls(i, "pos") || calls(i, "size");
  }
  needs_index = is_random() || asks_position || (code.names("index") && find("index") < 0);
  if (!is_random()) return;
  for (const char* key : {"seed", "counter"}) {
    if (find(key) < 0) declare(key, Name::Kind::param);
    if (names[find(key)].kind != Name::Kind::param)
      fail<ValueError>("the update draws random numbers, so '", key, "' can only be a param");
    params.push_back({find(key), DType::int64, true});
  }
}

int Definition::find(std::string_view name) const {
  const auto found = std::ranges::find(names, name, &Name::text);
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

bool Definition::assigns_to_array(std::size_t i) const {
  const int name = find(code.tokens()[i].text);
  if (name < 0 || names[name].kind != Name::Kind::mutable_array) return false;
  return code.is_assigned_element(i) ||
         (i >= 2 && calls(i - 2, "atomic_add") && code.tokens()[i + 1].text == ",");
}

bool Definition::calls(std::size_t i, std::string_view function) const {
  return code.tokens()[i].text == function && code.is_called(i) && find(function) < 0;
}

}  // namespace serried::update
