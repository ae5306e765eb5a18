"""Top-k, sort and masks in each layout, with each kind of k and of output."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import select_oracle
import serried as sr
from backends import LAYOUTS, to_numpy
from expect import assert_all_identical, assert_identical
from samples import row_lengths, seeds
from select_oracle import PATTERNS, patterned
from views import VIEWS, GuardedOutput, viewed

patterns = st.sampled_from(PATTERNS)
views = st.sampled_from(VIEWS)
counts = st.sampled_from([0, 1, 3, 40, 100, 5000, None])


def mask_of(row, indices):
    mask = np.zeros(row.shape, bool)
    np.put_along_axis(mask, indices, True, 0)
    return mask


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@settings(max_examples=25)
@given(row_lengths, st.sampled_from([(), (3,)]), patterns, counts, st.booleans(), seeds)
def test_rows(backend, layout, lengths, features, pattern, k, largest, seed):
    features = features if layout in ("ragged", "padded") else ()
    rows = [patterned(pattern, (n, *features), "float32", seed + n) for n in lengths]
    x = backend.rows(layout, rows)
    limits = np.random.default_rng(seed).integers(0, 2 * (k or 30), len(rows))
    for given_k, max_k, each in (
        (k, None, [k] * len(rows)),
        (backend.put(limits.astype("i4")), k, limits if k is None else np.minimum(limits, k)),
    ):
        expected = [select_oracle.topk(r, n, largest) for r, n in zip(rows, each, strict=True)]
        values, indices = sr.topk(x, given_k, largest=largest, max_k=max_k)
        assert type(values) is type(indices) is (sr.Padded if layout == "padded" else sr.Ragged)
        assert_all_identical(values, [pair[0] for pair in expected])
        assert_all_identical(indices, [pair[1] for pair in expected])
        mask = sr.topk_mask(x, given_k, largest=largest, max_k=max_k)
        assert_all_identical(mask, list(map(mask_of, rows, [pair[1] for pair in expected])))


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1, 2, 5, 40, 0]), min_size=1, max_size=3), views, views, st.data())
def test_dense(backend, shape, view, out_view, data):
    array = patterned(data.draw(patterns), tuple(shape), "float32")
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    along = array.ravel() if axis is None else np.moveaxis(array, axis, 0)
    k, largest = data.draw(st.none() | st.integers(0, len(along))), data.draw(st.booleans())
    chosen = select_oracle.topk(along, k, largest)
    expected = [np.moveaxis(part, 0, axis or 0) for part in chosen]
    x = viewed(backend.put, array, view)
    assert_all_identical(sr.topk(x, k, axis, largest=largest, sorted=False), expected)
    outs = [
        GuardedOutput(backend.put, e, out_view) for e in (expected[0], expected[1].astype("i4"))
    ]
    sr.topk(x, k, axis, largest=largest, out=(outs[0].array, outs[1].array))
    assert_all_identical([out.room for out in outs], [out.expected_room for out in outs])

    mask = np.moveaxis(mask_of(along, chosen[1]), 0, axis or 0).reshape(shape)
    assert_identical(sr.topk_mask(x, k, axis, largest=largest, dtype="float16"), mask.astype("f2"))
    if k is None:
        assert_identical(sr.sort(x, axis, descending=largest), expected[0])
        indices = sr.argsort(x, axis, descending=largest, index_dtype="int32")
        assert_identical(indices, expected[1].astype("i4"))


@pytest.mark.parametrize("axis", [0, -1])
def test_a_matrix_with_a_k_for_each_row(backend, axis):
    matrix = np.float32([[1, 3, 2], [6, 5, 4]])
    x = backend.put(matrix.T.copy() if axis == 0 else matrix)
    for k in ([1, 9], np.int32([1, 9]), backend.put(np.int64([1, 9]))):
        values, indices = sr.topk(x, k, axis)
        assert values.data.tolist() == [[3, 0, 0], [6, 5, 4]]
        assert indices.data.tolist() == [[1, -1, -1], [0, 1, 2]]
        assert indices.lengths.tolist() == [1, 3]
        assert sr.take(x, indices, axis).data.tolist() == values.data.tolist()
        mask = to_numpy(sr.topk_mask(x, k, axis, max_k=2))
        assert (mask.T if axis == 0 else mask).tolist() == [[0, 1, 0], [1, 1, 0]]
    for k in (np.array(1), backend.put(np.array(1))):
        assert sr.topk(x, k, axis, max_k=2).values.data.tolist() == [[3, 0], [6, 0]]


def test_outside_the_rows(backend):
    x = backend.ragged(np.float32([9, 2, 1, 9]), [1, 3])
    values, indices = sr.topk(x, None, largest=False)
    assert values.offsets is indices.offsets is x.offsets
    assert (values.values.tolist(), indices.values.tolist()) == ([0, 1, 2, 0], [-1, 1, 0, -1])
    assert sr.topk_mask(x, 1).values.tolist() == [0, 1, 0, 0]
    out = backend.ragged(np.full(4, 7, "f4"), [0, 0])
    assert sr.sort(x, out=out) is out
    assert (out.values.tolist(), out.tolist()) == ([7, 1, 2, 7], [[1, 2]])


def test_outputs_with_room_to_spare(backend):
    rows = [np.float32([1, 3, 2]), np.float32([]), np.float32([5])]
    out = sr.Padded(backend.put(np.full((3, 3), 7, "i4")), [3, 3, 3])
    values, indices = sr.topk(backend.rows("padded", rows), 2, out=(None, out))
    assert indices is out
    assert out.data.tolist() == [[1, 2, -1], [-1, -1, -1], [0, -1, -1]]
    assert (values.data.tolist(), out.lengths.tolist()) == ([[3, 2], [0, 0], [5, 0]], [2, 0, 1])

    for layout in ("ragged", "batch"):
        out = backend.ragged(np.zeros(9, "f4"), np.zeros(4, "i4"))
        result = sr.topk(backend.rows(layout, rows), 2, out=(out, None))
        assert (out.values.tolist(), out.offsets.tolist()) == ([3, 2, 5], [0, 2, 2, 3])
        assert result.indices.values.tolist() == [1, 2, 0]


def test_a_list_of_contiguous_and_strided_tensors(backend):
    matrix = backend.put(np.float32([[1, 4], [2, 3]]))
    xs = [matrix, matrix.T, matrix[:0], matrix[:, 1]]
    assert sr.topk(xs, 2).indices.tolist() == [[1, 3], [2, 3], [], [0, 1]]
    assert sr.sort(xs).tolist() == [[1, 2, 3, 4], [1, 2, 3, 4], [], [3, 4]]
    assert sr.topk_mask(xs, 1).tolist() == [[[0, 1], [0, 0]], [[0, 0], [1, 0]], [], [1, 0]]


def test_nothing_to_choose_from(backend):
    assert len(sr.topk([], 3).values) == len(sr.topk_mask([], 3)) == 0
    for offsets in ([0], [0, 0, 0]):
        x = backend.ragged(np.ones(0, "f4"), offsets)
        assert sr.topk(x, 3).indices.tolist() == sr.sort(x).tolist() == [[]] * (len(offsets) - 1)


def test_nans_of_either_sign_come_last(backend):
    row = np.arange(129, dtype="f4")
    row[[0, 64, 128]] = np.uint32([0xFFC00001, 0x7FC00002, 0xFFC00003]).view("f4")
    assert_identical(sr.sort(backend.put(row))[-4:], row[[127, 0, 64, 128]])
    assert sr.topk(backend.put(row), 4).indices.tolist() == [0, 64, 128, 127]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_padding_is_not_chosen(backend, layout):
    x = backend.rows(layout, [np.int32([-5, -3]), np.int32([1, 2, 3])])
    assert sr.topk(x, 1).values.tolist() == [[-3], [3]]


def test_a_great_many_ties(backend):
    row = np.zeros(8320, "f4")
    row[50::83] = np.arange(100, 0, -1)
    expected = np.append(np.flatnonzero(row), np.flatnonzero(row == 0)[:1948])
    assert_identical(sr.topk(backend.put(row), 2048).indices, expected)


def test_any_nonzero_byte_is_true():
    flags = np.uint8([2, 0, 1, 255]).view(bool)
    assert sr.argsort(flags).tolist() == [1, 0, 2, 3]
    assert sr.sort(flags).view("u1").tolist() == [0, 2, 1, 255]
