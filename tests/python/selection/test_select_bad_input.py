"""A bad top-k, sort, take or put gets an error that names the cause, and nothing is written."""

import numpy as np
import pytest

import serried as sr
from expect import raises


def test_bad_k(ones, zeros):
    matrix, rows = ones(2, 3), sr.Ragged(ones(4), [0, 1, 4])
    for x, k, options, kind, text in (
        (rows, -1, {}, ValueError, "k is -1, but must not be negative"),
        (rows, 1, {"max_k": -2}, ValueError, "max_k is -2, but must not be negative"),
        (rows, [1, -3], {}, ValueError, "k[1] is -3, but must not be negative"),
        (rows, 1.0, {}, TypeError, "k is 1.0, but must be an integer"),
        (rows, ones(2), {}, TypeError, "k has dtype float32, but must be int32 or int64"),
        (rows, ones(3, dtype="i8"), {}, ValueError, "k has shape (3,), but x has 2 rows"),
        (rows, 1, {"axis": 0}, ValueError, "axis is 0, but only a dense tensor has axes"),
        (
            matrix,
            4,
            {"out": (zeros(2, 4), None)},
            ValueError,
            "k is 4, but the axis of x has size 3",
        ),
        (matrix, 1, {"axis": 2}, ValueError, "axis is 2, but x has 2 axes"),
        (ones(2, 3, 4), [1, 1], {}, ValueError, "k is a tensor, so a dense x must be a matrix"),
    ):
        with raises(kind, f"topk: {text}"):
            sr.topk(x, k, **options)


def test_dtypes_and_limits(ones):
    with raises(TypeError, "sort: x has dtype complex64, which cannot be ordered"):
        sr.sort(ones(2, dtype="c8"))
    with raises(TypeError, "sort: x[1] has dtype int8, but x[0] has float32"):
        sr.sort([ones(2), ones(2, dtype="i1")])
    with raises(TypeError, "argsort: by index_dtype, indices would have dtype int16, but"):
        sr.argsort(ones(2), index_dtype="int16")
    with raises(
        ValueError, "topk: by index_dtype, indices would have dtype int32, which cannot hold"
    ):
        sr.topk(np.broadcast_to(np.int8(0), 2**31 + 1), 1, index_dtype="int32")
    with raises(ValueError, "topk: a row of x may have 4294967296 values, but the limit is"):
        sr.topk(np.broadcast_to(np.int8(0), 2**32), 1)


def test_outputs_that_do_not_fit(ones, zeros):
    matrix, rows, room = zeros(2, 3), sr.Ragged(ones(4), [0, 1, 4]), zeros(2, 1, dtype="i4")
    offsets = zeros(3, dtype="i8")
    for x, out, kind, text in (
        (matrix, zeros(2, 1), TypeError, "out has type"),
        (matrix, (zeros(2, 2), None), ValueError, "out[0] has shape (2, 2), but must have (2, 1)"),
        (matrix, (room, None), TypeError, "out[0] has dtype int32, but the result has float32"),
        (matrix, (zeros(2, 1), zeros(2, 1)), TypeError, "out[1] would have dtype float32"),
        (matrix, (matrix[:, :1], None), ValueError, "out[0] overlaps x"),
        (ones(2, 3, dtype="i4"), (room, room), ValueError, "out[1] overlaps out[0]"),
        (rows, (zeros(2), None), TypeError, "out[0] has type"),
        (rows, (sr.Ragged(zeros(1), offsets), None), ValueError, "out[0] has shape (1,), but must"),
        (rows, (sr.Ragged(zeros(2), offsets[1:]), None), ValueError, "out[0] has 1 rows, but the"),
        (rows, (sr.Ragged(zeros(4), rows.offsets), None), ValueError, "the result's offsets or"),
    ):
        with raises(kind, f"topk: {text}"):
            sr.topk(x, 1, out=out)
    with raises(ValueError, "sort: out overlaps x"):
        sr.sort(matrix, out=matrix)
    with raises(ValueError, "topk_mask: out[0] overlaps x[0]"):
        sr.topk_mask([matrix], 1, out=[matrix])


def test_indices_that_do_not_fit(ones, zeros):
    rows = sr.Ragged(ones(4), [0, 1, 4])
    with raises(TypeError, "take: indices has dtype float32, but must be int32 or int64"):
        sr.take(rows, zeros(2))
    with raises(ValueError, "take: indices has shape (3,), but x has rows (2,) and features ()"):
        sr.take(rows, zeros(3, dtype="i8"))
    with raises(ValueError, "flat_indices: indices has 1 rows, but like has 2"):
        sr.flat_indices([zeros(3, dtype="i8")], rows)
    with raises(ValueError, "put: values has shape (2, 2), but must have (2,)"):
        sr.put(ones(2, 2), zeros(2, dtype="i8"), rows)


@pytest.mark.parametrize("index", [3, -2, 2**40])
def test_an_index_outside_its_row(backend, ones, zeros, index):
    rows, indices = sr.Ragged(ones(4), [0, 1, 4]), backend.put(np.int64([[0, 0], [-1, index]]))
    if backend.is_gpu:
        assert sr.take(rows, indices).tolist() == [[1, 1], [0, 0]]
        assert sr.put(ones(2, 2), indices, rows).values.tolist() == [1, 0, 0, 0]
        assert sr.flat_indices(indices, rows).tolist() == [[0, 0], [-1, -1]]
        return
    with raises(
        ValueError, f"take: indices has {index} at place 1 of row 1, but that row of x has length 3"
    ):
        sr.take(rows, indices, out=zeros(2, 2))
    with raises(ValueError, f"put: indices has {index}"):
        sr.put(ones(2, 2), indices, rows, fill=1, out=rows.with_values(zeros(4)))
    with raises(ValueError, f"flat_indices: indices has {index}"):
        sr.flat_indices(indices, rows)


def test_only_the_inputs_own_offsets_may_be_read_only():
    offsets = np.array([0, 2, 3])
    offsets.flags.writeable = False
    x = sr.Ragged(np.array([3.0, 1, 2]), offsets)
    assert sr.sort(x, out=x.with_values(np.zeros(3))).tolist() == [[1, 3], [2]]
    with raises(ValueError, "sort: out.offsets is read-only"):
        sr.sort(x, out=sr.Ragged(np.zeros(3), np.frombuffer(bytes(24), np.int64)))
