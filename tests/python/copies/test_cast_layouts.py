"""Cast in each layout: shapes, strides, scales, outputs and lists of mixed dtypes."""

import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cast_oracle
import serried as sr
from backends import BFLOAT16, LAYOUTS, to_numpy
from expect import assert_all_identical, assert_identical
from samples import random_rows, random_values, row_lengths, seeds
from views import VIEWS, GuardedOutput, random_bits, viewed

shapes = st.lists(st.sampled_from([0, 1, 2, 3, 7, 32, 45]), max_size=3).map(tuple)
views = st.sampled_from(VIEWS)


@given(shapes, views, views, seeds)
def test_dense(backend, shape, source_view, out_view, seed):
    x = random_values(shape, "float32", seed)
    expected = cast_oracle.cast(x, "float16")
    placed = viewed(backend.put, np.asarray(x), source_view)
    assert_identical(sr.cast(placed, "float16"), expected)
    out = GuardedOutput(backend.put, expected, out_view)
    assert sr.cast(placed, out=out.array) is out.array
    assert_identical(out.room, out.expected_room)


@given(st.lists(st.tuples(shapes, views, views), max_size=8), seeds)
def test_lists_of_any_views(backend, members, seed):
    xs = [random_bits(shape, "uint8", seed + i) for i, (shape, _, _) in enumerate(members)]
    scales = np.random.default_rng(seed).random(len(xs)).tolist()
    expected = [cast_oracle.cast(x, "float16", scale=s) for x, s in zip(xs, scales, strict=True)]
    placed = [viewed(backend.put, x, view) for x, (_, view, _) in zip(xs, members, strict=True)]
    result = sr.cast(placed, "float16", scale=scales)
    assert isinstance(result, sr.Batch)
    assert_all_identical(result, expected)

    outs = [GuardedOutput(backend.put, e, m[2]) for e, m in zip(expected, members, strict=True)]
    sr.cast(placed, scale=scales, out=[out.array for out in outs])
    assert_all_identical([out.room for out in outs], [out.expected_room for out in outs])


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@given(row_lengths, st.sampled_from([(), (3,), (2, 2)]), st.booleans(), seeds)
def test_rows(backend, layout, lengths, features, each_row, seed):
    rows = random_rows(lengths, "float32", seed, () if layout == "strided list" else features)
    scales = np.float32(np.arange(len(rows)) + 10 if each_row else [10] * len(rows))
    scale = backend.put(scales) if each_row else 10
    result = sr.cast(backend.rows(layout, rows), "int16", scale=scale)
    expected = [cast_oracle.cast(r, "int16", scale=s) for r, s in zip(rows, scales, strict=True)]
    assert_all_identical(result, expected)


@pytest.mark.parametrize("scale", [None, [1, 1, 1]])
def test_outside_the_rows_a_new_result_is_zero_and_out_is_left(backend, scale):
    x = backend.ragged(np.arange(1, 9, dtype="f4"), [2, 3, 3, 6])
    result = sr.cast(x, "int16", scale=scale)
    assert result.offsets is x.offsets
    assert result.values.tolist() == [0, 0, 3, 4, 5, 6, 0, 0]
    out = x.with_values(backend.put(np.full(8, -1, "i2")))
    assert sr.cast(x, scale=scale, out=out) is out
    assert out.values.tolist() == [-1, -1, 3, 4, 5, 6, -1, -1]

    x = sr.Padded(x.values[:6].reshape(3, 2), [1, 0, 2])
    assert sr.cast(x, "int16", scale=scale).data.tolist() == [[1, 0], [0, 0], [5, 6]]
    out = x.with_values(backend.put(np.full((3, 2), -1, "i2")))
    assert sr.cast(x, scale=scale, out=out).data.tolist() == [[1, -1], [-1, -1], [5, 6]]


def test_no_rows_and_no_tensors(backend):
    ones = np.ones(3, "f4")
    assert sr.cast(backend.ragged(ones, [2]), "int16").values.tolist() == [0, 0, 0]
    assert sr.cast(backend.ragged(ones, [2]), "int16", scale=[]).values.tolist() == [0, 0, 0]
    assert len(sr.cast(sr.Padded(backend.put(np.ones((0, 4), "f4")), []), "int16")) == 0
    assert len(sr.cast([], "int16")) == 0
    assert sr.cast([backend.put(ones[:0])] * 3, "int16").tolist() == [[]] * 3


def test_runs_of_empty_members(backend):
    lengths = [0] * 700 + [5] + [0] * 300 + [20_000, 1] + [0] * 900
    rows = random_rows(lengths, "float32")
    for layout in ("ragged", "batch"):
        result = sr.cast(backend.rows(layout, rows), "int16", scale=[9] * len(rows))
        assert_all_identical(result, [cast_oracle.cast(row, "int16", scale=9) for row in rows])


