"""What each reducer should give, worked out by NumPy in the widest types."""

import warnings

import ml_dtypes
import numpy as np

from backends import FLOATS

EXACT = ("min", "max", "argmin", "argmax", "any", "all", "count_nonzero")
REAL = ("mean", "var", "std", "logsumexp", "norm")
REDUCERS = ("sum", "prod", *EXACT, *REAL)
NORM_ORDERS = (0, 1, 2, 0.5, 3, np.inf, -np.inf)


def result_dtype(name, dtype):
    if name in ("argmin", "argmax", "count_nonzero"):
        return np.dtype("int64")
    if name in ("any", "all"):
        return np.dtype(bool)
    if dtype in FLOATS or name in ("min", "max"):
        return dtype
    return np.dtype("float64" if name in REAL else "uint64" if dtype.kind == "u" else "int64")


def _limits(dtype):
    if dtype in FLOATS:
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def reduce_row(name, row, *, ord=2, correction=0):
    """Reduces axis 0."""
    lowest, highest = _limits(row.dtype)
    if row.dtype in FLOATS or name in REAL:
        row = row.astype(np.longdouble)
    if name in ("argmin", "argmax", "norm") and len(row) == 0:
        return np.full(row.shape[1:], 0 if name == "norm" else -1)
    if name in ("var", "std") and len(row) <= correction:
        return np.full(row.shape[1:], np.nan)
    function, options = {
        "min": (np.min, {"initial": highest}),
        "max": (np.max, {"initial": lowest}),
        "var": (np.var, {"ddof": correction}),
        "std": (np.std, {"ddof": correction}),
        "norm": (np.linalg.norm, {"ord": ord}),
        "logsumexp": (np.logaddexp.reduce, {}),
    }.get(name) or (getattr(np, name), {})
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(function(row, axis=0, **options))


def assert_reduces_to(actual, name, row, **options):
    """`actual` is the reduction of axis 0 of `row`."""
    expected = reduce_row(name, row, **options)
    assert (actual.dtype, actual.shape) == (result_dtype(name, row.dtype), expected.shape)
    if actual.dtype not in FLOATS or name in EXACT:
        np.testing.assert_array_equal(np.asarray(actual, expected.dtype), expected)
        return
    # One rounding to the result's dtype, after an accumulator's error.
    accumulator = float(np.finfo(np.float64 if actual.dtype == np.float64 else np.float32).eps)
    # A variance loses about five bits where its pivot is an outlier, on top of its usual error.
    drift = accumulator * {"prod": 20 * np.sqrt(len(row) + 1), "var": 64}.get(name, 32)
    limits = ml_dtypes.finfo(actual.dtype)
    sizes = np.nan_to_num(np.abs(row.astype(np.float64)), posinf=0)
    cancels = {
        "sum": np.linalg.norm(sizes, axis=0),
        "mean": sizes.sum(0) / max(len(row), 1),
        "logsumexp": 1,
    }
    with np.errstate(over="ignore"):
        rounded = expected.astype(np.float64).astype(actual.dtype)
    np.testing.assert_allclose(
        np.asarray(actual, np.float64),
        rounded.astype(np.float64),
        rtol=float(limits.eps) + drift,
        atol=float(limits.smallest_subnormal) + drift * np.max(cancels.get(name, 0), initial=0),
    )


def assert_rows_reduce_to(actual, name, rows, **options):
    assert len(actual) == len(rows)
    for result, row in zip(actual, rows, strict=True):
        assert_reduces_to(np.asarray(result), name, row, **options)
