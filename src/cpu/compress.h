// Compress on the CPU.
#pragma once

#include "rules/compress.h"
#include "serried/context.h"

namespace serried::cpu {

void compress(const CompressLayout& layout, const Context& context);

}  // namespace serried::cpu
