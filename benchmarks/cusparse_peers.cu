// The toolkit's cuSPARSE as a peer. All arguments are 64-bit words, and indices are int32.
#include <cusparse.h>

#include <cstdint>

enum Kind : int64_t { kMatrix, kVector, kSampled };

struct Plan {
  Kind kind;
  int algorithm;
  cusparseHandle_t handle = nullptr;
  cusparseSpMatDescr_t sparse = nullptr;
  cusparseDnMatDescr_t table = nullptr;
  cusparseDnMatDescr_t per_row = nullptr;
  cusparseDnVecDescr_t x = nullptr;
  cusparseDnVecDescr_t y = nullptr;
};

namespace {

constexpr float kOne = 1;
constexpr float kZero = 0;
constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;

// Each stage of a product has the same arguments but for the last.
template <class Matrix, class Vector, class Sampled, class Last>
int64_t call(const Plan& p, Matrix matrix, Vector vector, Sampled sampled, Last last) {
  if (p.kind == kMatrix) {
    return matrix(p.handle, kPlain, kPlain, &kOne, p.sparse, p.table, &kZero, p.per_row, CUDA_R_32F,
                  static_cast<cusparseSpMMAlg_t>(p.algorithm), last);
  }
  if (p.kind == kVector) {
    return vector(p.handle, kPlain, &kOne, p.sparse, p.x, &kZero, p.y, CUDA_R_32F,
                  static_cast<cusparseSpMVAlg_t>(p.algorithm), last);
  }
  return sampled(p.handle, kPlain, CUSPARSE_OPERATION_TRANSPOSE, &kOne, p.per_row, p.table, &kZero,
                 p.sparse, CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last);
}

}  // namespace

extern "C" {

Plan* make_plan(Kind kind, int64_t algorithm, int64_t is_half, int64_t rows, int64_t size,
                int64_t links, int64_t width, void* offsets, void* ids, void* weights, void* table,
                void* per_row) {
  auto* plan = new Plan{kind, static_cast<int>(algorithm)};
  const cudaDataType dtype = is_half != 0 ? CUDA_R_16BF : CUDA_R_32F;
  cusparseCreate(&plan->handle);
  cusparseCreateCsr(&plan->sparse, rows, size, links, offsets, ids, weights, CUSPARSE_INDEX_32I,
                    CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, dtype);
  cusparseCreateDnMat(&plan->table, size, width, width, table, dtype, CUSPARSE_ORDER_ROW);
  cusparseCreateDnMat(&plan->per_row, rows, width, width, per_row, dtype, CUSPARSE_ORDER_ROW);
  cusparseCreateDnVec(&plan->x, size, table, dtype);
  cusparseCreateDnVec(&plan->y, rows, per_row, dtype);
  return plan;
}

// Gives -1 if the algorithm does not take the case.
int64_t scratch_bytes(const Plan* plan) {
  size_t bytes = 0;
  const int64_t status = call(*plan, cusparseSpMM_bufferSize, cusparseSpMV_bufferSize,
                              cusparseSDDMM_bufferSize, &bytes);
  return status == 0 ? static_cast<int64_t>(bytes) : -1;
}

int64_t preprocess(const Plan* plan, void* scratch) {
  return call(*plan, cusparseSpMM_preprocess, cusparseSpMV_preprocess, cusparseSDDMM_preprocess,
              scratch);
}

int64_t multiply(const Plan* plan, void* scratch) {
  return call(*plan, cusparseSpMM, cusparseSpMV, cusparseSDDMM, scratch);
}
}
