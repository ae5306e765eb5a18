// Operators run at once, unless PyTorch has to know of the call. That case is found by an
// exception, so that other calls pay nothing for it.
#pragma once

#include <nanobind/stl/string_view.h>

#include <array>
#include <utility>

#include "bindings/batch.h"

namespace serried::python {

/// An iterator is read once here, since the call may be made a second time.
inline nb::object repeatable(nb::handle argument) {
  return PyIter_Check(argument.ptr()) != 0 ? frozen(argument) : nb::borrow(argument);
}

/// Binds `function`, whose arguments are any Python objects. The last is `out`, if it has
/// one. If an array needs PyTorch, serried.torch makes the call instead.
template <std::size_t... kPlaces, class Function>
void define_routed(nb::module_& module, const char* name, std::index_sequence<kPlaces...> /*all*/,
                   Function function) {
  const auto routed = [name, function](decltype(kPlaces, nb::handle())... given) -> nb::object {
    const std::array arguments{
        (kPlaces + 1 < sizeof...(kPlaces) ? repeatable(given) : nb::borrow(given))...};
    try {
      return function(arguments[kPlaces]...);
    } catch (const NeedsPyTorch&) {  // NOLINT(bugprone-empty-catch)
    }
    const nb::object route = nb::module_::import_("serried.torch._routing").attr("route");
    return route(name, arguments[kPlaces]...);
  };
  module.def(name, routed, (static_cast<void>(kPlaces), nb::arg().none())...);
}

template <class... Handles>
constexpr auto places_of(nb::object (* /*function*/)(Handles...)) {
  return std::index_sequence_for<Handles...>{};
}

/// Its errors name `operator_name`, which is `name` unless given.
template <auto kFunction>
void define_operator(nb::module_& module, const char* name, const char* operator_name = nullptr) {
  const std::string_view prefix = operator_name != nullptr ? operator_name : name;
  define_routed(module, name, places_of(kFunction), [prefix](const auto&... arguments) {
    return as_operator(prefix, [&] { return kFunction(arguments...); });
  });
}

/// For several operators in one function, whose first argument names the one that is meant.
template <auto kFunction>
void define_family(nb::module_& module, const char* name) {
  define_routed(module, name, places_of(kFunction), [](nb::handle member, const auto&... rest) {
    return as_operator(nb::cast<std::string_view>(member),
                       [&] { return kFunction(member, rest...); });
  });
}

}  // namespace serried::python
