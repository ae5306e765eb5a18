#include "ops/update/source.h"

#include <charconv>

#include "base/message.h"
#include "runtime/sources.h"

namespace serried::update {
namespace {

/// Code of more tokens than this is unrolled less.
constexpr std::size_t kLongCode = 120;

/// What compilers call the user's code. Each token has a line of its own there, so an error's line
/// tells the token, and so where it stands in the user's text.
constexpr std::string_view kCodeFile = "user_code";
constexpr std::string_view kRenamed = "renamed_";

/// C allows some names that C++ does not, and the code is compiled as C++.
std::string spelled(const std::string& name) {
  constexpr std::string_view kReserved =
      " alignas alignof and and_eq asm assert bitand bitor catch char8_t char16_t char32_t class "
      "co_await co_return co_yield compl concept const_cast consteval constexpr constinit decltype "
      "delete dynamic_cast explicit export friend mutable namespace new noexcept not not_eq "
      "nullptr "
      "operator or or_eq private protected public reinterpret_cast requires static_assert "
      "static_cast template this thread_local throw try typeid typename using virtual wchar_t xor "
      "xor_eq Code NULL ";
  return kReserved.find(message(' ', name, ' ')) == std::string_view::npos
             ? name
             : message(kRenamed, name);
}

std::string local_type(DType dtype) {
  return visit_real(dtype, [](auto stored) { return jit::type_name<Local<decltype(stored)>>(); });
}

/// Calls `visit` with the definition's built-in body, if it has one.
template <class Visit>
void visit_built_in(const Definition& definition, DType precision, Visit visit) {
  const auto if_own = [&](int number, auto body) {
    if (number == definition.built_in) visit(body);
  };
  precision == DType::float32 ? BuiltIns::each<float>(if_own) : BuiltIns::each<double>(if_own);
}

BuiltInNames built_in_names(const Definition& definition) {
  BuiltInNames names{};
  visit_built_in(definition, DType::float32, [&](auto body) { names = body.kNames; });
  return names;
}

Use use_of(const Definition& definition, int operand, bool per_row) {
  const Name& name = definition.names[operand];
  const bool is_built_in = definition.built_in >= 0;
  if (!is_built_in && !definition.code.names(name.text)) return Use::none;
  if (name.kind == Name::Kind::read) return per_row ? Use::read_per_row : Use::read;
  const bool overwrites = is_built_in
                              ? message(' ', built_in_names(definition).results, ' ')
                                        .find(message(' ', name.text, ' ')) != std::string::npos
                              : definition.code.overwrites(name.text);
  return overwrites ? Use::overwrite : Use::write;
}

/// Gives the text for a constant that C has as a macro, or nothing for another name.
std::string constant(std::string_view name, const std::string& real) {
  if (name == "INFINITY") return message("serried::infinity<", real, ">()");
  if (name == "NAN") return message("serried::not_a_number<", real, ">()");
  return name == "M_PI" ? message("(+serried::update::kPi<", real, ">)") : "";
}

std::string tokens_of(const Definition& definition, const std::string& real) {
  std::string text = message("#line 1 \"", kCodeFile, "\"\n");
  int site = 0;
  for (std::size_t i = 0; const Token& token : definition.code.tokens()) {
    if (token.kind == Token::Kind::real) {
      text += message("((", real, ')', token.text, ')');
    } else if (definition.draws(i)) {
      text += message(token.text, '<', site++, '>');
    } else if (definition.assigns_to_array(i)) {
      text += spelled(token.text) + ".assigned()";
    } else if (token.text != "register") {
      const std::string value = definition.find(token.text) < 0 ? constant(token.text, real) : "";
      text += value.empty() ? spelled(token.text) : value;
    }
    text += '\n';
    ++i;
  }
  return text;
}

bool is_long(const Definition& definition) {
  if (definition.built_in >= 0) return built_in_names(definition).is_long;
  const std::vector<Token>& tokens = definition.code.tokens();
  constexpr std::string_view kQuick =
      " if sqrt sqrtf rsqrt abs fabs fabsf min max fmin fmax fminf fmaxf isnan isinf isfinite ";
  for (std::size_t i = 0; i < tokens.size(); ++i) {
    if (definition.code.is_called(i) &&
        kQuick.find(message(' ', tokens[i].text, ' ')) == std::string_view::npos)
      return true;
  }
  return tokens.size() > kLongCode;
}

/// Separates what is added by commas.
struct Listing {
  std::string text;

