"""Quantiles on both sides of every threshold, and on values that mislead a sample."""

import numpy as np
import pytest

import quantile_oracle
import serried as sr
from backends import to_numpy
from expect import assert_identical
from samples import TUNING, around, offsets_of
from select_oracle import PATTERNS, patterned

HELD, SMALL, LARGE = (
    TUNING[n] for n in ("held_keys", "small_quantile_line", "large_quantile_line")
)
SHORT = around(1, 4, 8, TUNING["tiny_line"], 32, 64, 128, 256, HELD // 2, HELD)
SHORT = sorted({*SHORT, *around(2 * TUNING["cpu_sorted_quantile_line"])})  # for two quantiles
LONGER = around(TUNING["cpu_bisected_line"], SMALL, LARGE, LARGE + TUNING["quantile_ticket"])
EACH_KERNEL = [0, 3, 16, 20, 300, 3000, SMALL + 1, 2 * LARGE + 5]


def check(backend, rows, fractions, method="linear"):
    x = backend.ragged(np.concatenate(rows), offsets_of(list(map(len, rows))))
    expected = [
        [quantile_oracle.quantile(row, q, method, skip_nan=True) for row in rows] for q in fractions
    ]
    assert_identical(sr.quantile(x, fractions, method=method, skip_nan=True), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_lengths(backend, dtype, pattern):
    rows = [patterned(pattern, n, dtype, n) for n in SHORT + LONGER]
    check(backend, rows, [0.5, np.random.default_rng(len(pattern)).random()])


@pytest.mark.parametrize("dtype", ["bool", "int8", "bfloat16", "uint32", "int32", "uint64"])
def test_both_ends_and_the_highest_key(backend, dtype):
    rows = [patterned(p, n, dtype) for p in ("bits", "special") for n in EACH_KERNEL]
    check(backend, rows, [0, 0.6, 0.9999, 1], "midpoint")


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_kernel(backend, dtype):
    for pattern in ("random", "special"):
        check(backend, [patterned(pattern, n, dtype) for n in EACH_KERNEL], [0.5, 0.9])


@pytest.mark.sanitize
@pytest.mark.parametrize("length", [300, 3000, SMALL + 2, 2 * LARGE])
def test_neighbours_on_both_sides_of_a_gap(backend, length):
    """The lower one is the last of its ties or of its cluster, and the upper may be the highest."""
    rng = np.random.default_rng(0)
    is_upper, close = rng.permutation(length) < length // 2, rng.integers(0, 100, length)
    sides = ((-5, 10**9), (close, 10**9 + close), (close, 2**31 - 1))
    check(backend, [np.where(is_upper, high, low).astype("i4") for low, high in sides], [0.5])


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_misleading_sample_and_close_values_take_every_pass(backend, dtype):
    rows = []
    for length in (LARGE, 2 * LARGE):
        for sampled in (-1e30, 1e30, np.nan):
            row = patterned("clustered", length, dtype)
            row[:2] = -np.inf, np.inf
            on_gpu = TUNING["guess_keys" if length == LARGE else "sampled_keys"]
            for count in (on_gpu, int(length ** (2 / 3))):
                i, spacing = np.arange(count), length // count
                row[i * spacing + i % spacing] = sampled
            rows.append(row)
    check(backend, rows, [0.5])


@pytest.mark.parametrize("length", [5, HELD, HELD + 1, SMALL + 1, LARGE + 1])
def test_dense_rows_and_columns(backend, length):
    columns = patterned("random", (length, 3), "float32")
    columns[length // 2, 1] = np.nan
    expected = np.median(columns, 0)
    assert_identical(sr.median(backend.put(columns), 0), expected)
    assert_identical(sr.median(backend.put(columns.T.copy()), 1), expected)


def test_so_many_rows_that_each_lane_has_one(backend):
    rng = np.random.default_rng(0)
    lengths = rng.choice([0, 1, 7, 15, 41, 1101], 1_200_000, p=[0.7, 0.1, 0.1, 0.09, 0.009, 0.001])
    values, offsets = rng.standard_normal(lengths.sum(), "f4"), offsets_of(lengths)
    expected = np.full(len(lengths), np.nan, "f4")
    for length in np.unique(lengths)[1:]:
        starts = offsets[:-1][lengths == length]
        expected[lengths == length] = np.median(values[starts[:, None] + np.arange(length)], 1)
    assert_identical(sr.median(backend.ragged(values, offsets)), expected)


def test_more_tickets_than_blocks(backend):
    rng = np.random.default_rng(0)
    check(backend, [rng.random(n, "f4") for n in (40_000, 3_000_000, 90_000, 700_000)], [0.5])


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("threads", [1, 5])
def test_every_vector_unit_and_thread_count(threads):
    sr.set_num_threads(threads)
    for dtype in ("int16", "int64"):
        for length in (20, 500, 5000, 2 * TUNING["cpu_segment"] + 1):
            row = patterned("bits", length, dtype)
            assert_identical(sr.median(row), np.median(row))


@pytest.mark.sanitize
def test_unchecked_offsets_stay_in_their_buffers(backend):
    rng = np.random.default_rng(0)
    offsets = np.where(rng.random(24) < 0.2, -(2**63), rng.integers(0, 120_000, 24))
    x = backend.ragged(patterned("random", 100_000, "float32"), offsets, check=False)
    room = backend.put(np.zeros(2023, "f4"))
    sr.median(x, out=room[1000:-1000])
    assert not to_numpy(room[:1000]).any()
    assert not to_numpy(room[-1000:]).any()
