"""Softmax and its logarithm, against PyTorch in float64."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given

import serried as sr
from backends import FLOATS, LAYOUTS, Backend, to_numpy
from expect import assert_identical, outside_of, raises, rows_in
from reference import assert_same_bits
from samples import CHUNK, SCAN_LENGTHS, random_rows, random_values, row_lengths, seeds
from views import VIEWS, viewed

F = np.float32
NAMES = ["softmax", "log_softmax"]


def assert_close(name, actual, x, axis=0):
    """Within the bound of docs/numerics.md."""
    wide = torch.from_numpy(x.astype("f8"))
    exact, logs = getattr(torch, name)(wide, axis).numpy(), wide.log_softmax(axis).numpy()
    assert (actual.dtype, actual.shape) == (x.dtype, x.shape)
    work = np.finfo(np.promote_types(x.dtype, F))
    scale = exact if name == "softmax" else 1
    with np.errstate(invalid="ignore"):
        bound = np.nan_to_num((32 - 2 * logs) * work.eps * scale, posinf=0) + work.tiny
        if x.dtype.itemsize == 2:
            bound += np.nan_to_num(np.spacing(np.abs(actual)).astype("f8"))
        close = (np.abs(actual.astype("f8") - exact) <= bound) | (actual == exact)
    np.testing.assert_array_equal(close, ~np.isnan(exact))
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(exact))


def check(backend, name, layout, rows):
    result = getattr(sr, name)(backend.rows(layout, rows))
    for actual, row in zip(rows_in(result), rows, strict=True):
        assert_close(name, actual, row)
    assert not outside_of(result).any()
    if backend.is_gpu:
        on_cpu = getattr(sr, name)(Backend("cpu").rows(layout, rows))
        assert_same_bits(np.concatenate(rows_in(result)), np.concatenate(rows_in(on_cpu)))
    return rows_in(result)


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@given(lengths=row_lengths, seed=seeds)
def test_any_rows(backend, layout, lengths, seed):
    check(backend, "softmax", layout, [5 * row for row in random_rows(lengths, F, seed)])


@pytest.mark.sanitize
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("features", [(2,), (3,), (2, 5)], ids=str)
def test_a_row_has_the_same_bits_wherever_it_lies(backend, name, features):
    rows = [3 * row for row in random_rows(SCAN_LENGTHS, F, 0, features)]
    results = np.concatenate(check(backend, name, "ragged", rows))
    first = (slice(None), *[0] * len(features))
    for layout in ("ragged", "batch"):
        alone = rows_in(
            getattr(sr, name)(backend.rows(layout, [row[first].copy() for row in rows[::-1]]))
        )
        assert_identical(np.concatenate(alone[::-1]), results[first])


def test_equal_rows_have_equal_bits_at_every_alignment(backend):
    for length in (45, 300, 1013, 1500):
        result = sr.softmax(backend.put(np.tile(3 * random_values(length, F), (64, 1))))
        assert len(np.unique(to_numpy(result), axis=0)) == 1


@pytest.mark.small_calls(True)
@pytest.mark.parametrize("dtype", ["f4", "f2"])
@pytest.mark.parametrize(
    "shape", [(5000, 2), (3000, 7), (900, 77), (70, CHUNK), (70, 3000), (70, 40_000), (33, 70_000)]
)
def test_dense_rows_have_the_bits_of_ragged_ones(backend, dtype, shape):
    x = backend.put(4 * random_values(shape, dtype))
    dense = sr.softmax(x)
    sr.debug.allow_small_calls(False)
    rows = sr.Ragged(x.reshape(-1), range(0, shape[0] * shape[1] + 1, shape[1]))
    assert_identical(dense, to_numpy(sr.softmax(rows).values).reshape(shape))


def test_rows_of_several_levels(backend):
    rows = random_rows([7, CHUNK * CHUNK * 2 + 50, 3, CHUNK * CHUNK, 40_000], F)
    rows[1] += np.linspace(0, 20, len(rows[1]), dtype=F)
    check(backend, "softmax", "ragged", rows)
    check(backend, "log_softmax", "batch", rows)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_large_and_infinite_values(backend, name, dtype):
    rows = []
    for length in (1, 3, 100, 3000, 40_000):
        plain = random_values(length, dtype)
        rows += [
            plain,
            plain * dtype.type(5000),
            plain - dtype.type(30_000),
            np.full_like(plain, -np.inf),
        ]
        for special in (np.nan, np.inf, -np.inf):
            for spoilt in (slice(-1, None), slice(None, length * 3 // 4)):
                rows.append(plain.copy())
                rows[-1][spoilt] = special
    check(backend, name, "ragged", rows)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("features", "small"),
    [
        pytest.param((), False, marks=pytest.mark.small_calls(False)),
        pytest.param((), True, marks=pytest.mark.small_calls(True)),
        ((5,), False),
    ],
    ids=str,
)
def test_dtype_and_empty(backend, name, features, small):
    function = getattr(sr, name)
    lengths = [1, 7, 100, 3000, 5000 if small else 40_000]
    rows = random_rows(lengths, "f2", 0, features)
    for row in rows:
        row[1:-1] = -np.inf
    rows += [np.full_like(row, -np.inf) for row in rows] + [np.full_like(rows[1], np.nan)]
    wanted = [function(row.astype(F), 0) for row in rows]
    for row in wanted[len(lengths) : -1]:
        row[:] = 7
    found = function(backend.rows("ragged", rows), dtype="float32", empty=7)
    assert_same_bits(np.concatenate(rows_in(found)), np.concatenate(wanted))
    dense = function(backend.put(np.stack(rows[1 :: len(lengths)])), 1, dtype="float32", empty=7)
    assert_same_bits(to_numpy(dense), np.stack(wanted[1 :: len(lengths)]))


def test_dtype_widens_or_rounds_once(backend):
    x = random_values((3, 50), F)
    assert_identical(sr.softmax(backend.put(x), dtype="float64"), sr.softmax(x.astype("f8")))
    assert_identical(sr.softmax(backend.put(x), dtype="float16"), sr.softmax(x).astype("f2"))
    with raises(TypeError, "softmax: dtype is int32, but must be float16"):
        sr.softmax(backend.put(x), dtype="int32")
    with raises(TypeError, "softmax: empty"):
        sr.softmax(backend.put(x), empty="0")


@pytest.mark.parametrize("name", NAMES)
def test_a_filled_row_has_no_gradient(backend, name):
    x = torch.tensor([[0, 1, -np.inf], [-np.inf] * 3], device=backend.torch_device).requires_grad_()
    g = torch.arange(6.0, device=x.device).view(2, 3)
    (found,) = torch.autograd.grad(getattr(sr, name)(x, empty=0.5), x, g)
    (wanted,) = torch.autograd.grad(getattr(torch, name)(x[0], 0), x, g[0])
    torch.testing.assert_close(found, wanted)


def test_the_whole_range_of_the_exponential(backend):
    x = np.stack([np.zeros(100_000, F), np.linspace(-110, 0, 100_000, dtype=F)], 1)
    assert_close("softmax", to_numpy(sr.softmax(backend.put(x))), x, 1)
    huge = F([3e38, -3e38, 3e38])
    assert to_numpy(sr.softmax(backend.put(huge))).tolist() == [0.5, 0, 0.5]


@pytest.mark.parametrize("view", VIEWS)
def test_dense_axes_and_views(backend, view):
    x = random_values((3, 1100, 10), F)
    for axis in range(3):
        assert_close("softmax", to_numpy(sr.softmax(viewed(backend.put, x, view), axis)), x, axis)
    whole = to_numpy(sr.softmax(viewed(backend.put, x, view), None))
    assert whole.shape == x.shape
    assert_close("softmax", whole.ravel(), x.ravel())


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", LAYOUTS)
def test_in_place_leaves_the_rest_alone(backend, layout):
    x = backend.rows(layout, random_rows([3, 0, 40_000, 900, 9000, 50_000, 2], F))
    wanted = np.concatenate(rows_in(sr.softmax(x)))
    assert sr.softmax(x, out=x) is x
    assert_identical(np.concatenate(rows_in(x)), wanted)
    assert np.isnan(outside_of(x)).all()


def many_tiny_rows(dtype):
    """Long runs of rows within one cache line, and some with special values."""
    lengths = np.random.default_rng(0).integers(0, 64 // np.dtype(dtype).itemsize + 1, 700)
    rows = [5 * row for row in random_rows(lengths, dtype)]
    for row, special in zip(rows[::7], itertools.cycle((np.nan, np.inf, -np.inf))):
        row[len(row) // 2 :] = special
    return rows


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_tiny_row_has_the_same_bits_among_its_like(backend, name, dtype):
    rows = many_tiny_rows(dtype)
    parted = [one for row in rows for one in (row, np.ones(40, dtype))]
    wanted = np.concatenate(rows_in(getattr(sr, name)(backend.rows("ragged", parted)))[::2])
    for layout in ("ragged", "padded"):
        assert_same_bits(np.concatenate(check(backend, name, layout, rows)), wanted)


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_every_vector_unit_and_thread_count_gives_the_same_bits(name, dtype):
    x = sr.Ragged.from_list(many_tiny_rows(dtype) + random_rows(SCAN_LENGTHS, dtype))
    sr.set_num_threads(3)
    found = getattr(sr, name)(x).values
    sr.debug.use_vector_unit("")
    sr.set_num_threads(1)
    assert_same_bits(found, getattr(sr, name)(x).values)
