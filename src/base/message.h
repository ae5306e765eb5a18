// Error messages.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

#include "serried/error.h"
#include "serried/tensor.h"

namespace serried {

template <class... Parts>
std::string message(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class Exception, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(message(parts...));
}

/// An argument's name, such as `out` or `xs[17]`. It only becomes text in an error.
struct Label {
  std::string_view name;
  std::int64_t position = -1;

  Label(const char* name) : name(name) {}  // NOLINT(*-explicit-*)
  Label(std::string_view name, std::int64_t position) : name(name), position(position) {}

  friend std::ostream& operator<<(std::ostream& stream, const Label& label) {
    stream << label.name;
    return label.position < 0 ? stream : stream << '[' << label.position << ']';
  }
};

/// Runs a public entry point, and puts the operator's name in front of any error from it.
template <class Body>
auto as_operator(std::string_view name, Body body) {
  try {
    return body();
  } catch (Error& error) {
    // A binding that calls the public function has the same name for it.
    if (const std::string prefix = message(name, ": ");
        !std::string_view(error.what()).starts_with(prefix))
      error = Error(prefix + error.what());  // keeps the exception's own type
    throw;
  }
}

}  // namespace serried
