"""Every reducer, dtype and layout gives what NumPy and PyTorch give, row by row."""

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import serried as sr
from backends import DTYPES, LAYOUTS, Backend, to_numpy
from oracle import NORM_ORDERS, REDUCERS, assert_reduces_to, assert_rows_reduce_to
from reference import assert_same_bits
from samples import (
    THRESHOLD_LENGTHS,
    TUNING,
    around,
    random_rows,
    random_values,
    row_lengths,
    seeds,
)

SOME_LENGTHS = [0, 1, 2, 31, 33, 300, 1025, 0, 40_000, 5]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", REDUCERS)
@settings(max_examples=5)
@given(row_lengths, seeds)
@example(THRESHOLD_LENGTHS, 0)
@example([0, 5, 32, 33, 100], 0)
def test_matches_numpy(backend, name, dtype, lengths, seed):
    rows = random_rows(lengths, dtype, seed, around_one=name in ("prod", "all"))
    first, *others = (to_numpy(getattr(sr, name)(backend.rows(layout, rows))) for layout in LAYOUTS)
    assert_rows_reduce_to(first, name, rows)
    for result in others:
        assert_same_bits(result, first)
    dense = getattr(sr, name)(backend.put(rows[-1]), keepdims=True)
    assert_same_bits(to_numpy(dense), first[-1:])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, "float32") for name in REDUCERS] + [("max", dtype) for dtype in DTYPES],
    ids=str,
)
@pytest.mark.parametrize("features", [(3,), (4, 16)], ids=str)
def test_features(backend, name, dtype, features):
    rows = random_rows(
        [0, 1, 31, 33, 256, 257, 1025, 2100], dtype, 0, features, around_one=name == "prod"
    )
    for layout in ("ragged", "padded"):
        assert_rows_reduce_to(to_numpy(getattr(sr, name)(backend.rows(layout, rows))), name, rows)


@pytest.mark.parametrize(
    "width",
    [0, 1, 2, 4, 5, 8, 9, 31, 32, 33]
    + [
        TUNING[limit] + step
        for limit in ("cpu_least_panel_features", "cpu_narrow_panel_features")
        for step in (-1, 0, 1)
    ],
)
def test_any_number_of_features(backend, width):
    rows = random_rows([3, 0, 40, 2100, 300], "float32", 0, (width,))
    assert_rows_reduce_to(to_numpy(sr.sum(backend.rows("ragged", rows))), "sum", rows)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_panels_as_wide_as_the_threads_allow(vector_unit, dtype):
    for width in around(TUNING["cpu_panel_features"]):
        rows = random_rows([3, 0, 40, 2100, 300], dtype, 0, (width,))
        x = Backend("cpu").rows("ragged", rows)
        for threads in (1, 2, 8):
            sr.set_num_threads(threads)
            assert_rows_reduce_to(sr.sum(x), "sum", rows)


