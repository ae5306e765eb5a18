// The kernels of a reduction, which are compiled together.
#pragma once

#include "cuda/kernels/reduce_finish.cuh"
#include "cuda/kernels/reduce_tiles.cuh"