def test_each_tensor_has_its_own_dtypes(backend):
    pairs = [("f4", "f4"), ("f4", BFLOAT16), ("u1", "f4"), ("f4", "f4"), ("i8", BFLOAT16)]
    xs = [random_values((1000 + i,), source, i) for i, (source, _) in enumerate(pairs)]
    outs = [backend.put(np.zeros(x.shape, to)) for x, (_, to) in zip(xs, pairs, strict=True)]
    sr.cast([backend.put(x) for x in xs], out=outs)
    assert_all_identical(outs, [cast_oracle.cast(x, p[1]) for x, p in zip(xs, pairs, strict=True)])


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list", "dense"])
def test_in_place(backend, layout):
    rows = random_rows([3, 0, 70_000, 41], "float32")
    expected = [2 * row for row in rows]
    if layout == "dense":
        x = backend.put_copy(rows[2].reshape(100, -1)).T
        assert_identical(sr.cast(x, scale=2, out=x), expected[2].reshape(100, -1).T)
    else:
        x = backend.rows(layout, rows)
        assert_all_identical(sr.cast(sr.cast(x, out=x), scale=2, out=x), expected)


def test_in_place_into_another_dtype_of_the_same_size(backend):
    x = backend.put(np.arange(50_000, dtype="f4"))
    out = x.view(torch.int32 if backend.is_gpu else np.int32)
    assert_identical(sr.cast(x, out=out), np.arange(50_000, dtype="i4"))


def test_broadcast_inputs(backend):
    row, column = random_values((1, 300), "float32"), random_values((200, 1), "float32")
    for x in (row, column, row[:, :1], row[:, :3]):
        wide = np.broadcast_to(x, (200, 3 if x.size == 3 else 300))
        assert_identical(sr.cast(backend.put(wide), "float16"), wide.astype("float16"))


def test_the_ways_to_give_a_dtype_and_a_scale(backend):
    x = backend.rows("ragged", [np.float32([1, 2]), np.float32([3])])
    like = backend.put(np.zeros(1, "i2"))
    for dtype in ("int16", np.int16, torch.int16, like, sr.Ragged(like, [0])):
        assert to_numpy(sr.cast(x, dtype).values).dtype == np.int16
    scales = np.int64([2, 0, 3])[::2]
    for scale in ([2, 3.0], (2, 3), scales, torch.tensor([2, 3]), backend.put(scales)):
        assert sr.cast(x, "int16", scale=scale).tolist() == [[2, 4], [9]]
    for scale in (2, np.float16(2), np.array(2.0), backend.put(np.array(2.0))):
        assert sr.cast(x, "int16", scale=scale).tolist() == [[2, 4], [6]]


def test_a_list_result_is_a_batch_like_any_other(backend):
    xs = [np.ones((2, 3), "f4"), np.ones(0, "f4"), np.ones((), "f4"), np.ones(5, "f4")]
    result = sr.cast(iter([backend.put(x) for x in xs]), "float16")
    assert result[0] is result[0]
    assert result[-1] in result
    assert result.lengths.tolist() == sr.sum(result).tolist() == [6, 0, 1, 5]
    assert "dtype=float16" in repr(result)
    result[3][:] = 2
    assert sr.sum(result[2:]).tolist() == [1, 10]
    assert pickle.loads(pickle.dumps(result)).tolist() == result.tolist()


def test_a_result_is_pickled_once():
    result = sr.cast([torch.ones(1000)] * 50, "float32")
    assert len(pickle.dumps(result)) < 1.1 * 50 * 4000


def test_other_collections_of_tensors():
    model = torch.nn.ParameterList([torch.ones(2), torch.ones(1)]).requires_grad_(False)
    for tensors in (model, model.state_dict().values()):
        assert sr.cast(tensors, "int8").tolist() == [[1, 1], [1]]
        assert sr.concat(tensors).tolist() == [1, 1, 1]


def test_a_batch_serves_many_outputs(backend):
    """Plans are remembered, and none may serve where it does not fit."""
    rows = random_rows([5, 100, 0, 3000], "float32")
    batch = backend.rows("batch", rows)
    kept = [sr.cast(batch, dtype) for dtype in ["float16", "int16"] * 6]
    for scale, out in enumerate(kept + kept[::-1]):
        sr.cast(batch, scale=scale, out=out)
        dtype = to_numpy(out[0]).dtype
        assert_all_identical(out, [cast_oracle.cast(row, dtype, scale=scale) for row in rows])


@pytest.mark.parametrize("wrap", [list, sr.Batch, lambda ts: sr.cast(ts, "float32")])
def test_autograd_sees_the_write(backend, wrap):
    weight = torch.ones(4, device=backend.torch_device, requires_grad=True)
    flat = torch.ones(8, device=backend.torch_device)
    sources = [torch.ones_like(weight) for _ in range(4)]
    for saved in range(4):
        out = wrap([flat[:4], flat[4:], torch.ones_like(weight), torch.ones_like(weight)])
        loss = (weight * out[saved]).sum()
        sr.cast(sources, out=out)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()
