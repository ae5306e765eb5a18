"""A bad cast, join or split gets an error that names the tensor, and nothing is written."""

import numpy as np
import pytest
import torch

import serried as sr
from expect import raises

ONE = np.ones(2, "f4")


def test_shapes_that_do_not_join(ones, zeros):
    xs = [ones(5, 3)] * 17
    with raises(ValueError, "concat: xs[17] has shape (4, 3), but axis 0 must be 5 as in xs[0]"):
        sr.concat([*xs, ones(4, 3)], 1, out=zeros(5, 54))
    with raises(ValueError, "concat: xs[17] has shape (0, 4), but axis 1 must be 3"):
        sr.concat([*xs, ones(0, 4)])
    with raises(ValueError, "concat: xs[17] has shape (0,), but the number of axes must be 2"):
        sr.concat([*xs, ones(0)])
    with raises(ValueError, "stack: xs[17] has shape (5, 2), but axis 1 must be 3"):
        sr.stack([*xs, ones(5, 2)])
    with raises(ValueError, "concat: axis is -3, but xs[0] has 2 axes"):
        sr.concat(xs, -3)
    with raises(ValueError, "concat: axis is 0, but xs[0] has 0 axes"):
        sr.concat([ones()])
    with raises(ValueError, "stack: axis is 3, but the result has 3 axes"):
        sr.stack(xs, 3)
    with raises(ValueError, "concat: out has shape (84, 3), but the result has (85, 3)"):
        sr.concat(xs, out=zeros(84, 3))


def test_dtypes_that_do_not_join(ones, zeros):
    with raises(TypeError, "concat: xs[1] has dtype int8, but xs[0] has float32; choose"):
        sr.concat([ones(2), ones(2, dtype="i1")])
    with raises(TypeError, "stack: out has dtype float32, but dtype is int8"):
        sr.stack([ones(2)], dtype="int8", out=zeros(1, 2))
    with raises(TypeError, "concat: xs[1] has dtype complex64, which cannot be converted to"):
        sr.concat([ones(2), ones(2, dtype="c8")], out=zeros(4))


@pytest.mark.parametrize(
    ("sections", "kind", "text"),
    [
        (4, ValueError, "sections is 4, which does not divide axis 0 of size 6"),
        (0, ValueError, "sections is 0, but must be at least 1"),
        ([2, 3], ValueError, "sections add up to 5, but axis 0 has size 6"),
        ([4, 3], ValueError, "sections[1] is 3, but only 2 of the 6 places on axis 0 are left"),
        ([-1, 7], ValueError, "sections[1] is 7, but only 6"),
        ([2**63 - 1] * 2, ValueError, "sections[0] is 9223372036854775807, but only 6"),
        ([-1, -1], ValueError, "sections[1] is -1, but so is sections[0]"),
        ([-2, 8], ValueError, "sections[0] is -2, but must be a size or -1"),
        ([3, 3.0], TypeError, "sections[1] is 3.0, but must be an integer"),
        ("2", TypeError, "sections is '2', but must be an integer"),
        (3, ValueError, "out has 2 entries, but there are 3 parts"),
        ([3, 3], ValueError, "out[1] has shape (2,), but that part has (3,)"),
    ],
)
def test_bad_sections(ones, zeros, sections, kind, text):
    with raises(kind, f"split: {text}"):
        sr.split(ones(6), sections, out=[zeros(3), zeros(2)])


def test_limits():
    vast = np.broadcast_to(np.int8(0), 2**55)
    with raises(ValueError, f"unstack: there would be {2**55} parts, but the limit is 16777216"):
        sr.unstack(vast)
    for call in (sr.concat, lambda xs: sr.cast(xs, "int8")):
        with raises(MemoryError, "the result would have over 2^56 elements"):
            call([vast] * 600)
    with raises(MemoryError, "to_padded: the result would have over 2^56 elements"):
        sr.Ragged(ONE, [0, 1, 2]).to_padded(2**62)