  template <class... Parts>
  void add(const Parts&... parts) {
    text += message(std::boolalpha, text.empty() ? "" : ", ", parts...);
  }
};

/// The statements that call a built-in body. It writes floats in the precision, and so those pass
/// through locals.
std::string call_of_built_in(const Definition& definition, DType precision) {
  std::string before;
  std::string after;
  Listing operands;
  std::vector<bool> writes_float;
  visit_built_in(definition, precision, [&]<class Body>(Body) {
    [&]<class... Arguments>(void (Body::*)(Arguments...) const) {
      writes_float = {(kSame<Arguments, float&> || kSame<Arguments, double&>)...};
    }(&Body::operator());
  });
  for (int i = 0; i < definition.operands + definition.reduces; ++i) {
    const Name& name = definition.names[i];
    const bool is_widened = writes_float[i];
    operands.add(name.text, is_widened ? "_" : "");
    if (!is_widened) continue;
    before += message("real ", name.text, "_ = ", name.text, ";\n");
    after += message(name.text, " = ", name.text, "_;\n");
  }
  if (definition.asks_position) operands.add("pos(1)");
  Listing params;
  for (const ParamSpec& param : definition.params) {
    if (!param.keys_draws) params.add(definition.names[param.name].text);
  }
  visit_built_in(definition, precision,
                 [&]<class Body>(Body) { before += jit::type_name<Body>(); });
  return message(before, '{', params.text, "}(", operands.text, ");\n", after);
}

std::unique_ptr<BodySource> write_body(const Definition& definition, const Signature& signature) {
  auto body = std::make_unique<BodySource>();
  body->operands = definition.operands;
  body->params = static_cast<int>(definition.params.size());
  body->has_rows = signature.has_rows;
  body->needs_index = definition.needs_index;
  body->asks_position = definition.asks_position;
  body->rounds_at_random = definition.rounds_at_random;
  const DType precision = precision_of(std::span(signature.dtypes).first(definition.operands));
  body->precision = precision;
  body->built_in = definition.built_in;
  body->checked = definition.built_in >= 0;

  // The method's arguments, and the lists that Body takes.
  Listing arguments;
  Listing operands;
  Listing reduces;
  Listing arrays;
  Listing params;
  int moved_bytes = 0;
  for (int i = 0; const DType dtype : signature.dtypes) {
    const Name& name = definition.names[i];
    const std::string own = spelled(name.text);
    if (i < definition.operands) {
      const Use use = use_of(definition, i, (signature.per_row >> i & 1) != 0);
      const bool has_own_rows = (signature.own_rows >> i & 1) != 0;
      body->tracks.push_back({dtype, info(dtype).bytes, use, has_own_rows});
      moved_bytes += info(dtype).bytes * ((is_loaded(use) ? 1 : 0) + (is_stored(use) ? 1 : 0));
      operands.add("Operand<", i, ", ", jit::element_name(dtype), ", Use{", static_cast<int>(use),
                   "}, ", has_own_rows, '>');
      arguments.add(name.is_output() ? "" : "const ", local_type(dtype),
                    name.is_output() ? "& " : " ", own);
    } else if (name.kind == Name::Kind::reduce) {
      const std::string_view reducer = name.plain_reducer();
      body->tracks.push_back({dtype, info(dtype).bytes, Use::overwrite});
      body->reducers.push_back(choose_reducer(reducer, dtype, dtype, false));
      reduces.add("Reduce<", i, ", ",
                  reducer == "sum"   ? "Sum"
                  : reducer == "min" ? "Min"
                                     : "Max",
                  '<', local_type(dtype), ">, ", reducer != name.reducer, '>');
      arguments.add(local_type(dtype), "& ", own);
    } else {
      const std::string type = jit::element_name(dtype);
      arrays.add("Indexed<", i - definition.operands - definition.reduces, ", ", type, '>');
      arguments.add("const serried::update::Array<", type, "> ", own);
    }
    ++i;
  }
  for (int i = 0; const ParamSpec& param : definition.params) {
    if (param.keys_draws) break;
    const std::string type = local_type(param.dtype.value_or(precision));
    params.add("TypedParam<", i++, ", ", type, '>');
    arguments.add("const ", type, ' ', spelled(definition.names[param.name].text));
  }

  body->moved_bytes = std::max(moved_bytes, 1);

  // The code comes before the using-directives, so that it sees nothing of serried's inside.
  body->text = message(
      std::boolalpha, "struct Code : serried::update::Language<", local_type(precision), ", ",
      signature.has_rows && !signature.is_dense, ", ", definition.draw_sites,
      "> {\nusing Language::Language;\n", "static constexpr bool kHasRows = ", signature.has_rows,
      ", kChooses = ", signature.chooses, ", kRoundsAtRandom = ", definition.rounds_at_random,
      ";\n", "static constexpr bool kAsksPosition = ", definition.asks_position, ";\n",
      "__attribute__((always_inline)) void run(", arguments.text, ") {\n",
      definition.built_in >= 0 ? call_of_built_in(definition, precision)
                               : tokens_of(definition, local_type(precision)),
      "}\n#line 1 \"generated\"\n};\n",
      "using namespace serried;\nusing namespace serried::update;\n",
      "using Body = serried::update::Body<Code, ", is_long(definition), ", List<", operands.text,
      ">, List<", reduces.text, ">, List<", params.text, ">, List<", arrays.text, ">>;\n");
  return body;
}

const BodySource& intern(std::unique_ptr<BodySource> body) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  static auto& bodies = *new std::map<std::string, std::unique_ptr<BodySource>>;
  body->id = static_cast<int>(bodies.size());
  const std::string text = body->text;
  return *bodies.try_emplace(text, std::move(body)).first->second;
}

/// The first line number that `log` gives for the user's code, as g++ or as NVRTC writes it, or 0.
std::size_t blamed_line(std::string_view log) {
  for (std::size_t at = log.find(kCodeFile); at != std::string_view::npos;
       at = log.find(kCodeFile, at + 1)) {
    const std::string_view rest = log.substr(std::min(at + kCodeFile.size() + 1, log.size()));
    std::size_t line = 0;
    if (std::from_chars(rest.data(), rest.data() + rest.size(), line).ec == std::errc{})
      return line;
  }
  return 0;
}

int nesting(char c) { return c == '<' ? 1 : c == '>' ? -1 : 0; }

/// Takes out what only the generated source would explain.
std::string in_users_terms(std::string reason) {
  const std::size_t hint = reason.find("; did you mean");
  if (hint != std::string::npos && reason.find_first_of(":_<", hint) != std::string::npos)
    reason.erase(hint);
  for (std::size_t at = reason.find(kRenamed); at != std::string::npos; at = reason.find(kRenamed))
    reason.erase(at, kRenamed.size());
  // A name in a class or a namespace loses those, with their template arguments.
  for (std::size_t end = reason.find("::"); end != std::string::npos; end = reason.find("::")) {
    std::size_t begin = end;
    for (int depth = 0; begin > 0; --begin) {
      const char c = reason[begin - 1];
      depth -= nesting(c);
      if (depth < 0 || (depth == 0 && c != '<' && !is_identifier(message('_', c)))) break;
    }
    reason.erase(begin, end + 2 - begin);
  }
  for (const std::string_view name : {"Array<", "Element<", "uniform<", "normal<"}) {
    for (std::size_t at = reason.find(name); at != std::string::npos; at = reason.find(name)) {
      const std::size_t begin = at + name.size() - 1;
      std::size_t end = begin + 1;
      for (int depth = 1; depth > 0 && end < reason.size(); ++end) depth += nesting(reason[end]);
      reason.erase(begin, end - begin);
    }
  }
  return reason;
}

}  // namespace

