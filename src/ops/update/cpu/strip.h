// Brings the elements of several strands side by side, and runs a user's compiled loop over them.
#pragma once

#include <array>
#include <vector>

#include "ops/update/cpu/strip_loop.h"
#include "ops/update/source.h"

namespace serried::cpu {

/// A position for each of a body's tracks.
struct Tracks {
  int count;
  std::array<int64_t, update::kMostNames + update::kCounters> positions;

  explicit Tracks(int count) : count(count) {}  // NOLINT(*-member-init)
  [[nodiscard]] int size() const { return count; }
  int64_t& operator[](int track) { return positions[track]; }
};

/// Up to kCapacity elements that wait for the loop. Each thread keeps one Strip.
class Strip {
 public:
  static constexpr int kCapacity = kChunk;

  /// Starts on a task, whose strands have the steps of `step_row`. `view` must outlive its use.
  void start(const update::TaskView& view, const update::BodySource& body, update::StripLoop loop,
             int step_row);

  [[nodiscard]] int used() const { return used_; }

  /// Adds a strand of `count` elements, with its tracks `at` their start. There must be room.
  void add(const int64_t* at, int count, update::RowFollower& follower);

  /// Runs the code, stores what it wrote and the contributions that are not fused, and empties the
  /// strip. The others stay in contributions().
  void run();

  /// Gives a reduce's contributions, in the order that the elements were added. Those outside the
  /// rows have the identity.
  [[nodiscard]] const std::byte* contributions(int reduce) const {
    return buffer(body_->operands + reduce);
  }

 private:
  /// Elements that all lie in one row, or all in none.
  struct Run {
    int begin;
    int count;
    bool inside;
  };

  [[nodiscard]] std::byte* buffer(int track) const;
  [[nodiscard]] const int64_t* start_of(std::size_t run) const { return &starts_[run * tracks_]; }
  void add_run(const int64_t* at, int done, int count, bool inside, const update::RowFollower& row);
  [[nodiscard]] void* in_place(int operand) const;
  template <bool kGathers>
  void move(int track, bool outside_too) const;
  void fill_outside(int reduce) const;

  const update::TaskView* view_ = nullptr;
  const update::BodySource* body_ = nullptr;
  update::StripLoop loop_ = nullptr;
  const int64_t* steps_ = nullptr;
  int tracks_ = 0;
  int used_ = 0;
  std::vector<Run> runs_;
  std::vector<int64_t> starts_;
  std::vector<uint64_t> params_;
  std::vector<int64_t> shifts_;  ///< From each operand's track to its own rows, in bytes.
  std::vector<void*> pointers_;
  mutable std::vector<int64_t> buffers_;
};

/// Part of a strip, in the dtypes that a built-in body's loop works in.
class ConvertedTracks {
 public:
  /// `work` has a dtype for each track, and may have one more for the places in the rows.
  ConvertedTracks(const update::StripData& strip, std::span<const DType> work, int begin, int end);

  /// Gives its element `begin`.
  [[nodiscard]] void* track(std::size_t i) const;

  /// Converts back what the body wrote.
  void store() const;

 private:
  [[nodiscard]] void* stored(std::size_t i) const;
  [[nodiscard]] void* converted(std::size_t i) const;
  void store_at_random(std::size_t i) const;

  const update::StripData& strip_;
  std::span<const DType> work_;
  int begin_;
  int end_;
  std::byte* buffers_;
};

update::StripLoop built_in_loop(const update::BodySource& body);

/// Rounds floats, with these indices, to numbers of a smaller `dtype`, as operand `name` is.
void round_strip(std::span<float> values, const int64_t* indices, DType dtype,
                 const RandomStream& random, uint32_t name);

}  // namespace serried::cpu
