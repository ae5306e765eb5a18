// What serried throws. Each maps to the Python exception of the same name.
#pragma once

#include <stdexcept>
#include <string>

namespace serried {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// An argument has a dtype or kind that the operator does not take.
struct TypeError : Error {
  using Error::Error;
};

/// An argument has a wrong shape, device or value.
struct ValueError : Error {
  using Error::Error;
};

/// A custom update's code is wrong. The line and the column count from 1, in that code.
struct CompileError : ValueError {
  CompileError(const std::string& text, int line, int column)
      : ValueError(text), line(line), column(column) {}

  int line;
  int column;
};

/// Device memory ran out.
struct MemoryError : Error {
  using Error::Error;
};

/// A back end is unavailable or failed.
struct RuntimeError : Error {
  using Error::Error;
};

}  // namespace serried
