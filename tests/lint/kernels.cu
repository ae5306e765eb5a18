// Lets clang-tidy read the kernels as plain C++, by declaring what NVRTC has built in.

// NOLINTBEGIN
#define __global__ inline
#define __grid_constant__
#define __launch_bounds__(...)

struct Index {
  unsigned x;
};
extern const Index threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
bool __syncthreads_and(bool);
bool __syncthreads_or(bool);
int __syncthreads_count(bool);
void __syncwarp();
void __threadfence();
void __nanosleep(unsigned);
bool __any_sync(unsigned, bool);
bool __all_sync(unsigned, bool);
unsigned __ballot_sync(unsigned, bool);
template <class T>
T __shfl_sync(unsigned, T, int, int = 32);
template <class T>
T __shfl_down_sync(unsigned, T, int);
template <class T>
T __shfl_up_sync(unsigned, T, int, int = 32);
template <class T>
T __shfl_xor_sync(unsigned, T, int);
template <class T>
T __reduce_add_sync(unsigned, T);
template <class T>
T __reduce_min_sync(unsigned, T);
template <class T>
T __reduce_max_sync(unsigned, T);
unsigned __reduce_or_sync(unsigned, unsigned);
int __clzll(long long);
template <class T, class U>
T atomicAdd(T*, U);
template <class T, class U>
T atomicMin(T*, U);
template <class T, class U>
T atomicExch(T*, U);
int __clz(unsigned);
unsigned long long __float2ull_rn(float), __double2ull_rn(double);
int __ffsll(long long);
template <class T, class U>
T atomicOr(T*, U);
int __popc(unsigned);
int __popcll(unsigned long long);
int __ffs(int);
unsigned __fns(unsigned, unsigned, int);
unsigned __umulhi(unsigned, unsigned);
unsigned long __umul64hi(unsigned long, unsigned long);
unsigned long __cvta_generic_to_shared(const void*);
unsigned __funnelshift_l(unsigned, unsigned, unsigned);
unsigned __funnelshift_lc(unsigned, unsigned, unsigned);
unsigned __funnelshift_r(unsigned, unsigned, unsigned);
[[gnu::const]] bool __isGlobal(const void*);

void* memcpy(void*, const void*, unsigned long);
float fabsf(float), rintf(float), sqrtf(float), fmaf(float, float, float);
double fabs(double), rint(double), sqrt(double), fma(double, double, double);
#define MATHS(name)           \
  template <class... Numbers> \
  float name##f(Numbers...);  \
  template <class... Numbers> \
  double name(Numbers...)
MATHS(cbrt);
MATHS(hypot);
MATHS(exp2);
MATHS(expm1);
MATHS(log2);
MATHS(log10);
MATHS(log1p);
MATHS(sin);
MATHS(cos);
MATHS(tan);
MATHS(asin);
MATHS(acos);
MATHS(atan);
MATHS(atan2);
MATHS(sinh);
MATHS(cosh);
MATHS(tanh);
MATHS(erf);
MATHS(erfc);
MATHS(copysign);
MATHS(floor);
MATHS(ceil);
MATHS(trunc);
MATHS(round);
MATHS(fmod);
MATHS(pow);
MATHS(fmax);
MATHS(cospi);

#define __shared__  // this file has the dynamic kind, which is extern
#include "runtime/cuda/warp.cuh"
#undef __shared__
#define __shared__ static
// NOLINTEND

#include "ops/compress/cuda/compress.cuh"
#include "ops/copy/cuda/copy.cuh"
#include "ops/copy/cuda/join_offsets.cuh"
#include "ops/dot/cuda/dot.cuh"
#include "ops/expand/cuda/expand.cuh"
#include "ops/links/cuda/links.cuh"
#include "ops/offsets/cuda/offsets.cuh"
#include "ops/reduce/cuda/reduce.cuh"
#include "ops/reduce/cuda/small.cuh"
#include "ops/sample/cuda/long_rows.cuh"
#include "ops/sample/cuda/whole_rows.cuh"
#include "ops/scan/cuda/decay.cuh"
#include "ops/scan/cuda/decay_columns.cuh"
#include "ops/scan/cuda/prepare.cuh"
#include "ops/scan/cuda/scan.cuh"
#include "ops/scan/cuda/scan_columns.cuh"
#include "ops/scan/cuda/small.cuh"
#include "ops/scan/cuda/softmax.cuh"
#include "ops/scan/cuda/softmax_columns.cuh"
#include "ops/scan/cuda/softmax_rows.cuh"
#include "ops/select/cuda/by_blocks.cuh"
#include "ops/select/cuda/by_warps.cuh"
#include "ops/select/cuda/levels.cuh"
#include "ops/select/cuda/quantile_by_blocks.cuh"
#include "ops/select/cuda/radix_sort.cuh"
#include "ops/take/cuda/places.cuh"
#include "ops/update/cuda/in_turn.cuh"
#include "ops/update/cuda/update.cuh"
#include "rows/cuda/find_cuts.cuh"
