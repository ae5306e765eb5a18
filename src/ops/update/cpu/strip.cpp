#include "ops/update/cpu/strip.h"

#include <algorithm>
#include <cstring>

#include "base/table.h"
#include "rows/cpu/convert_loops.h"
#include "rows/layouts.h"
#include "runtime/cpu/thread_pool.h"
#include "scalar/sort_key.h"

namespace serried::cpu {
namespace {

/// A fold reads whole groups of lanes. The odd size also keeps buffers out of each other's cache
/// sets.
constexpr int kBufferWords = Strip::kCapacity + kLanes + 8;

/// The fields of a Position have buffers after those of the tracks.
enum PositionField : unsigned char { kIndices, kRows, kPlaces, kLengths, kPositionFields };

template <class Bits, bool kGathers>
void move_elements(std::byte* buffer, int64_t address, int64_t step, int count) {
  auto* adjacent = reinterpret_cast<Bits*>(buffer);
  if (kGathers && step == 0) {
    std::fill_n(adjacent, count, *pointer_to<Bits>(address));
    return;
  }
  for (int i = 0; i < count; ++i, address += step) {
    Bits& far = *pointer_to<Bits>(address);
    (kGathers ? adjacent[i] : far) = kGathers ? far : adjacent[i];
  }
}

/// From any dtype to another, with the rounding of C's conversions: a half counts as a float.
// NOLINTNEXTLINE(misc-no-recursion): one level deep
void convert_elements(const void* from, DType dtype, void* to, DType wanted, int count) {
  const bool is_work = dtype == DType::float32 || dtype == DType::float64;
  if (is_work && (dtype == DType::float32 || wanted == DType::float32 || !is_floating(wanted))) {
    cast_loop(dtype, wanted)(from, count, to, 1, Rounding::nearest);
  } else if (!is_work && (wanted != DType::float32 || fits_float32(dtype))) {
    gather_loop(dtype, wanted)(from, 1, count, to);
  } else {
    std::array<double, Strip::kCapacity> between;  // NOLINT(*-member-init)
    const DType middle = dtype == DType::float64 ? DType::float32 : DType::float64;
    convert_elements(from, dtype, between.data(), middle, count);
    convert_elements(between.data(), middle, to, wanted, count);
  }
}

thread_local Buffer converted_buffer;

}  // namespace

ConvertedTracks::ConvertedTracks(const update::StripData& strip, std::span<const DType> work,
                                 int begin, int end)
    : strip_(strip),
      work_(work),
      begin_(begin),
      end_(end),
      buffers_(converted_buffer.reserve(work.size() * kBufferWords * sizeof(int64_t))) {
  for (std::size_t i = 0; i < strip.body->tracks.size(); ++i) {
    const auto& own = strip.body->tracks[i];
    if (own.dtype != work[i] && is_loaded(own.use))
      convert_elements(stored(i), own.dtype, converted(i), work[i], end - begin);
  }
}

void ConvertedTracks::store() const {
  for (std::size_t i = 0; i < strip_.body->tracks.size(); ++i) {
    const auto& own = strip_.body->tracks[i];
    if (own.dtype == work_[i] || !is_stored(own.use)) continue;
    if (strip_.body->rounds_at_random && is_small_float(own.dtype))
      store_at_random(i);
    else
      convert_elements(converted(i), work_[i], stored(i), own.dtype, end_ - begin_);
  }
}

void ConvertedTracks::store_at_random(std::size_t i) const {
  const int count = end_ - begin_;
  std::array<float, Strip::kCapacity> narrowed;  // NOLINT(*-member-init)
  auto* floats = work_[i] == DType::float32 ? static_cast<float*>(converted(i)) : narrowed.data();
  if (work_[i] != DType::float32)
    convert_elements(converted(i), work_[i], floats, DType::float32, count);
  const uint64_t* keys = strip_.params + strip_.body->params - 2;
  const DType dtype = strip_.body->tracks[i].dtype;
  round_strip({floats, floats + count}, strip_.indices + begin_, dtype,
              RandomStream(keys[0], keys[1], strip_.view->task.member), i);
  convert_elements(floats, DType::float32, stored(i), dtype, count);
}

void* ConvertedTracks::track(std::size_t i) const {
  if (i == strip_.body->tracks.size()) return const_cast<int64_t*>(strip_.places + begin_);
  return strip_.body->tracks[i].dtype == work_[i] ? stored(i) : converted(i);
}

void* ConvertedTracks::stored(std::size_t i) const {
  return static_cast<std::byte*>(strip_.tracks[i]) + begin_ * strip_.body->tracks[i].bytes;
}

void* ConvertedTracks::converted(std::size_t i) const {
  return buffers_ + i * kBufferWords * sizeof(int64_t);
}

void Strip::start(const update::TaskView& view, const update::BodySource& body,
                  update::StripLoop loop, int step_row) {
  view_ = &view;
  body_ = &body;
  loop_ = loop;
  steps_ = view.steps(step_row);
  tracks_ = body.track_count();
  const std::size_t words = (body.tracks.size() + kPositionFields) * kBufferWords;
  if (buffers_.size() < words) buffers_.resize(words);
  pointers_.resize(body.tracks.size());
  params_.resize(body.params);
  for (int i = 0; i < body.params; ++i) params_[i] = view.param(i);
  shifts_.assign(body.operands, 0);
  for (int i = 0; i < body.operands; ++i) {
    if (!body.tracks[i].has_own_rows) continue;
    const update::TaskRows& task_rows = *view(view.task.rows);
    const update::OwnRows& own = view(task_rows.own)[i];
    shifts_[i] = places_behind(own.rows, task_rows.rows) * own.step;
  }
}

std::byte* Strip::buffer(int track) const {
  return reinterpret_cast<std::byte*>(&buffers_[track * kBufferWords]);
}

void Strip::add(const int64_t* at, int count, update::RowFollower& follower) {
  if (!body_->has_rows) return add_run(at, 0, count, true, follower);
  const update::TaskRows& task_rows = *(*view_)(view_->task.rows);
  const int place_track = tracks_ - update::kCounters + update::kPlace;
  const int64_t step = steps_[place_track];
  for (int done = 0; done < count;) {
    const int64_t place = at[place_track] + done * step;
    const bool inside = follower.seek(task_rows, place);
    const int64_t ahead = (inside ? follower.end : follower.next) - place;
    const int64_t alike = step == 0 ? count : step == 1 ? ahead : (ahead - 1) / step + 1;
    const auto taken = static_cast<int>(clamped<int64_t>(alike, 1, count - done));
    add_run(at, done, taken, inside, follower);
    done += taken;
  }
}

void Strip::add_run(const int64_t* at, int done, int count, bool inside,
                    const update::RowFollower& row) {
  if (count == 0) return;
  const int first_counter = tracks_ - update::kCounters;
  const std::size_t first = runs_.size() * tracks_;
  if (starts_.size() < first + tracks_) starts_.resize(2 * (first + tracks_));
  int64_t* start = &starts_[first];
  for (int i = 0; i < tracks_; ++i) start[i] = at[i] + done * steps_[i];
  for (int i = 0; body_->has_rows && i < body_->operands; ++i) {
    start[i] += shifts_[i];
    if (body_->tracks[i].use == update::Use::read_per_row)
      start[i] += row.row * view_->steps(update::kPerRowSteps)[i];
  }

  const auto fill = [&](PositionField field, int64_t value, int64_t step) {
    int64_t* entries = &buffers_[(first_counter + field) * kBufferWords + used_];
    for (int i = 0; i < count; ++i) entries[i] = value + i * step;
  };
  const int index = first_counter + update::kIndex;
  const int place = first_counter + update::kPlace;
  if (inside && body_->needs_index) fill(kIndices, start[index], steps_[index]);
  if (inside && body_->asks_position && body_->has_rows) {
    fill(kRows, row.row, 0);
    fill(kPlaces, start[place] - row.start, steps_[place]);
    fill(kLengths, row.end - row.start, 0);
  }
  runs_.push_back({used_, count, inside});
  used_ += count;
}

void* Strip::in_place(int operand) const {
  const int64_t bytes = body_->tracks[operand].bytes;
  const int64_t first = start_of(0)[operand];
  if (steps_[operand] != bytes) return nullptr;
  for (std::size_t i = 1; i < runs_.size(); ++i) {
    if (start_of(i)[operand] != first + runs_[i].begin * bytes) return nullptr;
  }
  return pointer_to(first);
}

template <bool kGathers>
void Strip::move(int track, bool outside_too) const {
  const auto move_runs = [&]<class Bits>(Bits) {
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      if (!runs_[i].inside && !outside_too) continue;
      move_elements<Bits, kGathers>(buffer(track) + runs_[i].begin * sizeof(Bits),
                                    start_of(i)[track], steps_[track], runs_[i].count);
    }
  };
  visit_width(body_->tracks[track].bytes, move_runs);
}

