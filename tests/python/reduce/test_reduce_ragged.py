"""Reductions over a Ragged: awkward rows, special values and options."""

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, to_numpy
from reference import assert_same_bits
from samples import offsets_of, random_values


@pytest.mark.parametrize(
    "lengths",
    [
        [1, 0, 5, 4, 0],
        [],
        [0] * 50_000,
        [0] * 20_000 + [3000] + [0] * 20_000 + [7, 70_000] + [0] * 20_000,
        [16] * 3000,
        [32] * 3000,
        [33] * 3000,
        [257] * 300,
        [1025] * 100,
    ],
    ids=lambda lengths: f"{len(lengths)}-rows-{sum(lengths)}-values",
)
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_empty_and_equal_rows(backend, lengths, dtype):
    offsets = offsets_of(lengths)
    values = (np.arange(offsets[-1]) % 7).astype(dtype)
    running = np.concatenate([[0], np.cumsum(values, dtype=np.int64)])
    np.testing.assert_array_equal(backend.reduce("sum", values, offsets), np.diff(running[offsets]))


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_long_product_starts_from_one(backend, dtype):
    assert backend.reduce("prod", np.ones(240_000, dtype), [0, 240_000]) == 1


def test_identities_are_not_finite(backend):
    values = np.float32([np.inf, -np.inf])
    assert backend.reduce("min", values, [0, 1, 1]).tolist() == [np.inf, np.inf]
    assert backend.reduce("max", values, [1, 1, 2]).tolist() == [-np.inf, -np.inf]
    assert backend.reduce("argmax", values, [1, 1, 2]).tolist() == [-1, 0]
    assert backend.reduce("argmax", np.full(100, -(2**63)), [0, 100]) == 0
    assert backend.reduce("argmin", np.full(100, 2**64 - 1, np.uint64), [0, 100]) == 0


def test_halves_accumulate_in_float32(backend):
    assert backend.reduce("mean", (np.arange(512) % 2).astype(BFLOAT16), [0, 512]) == 0.5
    assert backend.reduce("sum", np.ones(4096, BFLOAT16), [0, 4096]) == 4096


@pytest.mark.parametrize("length", [3, 100, 5000])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "norm", "logsumexp"])
def test_nan_propagates_in_its_own_row(backend, name, nan, length):
    values = np.ones(3 * length, np.float32)
    values[length + length // 2] = nan
    result = backend.reduce(name, values, offsets_of([length] * 3))
    assert np.isnan(result).tolist() == [False, True, False]


def test_signed_zeros(backend):
    values, offsets = np.float32([0.0, -0.0, -0.0, 0.0, -0.0]), [0, 2, 4, 5]
    assert_same_bits(backend.reduce("min", values, offsets), np.float32([-0.0, -0.0, -0.0]))
    assert_same_bits(backend.reduce("max", values, offsets), np.float32([0.0, 0.0, -0.0]))
    assert_same_bits(backend.reduce("sum", values, offsets), np.float32([0.0, 0.0, 0.0]))
    for name in ("argmin", "argmax"):
        assert backend.reduce(name, values, offsets).tolist() == [0, 0, 0]


def test_any_byte_but_zero_is_one_true(backend):
    assert backend.reduce("sum", np.uint8([0, 1, 2, 255]).view(bool), [0, 4]) == 3


@pytest.mark.parametrize(
    ("name", "values", "dtype", "expected"),
    [
        ("sum", np.float32([2**24, 1, 1]), "float64", 2**24 + 2),
        ("sum", np.float16([60_000, 60_000]), "float32", 120_000),
        ("sum", np.float32([1.25, 1.25]), "int32", 2),
        ("sum", np.int32([100, 100]), "int8", 127),
        ("sum", np.int32([-100, 1]), "uint16", 0),
        ("sum", np.int32([-1, 1]), "bool", False),
        ("prod", np.int64([2**40, 2**40]), "float64", 2.0**80),
        ("min", np.int8([]), "float32", 127),
        ("argmax", np.int64([2**62, 2**62 + 1]), "float64", 1),
        ("max", np.int64([2**62 + 2**38 + 1]), "float32", 2.0**62 + 2.0**39),
    ],
)
def test_dtype_widens_the_accumulator_and_converts(backend, name, values, dtype, expected):
    result = backend.reduce(name, values, [0, len(values)], dtype=dtype)
    assert_same_bits(result, np.array([expected], dtype))


@pytest.mark.parametrize(
    ("dtype", "empty"),
    [("float16", -1.5), ("float32", np.nan), ("int8", -7), ("uint64", 2**64 - 1)],
)
def test_empty_replaces_only_empty_rows(backend, dtype, empty):
    result = backend.reduce("max", np.array([3, 0], dtype), [0, 0, 1, 2, 2], empty=empty)
    assert_same_bits(result, np.array([empty, 3, 0, empty], dtype))


@pytest.mark.parametrize(
    "view",
    [lambda x: x[::3], lambda x: x.reshape(-1, 3)[:, 1], lambda x: np.broadcast_to(x[:1], 30_000)],
    ids=["sliced", "column", "broadcast"],
)
def test_strided_values_offsets_and_out(backend, view):
    values = view(random_values(90_000, "float32"))
    offsets = np.repeat(offsets_of([5, 0, 100, 600, 20_000]), 2)[::2]
    table = backend.put(np.full((5, 2), 9, np.float32))
    column = table[:, 0]
    assert sr.sum(backend.ragged(values, offsets), out=column) is column
    assert_same_bits(to_numpy(column), backend.reduce("sum", values.copy(), offsets.copy()))
    assert (to_numpy(table)[:, 1] == 9).all()


def test_reversed_values():
    values, offsets = random_values(9000, "float32")[::-1], offsets_of([5, 100, 8000])
    assert_same_bits(sr.sum(sr.Ragged(values, offsets)), sr.sum(sr.Ragged(values.copy(), offsets)))
