"""Dense tensors, over any axes and strides."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from backends import to_numpy
from oracle import assert_reduces_to
from reference import assert_same_bits
from samples import random_values, seeds


def random_view(rng, reversible):
    """A view with its axes shuffled, sliced, broadcast and, if the library can, reversed."""
    sizes = [0, 1, 2, 3, 4, 8, 33, 64, 300, 1100]
    shape = rng.choice(sizes, rng.integers(0, 6), p=[0.02, *[0.98 / 9] * 9])
    while np.prod(shape) > 150_000:
        shape[shape.argmax()] //= 4
    steps = rng.choice([1, 1, 1, 2, -1 if reversible else 1], len(shape))
    view = np.asarray(random_values(tuple(shape * abs(steps)), "float32", rng.integers(100)))
    view = view[(..., *(slice(None, None, step) for step in steps))]
    if view.size and view.ndim and rng.random() < 0.2:
        view = np.broadcast_to(view[:1], view.shape)
    return view.transpose(rng.permutation(view.ndim)) if rng.random() < 0.5 else view


@pytest.mark.parametrize("name", ["sum", "argmax", "var"])
@pytest.mark.parametrize("part", range(3))
@settings(max_examples=30)
@given(seeds, st.booleans())
def test_any_axes_and_strides(backend, name, part, seed, keepdims):
    rng = np.random.default_rng([seed, part])
    x = random_view(rng, reversible=not backend.is_gpu)
    axes = [axis for axis in range(x.ndim) if rng.random() < 0.5]
    spelled = tuple(axis - x.ndim * rng.integers(2) for axis in rng.permutation(axes).astype(int))
    result = to_numpy(getattr(sr, name)(backend.put(x), spelled, keepdims=keepdims))
    assert result.shape == np.sum(x, tuple(axes), keepdims=keepdims).shape

    kept = [size for axis, size in enumerate(x.shape) if axis not in axes]
    length = int(np.prod([x.shape[axis] for axis in axes]))
    row = np.moveaxis(x, axes, range(len(axes))).reshape(length, *kept)
    assert_reduces_to(result.reshape(kept), name, row)
    contiguous_rows = np.moveaxis(row, 0, -1).copy()
    assert_same_bits(result.reshape(kept), getattr(sr, name)(contiguous_rows, -1))


def test_none_is_all_axes_in_row_major_order(backend):
    x = np.zeros((3, 50, 7), np.float32).transpose(2, 0, 1)
    x[4, 1, 30] = 1
    assert to_numpy(sr.argmax(backend.put(x))) == x.argmax()
    assert sr.sum(backend.put(x), keepdims=True).shape == (1, 1, 1)
    assert sr.sum(backend.put(np.float32(3))).tolist() == 3


def test_a_transposed_out(backend):
    x = random_values((5, 6, 40, 7, 8), "float32")
    out = backend.put(np.zeros((8, 7, 1, 6, 5), np.float32).T)
    sr.max(backend.put(x), 2, keepdims=True, out=out)
    assert_same_bits(to_numpy(out), x.max(2, keepdims=True))


@pytest.mark.parametrize(
    "shape", [(3, 70_001), (200, 5000), (70_001, 3), (1, 1), (5000, 1)], ids=str
)
@pytest.mark.parametrize("axis", [0, 1])
def test_wide_and_tall_matrices(backend, shape, axis):
    x = random_values(shape, "float32")
    assert_reduces_to(to_numpy(sr.sum(backend.put(x), axis)), "sum", np.moveaxis(x, axis, 0))
