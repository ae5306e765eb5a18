"""Updates that store halves with stochastic rounding."""

import pickle

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, to_numpy
from cast_oracle import cast_at_random
from expect import assert_identical, raises
from philox import rounding_noise
from samples import random_values

GROW = sr.Update("w += g; wide += g;", reads="g", writes=["w", "wide"], rounding="stochastic")


@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype("f2")], ids=str)
@pytest.mark.parametrize("step", [1, 3])
def test_the_documented_bits_in_a_pickled_update(backend, dtype, step):
    g, w = random_values(5003, "f4") / 100, random_values(5003, dtype, 1)
    halves = [backend.put(np.repeat(w, step)[::step]) for _ in range(2)]
    wide = [backend.put(np.zeros(5003, "f4")) for _ in range(2)]
    pickle.loads(pickle.dumps(GROW))(g=backend.put(g), w=halves, wide=wide, seed=3, counter=4)
    for member in range(2):
        noise = rounding_noise(3, 4, member, np.arange(5003), 1)
        assert_identical(halves[member], cast_at_random(w.astype("f4") + g, dtype, noise))
        assert_identical(wide[member], g)


@pytest.mark.parametrize(
    "code", ["w += 0.001;", "a[index] += 0.001;", "atomic_add(a, index, 0.001);"]
)
def test_small_steps_add_up(backend, code):
    w, a = (backend.put(np.ones(4000, BFLOAT16)) for _ in range(2))
    update = sr.Update(code, writes="w", mutable_arrays="a", rounding="stochastic")
    job = update.bind(w=w, a=a, seed=0, counter=0)
    for counter in range(200):
        job(counter=counter)
    assert (to_numpy(w).astype("f8") + to_numpy(a)).mean() == pytest.approx(2.2, abs=0.003)


def test_bad_input(ones, zeros):
    with raises(TypeError, "seed is missing; stochastic rounding needs a seed and a counter"):
        GROW(g=ones(2), w=zeros(2, dtype="f2"), wide=zeros(2))
    with raises(
        ValueError, "Update: rounding is 'truncate', but must be 'nearest' or 'stochastic'"
    ):
        sr.Update("x = 0;", writes="x", rounding="truncate")
