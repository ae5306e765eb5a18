"""What each reducer should give, worked out by NumPy in the widest types."""

import ml_dtypes
import numpy as np

from backends import FLOATS

REDUCERS = ("sum", "prod", "min", "max")


def result_dtype(name, dtype):
    if dtype in FLOATS or name in ("min", "max"):
        return dtype
    return np.dtype("uint64" if dtype.kind == "u" else "int64")


def _limits(dtype):
    if dtype in FLOATS:
        return -np.inf, np.inf
    return (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def reduce_row(name, row):
    """Reduces axis 0."""
    lowest, highest = _limits(row.dtype)
    options = {"min": {"initial": highest}, "max": {"initial": lowest}}.get(name, {})
    wide = row.astype(np.float64) if row.dtype in FLOATS else row
    return getattr(np, name)(wide, axis=0, **options)


def assert_rows_reduce_to(actual, name, rows, dtype, features=()):
    assert actual.dtype == result_dtype(name, dtype)
    assert actual.shape == (len(rows), *features)
    for result, row in zip(actual, rows, strict=True):
        expected = reduce_row(name, row)
        if actual.dtype not in FLOATS or name in ("min", "max"):
            np.testing.assert_array_equal(np.asarray(result, expected.dtype), expected)
            continue
        # One rounding to the result's dtype, after an accumulator error that grows with the length.
        accumulator = np.finfo(np.float64 if dtype == np.float64 else np.float32)
        drift = 20 * float(accumulator.eps) * np.sqrt(len(row) + 1)
        limits = ml_dtypes.finfo(actual.dtype)
        np.testing.assert_allclose(
            np.asarray(result, np.float64),
            np.asarray(expected).astype(actual.dtype).astype(np.float64),
            rtol=float(limits.eps) + drift,
            atol=drift if name == "sum" else float(limits.smallest_subnormal),
        )
