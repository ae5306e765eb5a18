"""The order of a reduction, straight from docs/numerics.md."""

import itertools

import numpy as np


def fold(values, combine, identity, step=None):
    """Reduces axis 0, in the dtype of `values`. `step` takes a value into a state unlike it."""
    start = identity if step else np.full(values.shape[1:], identity, values.dtype)
    take = step or combine
    if len(values) <= 32:
        for value in values:
            start = take(start, value)
        return start
    if len(values) > 1024:
        starts = range(0, len(values), 1024)
        chunks = [fold(values[i : i + 1024], combine, identity, step) for i in starts]
        return fold(np.array(chunks), combine, identity, step and combine)
    lanes = np.array([start] * 32)
    for i in range(0, len(values), 32):
        taken = values[i : i + 32]
        lanes[: len(taken)] = take(lanes[: len(taken)], taken)
    for half in (16, 8, 4, 2, 1):
        lanes = combine(lanes[:half], lanes[half:])
    return lanes[0]


def rows_of(values, offsets):
    return [values[start:end] for start, end in itertools.pairwise(offsets)]


def _sum(row):
    return fold(row, np.add, 0)


def _product_in_range(multiply, exponents_of, row):
    """Multiplies mantissas, which stay in range, and adds exponents.

    Each mantissa is chosen so that the running product, and thus any part of it, stays near 1.
    """
    logs = np.log2(np.abs(row), where=np.isfinite(row) & (row != 0), out=np.zeros_like(row))
    exponents = np.diff(np.rint(logs.cumsum(0, "f8")).astype(int), axis=0, prepend=0)
    return np.ldexp(
        multiply(np.ldexp(row, -exponents)), exponents_of(exponents, 0).clip(-9999, 9999)
    )


def _prod(row):
    return _product_in_range(lambda factors: fold(factors, np.multiply, 1), np.sum, row)


def running_product(row):
    return _product_in_range(lambda factors: scanned(factors, np.multiply, 1), np.cumsum, row)


def _mean(row):
    return _sum(row) / row.dtype.type(len(row))


def _norm(row, ord=2):
    return {1: _sum(np.abs(row)), 2: np.sqrt(_sum(row * row))}[ord]


# A variance's state has a last axis of four: the count, a pivot, and the sums of the differences
# from that pivot and of their squares.


def _take_into_moments(state, value):
    count, pivot, total, squares = np.moveaxis(state, -1, 0)
    pivot = np.where(count == 0, value, pivot)
    difference = value - pivot
    one = np.ones_like(count)
    return np.stack([count + one, pivot, total + difference, squares + difference * difference], -1)


def _rough_reciprocal(count):
    """Exact at powers of two, and a straight line between them."""
    fraction, exponent = np.frexp(count)
    return np.ldexp(3 - 2 * fraction, -exponent).astype(count.dtype)


def _join_moments(left, right):
    counts, pivots, totals, squares = np.moveaxis(np.stack([left, right]), -1, 0)
    pivots = np.where(counts == 0, pivots[::-1], pivots)
    count = counts[0] + counts[1]
    excess = totals[0] + totals[1] + counts[1] * (pivots[1] - pivots[0])
    pivot = pivots[0] + excess * _rough_reciprocal(count)
    shifts = pivots - pivot
    moved = totals + counts * shifts
    squares = squares + shifts * (totals + moved)
    return np.stack([count, pivot, moved[0] + moved[1], squares[0] + squares[1]], -1)


def _var(row, correction=0):
    empty = np.zeros((*row.shape[1:], 4), row.dtype)
    _, _, total, squares = np.moveaxis(fold(row, _join_moments, empty, _take_into_moments), -1, 0)
    count, correction = row.dtype.type(len(row)), row.dtype.type(correction)
    if count <= correction:
        return np.full_like(total, np.nan)
    spread = squares - total * (total / count)
    return np.maximum(spread, row.dtype.type(0)) / (count - correction)


def _std(row, correction=0):
    return np.sqrt(_var(row, correction))


_REDUCERS = {"sum": _sum, "prod": _prod, "mean": _mean, "norm": _norm, "var": _var, "std": _std}


def _in_range(name, row, **options):
    """As if the exponent had no limits: the values are brought near 1, and the result back."""
    peak = np.abs(row).max(0, initial=0, where=np.isfinite(row))
    shift = 0 if name == "prod" else np.frexp(peak)[1]
    shift = np.where(np.abs(shift) > np.finfo(row.dtype).maxexp // 4, shift, 0)
    result = _REDUCERS[name](np.ldexp(row, -shift), **options)
    return np.ldexp(result, 2 * shift if name == "var" else shift)


def ordered(name, values, offsets, **options):
    """The exact bits of each row's reduction of floats."""
    wide = values.astype(np.float64 if values.dtype == np.float64 else np.float32)
    with np.errstate(invalid="ignore"):  # the mean of an empty row
        results = [_in_range(name, row, **options) for row in rows_of(wide, offsets)]
    return np.array(results, wide.dtype).astype(values.dtype).reshape(-1, *values.shape[1:])


def assert_same_bits(actual, expected):
    """NaNs may differ in sign and payload."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual != actual, expected != expected)
    numbers = expected == expected
    np.testing.assert_array_equal(actual.view(bits)[numbers], expected.view(bits)[numbers])


def running_sum(row):
    """As if the exponent had no upper bound, for values that are not near the least normal one."""
    with np.errstate(over="ignore", invalid="ignore"):
        plain = scanned(row, np.add, 0)
        scaled = np.ldexp(scanned(np.ldexp(row, -40), np.add, 0), 40)
    return np.where(np.isfinite(plain), plain, scaled)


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
