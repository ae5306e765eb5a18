#include "ops/reduce/cpu/pass.h"

#include "rows/cpu/link_loader.h"
#include "rows/tiles.h"

namespace serried::cpu {
namespace {

thread_local Buffer line_buffer;
thread_local Buffer rescued_buffer;

}  // namespace

Pass::Pass(const ReduceProblem& problem, std::size_t i, bool adds_links)
    : reducer(problem, i),
      reader(problem.source, reducer.work()),
      source_(problem.source),
      linking_(problem.linking),
      adds_links_(adds_links) {
  const int64_t states = source_.longest > kChunk ? slot_count(source_.rows) * source_.features : 0;
  chunk_states_ = zeroed<std::byte>(states * reducer.chunk_state_bytes(), source_.rows);
}

void Pass::refold(int64_t row, Extent extent, int64_t index, int64_t feature) const {
  const auto length = static_cast<int>(lesser<int64_t>(extent.length - index, kChunk));
  const std::byte* values = read_line(row, {extent.start, length}, index, feature);
  if (extent.length > kChunk)
    return reducer.refold(values, length, index, slot(extent, index / kChunk, feature));
  std::byte* state = rescued_buffer.reserve(reducer.chunk_state_bytes());
  reducer.refold(values, length, 0, state);
  reducer.store_joined(row, length, feature, 1, state);
}

/// `own` has the row's start, and the number of places to read from `index` on.
const std::byte* Pass::read_line(int64_t row, Extent own, int64_t index, int64_t feature) const {
  std::byte* values = line_buffer.reserve(2 * kChunk * sizeof(double));
  if (linking_ == nullptr) return reader.along(row, own.start, index, own.length, feature, values);
  const Extent places{own.start + index, own.length};
  LinkLoader loader(source_, *linking_, feature, 1);
  if (adds_links_) {
    loader.find_entries(places, rescued_buffer);
    for (int64_t i = 0; i < places.length; ++i)
      loader.add(row, {places.start + i, 1}, values + i * reader.work_bytes());
    return values;
  }
  std::byte* copied = values + kChunk * sizeof(double);
  loader.copy(places, copied);
  return RunReader(LinkLoader::copied_dtype(source_, *linking_), reducer.work())
      .read(copied, 1, places.length, values);
}

}  // namespace serried::cpu
