// Memory for one call from XLA.
#pragma once

#include <deque>
#include <vector>

#include "base/message.h"
#include "bindings/xla/abi.h"
#include "serried/context.h"

namespace serried::python::xla {

/// Whether `error` is none. Otherwise it is dropped.
inline bool succeeded(const abi::Api& api, abi::Error* error) {
  if (error == nullptr) return true;
  abi::DestroyError request{{}, error};
  api.destroy_error(&request);
  return false;
}

/// On a GPU it comes from XLA's pool, which lends it out again in the order of the stream.
class Scratch final : public ScratchAllocator {
 public:
  Scratch(const abi::CallFrame& call, bool is_on_gpu) : call_(call), is_on_gpu_(is_on_gpu) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() override {
    for (abi::Free& block : lent_) succeeded(*call_.api, call_.api->free(&block));
  }

  void* allocate(std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    if (!is_on_gpu_) return on_host_.emplace_back(bytes).data();
    abi::Allocate request{{}, call_.invocation, bytes, 16, nullptr};
    if (!succeeded(*call_.api, call_.api->allocate(&request)))
      fail<MemoryError>("XLA has no room for ", bytes, " bytes of scratch");
    return lent_.emplace_back(abi::Free{{}, call_.invocation, bytes, request.data}).data;
  }

  // Everything goes back when the call ends.
  void release(void* /*memory*/) noexcept override {}

 private:
  const abi::CallFrame& call_;
  bool is_on_gpu_;
  std::vector<abi::Free> lent_;
  std::deque<std::vector<std::byte>> on_host_;
};

}  // namespace serried::python::xla
