"""Every pair of dtypes against an independent oracle, bit for bit."""

import numpy as np
import pytest
import torch

import cast_oracle
import serried as sr
from backends import BFLOAT16, COMPLEXES, FLOAT8S, FLOATS, INTEGERS, REALS, to_numpy
from cast_oracle import telling_values
from expect import assert_identical
from views import random_bits

E4M3, E5M2 = FLOAT8S


@pytest.mark.parametrize("source", REALS, ids=str)
def test_every_pair(backend, source):
    x = telling_values(source)
    placed = backend.put(x)
    for target in REALS:
        assert_identical(sr.cast(placed, target), cast_oracle.cast(x, target))
    for target in INTEGERS if source in FLOATS + FLOAT8S else ():
        expected = cast_oracle.cast(x, target, rounding="truncate")
        assert_identical(sr.cast(placed, target, rounding="truncate"), expected)


@pytest.mark.parametrize("source", REALS, ids=str)
def test_scales(backend, source):
    """Each dtype is scaled, and is scaled into, in float32 and in float64."""
    x, at = telling_values(source), REALS.index(source)
    for target in {source, REALS[(at + 4) % 15], REALS[(at + 9) % 15], np.dtype("float32")}:
        for scale in (1 / 255, -3e5, 0):
            expected = cast_oracle.cast(x, target, scale=scale)
            assert_identical(sr.cast(backend.put(x), target, scale=scale), expected)


@pytest.mark.usefixtures("vector_unit")
def test_every_vector_unit():
    for source in REALS:
        x = telling_values(source)
        for target in REALS:
            assert_identical(sr.cast(x, target), cast_oracle.cast(x, target))


@pytest.mark.parametrize(
    ("source", "value", "target", "expected"),
    [
        # Each would round to a tie in float32 or float64 first, and from there to even.
        ("float64", 1 + 2**-11 + 2**-40, "float16", 1 + 2**-10),
        ("int64", 2**62 + 2**54 + 1, BFLOAT16, 2**62 + 2**55),
        ("int32", 2**30 + 2**22 + 1, BFLOAT16, 2**30 + 2**23),
        ("uint64", 2**63 + 2**39 + 1, "float32", 2**63 + 2**40),
        ("float32", 65520, "float16", np.inf),
        ("float32", np.inf, E4M3, 448),
        ("float32", -np.inf, E5M2, -57344),
        ("float32", 2.5, "int8", 2),
        ("float32", np.nan, "int32", 0),
        ("float32", np.nan, "bool", True),
        ("float32", -0.0, "bool", False),
        ("float64", 2**63, "int64", 2**63 - 1),
        ("int8", -1, "uint64", 0),
        ("uint64", 2**64 - 1, "int64", 2**63 - 1),
    ],
)
def test_known_answers(backend, source, value, target, expected):
    x = np.array([value], source)
    assert to_numpy(sr.cast(backend.put(x), target)).item() == expected
    assert cast_oracle.cast(x, target).item() == expected


def test_any_nonzero_byte_is_true(backend):
    x = backend.put(np.uint8([0, 1, 2, 255]))
    flags = x.view(torch.bool if backend.is_gpu else bool)
    assert sr.cast(flags, "float32").tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_numbers_are_copied(backend, dtype):
    x = random_bits((5000,), dtype)
    assert_identical(sr.cast(backend.put(x), dtype), x)


@pytest.mark.parametrize("dtype", COMPLEXES, ids=str)
def test_complex_numbers_at_half_their_size(dtype):
    halves = random_bits((2002,), f"f{dtype.itemsize // 2}")
    x, out = halves[1:-1].view(dtype), np.zeros_like(halves)[1:-1].view(dtype)
    assert_identical(sr.cast(x, out=out), x)
