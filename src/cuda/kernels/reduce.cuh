// The kernels of a reduction, which are compiled together.
#pragma once

#include "cuda/kernels/direct_loader.cuh"
#include "cuda/kernels/reduce_finish.cuh"
#include "cuda/kernels/reduce_tiles.cuh"
#include "cuda/kernels/staged_loader.cuh"
