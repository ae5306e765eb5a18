"""index_select means the same at every size, and take says when its meaning would not."""

import warnings

import numpy as np
import pytest
import torch

import serried as sr
from expect import assert_identical, raises
from views import VIEWS, random_bits, viewed


def expected_selection(x, ids, axis):
    zero = np.zeros_like(np.take(x, [0], axis))
    return np.take(np.concatenate([x, zero], axis), ids, axis)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "c16"])
@pytest.mark.parametrize("view", VIEWS)
def test_as_numpys_take(backend, view, dtype):
    x, rng = random_bits((5, 7, 16), dtype), np.random.default_rng(0)
    for axis in (0, 1, -1):
        for shape in ((), (0,), (7,), (16,), (7, 16), (3, 1, 2)):
            ids = np.asarray(rng.integers(-1, x.shape[axis], shape), rng.choice(["i1", "i4", "i8"]))
            result = sr.index_select(
                viewed(backend.put, x, view), viewed(backend.put, ids, view), axis
            )
            assert_identical(result, expected_selection(x, ids, axis))


@pytest.mark.sanitize
@pytest.mark.parametrize("width", [2, 7, 50, 64, 4100])
def test_many_vectors(backend, width):
    x, ids = random_bits((90, width), "f2"), np.random.default_rng(0).integers(-1, 90, 700)
    assert_identical(
        sr.index_select(backend.put(x), backend.put(ids)), expected_selection(x, ids, 0)
    )


def test_ids_from_the_host_and_out(backend):
    x = backend.put(np.float32([[1, 2], [3, 4]]))
    assert sr.index_select(x, 1).tolist() == [3, 4]
    assert sr.index_select(x, []).shape == (0, 2)
    assert sr.index_select(x, range(2), 1).tolist() == x.tolist()
    assert sr.index_select(x[:0], [-1]).tolist() == [[0, 0]]
    out = backend.put_copy(np.ones((2, 1, 2), "f4"))
    assert sr.index_select(x, np.uint8([[1], [0]]), out=out) is out
    assert out.tolist() == [[[3, 4]], [[1, 2]]]


def test_bad_arguments(backend, ones, zeros):
    x = ones(3, 2)
    for arguments, kind, text in (
        ((x, [[0, 1], [3, 0]]), ValueError, "ids[1][0] is 3, but that axis of x has size 3"),
        ((x, -2), ValueError, "ids is -2"),
        ((x, np.uint64([2**64 - 1])), ValueError, "ids[0] is "),
        ((x, [0.5]), TypeError, "ids has dtype float64, but must be int32 or int64, or"),
        ((x, [True]), TypeError, "ids has dtype bool"),
        ((x, {0: 1}), TypeError, "ids is {0: 1}, but must be an array or a list"),
        ((x, [0], 2), ValueError, "axis is 2, but x has 2 axes"),
        (([x], [0]), TypeError, "x has type list"),
        ((x, [0]), ValueError, "out has shape (2, 2), but the result has (1, 2)"),
    ):
        with raises(kind, f"index_select: {text}"):
            sr.index_select(*arguments, out=zeros(2, 2))


@pytest.mark.gpu
def test_ids_outside_the_axis_give_zeros_on_a_gpu():
    x = torch.ones(2, 3, device="cuda", requires_grad=True)
    result = sr.index_select(x, torch.tensor([2, 1, -7, 2**40], device="cuda"))
    result.sum().backward()
    assert (result[:, 0].tolist(), x.grad[:, 0].tolist()) == ([0, 1, 0, 0], [0, 1])


@pytest.mark.parametrize("requires_grad", [False, True])
def test_take_warns_where_both_readings_fit(backend, requires_grad):
    x = torch.arange(12.0, device=backend.torch_device).view(4, 3).requires_grad_(requires_grad)
    ids = torch.tensor([3, 0, 1], device=x.device)
    with pytest.warns(UserWarning, match=r"shape \(3,\).*one_each.*index_select") as caught:
        assert sr.take(x, ids, 0).tolist() == [9, 1, 5]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UserWarning, match="one_each"):
        assert sr.take(sr.Ragged(x, [0, 4]), ids[None]).tolist() == [[9, 1, 5]]
    with warnings.catch_warnings(action="error"):
        one_each, vectors = (sr.take(x, ids, 0, one_each=choice) for choice in (True, False))
        assert one_each.tolist() == [9, 1, 5]
        assert torch.equal(vectors, x[ids])
        assert torch.equal(sr.take(x, ids[:2], 0), x[ids[:2]])
        assert torch.equal(sr.put(vectors, ids, x, 0), x * (torch.arange(4) != 2).to(x)[:, None])
        if requires_grad:
            (one_each.sum() + vectors.sum()).backward()
            assert x.grad.tolist() == [[1, 2, 1], [1, 1, 2], [0, 0, 0], [2, 1, 1]]


def test_a_reading_that_does_not_fit_is_refused(backend, ones):
    ids = ones(2, 3, dtype="i8")
    with raises(ValueError, "one_each asks for indices with those features"):
        sr.take(ones(4, 3), ids[:, 0], 0, one_each=True)
    with raises(ValueError, "one_each=False for indices without features"):
        sr.take(ones(4, 3), ids, 0, one_each=False)
    with raises(ValueError, "one_each=False for indices without features"):
        sr.take(sr.Ragged(ones(4, 3), [0, 4]), sr.Ragged(ids, [0, 2]), one_each=False)
