#include "runtime/cuda/lifetime.h"

#include <atomic>
#include <bit>
#include <deque>
#include <map>
#include <mutex>
#include <vector>

namespace serried::cuda {
namespace {

constexpr int kHost = -1;
constexpr std::size_t kSmallestBlock = 4096;

std::atomic<std::size_t> allocated_bytes = 0;

/// Never destroyed, as graphs may hand blocks back while the process exits.
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

struct FreeBlocks {
  std::mutex mutex;
  std::map<std::pair<int, std::size_t>, std::vector<void*>> by_device_and_size;
};

struct InFlight {
  struct Use {
    CUevent done;
    std::shared_ptr<const void> resource;
  };

  std::mutex mutex;
  std::map<CUstream, std::deque<Use>> by_stream;
};

template <class Allocate>
std::shared_ptr<void> take_block(int device, std::size_t bytes, Allocate allocate) {
  release_finished();
  const std::pair key(device, std::bit_ceil(std::max(bytes, kSmallestBlock)));
  auto& blocks = immortal<FreeBlocks>();
  void* block = nullptr;
  {
    const std::scoped_lock lock(blocks.mutex);
    if (auto& list = blocks.by_device_and_size[key]; !list.empty()) {
      block = list.back();
      list.pop_back();
    }
  }
  if (block == nullptr) {
    const RelaxedCapture relaxed;
    block = allocate(key.second);
    allocated_bytes += key.second;
  }
  return {block, [key, &blocks](void* freed) {
            const std::scoped_lock lock(blocks.mutex);
            blocks.by_device_and_size[key].push_back(freed);
          }};
}

void keep_with_graph(CUgraph graph, std::shared_ptr<const void> resource) {
  using Holder = std::shared_ptr<const void>;
  CUuserObject object = nullptr;
  const auto destroy = [](void* holder) { delete static_cast<Holder*>(holder); };
  check(driver().cuUserObjectCreate(&object, new Holder(std::move(resource)), destroy, 1,
                                    CU_USER_OBJECT_NO_DESTRUCTOR_SYNC),
        "attaching a table to a graph");
  check(driver().cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE),
        "attaching a table to a graph");
}

}  // namespace

void release_finished() {
  auto& in_flight = immortal<InFlight>();
  const RelaxedCapture relaxed;
  const std::scoped_lock lock(in_flight.mutex);
  std::erase_if(in_flight.by_stream, [](auto& entry) {
    auto& uses = const_cast<std::deque<InFlight::Use>&>(entry.second);
    while (!uses.empty() && driver().cuEventQuery(uses.front().done) == CUDA_SUCCESS) {
      driver().cuEventDestroy(uses.front().done);
      uses.pop_front();
    }
    return uses.empty();
  });
}

std::shared_ptr<void> pinned_block(std::size_t bytes) {
  return take_block(kHost, bytes, [](std::size_t size) {
    void* block = nullptr;
    check(driver().cuMemHostAlloc(&block, size, CU_MEMHOSTALLOC_PORTABLE), "pinning a table");
    return block;
  });
}

std::shared_ptr<void> device_block(const Stream& stream, std::size_t bytes) {
  return take_block(stream.gpu().index, bytes, [](std::size_t size) {
    CUdeviceptr block = 0;
    check(driver().cuMemAlloc(&block, size), "allocating a table or scratch");
    return pointer(block);
  });
}

std::size_t block_bytes() { return allocated_bytes; }

void keep_until_done(const Stream& stream, std::shared_ptr<const void> resource) {
  if (CUgraph graph = stream.capturing_graph()) return keep_with_graph(graph, std::move(resource));
  release_finished();
  CUevent done = nullptr;
  check(driver().cuEventCreate(&done, CU_EVENT_DISABLE_TIMING), "creating an event");
  check(driver().cuEventRecord(done, stream.handle()), "recording an event");
  auto& in_flight = immortal<InFlight>();
  const std::scoped_lock lock(in_flight.mutex);
  in_flight.by_stream[stream.handle()].push_back({done, std::move(resource)});
}

}  // namespace serried::cuda
