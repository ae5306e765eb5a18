// A checked scan, softmax or compress, as both back ends take it.
#pragma once

#include "ops/compress/rules.h"
#include "ops/reduce/reducer_choice.h"
#include "ops/scan/rules.h"
#include "rows/row_set.h"

namespace serried {

struct ScanProblem {
  enum class Kind : unsigned char { scan, softmax, log_softmax };

  Kind kind;
  ReducerChoice reducer;  ///< Of a softmax, only the working type counts.
  ScanManner manner;
  ScanLayout layout;
  const Table* in_table;
  const Table* out_table;
};

struct CompressProblem {
  CompressLayout layout;
  const Table* in_table;
  const Table* mask_table;
};

DirectedRows directed(const Rows& rows, bool reverse);
RowMemory memory_of(const RowSet& rows);

/// visit_reducer() for the reducers that have a scan.
template <class Visit>
void visit_scan_reducer(ReducerChoice choice, Visit visit) {
  visit_reducer_among<Sum, Prod, Min, Max>(choice, visit);
}

}  // namespace serried
