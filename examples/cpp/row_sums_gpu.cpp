// Sums three rows on a GPU, with memory and a stream from the CUDA runtime.
#include <cuda_runtime_api.h>
#include <serried/serried.h>

#include <iostream>
#include <stdexcept>
#include <vector>

namespace {

using serried::DType, serried::Tensor;

constexpr serried::Device kGpu = serried::Device::cuda(0);

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

template <class T>
Tensor upload(const std::vector<T>& host, DType dtype, cudaStream_t stream) {
  void* memory = nullptr;
  check(cudaMallocAsync(&memory, host.size() * sizeof(T), stream));
  check(cudaMemcpyAsync(memory, host.data(), host.size() * sizeof(T), cudaMemcpyDefault, stream));
  return Tensor::contiguous(memory, dtype, {std::ssize(host)}, kGpu);
}

}  // namespace

int main() try {
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const std::vector<int> offsets{0, 1, 1, 6};
  std::vector<float> sums(3);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  const serried::Ragged rows{upload(values, DType::float32, stream),
                             upload(offsets, DType::int32, stream)};
  const Tensor out = upload(sums, DType::float32, stream);
  serried::reduce("sum", rows, out, {}, {.device = kGpu, .stream = stream});  // does not wait

  check(cudaMemcpyAsync(sums.data(), out.data, sums.size() * sizeof(float), cudaMemcpyDefault,
                        stream));
  for (const Tensor& tensor : {rows.values, rows.offsets, out})
    check(cudaFreeAsync(tensor.data, stream));
  check(cudaStreamSynchronize(stream));
  std::cout << sums[0] << ' ' << sums[1] << ' ' << sums[2] << '\n';  // 1 0 20
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
