// Comes before Highway in a file of loops. Highway includes such a file again for each target, and
// the compiler vectorises its plain C++ for that target.
#pragma once

// On x86 that is AVX-512, AVX2 and the baseline, and on Arm SVE and NEON. The other steps would
// only add build time.
#define HWY_DISABLED_TARGETS \
  ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3 | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

// The width of the compiler's own vectors, for the target at hand. They have a fixed size, so
// beside SVE they live in NEON's registers.
#define SERRIED_VECTOR_BYTES (HWY_HAVE_SCALABLE ? 16 : serried::greater<int>(HWY_MAX_BYTES, 16))
