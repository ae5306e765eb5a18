// A user's code as tokens, and what can be told from them without compiling.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace serried::update {

constexpr std::size_t kMostCodeBytes = 65536;

struct Token {
  enum class Kind : unsigned char { name, integer, real, other };

  Kind kind;  ///< A `real` is a floating literal without a suffix.
  std::string text;
  std::size_t offset;
};

class Code {
 public:
  /// Refuses what would carry an error past the code's end, such as an open bracket.
  explicit Code(std::string text);

  [[nodiscard]] const std::vector<Token>& tokens() const { return tokens_; }

  [[nodiscard]] bool names(std::string_view name) const;
  /// Whether token `i` is the name in a call.
  [[nodiscard]] bool is_called(std::size_t i) const;
  /// Whether token `i` starts `name[...]`, and that is assigned, incremented or decremented.
  [[nodiscard]] bool is_assigned_element(std::size_t i) const;
  /// Whether every run assigns `name` before anything else is done with it.
  [[nodiscard]] bool overwrites(std::string_view name) const;

  /// Throws CompileError, with the line that `offset` is on.
  [[noreturn]] void refuse(std::size_t offset, std::string_view reason) const;

 private:
  [[nodiscard]] std::size_t skip_blanks(std::size_t at) const;
  [[nodiscard]] Token read_token(std::size_t at) const;
  void check_brackets() const;

  std::string text_;
  std::vector<Token> tokens_;
};

bool is_identifier(std::string_view text);
bool is_c_keyword(std::string_view name);

}  // namespace serried::update
