#include "runtime/cuda/scratch.h"

#include <array>
#include <atomic>
#include <exception>
#include <map>
#include <mutex>

#include "runtime/cuda/lifetime.h"

namespace serried::cuda {
namespace {

constexpr unsigned char kPoison = 0xa5;

thread_local std::size_t last_bytes = 0;
std::atomic<bool> guarding = false;

/// Made on first use, as a caller with an allocator never needs it.
CUmemoryPool scratch_pool(int index) {
  static std::mutex mutex;
  static std::map<int, CUmemoryPool> pools;
  const std::scoped_lock lock(mutex);
  if (const auto found = pools.find(index); found != pools.end()) return found->second;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = index;
  CUmemoryPool pool = nullptr;
  check(driver().cuMemPoolCreate(&pool, &properties), "creating the scratch pool");
  // By default a pool gives its memory back at every wait, and the next call pays for that.
  cuuint64_t keep_all = ~cuuint64_t{0};
  check(driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all),
        "creating the scratch pool");
  return pools[index] = pool;
}

}  // namespace

std::size_t last_scratch_bytes() { return last_bytes; }

void guard_scratch(bool on) { guarding = on; }

bool Scratch::is_guarded() const { return guarding && stream_.capturing_graph() == nullptr; }

void Scratch::allocate(std::size_t bytes) {
  last_bytes = bytes;
  if (bytes == 0) return;
  if (stream_.allocator() != nullptr) {
    memory_ = stream_.allocator()->allocate(bytes);
  } else if (!stream_.gpu().has_pools) {
    block_ = device_block(stream_, bytes);
    memory_ = block_.get();
  } else {
    const RelaxedCapture relaxed;
    CUdeviceptr memory = 0;
    check(driver().cuMemAllocFromPoolAsync(&memory, bytes, scratch_pool(stream_.gpu().index),
                                           stream_.handle()),
          "allocating scratch");
    memory_ = pointer(memory);
  }
  if (guards_.empty()) return;
  check(driver().cuMemsetD8Async(address(memory_), kPoison, bytes, stream_.handle()),
        "guarding scratch");
}

bool Scratch::are_guards_whole() const {
  return std::ranges::all_of(guards_, [&](std::size_t offset) {
    std::array<unsigned char, Carver::kGuardBytes> guard{};
    driver().cuMemcpyDtoHAsync(guard.data(), address(memory_) + offset, guard.size(),
                               stream_.handle());
    driver().cuStreamSynchronize(stream_.handle());
    return std::ranges::count(guard, kPoison) == std::ssize(guard);
  });
}

// NOLINTNEXTLINE(bugprone-unsafe-to-allow-exceptions): it never throws while unwinding
Scratch::~Scratch() noexcept(false) {
  if (memory_ == nullptr) return;
  const bool is_whole = are_guards_whole();
  if (stream_.allocator() != nullptr) {
    stream_.allocator()->release(memory_);
  } else if (block_ != nullptr) {
    try {
      keep_until_done(stream_, block_);
    } catch (const RuntimeError&) {
      if (std::uncaught_exceptions() == 0) throw;
    }
  } else {
    const RelaxedCapture relaxed;
    driver().cuMemFreeAsync(address(memory_), stream_.handle());
  }
  if (!is_whole && std::uncaught_exceptions() == 0)
    fail<RuntimeError>("a kernel failed, or wrote outside its scratch");
}

}  // namespace serried::cuda
