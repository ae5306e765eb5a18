"""The draw that docs/operators.md spells out, by a plain sort of each row."""

import math

import numpy as np

from backends import to_numpy
from philox import drawn_bits


def real_type(dtype):
    return np.float64 if dtype == np.float64 else np.float32


def weigh(row, temperature=1, top_k=None, top_p=1, min_p=0):
    """Each value's gap, and its mass or 0 if it is not kept. Also the largest value's mass."""
    real = real_type(row.dtype)
    row, is_wide = row.astype(real), real is np.float64
    if temperature == 0:
        temperature, top_k = 1, 1
    with np.errstate(over="ignore"):
        gaps = (row - row.max()) * (real(1) / real(temperature))
    unit = 2 ** min(63 - len(row).bit_length(), 52 if is_wide else 40)
    masses = np.rint(np.exp(gaps.astype(np.longdouble)).astype(real) * real(unit)).astype(np.int64)

    order = np.argsort(-row, kind="stable")
    if top_k is not None and top_k >= 1:
        order = order[:top_k]
    if real(top_p) < 1:
        running = np.cumsum(masses[order])
        share = float(real(top_p)) * (1 - (2**-51 if is_wide else 2**-23))
        order = order[: np.searchsorted(running, math.ceil(float(running[-1]) * share)) + 1]
    if min_p > 0:
        order = order[gaps[order] >= np.log(real(min_p))]
    kept = np.zeros_like(masses)
    kept[order] = masses[order]
    return gaps, kept, unit


def draw(row, bits, **options):
    """A token and its logprob for each of the random `bits`."""
    if len(row) == 0 or not np.isfinite(row.astype(np.float64).max()):
        return [-1] * len(bits), [np.nan] * len(bits)
    gaps, kept, unit = weigh(row, **options)
    running = np.cumsum(kept)
    total = int(running[-1])
    tokens = np.searchsorted(running, [int(each) * total >> 64 for each in bits], "right")
    return tokens, gaps[tokens].astype(np.float64) - math.log(total / unit)


def sample(rows, seed, counter, **options):
    """Each option is a number, or has one for each row."""

    def own(option, number):
        return option if np.ndim(option) == 0 else np.asarray(option).ravel()[number].item()

    tokens, logprobs = np.zeros(len(rows), np.int64), np.zeros(len(rows))
    for number, row in enumerate(rows):
        index = number if np.ndim(seed) == 0 else 0
        bits = drawn_bits(own(seed, number), own(counter, number), 0, index, 0)
        chosen = {name: own(option, number) for name, option in options.items()}
        (tokens[number],), (logprobs[number],) = draw(row, [bits], **chosen)
    return tokens, logprobs


def assert_drawn(result, expected, dtype):
    """The masses have NumPy's exponential, and so the logprobs may differ in their last places."""
    tokens, logprobs = map(to_numpy, result)
    assert (tokens.dtype, logprobs.dtype) == (np.int64, real_type(dtype))
    np.testing.assert_array_equal(tokens.ravel(), expected[0])
    bound = 4 * np.finfo(logprobs.dtype).eps
    np.testing.assert_allclose(logprobs.ravel(), expected[1], bound, bound)
