// The one loop that the system's compiler builds around a user's code. It sees adjacent elements
// only, so it vectorises; ops/update/cpu/strip.cpp brings them together.
#pragma once

#include "ops/update/body.h"

namespace serried::update {

struct BodySource;

struct StripData {
  const BodySource* body;
  const TaskView* view;
  const uint64_t* params;
  void* const* tracks;  ///< Operands, and then contributions.
  // The fields of each element's Position. Only those that the code needs are filled.
  const int64_t* indices;
  const int64_t* rows;
  const int64_t* places;
  const int64_t* lengths;
};

using StripLoop = void (*)(const StripData& strip, int begin, int end);

/// Copies a struct by its one field, as a loop that copies structs is not vectorised.
template <class Stored>
void copy_element(Stored& to, const Stored& from) {
  if constexpr (kSame<Stored, Bool>) {
    to.byte = from.byte;
  } else if constexpr (kIsSmallFloat<Stored>) {
    to.bits = from.bits;
  } else {
    to = from;
  }
}

template <class Body>
[[gnu::flatten]] void run_strip(const StripData& strip, int begin, int end) {
  // These are copies, so that the compiler knows that no store changes them.
  const StripData data = strip;
  const typename Body::Constants constants(*data.view, [&](int i) { return data.params[i]; });
  void* tracks[Body::kFirstCounter];
  for (int track = 0; track < Body::kFirstCounter; ++track) tracks[track] = data.tracks[track];

#ifndef __clang__
#pragma GCC ivdep
#endif
  for (int i = begin; i < end; ++i) {
    typename Body::Elements elements{};
    Body::each_operand([&]<class Operand>(Operand) {
      if constexpr (Operand::kLoaded)
        copy_element(get<Operand>(elements),
                     static_cast<typename Operand::Stored*>(tracks[Operand::kTrack])[i]);
    });
    const auto given = Body::apply(
        elements, constants, {data.indices[i], data.rows[i], data.places[i], data.lengths[i]});
    Body::each_operand([&]<class Operand>(Operand) {
      if constexpr (Operand::kStored)
        copy_element(static_cast<typename Operand::Stored*>(tracks[Operand::kTrack])[i],
                     get<Operand>(elements));
    });
    Body::each_reduce([&]<class Reduce>(Reduce) {
      static_cast<typename Reduce::Value*>(tracks[Reduce::kTrack])[i] = get<Reduce>(given);
    });
  }
}

}  // namespace serried::update

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SERRIED_EXPORT_STRIP(Body)                                   \
  extern "C" [[gnu::visibility("default")]] void serried_strip(      \
      const serried::update::StripData& strip, int begin, int end) { \
    serried::update::run_strip<Body>(strip, begin, end);             \
  }
// NOLINTEND(bugprone-macro-parentheses)
