"""Row lengths and values to test with."""

import numpy as np
from hypothesis import strategies as st

import serried as sr
from backends import FLOATS

TUNING = sr.debug.tuning()
LANES, CHUNK = TUNING["lanes"], TUNING["chunk"]
_THRESHOLDS = (
    1,
    TUNING["tiny_row"],
    LANES,
    TUNING["medium_row"],
    CHUNK,
    CHUNK + LANES,
    TUNING["staged_tile_float32"],
    TUNING["largest_tile"],
    TUNING["cpu_tile"],
    CHUNK * LANES,
)
THRESHOLD_LENGTHS = sorted({at + step for at in _THRESHOLDS for step in (-1, 0, 1)})
GROUP_LENGTHS = [CHUNK * CHUNK + step for step in (-1, 0, 1, CHUNK * LANES + 1)]

seeds = st.integers(0, 2**32 - 1)
lengths = st.one_of(st.integers(0, 40), st.integers(0, 3000), st.sampled_from(THRESHOLD_LENGTHS))
row_lengths = st.lists(lengths, min_size=1, max_size=12)


def around(*thresholds):
    return [at + step for at in thresholds for step in (-1, 0, 1)]


_GROUP = TUNING["scan_group"]
SCAN_LENGTHS = [
    *around(1, 16, _GROUP, 2 * _GROUP, CHUNK, CHUNK + _GROUP, 2 * CHUNK),
    *[0] * 9000,
    *[1, 2, 3] * 100,
    *around(TUNING["scan_tile"], TUNING["softmax_held_row"]),
    TUNING["cpu_scan_tile"] + 1,
    0,
]


def offsets_of(row_lengths, first=0, dtype=np.int64):
    return (first + np.concatenate([[0], np.cumsum(row_lengths)])).astype(dtype)


def random_values(shape, dtype, seed=0, *, around_one=False):
    """`around_one` keeps a long product away from zero and infinity."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype in FLOATS:
        noise = rng.standard_normal(shape)
        return (np.exp(noise / 100) if around_one else noise).astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < (0.97 if around_one else 0.3)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return values | 1 if around_one else values


def random_rows(row_lengths, dtype, seed=0, features=(), **options):
    offsets = offsets_of(row_lengths)
    values = random_values((offsets[-1], *features), dtype, seed, **options)
    return np.split(values, offsets[1:-1])
