"""Bad input gets an error that names the cause, and nothing is written."""

import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import serried as sr
from backends import to_numpy
from samples import seeds


def raises(kind, text):
    return pytest.raises(kind, match=re.escape(text))


@pytest.mark.parametrize(
    ("offsets", "text"),
    [
        ([0, 5, 3, 8], "Ragged: offsets[2] is 3, but must not fall below offsets[1], which is 5"),
        ([-1, 5], "Ragged: offsets[0] is -1, but must not be negative"),
        ([0, 4, 9, 2], "Ragged: offsets[2] is 9, but values has length 8"),
        ([0] * 70_000 + [-3, -4], "Ragged: offsets[70000] is -3"),
    ],
    ids=["falls", "negative", "past-the-end", "late"],
)
@pytest.mark.parametrize("form", ["list", "int32", "int64"])
def test_bad_offsets(backend, offsets, text, form):
    given_offsets = offsets if form == "list" else backend.put(np.array(offsets, form))
    with raises(ValueError, text):
        sr.Ragged(backend.put(np.ones(8)), given_offsets)


@pytest.mark.parametrize(
    ("values", "offsets", "kind", "text"),
    [
        (
            np.ones(8),
            np.ones(2),
            TypeError,
            "offsets has dtype float64, but must be int32 or int64",
        ),
        (np.ones(8), np.ones((1, 2), int), ValueError, "offsets has shape (1, 2)"),
        (np.ones(8), np.ones(0, int), ValueError, "offsets is empty"),
        (np.ones(()), np.zeros(1, int), ValueError, "values has shape ()"),
    ],
)
def test_bad_structure_is_refused_even_unchecked(backend, values, offsets, kind, text):
    with raises(kind, f"Ragged: {text}"):
        backend.ragged(values, offsets, check=False)


@pytest.mark.parametrize("offsets", [[0, 1.5], [[0, 1]], None, "01", [0, 2**70]])
def test_offsets_that_are_no_integers(offsets):
    with raises(TypeError, "Ragged: offsets must be an array or a list of integers"):
        sr.Ragged(np.ones(8), offsets)


@pytest.mark.parametrize(
    ("out", "kind", "text"),
    [
        (np.zeros(3, "f4"), ValueError, "sum: out has shape (3,), but the result has (2,)"),
        (np.zeros((2, 1), "f4"), ValueError, "sum: out has shape (2, 1)"),
        (np.zeros(2, "f8"), TypeError, "sum: out has dtype float64, but the result has float32"),
    ],
)
def test_wrong_out_is_left_alone(backend, out, kind, text):
    out = backend.put(out)
    with raises(kind, text):
        sr.sum(backend.ragged(np.ones(8, "f4"), [0, 3, 8]), out=out)
    assert not to_numpy(out).any()


def test_read_only_out():
    out = np.zeros(1)
    out.flags.writeable = False
    with raises(ValueError, "sum: out is read-only"):
        sr.sum(sr.Ragged(np.ones(8), [0, 8]), out=out)


def test_overlapping_out(backend):
    table = torch.ones(8, 2, dtype=torch.int64, device=backend.torch_device)
    rows = sr.Ragged(table[:, 0], [0, 3, 8])
    with raises(ValueError, "sum: out overlaps values"):
        sr.sum(rows, out=table[6:, 0])
    with raises(ValueError, "sum: out overlaps offsets"):
        sr.sum(rows, out=rows.offsets[1:])
    with raises(ValueError, "sum: out has strides (0,), so its elements share memory"):
        sr.sum(rows, out=table[0, 1].expand(2))
    assert table.eq(1).all()
    assert sr.sum(rows, out=table[:2, 1]).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"axis": 0}, ValueError, "max: axis is 0, but only a dense tensor has axes"),
        ({"dtype": "float128"}, TypeError, "max: dtype is 'float128'"),
        ({"dtype": "nonsense"}, TypeError, "max: dtype is 'nonsense'"),
        ({"dtype": "complex64"}, TypeError, "max: dtype is complex64"),
        ({"empty": 300}, ValueError, "max: empty is 300, which uint8 cannot hold"),
        ({"empty": 0.5}, ValueError, "max: empty is 0.5, which uint8 cannot hold"),
        ({"empty": np.nan}, ValueError, "max: empty is nan"),
        ({"empty": "0"}, TypeError, "max: empty is '0', but must be a number"),
        ({"out": [0]}, TypeError, "max: out has type list"),
    ],
)
def test_bad_options(options, kind, text):
    with raises(kind, text):
        sr.max(sr.Ragged(np.ones(8, np.uint8), [0, 8]), **options)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float8_e5m2])
def test_dtypes_that_cannot_be_reduced(dtype):
    with raises(
        TypeError, f"has dtype {str(dtype).removeprefix('torch.')}, which cannot be reduced"
    ):
        sr.sum(sr.Ragged(torch.zeros(8, dtype=dtype), [0, 8]))


@pytest.mark.gpu
def test_mixed_devices():
    with raises(ValueError, "Ragged: offsets is on cuda:0, but the call runs on cpu"):
        sr.Ragged(torch.ones(8), torch.tensor([0, 8]).cuda())
    with raises(ValueError, "sum: out is on cpu, but the call runs on cuda:0"):
        sr.sum(sr.Ragged(torch.ones(8).cuda(), [0, 8]), out=torch.zeros(1))


@pytest.mark.parametrize("shape", [(200_000,), (200_000, 2), (20_000, 32)], ids=str)
@given(st.integers(1, 40_000), st.sampled_from([1, 2, 2**40]), seeds)
def test_unchecked_offsets_do_no_harm(backend, shape, count, reach, seed):
    """compute-sanitizer sees the reads. Here, nothing may hang or write outside `out`."""
    rng = np.random.default_rng(seed)
    offsets = rng.integers(shape[0] * (1 - reach), shape[0] * reach, count + 1)
    if seed % 2:
        offsets[: count // 2].sort()
    memory = backend.put(np.full((count + 128, *shape[1:]), -1, np.float32))
    sr.sum(backend.ragged(np.ones(shape, np.float32), offsets, check=False), out=memory[64:-64])
    assert (to_numpy(memory[:64]) == -1).all()
    assert (to_numpy(memory[-64:]) == -1).all()
