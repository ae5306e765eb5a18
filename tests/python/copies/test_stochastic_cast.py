"""Casts that round at random: the documented bits, and what those are meant to achieve."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, FLOAT8S, FLOATS, LAYOUTS, to_numpy
from cast_oracle import cast_at_random, telling_values
from expect import assert_all_identical, assert_identical, outside_of, raises, rows_in
from philox import rounding_noise
from samples import random_rows, random_values

SMALL_FLOATS = [*FLOATS[:2], *FLOAT8S]
KEYS = {"rounding": "stochastic", "seed": 7, "counter": 11}


def expected(x, dtype, member=0, first=0, name=1, seed=7, counter=11):
    indices = first + np.arange(x.size).reshape(x.shape)
    return cast_at_random(x, dtype, rounding_noise(seed, counter, member, indices, name))


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_the_documented_bits(backend, dtype):
    x = np.concatenate([telling_values(np.dtype("f4")), random_values(5000, "f4") / 1e5])
    assert_identical(sr.cast(backend.put(x), dtype.name, **KEYS), expected(x, dtype))


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_on_every_vector_unit(vector_unit, dtype):
    x = telling_values(np.dtype("f4"))
    assert_identical(sr.cast(x, dtype.name, **KEYS), expected(x, dtype))


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_what_fits_is_unchanged(backend, dtype):
    every = telling_values(dtype)
    finite = every[np.isfinite(every.astype("f4"))]
    assert_identical(sr.cast(backend.put(finite.astype("f4")), dtype.name, **KEYS), finite)


@pytest.mark.parametrize("dtype", SMALL_FLOATS, ids=str)
def test_it_is_right_on_average(dtype):
    values = np.array([1.003, -2.7182, 0.1, 3e-7, -4e-3], "f4")
    x = np.repeat(values[:, None], 200_000, 1)
    rounded = sr.cast(x, dtype.name, **KEYS).astype("f8")
    gaps = np.ptp(rounded, axis=1)
    assert (np.abs(rounded.mean(1) - values) <= 4.5 * gaps / 2 / np.sqrt(x.shape[1])).all()
    assert all(len(np.unique(row)) <= 2 for row in rounded)


def test_neighbours_counters_seeds_members_and_names_are_uncorrelated():
    halfway = np.full(1 << 18, 1 + 2**-8, "f4")

    def coins(x=halfway, **keys):
        return to_numpy(sr.cast([halfway, x], "bfloat16", **KEYS | keys)[1]) > 1

    a, b = np.zeros((2, len(halfway)), BFLOAT16)
    both = sr.Update("a = b = x;", reads="x", writes=["a", "b"], rounding="stochastic")
    both(x=halfway, a=a, b=b, seed=7, counter=11)
    first = coins()
    others = [np.roll(first, distance) for distance in (1, 2, 3, 32, 1024, 65536)]
    matrix = np.corrcoef([first, *others, coins(counter=12), coins(seed=8), a > 1, b > 1])
    assert np.abs(matrix - np.eye(len(matrix))).max() < 4.5 / np.sqrt(len(halfway))


def test_strides_change_nothing_and_keys_may_be_tensors(backend):
    x = random_values((70, 90), "f4").T
    keys = {"seed": backend.put(np.array(-5)), "counter": backend.put(np.array(3, "i2"))}
    out = backend.put(np.zeros((90, 140), BFLOAT16)[:, ::2])
    sr.cast(backend.put(x), out=out, rounding="stochastic", **keys)
    assert_identical(out, expected(x, BFLOAT16, seed=2**64 - 5, counter=3))


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("form", [list, np.array, "on the device"])
def test_layouts_with_a_scale_for_each_row(backend, layout, form):
    rows, scales = random_rows([5, 0, 1500], "f4", features=(2,)), [0.1, 2, -3.7]
    scale = backend.put(np.array(scales)) if isinstance(form, str) else form(scales)
    result = sr.cast(backend.rows(layout, rows), "bfloat16", scale=scale, **KEYS)
    firsts = {"ragged": [6, 16, 16], "padded": [0, 3002, 6004], "batch": [0, 0, 0]}[layout]
    is_listed = layout == "batch"
    assert_all_identical(
        rows_in(result),
        [
            expected(row * np.float32(factor), BFLOAT16, i * is_listed, first, 2 - is_listed)
            for i, (row, factor, first) in enumerate(zip(rows, scales, firsts, strict=True))
        ],
    )
    assert not outside_of(result).any()


@pytest.mark.parametrize("source", ["f8", "f2", "i4", "u1", FLOAT8S[1]], ids=str)
def test_other_sources(backend, source):
    x = (50 * np.abs(random_values(3000, "f4"))).astype(source)
    result = sr.cast(backend.put(x), "float8_e4m3fn", **KEYS)
    assert_identical(result, expected(x.astype("f4"), FLOAT8S[0]))


def test_the_gradient_passes_through_also_when_compiled(backend):
    def half_sum(x):
        return sr.cast(x, "bfloat16", scale=2.0, **KEYS).float().sum()

    x = torch.rand(50, device=backend.torch_device, requires_grad=True)
    compiled = torch.compile(half_sum, fullgraph=True, backend="aot_eager")
    assert compiled(x) == half_sum(x)
    assert torch.autograd.grad(compiled(x), x)[0].tolist() == [2] * 50


def test_bad_input(ones, zeros):
    x = ones(4)
    for dtype in ("f4", "i4"):
        with raises(TypeError, "but stochastic rounding is to float16, bfloat16 or float8"):
            sr.cast(x, out=zeros(4, dtype=dtype), **KEYS)
    with raises(TypeError, "cast: out[1] has dtype float32"):
        sr.cast([x, x], out=[zeros(4, dtype="f2"), zeros(4)], **KEYS)
    out = zeros(4, dtype="f2")
    for missing in ("seed", "counter"):
        with raises(TypeError, f"cast: {missing} is missing; stochastic rounding needs"):
            sr.cast(x, out=out, **KEYS | {missing: None})
    with raises(TypeError, "cast: seed is given, but only stochastic rounding takes it"):
        sr.cast([x], "float16", seed=1)
    with raises(ValueError, "cast: seed is 0.5"):
        sr.cast(x, out=out, **KEYS | {"seed": 0.5})
    with raises(ValueError, "cast: out has shape (4,)"):
        sr.cast(x[:1], out=out, **KEYS)
    with raises(TypeError, "cast: x has dtype complex64"):
        sr.cast(ones(4, dtype="c8"), out=out, **KEYS)