@pytest.mark.parametrize("name", [name for name in REDUCERS if name != "norm"])
@settings(max_examples=5)
@given(st.sampled_from([1, 20, 100, 3000]), seeds)
def test_special_values_match_pytorch(backend, name, length, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.choice(np.float32([1, 1, -1, 0, -0.0]), (40, length))
    for row in matrix:
        row[rng.integers(0, length, 2)] = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 1], 2)
    matrix[0], matrix[1] = np.inf, -np.inf
    theirs = getattr(torch, {"min": "amin", "max": "amax"}.get(name, name))
    options = {"correction": 0} if name in ("var", "std") else {}
    expected = theirs(torch.from_numpy(matrix), 1, **options).numpy()
    np.testing.assert_allclose(
        to_numpy(getattr(sr, name)(backend.put(matrix), 1)), expected, rtol=1e-5
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("order", NORM_ORDERS)
def test_norms(backend, order, dtype):
    rows = random_rows(SOME_LENGTHS, dtype)
    rows[5][::2] = 0
    assert_rows_reduce_to(
        to_numpy(sr.norm(backend.rows("ragged", rows), ord=order)), "norm", rows, ord=order
    )


def test_global_norm_of_a_list_of_mixed_dtypes(backend):
    arrays = [
        random_values((30, 50), dtype, i) for i, dtype in enumerate(["f4", "f2", "f8", "f4", "i1"])
    ]
    arrays[3] = arrays[3].T
    norms = sr.norm([backend.put(array) for array in arrays], dtype="float32")
    expected = [np.linalg.norm(array.astype(float)) for array in arrays]
    np.testing.assert_allclose(to_numpy(norms), expected, rtol=1e-6)
    np.testing.assert_allclose(to_numpy(sr.norm(norms)), np.linalg.norm(expected), rtol=1e-6)


@pytest.mark.parametrize("correction", [1, 2, 0.5])
def test_correction(backend, correction):
    rows = random_rows(SOME_LENGTHS, "float32")
    result = sr.std(backend.rows("ragged", rows), correction=correction)
    assert_rows_reduce_to(to_numpy(result), "std", rows, correction=correction)


@pytest.mark.parametrize("length", [2, 30, 1000, 300_000])
def test_variance_does_not_cancel(backend, length):
    offset, outlier, constant = random_values((3, length), "float32")
    offset += 1e6
    outlier[0] = 1e4
    constant[:] = 3e38
    for row in (offset, constant):
        assert_reduces_to(to_numpy(sr.var(backend.put(row))), "var", row)
    # The worst case: a lane's pivot is its first value, here far from the other 31.
    expected = outlier.var(dtype=np.float64)
    np.testing.assert_allclose(to_numpy(sr.var(backend.put(outlier))), expected, rtol=5e-5)
    huge = np.resize(np.float32([1e30, -1e30]), length)
    assert to_numpy(sr.var(backend.put(huge))) == np.inf


@pytest.mark.parametrize("length", [30, 200, 1000, 2_000_000])
def test_ties_go_to_the_lowest_index(backend, length):
    values = np.zeros(length, np.float32)
    values[length // 3 :: 7] = 1
    assert sr.argmax(backend.put(values)) == length // 3
    assert sr.argmin(backend.put(values)) == 0


@pytest.mark.parametrize("name", REDUCERS)
def test_skip_nan(backend, name):
    rows = random_rows(SOME_LENGTHS, "float32", around_one=name == "prod")
    for row in rows:
        row[: len(row) // 3] = row[::5] = np.nan
    rows[4][:] = np.nan
    x = backend.rows("ragged", rows)
    results, replaced = (
        to_numpy(getattr(sr, name)(x, skip_nan=True, empty=empty)) for empty in (None, 1)
    )
    for result, other, row in zip(results, replaced, rows, strict=True):
        present = np.flatnonzero(row == row)
        assert other == (result if len(present) else 1)
        if name.startswith("arg") and len(present):
            assert result == getattr(np, f"nan{name}")(row)
        else:
            assert_reduces_to(np.asarray(result), name, row[present])


@pytest.mark.parametrize(
    ("dtype", "features"), [("float32", ()), ("int32", ()), ("float32", (20,))]
)
def test_stats_gives_each_reducers_own_bits(backend, dtype, features):
    x = backend.rows("ragged", random_rows(SOME_LENGTHS, dtype, 0, features))
    names = ("sum", "mean", "std", "min", "argmax", "any")
    before = sr.debug.launch_count()
    together = sr.stats(x, names)
    assert sr.debug.launch_count() - before == (2 if backend.is_gpu else 0)
    for name, result in zip(names, together, strict=True):
        assert_same_bits(to_numpy(result), to_numpy(getattr(sr, name)(x)))


def test_stats_takes_options_and_out(backend):
    table = backend.put(np.zeros((2, 2)))
    x = backend.put([[1, 3, np.nan], [np.nan] * 3])
    out = table[:, :1], None, table[:, 1:]
    options = {"skip_nan": True, "empty": -1, "correction": 1, "ord": 1, "keepdims": True}
    mean, var, _ = sr.stats(x, ("mean", "var", "norm"), 1, out=out, **options)
    assert mean is out[0]
    assert (table.tolist(), var.tolist()) == ([[2, 4], [-1, -1]], [[2], [-1]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_keepdims_keeps_the_axis_along_the_row(backend, layout):
    assert sr.sum(backend.rows(layout, [np.ones(3), np.ones(1)]), keepdims=True).tolist() == [
        [3],
        [1],
    ]


def test_empty_members(backend):
    empty, one = backend.put(np.ones((0, 3), "f4")), backend.put(np.ones(5000, "f4"))
    pattern = [0] * 3000 + [1] + [0] * 3000 + [1, 1] + [0] * 3000
    assert sr.sum([one if full else empty for full in pattern]).tolist() == [
        5000 * n for n in pattern
    ]
    assert sr.max([empty] * 3).tolist() == [-np.inf] * 3
    nothing = sr.sum([])
    assert (type(nothing), nothing.shape) == (np.ndarray, (0,))
    assert sr.sum([], out=one[:0]).shape == (0,)
