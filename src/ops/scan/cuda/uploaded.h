// What both launchers of scans need.
#pragma once

#include "ops/scan/problem.h"
#include "rows/cuda/device_table.h"

namespace serried::cuda {

/// The problem's layout, with its tables on the GPU.
struct UploadedLayout {
  DeviceTable in_table;
  DeviceTable out_table;
  ScanLayout layout;

  UploadedLayout(const Stream& stream, const ScanProblem& problem)
      : in_table(stream, problem.in_table),
        out_table(stream, problem.out_table),
        layout(problem.layout) {
    layout.in.source = in_table.relocate(layout.in.source);
    layout.out.source = out_table.relocate(layout.out.source);
    layout.rows.rows = layout.in.source.rows;
  }

  void keep() const {
    in_table.keep();
    out_table.keep();
  }
};

}  // namespace serried::cuda
