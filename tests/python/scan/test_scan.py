"""Running sums, products and extremes."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import serried as sr
from backends import BFLOAT16, DTYPES, FLOATS, LAYOUTS, Backend, to_numpy
from expect import assert_identical, outside_of, rows_in
from reference import assert_same_bits, scanned
from samples import CHUNK, SCAN_LENGTHS, random_rows, random_values, row_lengths, seeds
from views import VIEWS, GuardedOutput, viewed

F = np.float32
UFUNCS = {"cumsum": np.add, "cumprod": np.multiply, "cummin": np.minimum, "cummax": np.maximum}
DIRECTIONS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]


def expected(name, row, *, exclusive=False, reverse=False):
    """Floats in the documented order, and integers by NumPy."""
    dtype, selects = row.dtype, name in ("cummin", "cummax")
    if dtype in FLOATS:
        work, low, high = np.promote_types(dtype, F), -np.inf, np.inf
    else:
        work = dtype if selects else np.dtype("u8" if dtype.kind == "u" else "i8")
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    start = np.full(
        (1, *row.shape[1:]), {"cumsum": 0, "cumprod": 1, "cummin": high, "cummax": low}[name], work
    )
    row = (row[::-1] if reverse else row).astype(work)
    result = (
        scanned(row, UFUNCS[name], start)
        if dtype in FLOATS
        else UFUNCS[name].accumulate(row, 0, work)
    )
    if exclusive:
        result = np.concatenate([start, result])[:-1]
    return (result[::-1] if reverse else result).astype(dtype if dtype in FLOATS else work)


def check(backend, name, layout, rows, **options):
    result = getattr(sr, name)(backend.rows(layout, rows), **options)
    wanted = np.concatenate([expected(name, row, **options) for row in rows])
    assert_same_bits(np.concatenate(rows_in(result)), wanted)
    assert not outside_of(result).any()


def test_the_reference_is_a_running_sum():
    x = random_values(40_000, "f8")
    np.testing.assert_allclose(scanned(x, np.add, 0), torch.from_numpy(x).cumsum(0), atol=1e-10)


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@given(lengths=row_lengths, seed=seeds, options=st.sampled_from(DIRECTIONS))
def test_any_rows(backend, layout, lengths, seed, options):
    check(backend, "cumsum", layout, random_rows(lengths, F, seed), **options)


@pytest.mark.parametrize(
    ("dtype", "features"), [("f4", ()), (BFLOAT16, ()), ("f2", (18,))], ids=str
)
def test_products_around_each_threshold(backend, dtype, features):
    rows = random_rows(SCAN_LENGTHS, dtype, 0, features, around_one=True)
    check(backend, "cumprod", "ragged", rows, exclusive=True)
    check(backend, "cumprod", "ragged", rows, reverse=True)


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [(), (2,), (3,), (8,), (2, 9)], ids=str)
def test_lengths_around_each_threshold(backend, features):
    rows = random_rows(SCAN_LENGTHS, F, 0, features)
    for options in DIRECTIONS[1:3]:
        check(backend, "cumsum", "ragged", rows, **options)
    check(
        backend,
        "cumsum",
        "padded",
        random_rows([5, 0, 2100, 1024, 40], F, 0, features),
        reverse=True,
    )


@pytest.mark.parametrize(
    ("name", "dtype"), [("cumsum", "f4"), ("cumprod", "f4"), ("cummin", "i4"), ("cummax", "u4")]
)
def test_short_rows_among_longer_ones(backend, name, dtype):
    lengths = np.random.default_rng(0).permutation([*range(19)] * 5 + [*range(126, 131), 256, 1024])
    rows = random_rows(lengths, np.dtype(dtype), around_one=True)
    for layout, options in itertools.product(("ragged", "padded"), DIRECTIONS):
        check(backend, name, layout, rows, **options)


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8"])
def test_every_vector_unit(dtype):
    lengths = [*np.random.default_rng(0).integers(0, 17, 100), *range(70), 1024, 1025, 35_000]
    rows = random_rows(lengths, np.dtype(dtype), around_one=True)
    if dtype[0] == "f":
        for row, special in zip(rows[::5], itertools.cycle((np.nan, -0.0, np.inf, 0, -np.inf))):
            row[len(row) // 2 :: 3] = special
    for name, exclusive in itertools.product(UFUNCS, (False, True)):
        with np.errstate(all="ignore"):
            check(Backend("cpu"), name, "ragged", rows, exclusive=exclusive)


def test_rows_of_several_levels(backend):
    rows = random_rows([7, CHUNK * CHUNK * 2 + 50, 3, CHUNK * CHUNK], F)
    check(backend, "cumsum", "ragged", rows)
    check(backend, "cumsum", "batch", rows, reverse=True, exclusive=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes(backend, dtype):
    # Each scan meets every kind of accumulator, and each dtype two scans.
    names = list(UFUNCS)[DTYPES.index(dtype) % 2 :: 2]
    rows = random_rows([0, 1, 40, 2500], dtype, around_one=True)
    for name, exclusive in itertools.product(names, (False, True)):
        check(backend, name, "ragged", rows, exclusive=exclusive)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_dtypes_with_adjacent_features(dtype):
    rows = random_rows([0, 1, 43, 4500, 7], dtype, 0, (37,), around_one=True)
    for layout, options in zip(("ragged", "padded", "ragged", "padded"), DIRECTIONS, strict=True):
        check(Backend("cpu"), "cummax" if options["reverse"] else "cumsum", layout, rows, **options)


def test_nan_and_zeros(backend):
    x = backend.put(F([-0.0, 0.0, -1, np.nan, 5]))
    for name, values in {
        "cumsum": [0, 0, -1, np.nan, np.nan],
        "cummin": [-0.0, -0.0, -1, np.nan, np.nan],
        "cummax": [-0.0, 0, 0, np.nan, np.nan],
    }.items():
        assert_same_bits(to_numpy(getattr(sr, name)(x)), F(values))


def test_a_sum_of_probabilities_never_falls(backend):
    x = backend.put(np.random.default_rng(0).random(1_500_000, F) ** 40)
    sums = to_numpy(sr.cumsum(x))
    assert (np.diff(sums) >= 0).all()
    assert_identical(to_numpy(sr.cumsum(x, exclusive=True))[1:], sums[:-1])


def test_dtype_widens_and_converts(backend):
    ones = backend.put(np.ones(3000, BFLOAT16))
    assert_identical(sr.cumsum(ones, dtype="float32"), np.arange(1, 3001, dtype=F))
    assert to_numpy(sr.cumsum(backend.put(F([2**24, 1, 1])), dtype="float64"))[-1] == 2**24 + 2
    small = backend.put(np.int8([100, 20, 20]))
    assert to_numpy(sr.cummin(small, exclusive=True, dtype="int32")).tolist() == [127, 100, 20]
    assert sr.cumsum(small, out=small) is small
    assert to_numpy(small).tolist() == [100, 120, 127]


@pytest.mark.sanitize
@pytest.mark.parametrize("view", VIEWS)
def test_dense_axes_and_views(backend, view):
    for shape in ((3, 1100, 10), (5, 40), (600, 2)):
        x = random_values(shape, F)
        for axis, options in zip(range(-1, x.ndim), DIRECTIONS, strict=False):
            wanted = np.moveaxis(expected("cumsum", np.moveaxis(x, axis, 0), **options), 0, axis)
            out = GuardedOutput(backend.put, wanted, VIEWS[axis])
            sr.cumsum(viewed(backend.put, x, view), axis, out=out.array, **options)
            assert_identical(out.room, out.expected_room)
        flat = sr.cumsum(viewed(backend.put, x, view), None, reverse=True)
        assert_identical(flat, expected("cumsum", x.ravel(), reverse=True))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("features", [(), (5,)], ids=str)
def test_in_place_leaves_the_rest_alone(backend, layout, features):
    rows = random_rows(
        [3, 0, 40_000, 900], F, 0, features if layout in ("ragged", "padded") else ()
    )
    wanted = np.concatenate([expected("cumsum", row, exclusive=True) for row in rows])
    x = backend.rows(layout, rows)
    assert sr.cumsum(x, exclusive=True, out=x) is x
    assert_identical(np.concatenate(rows_in(x)), wanted)
    assert np.isnan(outside_of(x)).all()


def test_nothing_to_scan(backend, ones):
    assert len(sr.cumsum([])) == len(sr.softmax([])) == 0
    for shape in ((0,), (3, 0), (0, 3)):
        assert (
            tuple(sr.cumsum(ones(*shape)).shape)
            == tuple(sr.softmax(ones(*shape), 0).shape)
            == shape
        )
    assert not to_numpy(sr.cumsum(sr.Ragged(ones(4), [2])).values).any()
    assert sr.cumsum([ones(2, 2), ones(0), ones()]).tolist() == [[[1, 2], [3, 4]], [], 1]


def test_the_result_shares_the_inputs_offsets(backend, ones):
    x = sr.Ragged(ones(3), backend.put(np.array([0, 1, 3])))
    assert sr.cumsum(x).offsets is x.offsets
    out = sr.Ragged(ones(3), [0, 3, 3])
    assert to_numpy(sr.cumsum(x, out=out).values).tolist() == [1, 1, 2]
