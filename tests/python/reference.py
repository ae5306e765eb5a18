"""The order of a reduction, straight from docs/numerics.md."""

import itertools

import numpy as np


def fold(values, combine, identity):
    """Reduces axis 0, in the dtype of `values`."""
    start = np.full(values.shape[1:], identity, values.dtype)
    if len(values) <= 32:
        for value in values:
            start = combine(start, value)
        return start
    if len(values) > 1024:
        chunks = [
            fold(values[i : i + 1024], combine, identity) for i in range(0, len(values), 1024)
        ]
        return fold(np.array(chunks), combine, identity)
    lanes = np.array([start] * 32)
    for i in range(0, len(values), 32):
        step = values[i : i + 32]
        lanes[: len(step)] = combine(lanes[: len(step)], step)
    for half in (16, 8, 4, 2, 1):
        lanes = combine(lanes[:half], lanes[half:])
    return lanes[0]


def rows_of(values, offsets):
    return [values[start:end] for start, end in itertools.pairwise(offsets)]


def ordered(name, values, offsets):
    """The exact bits of each row's float sum or product."""
    combine, identity = {"sum": (np.add, 0), "prod": (np.multiply, 1)}[name]
    wide = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
    results = [fold(row, combine, identity) for row in rows_of(wide, offsets)]
    return np.array(results).astype(values.dtype).reshape(-1, *values.shape[1:])


def assert_same_bits(actual, expected):
    """NaNs may differ in sign and payload."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual != actual, expected != expected)
    numbers = expected == expected
    np.testing.assert_array_equal(actual.view(bits)[numbers], expected.view(bits)[numbers])


def scanned(values, combine, identity):
    """The inclusive scan of axis 0, in the order of docs/numerics.md."""

    def running(items):
        """In groups of 32, each with the identity before it."""
        groups = np.full((-(-len(items) // 32) * 32, *items.shape[1:]), identity, items.dtype)
        groups[: len(items)] = items
        groups = groups.reshape(len(groups) // 32, 32, *items.shape[1:])
        start = np.full_like(groups[:, :1], identity)
        return combine.accumulate(np.concatenate([start, groups], 1), 1, items.dtype)

    places, span = np.arange(len(values)), 32
    sums = running(values)
    result = sums[places // 32, places % 32 + 1]
    while span < len(values):
        sums = running(sums[:, -1])
        result = combine(sums[places // span // 32, places // span % 32], result)
        span *= 32
    return result
