// Offsets, lengths and row ids on the CPU.
#pragma once

#include "rules/index_range.h"

namespace serried::cpu {

/// The first position at which the check fails, or -1.
int64_t find_bad_index(const IndexCheck& check);

}  // namespace serried::cpu
