"""What quantiles should give: NumPy's in float64, rounded once, where NumPy does not overflow."""

import numpy as np

import cast_oracle
from backends import FLOATS

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
_CHOOSING = METHODS[1:4]


def result_dtype(dtype, method):
    return np.dtype(dtype if method in _CHOOSING or dtype in FLOATS else "float64")


def _between(line, q, method):
    lower, upper = (np.quantile(line, q, method=end).item() for end in ("lower", "higher"))
    weight = (len(line) - 1) * q % 1 if method == "linear" else 0.5
    if lower == upper:
        return float(lower)
    if np.isinf([float(lower), float(upper)]).any():
        return lower + upper
    if method == "median":
        found = np.median(line)
    elif line.dtype.kind == "f":
        found = np.quantile(line, q, method=method)
    else:  # Python's integers cannot wrap
        found = np.quantile(np.array([lower, upper], object), weight)
    return found if np.isfinite(found) else lower * (1 - weight) + upper * weight


def _of_line(line, q, method, skip_nan, empty):
    if skip_nan:
        line = line[line == line]
    if len(line) == 0:
        return empty
    if (line != line).any():
        return np.nan
    return np.quantile(line, q, method=method) if method in _CHOOSING else _between(line, q, method)


def quantile(row, q, method="linear", *, skip_nan=False, empty=None):
    """Along axis 0, for one q or one for each feature. The method may be "median" too."""
    dtype = result_dtype(row.dtype, method)
    empty = (np.nan if dtype in FLOATS else 0) if empty is None else empty
    found = np.empty(row.shape[1:], "float64" if dtype in FLOATS else dtype)
    with np.errstate(all="ignore"):
        wide = row.astype(
            "float64" if row.dtype in FLOATS else "u1" if row.dtype == bool else row.dtype
        )
        for feature, own in np.ndenumerate(np.broadcast_to(q, found.shape)):
            line = wide[:, *feature] + 0  # which turns -0.0 into +0.0
            found[feature] = _of_line(line, float(own), method, skip_nan, empty)
        if dtype in FLOATS:
            found[np.isnan(found)] = np.nan
        return cast_oracle.cast(found, dtype)
