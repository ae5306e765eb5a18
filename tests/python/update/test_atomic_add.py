"""atomic_add, against NumPy's `add.at`."""

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, to_numpy
from expect import assert_identical, raises

SCATTER = sr.Update("atomic_add(sums, i, x);", reads=["i", "x"], mutable_arrays="sums")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u8", "i2", "u1", "?"])
def test_nothing_is_lost_where_all_threads_meet(backend, dtype):
    rng, count = np.random.default_rng(0), 300_000 if np.dtype(dtype).itemsize > 2 else 70_000
    i, x = rng.integers(-2, 50, count), rng.integers(0, 3, count).astype(dtype)
    sums, expected = backend.put(np.zeros(96, dtype)[::2]), np.zeros(48, dtype)
    SCATTER(i=backend.put(i), x=backend.put(x), sums=sums)
    inside = (i >= 0) & (i < 48)
    np.add.at(expected, i[inside], x[inside])
    assert_identical(sums, expected)


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "unit"), [("f2", 1), (BFLOAT16, 1), ("f4", 2**-149)], ids=str)
def test_halves_and_subnormals(backend, dtype, unit):
    sums = backend.put(np.zeros(4, dtype))
    SCATTER(i=backend.put(np.arange(800) % 4), x=backend.put(np.full(800, unit, dtype)), sums=sums)
    assert_identical(sums, np.full(4, 200 * unit, dtype))


def test_it_gives_the_value_before(backend):
    code = "if (x) listed[atomic_add(count, 0, 1)] = index;"
    append = sr.Update(code, reads="x", mutable_arrays=["listed", "count"])
    x = np.random.default_rng(0).random(200_000) < 0.1
    listed, count = backend.put(np.zeros(x.sum(), "i8")), backend.put(np.zeros(1, "i4"))
    append(x=backend.put(x), listed=listed, count=count)
    assert to_numpy(count)[0] == x.sum()
    assert_identical(np.sort(to_numpy(listed)), np.flatnonzero(x))


@pytest.mark.parametrize("first", ["x", "table", "sums[0]"])
def test_it_needs_a_mutable_array(first):
    with raises(sr.CompileError, "atomic_add takes the name of a mutable array"):
        sr.Update(f"atomic_add({first}, 0, 1);", writes="x", arrays="table", mutable_arrays="sums")
