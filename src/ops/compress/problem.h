// A checked compress, and the back ends' entries for it.
#pragma once

#include "base/table.h"
#include "ops/compress/rules.h"
#include "runtime/cuda/compiler.h"
#include "serried/context.h"

namespace serried {

struct CompressProblem {
  CompressLayout layout;
  const Table* in_table;
  const Table* mask_table;
};

}  // namespace serried

namespace serried::cpu {

void compress(const CompressLayout& layout, const Context& context);

}  // namespace serried::cpu

namespace serried::cuda {

void compress(const CompressProblem& problem, const Context& context);

Program compress_program(DType dtype, bool has_features, bool mask_has_own_rows);

}  // namespace serried::cuda
