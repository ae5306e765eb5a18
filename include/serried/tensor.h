// Non-owning views of strided arrays.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <variant>

#include "serried/dtype.h"

namespace serried {

constexpr int kMaxRank = 16;

/// A shape, strides or a list of axes. Growing past kMaxRank throws ValueError.
class Dims {
 public:
  Dims() = default;
  Dims(std::initializer_list<std::int64_t> dims) : Dims(std::span(dims.begin(), dims.size())) {}
  explicit Dims(std::span<const std::int64_t> dims) { assign(dims); }

  void assign(std::span<const std::int64_t> dims) {
    size_ = 0;
    for (const std::int64_t dim : dims) push_back(dim);
  }
  void push_back(std::int64_t dim) {
    if (size_ == kMaxRank) refuse_rank();
    dims_[size_++] = dim;
  }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const std::int64_t* begin() const { return dims_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return dims_.data() + size_; }
  std::int64_t& operator[](int axis) { return dims_[axis]; }
  std::int64_t operator[](int axis) const { return dims_[axis]; }
  bool operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

 private:
  [[noreturn]] static void refuse_rank();

  std::array<std::int64_t, kMaxRank> dims_{};
  int size_ = 0;
};

struct Device {
  enum class Kind : unsigned char { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  [[nodiscard]] constexpr bool is_cuda() const { return kind == Kind::cuda; }
  bool operator==(const Device&) const = default;
};

/// A view of someone else's memory. Only a tensor passed as an output is written to.
struct Tensor {
  void* data = nullptr;
  DType dtype = DType::float32;
  Device device;
  Dims shape;
  Dims strides;  ///< In elements; zero and negative strides are fine.

  /// A view of `data` in row-major order.
  static Tensor contiguous(const void* data, DType dtype, const Dims& shape, Device device = {});

  [[nodiscard]] int rank() const { return shape.size(); }
  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] bool is_contiguous() const;

  /// Compares the views, and not the elements.
  bool operator==(const Tensor&) const = default;
};

using Scalar = std::variant<std::int64_t, std::uint64_t, double>;

/// What an operator's output must look like.
struct TensorSpec {
  DType dtype;
  Dims shape;
};

std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, Device device);
std::ostream& operator<<(std::ostream& stream, const Dims& dims);

}  // namespace serried
