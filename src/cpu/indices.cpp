#include "cpu/indices.h"

namespace serried::cpu {

int64_t find_bad_index(const IndexCheck& check) {
  for (int64_t i = 0; i < check.count; ++i) {
    if (check.fails_at(i)) return i;
  }
  return -1;
}

}  // namespace serried::cpu
