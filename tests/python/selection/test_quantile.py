"""Quantiles and medians against NumPy: methods, layouts, forms of q, gradients and bad input."""

import numpy as np
import pytest
import torch

import quantile_oracle
import serried as sr
from backends import DTYPES, LAYOUTS, to_numpy
from expect import assert_identical, raises
from quantile_oracle import METHODS
from samples import random_rows, random_values
from select_oracle import patterned

NAN, INF = np.nan, np.inf
FRACTIONS = [0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 0.999, 1]
LENGTHS = [1, 2, 3, 4, 5, 6, 7, 30, 41, 700, 5001]


@pytest.mark.parametrize("dtype", ["float64", "int32", "uint8"])
@pytest.mark.parametrize("method", METHODS)
def test_it_has_the_bits_of_numpy(backend, method, dtype):
    rows = [row // 2 if dtype == "int32" else row for row in random_rows(LENGTHS, dtype)]
    x = backend.rows("ragged", rows)
    expected = np.stack([np.quantile(row, FRACTIONS, method=method) for row in rows], 1)
    assert_identical(sr.quantile(x, FRACTIONS, method=method), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int64", "bool"])
def test_the_median_has_the_bits_of_numpy(backend, dtype):
    rows = random_rows([*LENGTHS, *[2] * 300], dtype)
    assert_identical(sr.median(backend.rows("ragged", rows)), [np.median(row) for row in rows])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_with_hard_values(backend, dtype):
    patterns = ("random", "bits", "special", "tied")
    rows = [patterned(p, n, dtype, n) for p in patterns for n in (0, 2, 9, 200, 1500)]
    x = backend.rows("ragged", rows)
    for method, skip_nan in zip(METHODS, (True, False, True, True, False), strict=True):
        expected = [
            [quantile_oracle.quantile(row, q, method, skip_nan=skip_nan) for row in rows]
            for q in (0, 0.37, 1)
        ]
        assert_identical(sr.quantile(x, (0, 0.37, 1), method=method, skip_nan=skip_nan), expected)


def test_nans_infinities_and_empty_rows(backend):
    rows = [[], [NAN], [3, NAN, 1], [1, INF], [INF, INF], [-INF, INF], [-INF, 2, 4], [-0.0]]
    x = backend.rows("ragged", [np.float32(row) for row in rows])
    assert_identical(sr.median(x), np.float32([NAN, NAN, NAN, INF, INF, NAN, 2, 0]))
    assert_identical(sr.median(x, empty=7), np.float32([7, NAN, NAN, INF, INF, NAN, 2, 0]))
    found = sr.quantile(x, 0.25, skip_nan=True, empty=7)
    assert_identical(found, np.float32([7, 7, 1.5, INF, INF, NAN, -INF, 0]))
    integers = backend.rows("padded", [np.int8([]), np.int8([5])])
    assert_identical(sr.median(integers), [NAN, 5])
    assert_identical(sr.quantile(integers, 1, method="lower"), np.int8([0, 5]))
    assert_identical(sr.quantile(integers, 1, method="lower", empty=-1), np.int8([-1, 5]))


def test_nothing_overflows_where_the_answer_fits(backend):
    for dtype in ("float16", "float32", "float64"):
        most = np.finfo(dtype).max
        assert_identical(
            sr.quantile(backend.put([-most, most]), [0.5, 1]), np.array([0, most], dtype)
        )
        assert to_numpy(sr.quantile(backend.put([-most, most]), 0.75)) == pytest.approx(most / 2)
        assert to_numpy(sr.median(backend.put([most, most / 2]))) == pytest.approx(0.75 * most)
    assert_identical(sr.quantile(backend.put(np.int8([-128, 127])), 0.5), -0.5)
    assert_identical(sr.quantile(backend.put(np.int64([-(2**63), 2**63 - 1])), 0.25), -(2.0**62))


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2), (3, 1), ()], ids=str)
def test_axes_of_a_strided_array(backend, axis, keepdims):
    x = random_values((5, 8, 6, 7), "float64").transpose(2, 0, 3, 1)[..., ::2]
    for q in (0.3, [0.9, 0.3]):
        expected = np.quantile(x, q, axis, keepdims=keepdims)
        assert_identical(sr.quantile(backend.put(x), q, axis, keepdims=keepdims), expected)
        out = backend.put(np.zeros(np.shape(expected), order="F"))
        assert sr.quantile(backend.put(x), q, axis, keepdims=keepdims, out=out) is out
        assert_identical(out, expected)


def test_shapes_without_elements(backend, ones):
    assert_identical(sr.median(ones(2, 0), 1), np.float32([NAN, NAN]))
    assert sr.quantile(ones(0, 3), [0.5], 1).shape == (1, 0)
    assert sr.quantile(ones(2, 3), [], 1).shape == (0, 2)
    assert_identical(sr.median(ones()), np.float32(1))
    assert_identical(sr.median([]), np.zeros(0))


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
def test_each_row_has_its_own_q(backend, layout):
    features = (2, 3) if layout in ("ragged", "padded") else ()
    rows, rng = random_rows(LENGTHS, "float32", 0, features), np.random.default_rng(0)
    x = backend.rows(layout, rows)
    for q in (
        rng.random(len(rows), "f4"),
        rng.random((*features, len(rows))).transpose(-1, *range(len(features))),
    ):
        expected = list(map(quantile_oracle.quantile, rows, q))
        assert_identical(sr.quantile(x, sr.per_row(backend.put(q))), expected)
        assert_identical(sr.quantile(x, sr.per_row(q), keepdims=True)[:, 0], expected)


