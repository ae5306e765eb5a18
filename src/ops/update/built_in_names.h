// What all built-in bodies share. They run as a user's code does, but the CPU's loops around them
// are part of the library, and so need no compiler.
//
// A body's fields are its params, and its call takes one element of each operand, as `Real`
// whatever dtype that is stored in.
#pragma once

#include "ops/update/language.h"

namespace serried::update {

/// What Python binds. The lists are separated by spaces, and follow the order of the call.
struct BuiltInNames {
  const char* body;
  const char* reads;
  const char* changes;  ///< They are read and written.
  const char* results;  ///< They are only written. One named `sum` is added up.
  const char* params = "";
  bool is_long = false;  ///< As for Body.
};

/// Whether a body's last argument is its element's place in the row.
template <class Body>
constexpr bool kTakesPlace = requires { Body::kTakesPlace; };

template <class Real>
Real sign_of(Real x) {
  return x > 0 ? 1 : x < 0 ? -1 : x;
}

}  // namespace serried::update
