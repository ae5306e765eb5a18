// Sums three rows on the CPU.
#include <serried/serried.h>

#include <iostream>
#include <vector>

int main() try {
  using serried::DType, serried::Tensor;
  const std::vector<float> values{1, 2, 3, 4, 5, 6};
  const std::vector<int> offsets{0, 1, 1, 6};
  std::vector<float> sums(3);

  const serried::Ragged rows{Tensor::contiguous(values.data(), DType::float32, {6}),
                             Tensor::contiguous(offsets.data(), DType::int32, {4})};
  serried::reduce("sum", rows, Tensor::contiguous(sums.data(), DType::float32, {3}));
  std::cout << sums[0] << ' ' << sums[1] << ' ' << sums[2] << '\n';  // 1 0 20
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
