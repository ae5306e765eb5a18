// Names the LinkMap of link_item.cuh for a launcher.
#pragma once

#include <string>

#include "base/message.h"
#include "rows/linking.h"
#include "runtime/sources.h"

namespace serried::cuda {

struct LinkMapChoice {
  DType far;
  DType near;
  DType weight;
  bool has_weights;
  Formula formula;

  LinkMapChoice(DType far, DType near, const Linking& linking)
      : far(far),
        near(near),
        weight(linking.weights.dtype),
        has_weights(linking.has_weights()),
        formula(linking.formula) {}

  [[nodiscard]] std::string key() const {
    return {static_cast<char>(far), static_cast<char>(near), static_cast<char>(weight),
            static_cast<char>(has_weights), static_cast<char>(formula)};
  }

  [[nodiscard]] std::string name() const {
    return message("serried::cuda::LinkMap<", jit::element_name(far), ", ", jit::element_name(near),
                   ", ", has_weights ? jit::element_name(weight) : "serried::cuda::Unweighted",
                   ", serried::Formula{", static_cast<int>(formula), "}>");
  }
};

}  // namespace serried::cuda
