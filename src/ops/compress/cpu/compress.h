// Compress on the CPU.
#pragma once

#include "ops/compress/rules.h"
#include "serried/context.h"

namespace serried::cpu {

void compress(const CompressLayout& layout, const Context& context);

}  // namespace serried::cpu