def test_overlap(ones, zeros):
    room, matrix = zeros(8), zeros(100, 100)
    with raises(ValueError, "split: out[2] overlaps out[0]"):
        sr.split(ones(9), 3, out=[room[2:5], None, room[:3]])
    with raises(ValueError, "cast: out[1] overlaps out[0]"):
        sr.cast([ones(8), ones(8)], out=[room, room])
    with raises(ValueError, "cast: out[0] overlaps x[1]"):
        sr.cast([ones(8), room], out=[room, zeros(8)])
    with raises(ValueError, "cast: out[0] overlaps x[0]"):
        sr.cast([room[:4]], out=[room[1:5]])
    with raises(ValueError, "cast: out overlaps x"):
        sr.cast(matrix, out=matrix.T)
    with raises(ValueError, "concat: out overlaps xs[1]"):
        sr.concat([ones(4), room[4:]], out=room)
    with raises(ValueError, "unstack: x overlaps out[1]"):
        sr.unstack(matrix[:2], out=[zeros(100), matrix[1]])
    with raises(ValueError, "cast: scale overlaps out[0]"):
        sr.cast([ones(8)], scale=room[:1], out=[room])
    columns = [matrix[:, i] for i in range(100)]
    with raises(ValueError, "unstack: out[100] overlaps out[77]"):
        sr.unstack(ones(101, 100), out=[*columns, columns[77]])
    with raises(ValueError, "unstack: out[99] overlaps out["):
        sr.unstack(ones(100, 100), out=[*columns[1:], matrix[50]])


def test_a_refusal_is_not_remembered_as_a_verdict(ones, zeros):
    room = zeros(4)
    x, out = sr.Batch([ones(4), ones(4)]), sr.Batch([room, room])
    for _ in range(2):
        with raises(ValueError, "cast: out[1] overlaps out[0]"):
            sr.cast(x, out=out)


def test_outputs_that_do_not_fit(ones, zeros):
    rows = sr.Ragged(ones(4), [0, 1, 4])
    for x, out, kind, text in (
        ([ones(2), ones(3)], [zeros(2)], ValueError, "out has 1 rows, but x has 2"),
        ([ones(2), ones(3)], [zeros(2), zeros(1, 3)], ValueError, "out[1] has shape (1, 3), but x"),
        ([ones(2), ones(3)], [zeros(2), None], TypeError, "out[1] has type NoneType"),
        (ones(2), zeros(3), ValueError, "out has shape (3,), but the result has (2,)"),
        (rows, zeros(4), TypeError, "out is a dense tensor, but x is a Ragged"),
        (rows, sr.Ragged(zeros(4), [0, 4]), ValueError, "out has 1 rows, but x has 2"),
        (rows, sr.Ragged(zeros(5), [0, 1, 4]), ValueError, "out.buffer has shape (5,)"),
    ):
        with raises(kind, f"cast: {text}"):
            sr.cast(x, out=out)
    with raises(TypeError, "cast: out[1] has dtype int8, but dtype is float32"):
        sr.cast([ones(2)] * 2, "float32", out=[zeros(2), zeros(2, dtype="i1")])


@pytest.mark.parametrize("wrap", [list, sr.Batch])
def test_outputs_that_cannot_be_written(wrap):
    frozen, first = np.zeros(2, "f4"), np.zeros(2, "f4")
    frozen.flags.writeable = False
    for out, kind, text in (
        (frozen, ValueError, "out[1] is read-only"),
        (torch.zeros(1).expand(2), ValueError, "out[1] has strides (0,), so its elements share"),
        (torch.zeros(2, requires_grad=True), RuntimeError, "out[1] requires grad"),
    ):
        with raises(kind, text):
            sr.cast([ONE, ONE], out=wrap([first, out]))
    assert not first.any()


