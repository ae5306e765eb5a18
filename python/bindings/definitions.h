// How a file adds its functions to serried._core. Operators run at once, unless PyTorch or JAX has
// to know of the call: then its plug-in makes it. A call with a Lookup goes back to Python to be
// taken apart.
#pragma once

#include <nanobind/stl/string_view.h>

#include <array>
#include <utility>
#include <vector>

#include "bindings/batch.h"
#include "bindings/classes.h"
#include "bindings/exit.h"

namespace serried::python {

/// A file has one of these at namespace scope. The module calls them all when it is imported.
struct Definitions {
  using Define = void (*)(nb::module_&);

  explicit Definitions(Define define) noexcept { all().push_back(define); }

  static std::vector<Define>& all() {
    static std::vector<Define> files;
    return files;
  }
};

/// The functions of PyTorch's plug-in that make a call in a binding's place.
struct Routes {
  std::string plugin = str_of(import_from("serried._libraries", "PyTorch").attr("plugin"));
  nb::handle any = import_from(plugin.c_str(), "route");
  nb::handle with_gradient = import_from(plugin.c_str(), "route_gradient");
};

inline const Routes& routes() {
  static const Routes* found = nullptr;  // not guarded, for the reason in classes()
  if (found == nullptr) found = new Routes;
  return *found;
}

inline nb::handle jax_route() {
  static nb::handle found;  // likewise
  if (!found) {
    const std::string plugin = str_of(import_from("serried._libraries", "Jax").attr("plugin"));
    found = import_from(plugin.c_str(), "route");
  }
  return found;
}

/// An iterator is read once here, since the call may be made a second time.
inline nb::object repeatable(nb::handle argument) {
  return PyIter_Check(argument.ptr()) != 0 ? frozen(argument) : nb::borrow(argument);
}

/// Finds the usual case of a gradient without an exception, which takes tens of microseconds.
inline bool plainly_wants_gradient(nb::handle x) {
  if (is_a(x, classes().ragged)) return wants_gradient(x.attr(classes().values));
  return wants_gradient(is_a(x, classes().padded) ? x.attr(classes().data) : nb::borrow(x));
}

/// Which argument a result's gradient goes to.
enum class GradientTo : signed char { none = -1, first, second };

/// Binds `function`, whose arguments are any Python objects. The last is `out`, if it has one.
template <std::size_t... kPlaces, class Function>
void define_routed(nb::module_& module, const char* name, GradientTo source,
                   std::index_sequence<kPlaces...> /*all*/, Function function) {
  const auto routed = [=](decltype(kPlaces, nb::handle())... given) -> nb::object {
    const std::array arguments{
        (kPlaces + 1 < sizeof...(kPlaces) ? repeatable(given) : nb::borrow(given))...};
    if ((is_a(given, classes().lookup) || ...))
      return classes().call_with_lookups(name, nb::make_tuple(arguments[kPlaces]...));
    if (source != GradientTo::none && plainly_wants_gradient(arguments[static_cast<int>(source)]))
      return routes().with_gradient(name, arguments[kPlaces]...);
    bool is_for_jax = false;  // the plug-in runs after the handler
    try {
      return function(arguments[kPlaces]...);
    } catch (const NeedsPlugin& need) {
      is_for_jax = dynamic_cast<const NeedsJax*>(&need) != nullptr;
    }
    return (is_for_jax ? jax_route() : routes().any)(name, arguments[kPlaces]...);
  };
  module.def(name, routed, (static_cast<void>(kPlaces), nb::arg().none())..., kDelaysExit);
}

template <class Result, class... Handles>
constexpr auto places_of(Result (* /*function*/)(Handles...)) {
  return std::index_sequence_for<Handles...>{};
}

/// Its errors name `operator_name`, which is `name` unless given.
template <auto kFunction, GradientTo kSource = GradientTo::first>
void define_operator(nb::module_& module, const char* name, const char* operator_name = nullptr) {
  const std::string_view prefix = operator_name != nullptr ? operator_name : name;
  define_routed(module, name, kSource, places_of(kFunction), [prefix](const auto&... arguments) {
    return as_operator(prefix, [&] { return kFunction(arguments...); });
  });
}

/// For several operators in one function, whose first argument names the one that is meant.
template <auto kFunction>
void define_family(nb::module_& module, const char* name) {
  define_routed(module, name, GradientTo::second, places_of(kFunction),
                [](nb::handle member, const auto&... rest) {
                  return as_operator(nb::cast<std::string_view>(member),
                                     [&] { return kFunction(member, rest...); });
                });
}

}  // namespace serried::python
