// The public C++ API on a GPU, with no framework: serried's own pool, or the caller's scratch.
#include <gtest/gtest.h>

#include <vector>

#include "runtime/cuda/lifetime.h"
#include "runtime/cuda/transfer.h"
#include "serried/serried.h"

namespace serried {
namespace {

constexpr Context kGpu{Device::cuda()};

bool has_gpu() { return describe_system().find("cuda:0") != std::string::npos; }

template <class T>
class DeviceVector {
 public:
  explicit DeviceVector(const std::vector<T>& host)
      : size_(host.size()), memory_(cuda::device_block(cuda::Stream(kGpu), size_ * sizeof(T))) {
    cuda::upload(kGpu, data(), host.data(), size_ * sizeof(T));
  }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }
  [[nodiscard]] Tensor view(DType dtype) const {
    return Tensor::contiguous(data(), dtype, {static_cast<std::int64_t>(size_)}, kGpu.device);
  }
  [[nodiscard]] std::vector<T> on_host() const {
    std::vector<T> host(size_);
    cuda::download(kGpu, host.data(), data(), size_ * sizeof(T));
    return host;
  }

 private:
  std::size_t size_;
  std::shared_ptr<void> memory_;
};

/// Lends exactly what is asked for, full of junk and between guard bytes.
struct GuardedScratch final : ScratchAllocator {
  static constexpr std::size_t kGuard = 4096;
  static constexpr unsigned char kJunk = 0x5a;
  std::optional<DeviceVector<unsigned char>> memory;
  int released = 0;

  void* allocate(std::size_t bytes) override {
    return memory.emplace(std::vector<unsigned char>(bytes + 2 * kGuard, kJunk)).data() + kGuard;
  }
  void release(void* /*memory*/) noexcept override { ++released; }

  [[nodiscard]] bool guards_intact() const {
    if (!memory) return false;
    const std::vector<unsigned char> bytes = memory->on_host();
    return std::count(bytes.begin(), bytes.begin() + kGuard, kJunk) == kGuard &&
           std::count(bytes.end() - kGuard, bytes.end(), kJunk) == kGuard;
  }
};

template <class T>
void check_sums(DType dtype, ScratchAllocator* scratch) {
  const DeviceVector values(std::vector<T>(3'000'000, 1));
  const DeviceVector offsets(std::vector<int>{0, 7, 7, 2'998'975, 3'000'000});
  const DeviceVector sums(std::vector<double>(4, -1));
  const Ragged rows{values.view(dtype), offsets.view(DType::int32)};
  validate(rows, kGpu);
  reduce("sum", rows, sums.view(DType::float64), {.dtype = DType::float64},
         {kGpu.device, nullptr, scratch});
  EXPECT_EQ(sums.on_host(), (std::vector<double>{7, 0, 2'998'968, 1025}));
}

TEST(Gpu, SumsWithItsOwnPool) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  check_sums<float>(DType::float32, nullptr);
}

TEST(Gpu, StaysInsideTheScratchItAskedFor) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  GuardedScratch scratch;
  check_sums<std::int8_t>(DType::int8, &scratch);
  EXPECT_TRUE(scratch.guards_intact());
  check_sums<double>(DType::float64, &scratch);
  EXPECT_TRUE(scratch.guards_intact());
  EXPECT_EQ(scratch.released, 2);
}

TEST(NoGpu, ACallSaysWhyItCannotRun) {
  if (has_gpu()) GTEST_SKIP() << "needs a machine without a GPU";
  const std::vector<int> memory(4);
  const auto vector = [&](int first, int size) {
    return Tensor::contiguous(&memory[first], DType::int32, {size}, kGpu.device);
  };
  try {
    reduce("max", Ragged{vector(0, 1), vector(1, 2)}, vector(3, 1), {}, kGpu);
    ADD_FAILURE();
  } catch (const RuntimeError& error) {
    EXPECT_TRUE(std::string(error.what()).starts_with("max: "));
    EXPECT_NE(std::string(error.what()).find("NVIDIA driver"), std::string::npos);
  }
}

/// With scratch of exactly the size asked for. Each element's bits are its value.
template <class Bits>
void check_selections(DType dtype) {
  constexpr int kSize = 300'000;
  const std::vector<int> offsets{0, 5, 900, 5000, 20'000, kSize};
  std::vector<Bits> bits(kSize);
  for (int i = 0; i < kSize; ++i) bits[i] = i * 37 % 20'011;
  const DeviceVector<Bits> values(bits);
  const DeviceVector<int> placed_offsets(offsets);
  const Ragged rows{values.view(dtype), placed_offsets.view(DType::int32)};
  for (const std::int64_t k : {16, 200, 2000, kSize}) {
    const DeviceVector<Bits> best{std::vector<Bits>(topk_result(rows, k).shape[0])};
    const DeviceVector<int> new_offsets(offsets);
    GuardedScratch guarded;
    const std::size_t bytes = topk_scratch_bytes(rows, k);
    FixedScratch scratch(guarded.allocate(bytes), bytes);
    topk(rows, k, Ragged{best.view(dtype), new_offsets.view(DType::int32)}, std::nullopt, {},
         {kGpu.device, nullptr, &scratch});

    std::vector<Bits> expected;
    for (std::size_t row = 0; row + 1 < offsets.size(); ++row) {
      std::vector<Bits> own(bits.begin() + offsets[row], bits.begin() + offsets[row + 1]);
      std::ranges::sort(own, std::greater{});
      expected.insert(expected.end(), own.begin(), own.begin() + std::min(k, std::ssize(own)));
    }
    std::vector<Bits> actual = best.on_host();
    actual.resize(expected.size());
    EXPECT_EQ(actual, expected);
    EXPECT_TRUE(guarded.guards_intact());
  }
}

TEST(Gpu, SelectsWithinTheScratchThatItAskedFor) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  check_selections<std::uint16_t>(DType::float16);
  check_selections<std::uint64_t>(DType::float64);
}

TEST(Gpu, UpdatesStayInsideTheirScratch) {
  if (!has_gpu()) GTEST_SKIP() << "needs a GPU";
  const DeviceVector values(std::vector<double>(3'000'000, 1));
  const DeviceVector offsets(std::vector<int>{0, 7, 7, 2'998'975, 3'000'000});
  const DeviceVector sums(std::vector<double>(4, -1));
  const DeviceVector most(std::vector<double>(1));
  GuardedScratch scratch;
  Update("sum = x; most = index;", {.reads = {"x"}, .reduces = {{"sum", "sum"}, {"most", "max"}}})
      .run({{"x", Ragged{values.view(DType::float64), offsets.view(DType::int32)}},
            {"sum", PerRow{sums.view(DType::float64)}},
            {"most", most.view(DType::float64)}},
           {kGpu.device, nullptr, &scratch});
  EXPECT_EQ(sums.on_host(), (std::vector<double>{7, 0, 2'998'968, 1025}));
  EXPECT_EQ(most.on_host()[0], 2'999'999);
  EXPECT_TRUE(scratch.guards_intact());
}

}  // namespace
}  // namespace serried
