"""uniform() and normal(), against Philox written from its paper."""

import numpy as np
import pytest

import serried as sr
from backends import to_numpy
from expect import assert_identical
from philox import WORD, drawn_bits, philox


def uniform(dtype, seed, counter, member, size, draw):
    bits = drawn_bits(seed, counter, member, np.arange(size), draw)
    return ((bits >> 40) / 2**24).astype(dtype) if dtype == "f4" else (bits >> 11) / 2**53


def test_the_oracle_gives_the_published_answers():
    assert philox([0] * 4, [0, 0]) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox([WORD] * 4, [WORD] * 2) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_uniform_depends_on_seed_counter_member_index_and_draw(backend, dtype):
    update = sr.Update(
        "a = uniform() - uniform(); for (int i = 0; i < 2; ++i) b = uniform();", writes=["a", "b"]
    )
    a, b = ([backend.put(np.zeros((30, 40), dtype).T) for _ in range(2)] for _ in range(2))
    job = update.bind(a=a, b=b, seed=0, counter=0)
    for seed, counter, in_tensor in ((1, 2, False), (2**64 - 5, 2**40, False), (-5, -3, True)):
        job(seed=seed, counter=backend.put(np.array(counter)) if in_tensor else counter)
        for member in range(2):
            draws = [uniform(dtype, seed, counter, member, 1200, n) for n in (0, 1, 5)]
            assert_identical(a[member], (draws[0] - draws[1]).reshape(40, 30))
            assert_identical(b[member], draws[2].reshape(40, 30))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_normal(backend, dtype):
    update = sr.Update("y = normal() + 0 * counter;", writes=["y"], params=["counter"])
    ys = [backend.put(np.zeros(200_000, dtype)) for _ in range(3)]
    for y, counter in zip(ys, (1, 1, 2), strict=True):
        update(y=y, seed=3, counter=counter)
    first, again, later = map(to_numpy, ys)
    assert_identical(again, first)
    assert abs(np.corrcoef(first, later)[0, 1]) < 0.01
    below = [(first < limit).mean() for limit in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(below, [0.02275, 0.15866, 0.5, 0.84134, 0.97725], atol=0.004)
    assert np.isfinite(first).all()
