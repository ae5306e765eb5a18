"""What reducers, scans, softmax, take and put should give for one row, which runs along axis 0."""

import ml_dtypes
import numpy as np

import cast_oracle
import oracle
from backends import FLOATS
from reference import ordered, running_product, scanned

SCANS = {"cumsum": "sum", "cumprod": "prod", "cummin": "min", "cummax": "max"}
_UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def widened(row):
    """Floats in their accumulator."""
    return row.astype(np.float64 if row.dtype == np.float64 else np.float32)


def _running_extreme(name, row):
    """NumPy's lets the two zeros tie, so this compares integers that rank as the floats do."""

    def flipped(bits):
        return bits ^ ((bits >> 63) & np.iinfo(np.int64).max)

    wide = row.astype(np.float64)
    best = flipped(_UFUNCS[name].accumulate(flipped(wide.view(np.int64)))).view(np.float64)
    return np.where(np.logical_or.accumulate(np.isnan(wide)), np.nan, best)


def reduced(name, row):
    """The bits that any reducer but logsumexp gives."""
    if name in oracle.REAL and row.dtype not in FLOATS:
        row = row.astype(np.float64)
    if row.dtype in FLOATS and name not in oracle.EXACT and 0 not in row.shape[1:]:
        (result,) = ordered(name, row, [0, len(row)])
    elif row.dtype in FLOATS and name in ("min", "max") and len(row):
        result = _running_extreme(name, row)[-1]
    else:
        result = oracle.reduce_row(name, row)
    result, dtype = np.asarray(result), oracle.result_dtype(name, row.dtype)
    return (result.astype(np.float64) if dtype in FLOATS else result).astype(dtype)


def scan(name, row, dtype, *, exclusive, reverse):
    reducer, row = SCANS[name], row[::-1] if reverse else row
    if row.dtype not in FLOATS:
        result = _UFUNCS[reducer].accumulate(row, 0, oracle.result_dtype(reducer, row.dtype))
    elif reducer in ("min", "max"):
        result = _running_extreme(reducer, row)
    elif reducer == "prod":
        result = running_product(widened(row))
    else:
        result = scanned(widened(row), np.add, 0)
    if exclusive:
        start = reduced(reducer, row[:0]).astype(result.dtype)
        result = np.concatenate([start[None], result])[:-1]
    result = result[::-1] if reverse else result
    return result.astype(dtype) if dtype in FLOATS else cast_oracle.cast(result, dtype)


def decayed(x, decay):
    """y[i] = x[i] + decay[i] * y[i - 1], by doubling the reach of each place."""
    y, factors, reach = x.copy(), np.broadcast_to(decay, x.shape).astype(x.dtype), 1
    while reach < len(x):
        y[reach:] += factors[reach:] * y[:-reach]
        factors[reach:] = factors[reach:] * factors[:-reach]
        reach *= 2
    return y


def assert_decayed(actual, row, decay, *, exclusive=False, reverse=False):
    """As near as one rounding at each place would come, wherever that is finite."""
    work, own = np.finfo(widened(actual[:0]).dtype), ml_dtypes.finfo(actual.dtype)
    decay = np.broadcast_to(np.asarray(decay).astype(work.dtype), row.shape)
    if reverse:
        actual, row, decay = actual[::-1], row[::-1], decay[::-1]
    x = row.astype(np.float64).astype(np.longdouble if work.bits == 64 else np.float64)
    exact, sizes = decayed(x, decay), decayed(np.abs(x), np.abs(decay))
    bound = np.minimum(decayed(sizes, np.abs(decay)), 4000 * sizes) * work.eps + work.tiny
    bound += float(own.eps) * np.abs(exact) + float(own.smallest_subnormal)
    fits = np.logical_and.accumulate(sizes < float(own.max) / 2)
    if exclusive:
        assert not actual[:1].any()
        actual, exact, bound, fits = actual[1:], exact[:-1], bound[:-1], fits[:-1]
    wrong = fits & ~(np.abs(actual.astype(np.float64) - exact) <= bound)
    assert not wrong.any(), f"{actual[wrong][:3]} is not {exact[wrong][:3]}"


def log_softmax(row):
    """In a type that is wider than the accumulator."""
    wide = row.astype(np.longdouble if row.dtype == np.float64 else np.float64)
    shifted = wide - wide.max(0, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(0))


def assert_softmax_within_bound(name, actual, logs):
    """That of docs/numerics.md, and then one rounding to a half."""
    exact, scale = (np.exp(logs),) * 2 if name == "softmax" else (logs, 1)
    work, own = np.finfo(widened(actual[:0]).dtype), ml_dtypes.finfo(actual.dtype)
    bound = (32 + 2 * np.abs(logs)) * work.eps * scale + work.tiny
    if actual.itemsize == 2:
        bound += float(own.eps) * np.abs(exact) + float(own.smallest_subnormal)
    found, rounded = actual.astype(np.float64), exact.astype(np.float64).astype(actual.dtype)
    is_close = np.isfinite(logs) & (np.abs(found - exact) <= bound)
    wrong = ~(is_close | (actual == rounded) | (np.isnan(found) & np.isnan(exact)))
    assert not wrong.any(), f"{found[wrong][:3]} is not {exact[wrong][:3]}"


def _with_spare(row, value):
    """One more element, for -1 to point at."""
    return np.concatenate([row, np.full((1, *row.shape[1:]), value, row.dtype)])


def take(row, indices):
    longer = _with_spare(row, 0)
    return longer[indices] if indices.ndim == 1 else np.take_along_axis(longer, indices, 0)


def put(values, indices, length, fill):
    longer = np.full((length + 1, *values.shape[1:]), fill, values.dtype)
    if indices.ndim == 1:
        longer[indices] = values
    else:
        np.put_along_axis(longer, indices, values, 0)
    return longer[:-1]
