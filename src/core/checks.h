// The argument checks that operators share.
#pragma once

#include "core/message.h"
#include "serried/tensor.h"

namespace serried {

/// The view is well formed, and its memory is aligned for its dtype.
void check_view(const Tensor& tensor, Label label);

void check_device(Device actual, Label label, Device expected);

/// A 1-D tensor of int32 or int64.
void check_index_vector(const Tensor& tensor, Label label);

/// `out` matches `spec`, is on `device`, and gives each element its own memory.
void check_output(const Tensor& out, Label label, const TensorSpec& spec, Device device);

void check_disjoint(const Tensor& out, Label out_label, const Tensor& other, Label other_label);

}  // namespace serried
