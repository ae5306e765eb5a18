// The steps of FlashInfer's samplers, callable through ctypes. Each gives CUDA's error code.
#include <cstdint>
#include <flashinfer/sampling.cuh>

namespace sampling = flashinfer::sampling;

extern "C" int64_t softmax(cudaStream_t stream, float* logits, int64_t rows, int64_t length,
                           float* out, void* scratch, size_t bytes) {
  return sampling::OnlineSoftmax<float>(logits, out, rows, length, nullptr, 1, scratch, bytes, true,
                                        stream);
}

extern "C" int64_t top_k(cudaStream_t stream, float* logits, int64_t rows, int64_t length,
                         int64_t k, float* values, int32_t* indices,
                         sampling::RadixRowState* zeroed) {
  return sampling::TopKDispatch(logits, indices, values, rows, k, length, zeroed, false, false,
                                sampling::TopKTieBreak::None, stream);
}

extern "C" int64_t draw_top_p(cudaStream_t stream, float* shares, int64_t rows, int64_t length,
                              float* p, int32_t* tokens, bool* valid) {
  return sampling::TopPSamplingFromProb<float, int32_t>(
      shares, tokens, valid, nullptr, p, rows, 0, length, true, nullptr, 0, nullptr, 0, stream);
}

extern "C" int64_t draw_top_k_top_p(cudaStream_t stream, float* shares, int64_t rows,
                                    int64_t length, int64_t k, float* p, int32_t* tokens,
                                    bool* valid) {
  return sampling::TopKTopPSamplingFromProb<float, int32_t>(shares, nullptr, p, tokens, valid,
                                                            nullptr, rows, k, 0, length, true,
                                                            nullptr, 0, nullptr, 0, stream);
}
