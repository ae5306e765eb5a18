// A job's tasks, and those of a group, as the back ends take them.
#pragma once

#include <span>
#include <vector>

#include "base/table.h"
#include "ops/update/member.h"

namespace serried::update {

/// Stage 0 runs the users' code. Later ones only fold what earlier ones left in scratch.
struct Bodies {
  std::vector<const BodySource*> updating;
  /// All that the reductions could need at any size, so that no size compiles anything new.
  std::vector<const BodySource*> folding;
  /// Whether some operands run through memory along different axes, however short those are.
  bool transposes = false;

  [[nodiscard]] const std::vector<const BodySource*>& of_stage(std::size_t stage) const {
    return stage == 0 ? updating : folding;
  }
};

struct DraftTask {
  Task task;
  const BodySource* body;
  int64_t units;
  int64_t bytes;  ///< About what it moves.
};

struct JobPlan {
  Table records;
  std::vector<std::vector<DraftTask>> stages;
  Bodies bodies;
  std::vector<RowPair> row_pairs;
  int64_t scratch_bytes = 0;
  int64_t numbers = 0;
};

/// Jobs that run together. Each stage numbers its units once, over all of their tasks.
struct Schedule {
  explicit Schedule(std::span<const JobPlan* const> jobs);

  Table table;
  struct Launch {
    Stage stage;
    int64_t bytes;
  };
  std::vector<Launch> launches;
  Bodies bodies;  ///< A task's `body` is a position in these.
  int64_t scratch_bytes = 0;
};

/// Adds `body` unless it is there.
void include(std::vector<const BodySource*>& bodies, const BodySource& body);

}  // namespace serried::update