DType precision_of(std::span<const DType> operands) {
  const bool is_narrow = std::ranges::any_of(operands, is_floating) &&
                         std::ranges::count(operands, DType::float64) == 0;
  return is_narrow ? DType::float32 : DType::float64;
}

const BodySource& body_of(const Definition& definition, const Signature& signature) {
  std::string key = message(signature.per_row, signature.has_rows ? 'r' : 'd', signature.own_rows,
                            signature.is_dense  ? 'd'
                            : signature.chooses ? 'c'
                                                : ' ');
  for (const DType dtype : signature.dtypes) key += static_cast<char>(dtype);
  const std::scoped_lock lock(definition.bodies_mutex);
  const BodySource*& body = definition.bodies[key];
  if (body == nullptr) body = &intern(write_body(definition, signature));
  return *body;
}

const BodySource& folding_body(const Name& reduce, DType work, bool has_rows) {
  const auto folding = [](const char* reducer) {
    return new Definition("all = one;", {.reads = {"one"}, .reduces = {{"all", reducer}}});
  };
  const ForkDelay delay;  // a static is made under a lock
  static const std::map<std::string_view, const Definition*>& definitions =
      *new std::map<std::string_view, const Definition*>{
          {"sum", folding("sum")}, {"min", folding("min")}, {"max", folding("max")}};
  return body_of(*definitions.at(reduce.plain_reducer()), {{work, work}, 0, has_rows});
}

std::string in_namespace(const BodySource& body, int number) {
  return message("namespace body", number, " {\n", body.text, "}\n");
}

void blame_code(const Definition& definition, std::string_view log) {
  const std::size_t error = log.find("error");
  const std::vector<Token>& tokens = definition.code.tokens();
  if (error == std::string_view::npos || tokens.empty()) return;
  const std::size_t start = log.rfind('\n', error) + 1;
  const std::string_view first = log.substr(start, log.find('\n', error) - start);
  // An error inside a built-in is followed by the place that called it.
  const std::size_t line = blamed_line(first) != 0 ? blamed_line(first) : blamed_line(log);
  if (line == 0) return;
  const std::size_t reason = std::min(first.find(": ", error - start), first.size() - 2) + 2;
  definition.code.refuse(tokens[std::min(line, tokens.size()) - 1].offset,
                         in_users_terms(std::string(first.substr(reason))));
}

}  // namespace serried::update
