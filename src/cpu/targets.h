// Comes before Highway in a file of loops. Highway includes such a file again for each target, and
// the compiler vectorises its plain C++ for that target.
#pragma once

// On x86 that is AVX-512, AVX2 and the baseline; the steps in between would only add build time.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
