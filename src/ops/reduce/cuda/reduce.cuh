// The kernels of a reduction, which are compiled together.
#pragma once

#include "ops/reduce/cuda/finish.cuh"
#include "ops/reduce/cuda/tiles.cuh"
#include "rows/cuda/direct_loader.cuh"
#include "rows/cuda/staged_loader.cuh"
