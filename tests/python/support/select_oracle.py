"""What top-k and sort should give, by NumPy's stable sort, and values that are hard for them."""

import numpy as np

from backends import FLOATS
from samples import random_values
from views import random_bits

PATTERNS = ("random", "bits", "sorted", "reversed", "equal", "tied", "clustered", "special", "comb")


@np.errstate(invalid="ignore")
def order(row, largest):
    """Along axis 0."""
    if row.dtype in FLOATS:
        row = row.astype(np.float64)  # NumPy puts NaNs last, and takes -0.0 for +0.0
    if not largest:
        return np.argsort(row, axis=0, kind="stable")
    return len(row) - 1 - np.argsort(row[::-1], axis=0, kind="stable")[::-1]


def topk(row, k, largest=True):
    indices = order(row, largest)[:k]
    return np.take_along_axis(row, indices, 0), indices


def patterned(pattern, shape, dtype, seed=0):
    """Patterns run along axis 0."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(seed)
    values = np.asarray(random_values(shape, dtype, seed))
    if pattern in ("sorted", "reversed"):
        return topk(values, None, pattern == "reversed")[0]
    if pattern in ("equal", "tied"):
        return random_values(4, dtype, seed)[rng.integers(0, 1 if pattern == "equal" else 4, shape)]
    if pattern == "comb":  # the same few lanes have all the extremes
        ordered = topk(values, None, seed % 2)[0]
        return ordered[np.argsort(np.argsort(np.arange(len(values)) % 32, kind="stable"))]
    if dtype.kind == "b" or pattern == "random":
        return values
    bits = f"u{dtype.itemsize}"
    if pattern == "clustered":
        return (np.ones(1, dtype).view(bits) + rng.integers(0, 100, shape).astype(bits)).view(dtype)
    if pattern == "special":  # both zeros, and the NaNs or limits at both ends
        top = 1 << (8 * dtype.itemsize - 1)
        choices = np.array([0, 1, top - 1, top - 2, top, top + 1, 2 * top - 1], bits).view(dtype)
        if dtype in FLOATS:
            choices = np.append(choices, np.array([np.inf, -np.inf], dtype))
        return choices[rng.integers(0, len(choices), shape)]
    return random_bits(np.shape(values), dtype, seed)
