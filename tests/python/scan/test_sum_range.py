"""A running sum that fits its dtype is not lost to an overflow on the way."""

import itertools

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, Backend, to_numpy
from expect import outside_of, rows_in
from reference import assert_same_bits, running_sum, scanned
from samples import CHUNK, LANES

F = np.float32
DIRECTIONS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]
LENGTHS = [0, 1, 3, 17, LANES, LANES + 1, 130, 300, CHUNK, CHUNK + 3, 5000, 7, 34 * CHUNK + 40]


def work_of(dtype):
    return np.promote_types(dtype, F)


def swinging(length, dtype, features=(), seed=0):
    """Its sum wanders over a few times the range, with calm stretches between."""
    rng, shape = np.random.default_rng([seed, length]), (length, *features)
    walk = np.cumsum(rng.uniform(-0.9, 0.9, shape), 0)
    steps = np.diff(np.abs((walk + 2) % 8 - 4) - 2, axis=0, prepend=0)
    period = rng.choice([5, 700, 9000])
    calm = np.arange(length).reshape(-1, *[1] * len(features)) // period % 3 == 1
    values = np.where(calm, rng.standard_normal(shape), steps * np.finfo(work_of(dtype)).max)
    return values.astype(dtype)


def expected(row, *, exclusive=False, reverse=False):
    sums = running_sum((row[::-1] if reverse else row).astype(work_of(row.dtype)))
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    with np.errstate(over="ignore"):
        return (sums[::-1] if reverse else sums).astype(row.dtype)


def check(backend, layout, rows, *, in_place=False, **options):
    x = backend.rows(layout, rows)
    result = sr.cumsum(x, out=x if in_place else None, **options)
    wanted = np.concatenate([expected(row, **options) for row in rows])
    assert_same_bits(np.concatenate(rows_in(result)), wanted)
    assert np.isnan(outside_of(result)).all() if in_place else not outside_of(result).any()


def test_the_reference_fits_where_plain_floats_overflow():
    row = swinging(5000, F)
    exact, found, most = row.cumsum(dtype="f8"), running_sum(row), np.finfo(F).max.item()
    fits = np.abs(exact) < 0.99 * most
    with np.errstate(all="ignore"):
        assert (~np.isfinite(scanned(row, np.add, 0)) & fits).sum() > 500
    np.testing.assert_allclose(found[fits], exact[fits], rtol=0, atol=1e-4 * most)
    assert np.isinf(found[np.abs(exact) > 1.01 * most]).all()


def test_short_examples(backend):
    big, inf, nan = 3e38, np.inf, np.nan
    for row, wanted in [
        ([big, big, -big], [big, inf, big]),
        ([-big, *[0] * 31, big, big], [*[-big] * 32, 0, big]),
        ([big, big, -big, -big, 1e-45], [big, inf, big, 0, 1e-45]),
        ([big, big, -inf, big], [big, inf, -inf, -inf]),
        ([inf, big, -inf, 1], [inf, inf, nan, nan]),
    ]:
        assert_same_bits(to_numpy(sr.cumsum(backend.put(F(row)))), F(wanted))


@pytest.mark.sanitize
@pytest.mark.small_calls(False)
@pytest.mark.parametrize(
    ("layout", "dtype", "features"),
    [
        ("ragged", "f4", ()),
        ("ragged", "f8", (2,)),
        ("padded", BFLOAT16, ()),
        ("strided list", "f4", ()),
        ("ragged", "f4", (3,)),
        ("ragged", BFLOAT16, (40,)),
        ("padded", "f8", (2, 5)),
    ],
    ids=str,
)
def test_tiles_and_columns(backend, layout, dtype, features):
    rows = [swinging(length, dtype, features) for length in LENGTHS]
    check(backend, layout, rows, reverse=True)
    check(backend, layout, rows, exclusive=True, in_place=layout != "strided list")


@pytest.mark.sanitize
@pytest.mark.small_calls(True)
@pytest.mark.parametrize("dtype", ["f4", "f8", BFLOAT16], ids=str)
def test_small_calls(backend, dtype):
    for longest, options in zip((7, 100, CHUNK, 20_000), DIRECTIONS, strict=True):
        rows = [swinging(n, dtype, seed=n % 3) for n in [*LENGTHS, longest] if n <= longest]
        check(backend, "padded", rows, **options)
        check(backend, "ragged", rows, in_place=True, **options)


@pytest.mark.parametrize("features", [(), (4,)], ids=str)
def test_only_the_carries_overflow(backend, features):
    """Each value is alone in its chunk, and on every level a total leaves the range."""
    row = np.ones((CHUNK * CHUNK + 70 * CHUNK, *features), F)
    for chunk, sign in {0: -1, 40: 1, 41: 1, 70: 1, 1030: -1, 1031: -1, 1060: -1}.items():
        row[chunk * CHUNK + 5] = sign * 3e38
    check(backend, "ragged", [row[:50], row, np.ones_like(row[:3000])])
    assert to_numpy(sr.cumsum(backend.put(row), 0))[-1].max() == pytest.approx(-3e38)


def test_a_tiny_total_follows_an_overflow_in_its_chunk(backend):
    row = np.zeros(40 * CHUNK, F)
    row[:5] = [3e38, 3e38, -3e38, -3e38, 1e-45]
    assert (to_numpy(sr.cumsum(backend.put(row)))[4:] == F(1e-45)).all()


def test_other_rows_keep_their_bits_beside_what_is_not_finite(backend):
    rng = np.random.default_rng(0)
    rows = [rng.standard_normal(length, F) for length in LENGTHS * 3]
    for row, special in zip(rows[1::2], itertools.cycle((np.nan, np.inf, -np.inf, 1e30))):
        row[len(row) // 3 :: 2000] = special
    for options in DIRECTIONS:
        check(backend, "ragged", rows, **options)


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_vector_unit_notices_a_single_row(dtype):
    most = np.finfo(dtype).max
    for place, length in itertools.product(range(17), (3, 16, 32)):
        rows = [np.ones(length, dtype) for _ in range(40)]
        rows[place][-3:] = [most, most, -most]
        check(Backend("cpu"), "ragged", rows)
