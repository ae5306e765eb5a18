"""Softmax's backward pass has the documented order, whether or not it is fused."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, to_numpy, to_torch
from expect import assert_identical
from reference import fold
from samples import CHUNK, TUNING, around, offsets_of, random_values

TILE = TUNING["update_block_tile"]
LENGTHS = [
    *around(1, 32, 256, CHUNK, TILE),
    *[0, 3] * 2000,
    *[CHUNK + 1] * 12,
    *[CHUNK + 7, 5, 300] * 6,
    4 * TILE,
]


def gradient(backend, operator, lengths, dtype, features=()):
    """Gives the result, its gradient, and that of the input. Three places lie past the rows."""
    shape = (sum(lengths) + 3, *features)
    values, g = (
        to_torch(random_values(shape, dtype, seed), backend.torch_device) for seed in (0, 1)
    )
    offsets = torch.from_numpy(offsets_of(lengths)).to(values.device)
    y = operator(sr.Ragged(values.requires_grad_(), offsets)).values
    return (to_numpy(array.detach()) for array in (y, g, *torch.autograd.grad(y, values, g)))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["f4", BFLOAT16, "f8"], ids=str)
@pytest.mark.parametrize("lengths", [LENGTHS, [5, 0, 700], [0]], ids=len)
def test_softmax(backend, dtype, lengths):
    y, g, found = gradient(backend, sr.softmax, lengths, dtype)
    y, g = (array[:-3].astype(np.promote_types(dtype, "f4")) for array in (y, g))
    totals = [fold(row, np.add, 0) for row in np.split(g * y, offsets_of(lengths)[1:-1])]
    assert_identical(found[:-3], (y * (g - np.repeat(totals, lengths))).astype(dtype))
    assert not found[-3:].any()


@pytest.mark.parametrize("features", [(), (3,)], ids=str)
def test_log_softmax(backend, features):
    y, g, found = gradient(backend, sr.log_softmax, LENGTHS, "f8", features)
    totals = [row.sum(0) for row in np.split(g[:-3], offsets_of(LENGTHS)[1:-1])]
    wanted = g[:-3] - np.exp(y[:-3]) * np.repeat(totals, LENGTHS, 0)
    np.testing.assert_allclose(found[:-3], wanted, rtol=0, atol=1e-12)
    assert not found[-3:].any()
