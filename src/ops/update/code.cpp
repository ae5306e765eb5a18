#include "ops/update/code.h"

#include <algorithm>
#include <array>

#include "base/message.h"

namespace serried::update {
namespace {

// Not <cctype>, whose answers depend on the locale.
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
bool is_among(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

constexpr std::array<std::string_view, 20> kLongOperators{
    "<<=", ">>=", "++", "--", "<<", ">>", "<=", ">=", "==", "!=",
    "&&",  "||",  "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^="};
constexpr std::string_view kOpening = "([{";
constexpr std::string_view kClosing = ")]}";

Token::Kind number_kind(std::string_view text) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (text.find_first_of(hex ? "pP" : ".eE") == std::string_view::npos) return Token::Kind::integer;
  return is_digit(text.back()) || text.back() == '.' ? Token::Kind::real : Token::Kind::other;
}

}  // namespace

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word);
}

bool is_c_keyword(std::string_view name) {
  constexpr std::string_view kKeywords =
      " auto bool break case char const continue default do double else enum extern false float "
      "for goto if inline int long register return short signed sizeof static struct switch true "
      "typedef union unsigned void volatile while ";
  return kKeywords.find(message(' ', name, ' ')) != std::string_view::npos;
}

Code::Code(std::string text) : text_(std::move(text)) {
  if (text_.size() > kMostCodeBytes)
    fail<ValueError>("the code has ", text_.size(), " bytes, but the limit is ", kMostCodeBytes);
  for (std::size_t at = skip_blanks(0); at < text_.size();
       at = skip_blanks(at + tokens_.back().text.size()))
    tokens_.push_back(read_token(at));
  check_brackets();
  if (!tokens_.empty() && tokens_.back().text != ";" && tokens_.back().text != "}")
    refuse(tokens_.back().offset + tokens_.back().text.size(), "expected ';'");
}

std::size_t Code::skip_blanks(std::size_t at) const {
  while (at < text_.size()) {
    const std::string_view rest = std::string_view(text_).substr(at);
    if (rest.starts_with("//")) {
      at = std::min(text_.find('\n', at), text_.size());
    } else if (rest.starts_with("/*")) {
      if (rest.find("*/", 2) == std::string_view::npos) refuse(at, "this comment never ends");
      at += rest.find("*/", 2) + 2;
    } else if (is_among(rest[0], " \t\n\r\f\v")) {
      ++at;
    } else {
      break;
    }
  }
  return at;
}

Token Code::read_token(std::size_t at) const {
  const std::string_view rest = std::string_view(text_).substr(at);
  const bool number = is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]));
  if (number || is_word(rest[0])) {
    const auto continues = [&](std::size_t i) {
      return is_word(rest[i]) ||
             (number &&
              (rest[i] == '.' || (is_among(rest[i], "+-") && is_among(rest[i - 1], "eEpP"))));
    };
    std::size_t size = 1;
    while (size < rest.size() && continues(size)) ++size;
    const std::string_view text = rest.substr(0, size);
    return {number ? number_kind(text) : Token::Kind::name, std::string(text), at};
  }
  for (const std::string_view sign : kLongOperators) {
    if (rest.starts_with(sign)) return {Token::Kind::other, std::string(sign), at};
  }
  if (rest[0] == '#') refuse(at, "there is no preprocessor; a comment starts with //");
  if (!is_among(rest[0], "()[]{}+-*/%&|^~!<>=?:;,."))
    refuse(at, "this character can only stand in a comment");
  return {Token::Kind::other, std::string(1, rest[0]), at};
}

void Code::check_brackets() const {
  std::vector<const Token*> open;
  for (const Token& token : tokens_) {
    if (is_among(token.text[0], kOpening)) open.push_back(&token);
    if (!is_among(token.text[0], kClosing)) continue;
    if (open.empty()) refuse(token.offset, message("this '", token.text, "' closes nothing"));
    if (kOpening.find(open.back()->text) != kClosing.find(token.text)) break;
    open.pop_back();
  }
  if (!open.empty())
    refuse(open.back()->offset, message("this '", open.back()->text, "' is never closed"));
}

bool Code::names(std::string_view name) const {
  return std::ranges::find(tokens_, name, &Token::text) != tokens_.end();
}

bool Code::is_called(std::size_t i) const {
  return tokens_[i].kind == Token::Kind::name && tokens_[i + 1].text == "(";
}

bool Code::is_assigned_element(std::size_t i) const {
  if (tokens_[i + 1].text != "[") return false;
  std::size_t after = i + 2;
  for (int depth = 1; depth > 0; ++after)
    depth += tokens_[after].text == "[" ? 1 : tokens_[after].text == "]" ? -1 : 0;
  for (; i > 0 && tokens_[i - 1].text == "(" && tokens_[after].text == ")"; --i) ++after;
  const auto steps = [&](std::size_t at) {
    return tokens_[at].text == "++" || tokens_[at].text == "--";
  };
  const std::string& sign = tokens_[after].text;
  const bool compares = sign == "==" || sign == "!=" || sign == "<=" || sign == ">=";
  return (sign.ends_with('=') && !compares) || steps(after) || (i > 0 && steps(i - 1));
}

bool Code::overwrites(std::string_view name) const {
  int depth = 0;
  auto token = tokens_.begin();
  for (; token != tokens_.end() && token->text != name; ++token) {
    if (token->text == "return" || token->text == "goto") return false;
    depth += is_among(token->text[0], kOpening) ? 1 : is_among(token->text[0], kClosing) ? -1 : 0;
  }
  if (token == tokens_.end() || depth > 0 || token[1].text != "=") return false;
  if (token != tokens_.begin() && token[-1].text != ";" && token[-1].text != "}") return false;
  const auto end = std::ranges::find(token, tokens_.end(), ";", &Token::text);
  return std::ranges::find(token + 1, end, name, &Token::text) == end;
}

void Code::refuse(std::size_t offset, std::string_view reason) const {
  const std::string_view before = std::string_view(text_).substr(0, offset);
  const std::size_t start = before.rfind('\n') + 1;
  const auto line = static_cast<int>(std::ranges::count(before, '\n')) + 1;
  std::string indent;
  for (const char c : before.substr(start)) {
    const bool continues_character = (c & 0xc0) == 0x80;  // in UTF-8
    if (!continues_character) indent += c == '\t' ? c : ' ';
  }
  const auto column = static_cast<int>(indent.size()) + 1;
  const std::string shown = text_.substr(start, text_.find_first_of("\r\n", offset) - start);
  throw CompileError(
      message("line ", line, ", column ", column, ": ", reason, '\n', shown, '\n', indent, '^'),
      line, column);
}

}  // namespace serried::update
