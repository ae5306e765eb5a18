// From a job's arguments to its tasks.
#pragma once

#include "ops/update/footprint.h"
#include "ops/update/plan.h"

namespace serried::update {

/// Checks every member on the way, and notes its tensors in `footprint`. `tuning_of` is asked once
/// the device is known.
void plan_job(const BoundArguments& arguments, const UpdateTuning& (*tuning_of)(Device),
              Footprint& footprint, JobPlan& plan);

}  // namespace serried::update
