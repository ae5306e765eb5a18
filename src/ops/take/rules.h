// Work that goes place by place over rows: fills, take, put, flat indices, and the rows of a list.
#pragma once

#include "rows/indices.h"
#include "scalar/cast.h"

namespace serried {

/// Visits each feature of each place of `near`. `indices` points into the rows of `far`. It has the
/// offsets or lengths of `near`, except that in a put it may have its own.
struct PlaceJob {
  enum class Kind : unsigned char {
    fill,       ///< near = inside
    take,       ///< near = far[index], or `inside` for -1
    put,        ///< far[index] = near
    flatten,    ///< near = the index along all of far's rows
    take_rows,  ///< near = the same place of far's row picks[row]
  };

  Kind kind;
  bool writes_inside;   ///< False only for a fill that leaves the rows alone.
  bool writes_outside;  ///< The places of `near` outside its rows get `outside`.
  Source near;
  Source indices;
  Source far;
  IndexArray picks;
  alignas(16) Pair<uint64_t> inside;
  alignas(16) Pair<uint64_t> outside;
  Divisor features;
  Divisor capacity;  ///< Of `near`, if it has no offsets.
  int bytes;         ///< Of an element of `near`.
  int index_bytes;
  bool indices_have_own_rows;
  bool aligned;  ///< Whether addresses are known to be multiples of `bytes`.

  [[nodiscard]] int64_t items() const { return near.rows.values * features.value; }

  /// Whether each index moves one run of adjacent bytes.
  [[nodiscard]] bool moves_vectors() const {
    return (kind == Kind::take || kind == Kind::put) && indices.features == 1 &&
           near.has_adjacent_features() && far.has_adjacent_features();
  }

  /// Whether it only fills what lies before and after the rows of a Ragged.
  [[nodiscard]] bool fills_ends() const {
    return !writes_inside && near.rows.offsets.data != nullptr;
  }

  [[nodiscard]] int64_t place_of(int64_t item) const { return features.quotient(item); }

  /// Gives the row of a place, if `near` has no offsets.
  [[nodiscard]] int64_t row_of(int64_t place) const { return capacity.quotient(place); }

  /// Reads an index. Indices without features serve every feature.
  [[nodiscard]] int64_t index(int64_t row, int64_t start, int64_t at, int64_t feature) const {
    const char* entry =
        address(indices, row, start, at, indices.features == 1 ? 0 : feature, index_bytes);
    return index_bytes == 8 ? *reinterpret_cast<const int64_t*>(entry)
                            : *reinterpret_cast<const int32_t*>(entry);
  }

  /// What a visit copies. Nothing is left to do if `to` is null.
  struct Move {
    char* to;
    const void* from;
    bool repeats;  ///< `from` is the job's own value, which serves every feature.
  };

  /// `row` is -1 outside the rows of a Ragged. Without `kOwnRows`, `indices` has those of `near`.
  template <bool kOwnRows>
  void visit(int64_t row, int64_t place, int64_t feature) const {
    if (const Move move = find_move<kOwnRows>(row, place, feature); move.to != nullptr)
      copy(move.to, move.from);
  }

  template <bool kOwnRows>
  [[nodiscard]] Move find_move(int64_t row, int64_t place, int64_t feature) const {
    const Extent own = row < 0 ? Extent{} : near.rows.extent(row);
    const int64_t at = place - own.start;
    char* element = address(near, greater(row, 0L), own.start, at, feature, bytes);
    if (at < 0 || at >= own.length) return {writes_outside ? element : nullptr, &outside, true};
    if (kind == Kind::fill) return {writes_inside ? element : nullptr, &inside, true};
    if (kind == Kind::take_rows) {
      const Extent picked = far.rows.picked(picks[row]);
      if (at >= picked.length) return {};
      return {element, address(far, picks[row], picked.start, at, feature, bytes), false};
    }
    const Extent listed = kOwnRows ? indices.rows.extent(row) : own;
    if (kOwnRows && at >= listed.length) return {};
    const Extent other = far.rows.extent(row);
    const int64_t chosen = index(row, listed.start, at, feature);
    const bool exists = chosen >= 0 && chosen < other.length;
    if (kind == Kind::flatten) {
      store_bytes(element, exists ? other.start + chosen : -1, bytes);
      return {};
    }
    if (!exists) return {kind == Kind::take ? element : nullptr, &inside, true};
    char* pointed = address(far, row, other.start, chosen, feature, bytes);
    return kind == Kind::take ? Move{element, pointed, false} : Move{pointed, element, false};
  }

 private:
  static char* address(const Source& rows, int64_t row, int64_t start, int64_t at, int64_t feature,
                       int bytes) {
    return rows.line_address(row, start, feature, bytes) + rows.walk_of(row).offset(at) * bytes;
  }

  template <int kBytes>
  static void copy_aligned(void* to, const void* from) {
    struct [[gnu::may_alias]] alignas(kBytes) Unit {
      Either<(kBytes < 4), uint8_t, uint32_t> parts[kBytes < 4 ? kBytes : kBytes / 4];
    };
    *static_cast<Unit*>(to) = *static_cast<const Unit*>(from);
  }

  void copy(void* to, const void* from) const {
    if (bytes == 1) return copy_aligned<1>(to, from);
    if (bytes == 2) return copy_aligned<2>(to, from);
    if (aligned && bytes == 8) return copy_aligned<8>(to, from);
    if (aligned && bytes == 16) return copy_aligned<16>(to, from);
    // Even a complex64 is aligned to words.
    SERRIED_NO_UNROLL
    for (int at = 0; at < bytes; at += 4)
      copy_aligned<4>(static_cast<char*>(to) + at, static_cast<const char*>(from) + at);
  }
};

}  // namespace serried