void Strip::fill_outside(int reduce) const {
  update::visit_update_reducer(body_->reducers[reduce], [&]<class Reducer>(Reducer) {
    auto* values = reinterpret_cast<typename Reducer::Value*>(buffer(body_->operands + reduce));
    for (const Run& run : runs_) {
      if (!run.inside)
        std::fill_n(values + run.begin, run.count, Reducer::finish(Reducer::identity(), 0));
    }
  });
}

void Strip::run() {
  if (runs_.empty()) return;
  const auto tracks = static_cast<int>(body_->tracks.size());
  for (int i = 0; i < tracks; ++i) {
    void* direct = i < body_->operands ? in_place(i) : nullptr;
    pointers_[i] = direct != nullptr ? direct : buffer(i);
    if (direct == nullptr && is_loaded(body_->tracks[i].use)) move<true>(i, false);
  }

  const auto field = [&](PositionField which) {
    return &buffers_[(tracks + which) * kBufferWords];
  };
  const update::StripData data{body_,           view_,        params_.data(), pointers_.data(),
                               field(kIndices), field(kRows), field(kPlaces), field(kLengths)};
  int begin = 0;
  for (const Run& run : runs_) {
    if (run.inside) continue;
    if (begin < run.begin) loop_(data, begin, run.begin);
    begin = run.begin + run.count;
  }
  if (begin < used_) loop_(data, begin, used_);

  for (int i = 0; i < tracks; ++i) {
    const bool contributes = i >= body_->operands;
    if (contributes && begin > 0) fill_outside(i - body_->operands);
    if (pointers_[i] == buffer(i) && is_stored(body_->tracks[i].use) && !view_->is_fused(i))
      move<false>(i, contributes);
  }
  runs_.clear();
  used_ = 0;
}

}  // namespace serried::cpu