def test_q_as_an_array(backend):
    x, q = random_values((9, 4), "float64"), np.array([0.9, 0, 0.4, 0.2])
    given = backend.put(x)
    for place in (backend.put, np.asarray):
        assert_identical(sr.quantile(given, place(q[::2]), 0), np.quantile(x, q[::2], 0))
        assert_identical(sr.quantile(given, place(q[0]), 0), np.quantile(x, q[0], 0))
        assert_identical(
            sr.quantile(given, sr.per_row(place(q)), 0), np.quantile(x, q, 0).diagonal()
        )


def test_a_list_of_several_dtypes_and_strides(backend):
    rows = [np.int8([4, 1]), np.arange(12.0).reshape(3, 4)[:, 1:3], np.float64([7, 2, 3])]
    q = sr.per_row(np.array([0.5, 1, 0]))
    assert_identical(sr.quantile(list(map(backend.put, rows)), q), [2.5, 10, 2])


def test_the_gradient_is_that_of_pytorch_and_ties_share_it(backend):
    x = torch.randn(4, 50, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    x = x.to(backend.torch_device).requires_grad_()
    q, g = x.new_tensor([0.1, 0.5, 1]), torch.arange(12).view(3, 4).to(x)
    for method in METHODS:
        ours, theirs = sr.quantile(x, q, 1, method=method), x.quantile(q, 1, interpolation=method)
        torch.testing.assert_close(*(torch.autograd.grad(y, x, g) for y in (ours, theirs)))

    for skip_nan, of_last_row in (False, [0, 1, 0]), (True, [0.5, 0, 0.5]):
        tied = x.new_tensor([1, 1, 3, 3, 3, 1, 5, 5, 2, NAN, 4]).half().requires_grad_()
        sr.median(sr.Ragged(tied, [0, 6, 6, 8, 11]), skip_nan=skip_nan).sum().backward()
        assert tied.grad.tolist() == pytest.approx([1 / 6] * 6 + [0.5, 0.5, *of_last_row], 1e-3)

    with raises(RuntimeError, "quantile: q requires grad, but has no gradient"):
        sr.quantile(x, q.requires_grad_())


def test_bad_input(ones, zeros):
    rows, out = sr.Ragged(ones(4), [0, 1, 4]), zeros(2)
    for q, options, kind, text in (
        (1.5, {}, ValueError, "q is 1.5, but must be from 0 to 1"),
        (NAN, {}, ValueError, "q is nan, but must be from 0 to 1"),
        ([0, -0.5], {}, ValueError, "q[1] is -0.5, but must be from 0 to 1"),
        (sr.per_row(np.array([0.5, 2])), {}, ValueError, "q[1] is 2, but must be from 0 to 1"),
        (
            sr.per_row(ones(3)),
            {},
            ValueError,
            "q is a per_row of shape (3,), but the rows have (2,)",
        ),
        (ones(2, 1), {}, ValueError, "q has shape (2, 1), but must be a number or a vector"),
        (ones(1, dtype="i8"), {}, TypeError, "q has dtype int64, but must have float32 or float64"),
        (None, {}, TypeError, "q is None, but must be a number"),
        (["a"], {}, TypeError, "q[0] is 'a', but must be a number"),
        (0.5, {"method": "median"}, ValueError, "method is 'median', but must be 'linear', "),
        (0.5, {"method": 1}, TypeError, "method is 1, but must be a string"),
        (0.5, {"axis": 0}, ValueError, "axis is 0, but only a dense tensor has axes"),
        ([0.5], {}, ValueError, "out has shape (2,), but the result has (1, 2)"),
        (sr.per_row(out), {}, ValueError, "out overlaps q"),
    ):
        with raises(kind, f"quantile: {text}"):
            sr.quantile(rows, q, **options, out=out)
    with raises(TypeError, "median: x has dtype complex64, which cannot be ordered"):
        sr.median(ones(2, dtype="c8"))
    with raises(TypeError, "median: x[1] has dtype float64, but x[0] has float32; cast them"):
        sr.median([ones(1), ones(1, dtype="f8")], out=out)


@pytest.mark.gpu
def test_a_replay_reads_new_lengths_and_q_and_a_bad_q_acts_as_an_end():
    data = torch.randn(4, 300_000, dtype=torch.float64, device="cuda")
    lengths, q = torch.zeros(4, dtype=torch.int64, device="cuda"), data.new_zeros(4)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        each = sr.quantile(sr.Padded(data, lengths), sr.per_row(q))
        listed = sr.quantile(sr.Padded(data, lengths), [0.25, 0.5])
    for new_lengths, new_q, acts_as in (
        ([300_000, 9, 3000, 100], [0.1, 0.2, 0.3, 0.4], [0.1, 0.2, 0.3, 0.4]),
        ([7, 200_000, 20_000, 40], [-1, 2, NAN, INF], [0, 1, 0, 1]),
    ):
        lengths.copy_(torch.tensor(new_lengths))
        q.copy_(data.new_tensor(new_q))
        graph.replay()
        rows = [row[:n] for row, n in zip(to_numpy(data), new_lengths, strict=True)]
        assert_identical(each, list(map(np.quantile, rows, acts_as)))
        assert_identical(listed.T, [np.quantile(row, [0.25, 0.5]) for row in rows])
