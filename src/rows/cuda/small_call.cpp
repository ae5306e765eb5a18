#include "rows/cuda/small_call.h"

#include <atomic>
#include <bit>

#include "rows/tuning.h"

namespace serried::cuda {
namespace {

std::atomic<bool> allowed = true;

}  // namespace

void allow_small_calls(bool on) { allowed = on; }
bool allows_small_calls() { return allowed; }

std::optional<SmallCall> plan_small_call(const Gpu& gpu, const Source& source, int rows_per_warp,
                                         int most_threads, int values_per_multiprocessor) {
  const Rows& rows = source.rows;
  const int64_t multiprocessors = gpu.multiprocessors;
  if (!allowed || rows.count == 0 || rows.values > multiprocessors * values_per_multiprocessor)
    return std::nullopt;
  const auto teams = ceil_div<int64_t>(rows.count, rows_per_warp);
  // A warp for each chunk, unless the teams would then not all run at once.
  const int64_t chunks = greater(chunk_count(source.longest), 1L);
  auto warps = lesser<int64_t>(std::bit_ceil<uint64_t>(chunks), most_threads / kWarp);
  while (chunks <= warps / 2 * kSmallCallRounds && teams * warps > multiprocessors * kResidentWarps)
    warps /= 2;
  if (chunks > warps * kSmallCallRounds || teams * warps > multiprocessors * kSmallCallWarps)
    return std::nullopt;
  const auto threads = greater<int64_t>(warps * kWarp, kLeastSmallCallThreads);
  return SmallCall{static_cast<int>(warps), static_cast<int>(threads),
                   ceil_div(teams * warps * kWarp, threads)};
}

}  // namespace serried::cuda
