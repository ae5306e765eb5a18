// All of serried.
#pragma once

#include "serried/context.h"
#include "serried/dtype.h"
#include "serried/error.h"
#include "serried/reduce.h"
#include "serried/rows.h"
#include "serried/tensor.h"
