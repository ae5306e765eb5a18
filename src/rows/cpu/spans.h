// Threads and scratch for just the places that rows occupy, so that a slice costs what its own rows
// do.
#pragma once

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <new>

#include "base/message.h"
#include "base/table.h"
#include "rows/tuning.h"
#include "runtime/cpu/thread_pool.h"
#include "serried/context.h"

namespace serried::cpu {

/// Gives the places from the first row's start to the last one's end. In a slice they are few.
template <class AnyRows>
Extent occupied(const AnyRows& rows) {
  return {rows.start(0), greater(rows.start(rows.count) - rows.start(0), 0L)};
}

/// Whether so few places lie in the rows that memory for the others is better left untouched.
inline bool is_slice(const Rows& rows) {
  constexpr int64_t kLeastSliceRatio = 4;
  return occupied(rows).length < rows.values / kLeastSliceRatio;
}

/// Gives the numbers of the spans of `size` that cover the positions from `first` up to `end`.
inline Extent spans_over(int64_t first, int64_t end, int64_t size) {
  return {first / size, greater(ceil_div(end, size) - first / size, 0L)};
}

/// Gives the numbers of the tiles that hold a row, or a value of one.
template <class AnyRows>
Extent occupied_tiles(const AnyRows& rows, Tiling tiling) {
  const Extent places = occupied(rows);
  return spans_over(places.start, tiling.position(rows.count, places.start + places.length),
                    tiling.size);
}

/// Calls `task(first, end)` for spans of kIndicesPerTask that cover `range`.
template <class Task>
void for_each_span(Extent range, const Context& context, Task task) {
  parallel_for(ceil_div(range.length, kIndicesPerTask), context.threads, [&](int64_t span) {
    task(range.start + span * kIndicesPerTask,
         range.start + lesser((span + 1) * kIndicesPerTask, range.length));
  });
}

template <class Task>
void for_each_span(int64_t count, const Context& context, Task task) {
  for_each_span(Extent{0, count}, context, task);
}

/// For bytes that the processor will not foresee, as it jumps to them.
inline void prefetch_bytes(const void* first, int64_t bytes) {
  for (int64_t at = 0; at < bytes; at += kCacheLineBytes)
    __builtin_prefetch(static_cast<const char*>(first) + at);
}

/// Fetches each cache line that the bytes touch. Asking twice for one takes as long as for two.
inline void prefetch_entry(const void* entry, int64_t bytes) {
  prefetch_bytes(entry, bytes);
  if ((address_of(entry) & (kCacheLineBytes - 1)) + (bytes - 1) % kCacheLineBytes >=
      kCacheLineBytes)
    __builtin_prefetch(static_cast<const std::byte*>(entry) + bytes - 1);
}

struct FreeZeroed {
  std::size_t mapped_bytes = 0;

  void operator()(void* memory) const {
    if (mapped_bytes == 0) return std::free(memory);  // NOLINT(*-no-malloc)
    munmap(memory, mapped_bytes);
  }
};

template <class T>
using Zeroed = std::unique_ptr<T[], FreeZeroed>;

/// Gives memory that the system clears page by page, as it is first used.
template <class T>
Zeroed<T> mapped(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail<MemoryError>("no room for ", bytes, " bytes");
  return {static_cast<T*>(memory), FreeZeroed{bytes}};
}

/// Gives cleared scratch, since bad offsets lead to places that nobody wrote. For a slice of a
/// large buffer it is mapped.
template <class T>
Zeroed<T> zeroed(std::size_t count, const Rows& rows) {
  constexpr std::size_t kLeastMappedBytes = std::size_t{1} << 17;
  if (count == 0) return nullptr;
  if (count * sizeof(T) >= kLeastMappedBytes && is_slice(rows)) return mapped<T>(count * sizeof(T));
  void* memory = std::calloc(count, sizeof(T));  // NOLINT(*-no-malloc)
  if (memory == nullptr) throw std::bad_alloc();
  return Zeroed<T>(static_cast<T*>(memory));
}

}  // namespace serried::cpu
