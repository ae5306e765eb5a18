// From a definition and its dtypes to source text, and from a compiler's errors back to the code.
#pragma once

#include <atomic>

#include "ops/reduce/reducer_choice.h"
#include "ops/update/body.h"
#include "ops/update/definition.h"

namespace serried::update {

/// All that a body depends on besides its definition. No size or stride is part of it.
struct Signature {
  /// For each operand, reduce and array. That of a reduce is its working type.
  std::vector<DType> dtypes;
  uint64_t per_row = 0;  ///< A bit for each operand that has one value for each row.
  bool has_rows = false;
  /// A bit for each operand with other offsets or lengths than the first that has rows.
  uint64_t own_rows = 0;
  bool chooses = false;
  bool is_dense = false;  ///< Whether it only has rows so as to choose among them.

  bool operator==(const Signature&) const = default;
};

/// Bodies with the same text are one object, which lives for good.
struct BodySource {
  /// Declares `Body`, an instance of the template in ops/update/body.h.
  std::string text;
  int id;

  struct Track {
    DType dtype;
    int bytes;
    Use use;  ///< A contribution is overwritten.
    bool has_own_rows = false;
  };
  std::vector<Track> tracks;  ///< Without the counters.
  std::vector<ReducerChoice> reducers;
  int operands;
  int params;
  int moved_bytes;  ///< For each element; at least 1.
  bool has_rows;
  bool needs_index;
  bool asks_position;
  bool rounds_at_random;
  int built_in;  ///< As in the Definition.
  DType precision;

  /// Whether NVRTC is known to accept it.
  mutable std::atomic<bool> checked = false;
  /// The CPU's loop around it, once that is compiled.
  mutable std::atomic<void*> host_loop = nullptr;

  [[nodiscard]] int track_count() const { return static_cast<int>(tracks.size()) + kCounters; }
};

/// visit_reducer() for the reducers that an update can have.
template <class Visit>
void visit_update_reducer(ReducerChoice choice, Visit visit) {
  visit_reducer_among<Sum, Min, Max>(choice, visit);
}

/// Gives float64 if an operand has that dtype or none is a float, and else float32.
DType precision_of(std::span<const DType> operands);

const BodySource& body_of(const Definition& definition, const Signature& signature);

/// The body that reduces its one operand, for the later stages of a reduction.
const BodySource& folding_body(const Name& reduce, DType work, bool has_rows);

/// The body's text, as `body<number>::Body`.
std::string in_namespace(const BodySource& body, int number);

/// Throws CompileError if a compiler's `log` has an error in the definition's code.
void blame_code(const Definition& definition, std::string_view log);

}  // namespace serried::update
