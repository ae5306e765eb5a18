// The one function that XLA calls.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cfenv>

#include "bindings/definitions.h"
#include "bindings/xla/operators.h"

namespace serried::python::xla {
namespace {

/// XLA's threads flush subnormal numbers to zero, which would change bits.
class DefaultArithmetic {
 public:
  DefaultArithmetic() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultArithmetic(const DefaultArithmetic&) = delete;
  DefaultArithmetic& operator=(const DefaultArithmetic&) = delete;
  ~DefaultArithmetic() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

void run(const abi::CallFrame& call, bool is_on_gpu) {
  const DefaultArithmetic arithmetic;
  Frame frame(call, is_on_gpu);
  as_operator(frame.get<std::string_view>("title"),
              [&] { Operators::all().at(frame.get<std::string_view>("record"))(frame); });
}

template <bool kIsOnGpu>
abi::Error* handle(const abi::CallFrame* call) noexcept {
  if (abi::Extension* query = call->header.extension;
      query != nullptr && query->type == abi::ExtensionType::metadata) {
    // Without traits, XLA keeps the call out of its graphs, which would outlive the scratch.
    abi::Metadata& metadata = *reinterpret_cast<abi::MetadataExtension*>(query)->metadata;
    metadata.version = {};
    metadata.traits = 0;
    return nullptr;
  }
  const auto failure = [&](abi::ErrorCode code, const std::exception& error) {
    abi::CreateError request{{}, error.what(), code};
    return call->api->create_error(&request);
  };
  try {
    run(*call, kIsOnGpu);
    return nullptr;
  } catch (const MemoryError& error) {
    return failure(abi::ErrorCode::resource_exhausted, error);
  } catch (const TypeError& error) {
    return failure(abi::ErrorCode::invalid_argument, error);
  } catch (const ValueError& error) {
    return failure(abi::ErrorCode::invalid_argument, error);
  } catch (const std::exception& error) {
    return failure(abi::ErrorCode::internal, error);
  }
}

const Definitions kDefinitions([](nb::module_& module) {
  module.def("xla_handler", [](bool is_on_gpu) {
    return nb::capsule(reinterpret_cast<void*>(is_on_gpu ? handle<true> : handle<false>));
  });
  module.def("xla_operators", [] {
    std::vector<std::string_view> names;
    for (const auto& entry : Operators::all()) names.push_back(entry.first);
    return names;
  });
});

}  // namespace
}  // namespace serried::python::xla