@pytest.mark.parametrize(
    ("x", "options", "kind", "text"),
    [
        (ONE, {"dtype": None}, TypeError, "dtype or out must say what to cast to"),
        (ONE, {"dtype": "float128"}, TypeError, "dtype is 'float128', which is no dtype"),
        (ONE, {"dtype": "complex64"}, TypeError, "x has dtype float32, which cannot be converted"),
        (ONE.astype("c8"), {"dtype": "c8", "scale": 2}, TypeError, "x has dtype complex64, which"),
        (ONE, {"rounding": "up"}, ValueError, "rounding is 'up', but must be 'nearest', "),
        (ONE, {"scale": "2"}, TypeError, "scale is '2', but must be a number"),
        (ONE, {"scale": [1, 2]}, ValueError, "scale has shape (2,), but must be one number for a"),
        ([ONE], {"scale": ONE}, ValueError, "scale has shape (2,), but must be one number or have"),
        ([ONE], {"scale": [None]}, TypeError, "scale[0] is None, but must be a number"),
        ([ONE], {"scale": np.ones(1, "c8")}, TypeError, "scale has dtype complex64"),
    ],
)
def test_bad_options(x, options, kind, text):
    with raises(kind, f"cast: {text}"):
        sr.cast(x, **{"dtype": "int8"} | options)


def test_things_that_are_no_list_of_arrays():
    rows = sr.Ragged(ONE, [0, 2])
    with raises(TypeError, "concat: xs has type ndarray, but must be a Batch or a list"):
        sr.concat(ONE)
    with raises(TypeError, "concat: xs[1] has type ndarray, but must be a Ragged"):
        sr.concat([rows, ONE])
    with raises(TypeError, "stack: xs[0] has type serried._ragged.Ragged"):
        sr.stack([rows, rows])
    with raises(TypeError, "split: x has type serried._ragged.Ragged"):
        sr.split(rows, 1)


def test_a_row_past_the_capacity(ones, zeros):
    rows = sr.Ragged(ones(9), [0, 2, 3, 9])
    out = sr.Padded(zeros(3, 5), zeros(3, dtype="i8"))
    with raises(ValueError, "to_padded: row 2 has length 6, but the capacity is 5"):
        rows.to_padded(out=out)
    with raises(ValueError, "to_padded: capacity is 6, but that of out is 5"):
        rows.to_padded(6, out=out)
    with raises(ValueError, "to_padded: capacity is -1, but must not be negative"):
        rows.to_padded(-1)
    with raises(ValueError, "to_padded: fill is -1, which uint8 cannot hold"):
        rows.with_values(ones(9, dtype="u1")).to_padded(fill=-1)
    with raises(ValueError, "to_padded: offsets[2] is 1, but must not fall below"):
        sr.Ragged(ones(9), [0, 2, 1, 3], check=False).to_padded(out=out)


def test_ragged_inputs_that_do_not_join(ones, zeros):
    rows = sr.Ragged(ones(4), [0, 1, 4])
    with raises(ValueError, "concat: xs[1] has 1 rows, but xs[0] has 2"):
        sr.concat([rows, rows[:1]], 1)
    with raises(ValueError, "concat: xs[1] has features (2,), but xs[0] has ()"):
        sr.concat([rows, rows.with_values(ones(4, 2))])
    with raises(TypeError, "concat: xs[1] has dtype int8, but xs[0] has float32"):
        sr.concat([rows, rows.with_values(ones(4, dtype="i1"))])
    with raises(ValueError, "concat: axis is -1, but a Ragged joins on axis 0 or 1"):
        sr.concat([rows.with_values(ones(4, 2))], -1)
    with raises(ValueError, "concat: out has shape (7,), but the result has (8,)"):
        sr.concat([rows, rows], out=sr.Ragged(zeros(7), zeros(5, dtype="i8")))
    with raises(ValueError, "concat: out.offsets overlaps xs[0]"):
        sr.concat([rows, rows], 1, out=sr.Ragged(zeros(8), rows.offsets))


@pytest.mark.gpu
def test_devices_do_not_mix():
    host, device = torch.ones(2), torch.ones(2, device="cuda")
    with raises(ValueError, "concat: xs[1] is on cpu, but xs[0] is on cuda:0"):
        sr.concat([device, host])
    with raises(ValueError, "cast: out is on cpu, but the call runs on cuda:0"):
        sr.cast([device], out=[host])
    with raises(ValueError, "split: out is on cuda:0, but the call runs on cpu"):
        sr.split(host, 1, out=[device])
    with raises(ValueError, "cast: scale is on cuda:0, but the call runs on cpu"):
        sr.cast([host, host], "int8", scale=device)
    with raises(TypeError, "split: sections is on a GPU"):
        sr.split(device, device.long())
