// Copies between the host and a GPU, in stream order.
#pragma once

#include <cstddef>

#include "serried/context.h"

namespace serried::cuda {

bool is_capturing(const Context& context);

/// Does not wait, and `from` may change as soon as it returns. A captured graph keeps the bytes.
void upload(const Context& context, void* to, const void* from, std::size_t bytes);

/// Waits for the stream.
void download(const Context& context, void* to, const void* from, std::size_t bytes);

void wait_for_stream(const Context& context);

}  // namespace serried::cuda
