// All of serried.
#pragma once

#include "serried/cast.h"
#include "serried/context.h"
#include "serried/dtype.h"
#include "serried/error.h"
#include "serried/filter.h"
#include "serried/join.h"
#include "serried/links.h"
#include "serried/quantile.h"
#include "serried/reduce.h"
#include "serried/repack.h"
#include "serried/rows.h"
#include "serried/scan.h"
#include "serried/select.h"
#include "serried/take.h"
#include "serried/tensor.h"
#include "serried/update.h"
