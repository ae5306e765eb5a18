"""Take, put and flat indices."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from backends import COMPLEXES, FLOAT8S, LAYOUTS
from expect import assert_all_identical, assert_identical
from samples import offsets_of, random_rows, seeds
from views import VIEWS, GuardedOutput, random_bits, viewed

views = st.sampled_from(VIEWS)
lengths = st.lists(st.sampled_from([0, 1, 5, 300]), min_size=1, max_size=9)


def taken(row, indices):
    """The row gets one more element, of zeros, for -1 to take."""
    longer = np.concatenate([row, np.zeros((1, *row.shape[1:]), row.dtype)])
    return longer[indices] if indices.ndim == 1 else np.take_along_axis(longer, indices, 0)


def distinct_indices(row, features, rng):
    places = np.append(np.arange(len(row)), [-1, -1])
    columns = rng.permuted(np.broadcast_to(places, (*features, len(places))), axis=-1)
    return columns.T[: rng.integers(0, len(places) + 1)].copy()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("index_layout", LAYOUTS)
@given(lengths, st.sampled_from([((), ()), ((3,), (3,)), ((3,), ())]), seeds)
def test_rows(backend, layout, index_layout, lengths, features, seed):
    features, index_features = ((), ()) if "batch" in (layout, index_layout) else features
    rng = np.random.default_rng(seed)
    rows = random_rows(lengths, "float32", seed, features)
    places = [distinct_indices(row, index_features, rng) for row in rows]
    x, indices = backend.rows(layout, rows), backend.rows(index_layout, places)
    values = sr.take(x, indices)
    assert type(values) is type(indices)
    assert_all_identical(values, list(map(taken, rows, places)))

    expected = []
    for row, own in zip(rows, places, strict=True):
        counted = np.arange(len(row)).reshape(-1, *[1] * (row.ndim - 1))
        hits = own.reshape(len(own), 1, *(index_features or [1] * len(features))) == counted
        expected.append(np.where(hits.any(0), row, np.float32(7)))
    assert_all_identical(sr.put(values, indices, x, fill=7), expected)

    starts = {
        "ragged": offsets_of(lengths, 3),
        "padded": np.arange(len(rows)) * (max(lengths) + 1),
        "batch": offsets_of(lengths),
    }[layout]
    expected = [np.where(own < 0, -1, own + starts[i]) for i, own in enumerate(places)]
    assert_all_identical(sr.flat_indices(indices, x), expected)


@settings(max_examples=40)
@given(st.lists(st.sampled_from([1, 2, 7]), min_size=1, max_size=3), views, views, st.data())
def test_dense(backend, shape, view, out_view, data):
    array = random_rows([shape[0]], "float32", 0, shape[1:])[0]
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    x, order = viewed(backend.put, array, view), np.argsort(array, axis).astype("i4")
    indices = viewed(backend.put, order, out_view)
    out = GuardedOutput(backend.put, np.sort(array, axis), out_view)
    assert sr.take(x, indices, axis, out=out.array) is out.array
    assert_identical(out.room, out.expected_room)
    assert_identical(sr.take(x, sr.argmax(x, axis), axis, one_each=True), array.max(axis))

    back = GuardedOutput(backend.put, array, view)
    sr.put(out.array, indices, x, axis, out=back.array)
    assert_identical(back.room, back.expected_room)


@pytest.mark.parametrize("features", [(), (2,), (5, 7), (70_001,)])
def test_whole_vectors_over_several_tasks(backend, features):
    count = 3 + 200_000 // np.prod(features, dtype=int)
    (values,) = random_rows([count], "float32", 0, features)
    order = np.append(np.random.default_rng(0).permutation(count)[1:], -1)
    x, indices = backend.rows("ragged", [values]), backend.rows("padded", [order])
    result = sr.take(x, indices)
    assert_identical(result.data[0], taken(values, np.append(order, -1)))
    kept = np.isin(np.arange(count), order).reshape(-1, *[1] * len(features))
    assert_identical(sr.put(result, indices, x)[0], np.where(kept, values, np.float32(0)))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("width", [2, 6, 16])
def test_vectors_at_every_alignment(backend, dtype, width):
    values, places = random_bits((9, width), dtype), np.int32([8, -1, 0, 3])
    indices, kept = backend.put(places), np.isin(np.arange(9), places)[:, None]
    for view, out_view in itertools.product(VIEWS, ["contiguous", "shifted"]):
        x = viewed(backend.put, values, view)
        out = GuardedOutput(backend.put, taken(values, places), out_view)
        sr.take(x, indices, 0, out=out.array)
        assert_identical(out.room, out.expected_room)
        back = GuardedOutput(backend.put, np.where(kept, values, np.array(7, dtype)), view)
        sr.put(out.array, indices, x, 0, fill=7, out=back.array)
        assert_identical(back.room, back.expected_room)


def test_dense_indices_into_ragged_rows(backend):
    x = backend.ragged(np.float32([[1, 4], [3, 2], [5, 6]]), [0, 2, 2, 3])
    assert sr.take(x, sr.argmax(x), one_each=True).tolist() == [[3, 4], [0, 0], [5, 6]]
    assert sr.take(x, backend.put(np.int32([1, -1, 0]))).tolist() == [[3, 2], [0, 0], [5, 6]]
    several = backend.put(np.int32([[1, 0, 1], [-1, -1, -1], [0, 0, -1]]))
    assert sr.take(x, several)[2].tolist() == [[5, 6], [5, 6], [0, 0]]
    assert sr.flat_indices(sr.argmax(x), x).tolist() == [[1, 0], [-1, -1], [2, 2]]
    assert sr.put(sr.max(x), sr.argmax(x), x).values.tolist() == [[0, 4], [3, 0], [5, 6]]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [FLOAT8S[0], np.dtype("f2"), np.dtype("i8"), *COMPLEXES], ids=str)
def test_every_width(backend, dtype):
    values = random_bits((3,), dtype)
    x, indices = backend.ragged(values, [0, 3]), backend.ragged(np.int64([9, 2, -1, 0]), [1, 4])
    zero = np.zeros((), dtype)
    result = sr.take(x, indices)
    assert_identical(result.values, np.array([zero, values[2], zero, values[0]], dtype))
    assert_identical(
        sr.put(result, indices, x).values, np.array([values[0], zero, values[2]], dtype)
    )


def test_outside_the_rows(backend):
    x, indices = (
        backend.ragged(np.float32([9, 1, 2]), [1, 3]),
        backend.ragged(np.int64([9, 1]), [1, 2]),
    )
    values = sr.take(x, indices)
    assert values.values.tolist() == [0, 2]
    assert sr.flat_indices(indices, x).values.tolist() == [-1, 2]
    assert sr.put(values, indices, x, fill=5).values.tolist() == [0, 5, 2]
    out = x.with_values(backend.put(np.full(3, 7, "f4")))
    assert sr.put(values, indices, x, out=out).values.tolist() == [7, 0, 2]


def test_values_that_were_trimmed_and_changed_are_put_back(backend):
    x = backend.ragged(np.arange(6, dtype="f4"), [0, 2, 2, 6])
    values, indices = sr.topk(x, 2)
    doubled = values.with_values(values.values * 2)
    assert len(doubled.buffer) < len(indices.buffer)
    assert sr.put(doubled, indices, x).tolist() == [[0, 2], [], [0, 0, 8, 10]]
