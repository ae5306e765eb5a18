// Writes into a job's table what a member's code reads, however its work is cut.
#pragma once

#include "base/table.h"
#include "ops/update/member.h"

namespace serried::update {

class Recorder {
 public:
  Recorder(const Moves& moves, Table& records) : moves_(moves), records_(records) {}

  /// Its params, arrays, rings and axes.
  void record(const Member& member, const BodySource& body, Task& task);

  /// The result still lacks its units.
  TaskChoice record_choice(const Member& member, const BodySource& body);

 private:
  const Moves& moves_;
  Table& records_;
  // Neighbouring members mostly have the same params.
  std::vector<ParamSource> last_params_;
  TableArray<ParamSource> recorded_params_{};
};

}  // namespace serried::update
