"""Where the answer fits its dtype, nothing on the way to it overflows or underflows."""

import itertools
import math

import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, LAYOUTS, Backend, to_numpy
from expect import assert_identical, rows_in
from reference import assert_same_bits, running_product
from samples import CHUNK, LANES, random_rows, random_values
from serried.torch import clip_grad_norm_

F = np.float32
LENGTHS = [0, 1, 2, 17, LANES, LANES + 1, 300, CHUNK, CHUNK + 3, 5000, LANES * CHUNK + 40]
RESCALED = ("sum", "mean", "norm", "std")


def extreme_shifts(dtype):
    """Normal values, times 2 to these powers, are still normal numbers, and their squares not."""
    limits = np.finfo(np.promote_types(dtype, F))
    return limits.maxexp - 11, limits.minexp + 40


def times_power_of_two(x, shift):
    return np.ldexp(x.astype("f8"), shift).astype(x.dtype)


def assert_scales_exactly(backend, layout, rows, names=RESCALED):
    """A power of two changes no rounding."""
    plain = sr.stats(Backend("cpu").rows(layout, rows), names)
    for shift in extreme_shifts(rows[0].dtype):
        x = backend.rows(layout, [times_power_of_two(row, shift) for row in rows])
        found = sr.stats(x, names) if len(names) > 1 else [getattr(sr, names[0])(x)]
        with np.errstate(over="ignore"):
            for one, wanted in zip(found, plain, strict=True):
                assert_same_bits(to_numpy(one), times_power_of_two(wanted, shift))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("layout", "dtype", "features", "names"),
    [
        ("ragged", "f4", (), RESCALED),
        ("batch", "f8", (), RESCALED),
        ("ragged", "f4", (3,), ("norm",)),
        ("ragged", BFLOAT16, (40,), ("mean",)),
        ("padded", "f4", (2, 9), ("std",)),
    ],
    ids=str,
)
def test_scaled_rows_give_scaled_results(backend, layout, dtype, features, names):
    rows = [row + row.dtype.type(3) for row in random_rows(LENGTHS, dtype, 0, features)]
    assert_scales_exactly(backend, layout, rows, names)


@pytest.mark.sanitize
@pytest.mark.small_calls(True)
def test_small_calls(backend):
    assert_scales_exactly(backend, "ragged", [row + 3 for row in random_rows(LENGTHS[:-1], F)])


@pytest.mark.small_calls(False)
def test_a_single_tile_and_several_groups(backend):
    for lengths in ([3000], [5, CHUNK * CHUNK + 3000]):
        assert_scales_exactly(backend, "ragged", [row + 3 for row in random_rows(lengths, F)])


@pytest.mark.parametrize("features", [(), (8,)], ids=str)
@pytest.mark.parametrize("name", ["mean", "std"])
def test_rows_through_an_index(backend, name, features):
    rng = np.random.default_rng(0)
    ids = backend.rows("ragged", [rng.integers(0, 50, length) for length in LENGTHS])
    table = random_values((50, *features), F) + 3
    plain = to_numpy(getattr(sr, name)(sr.Lookup(backend.put(table), ids)))
    found = getattr(sr, name)(sr.Lookup(backend.put(times_power_of_two(table, 124)), ids))
    assert_same_bits(to_numpy(found), times_power_of_two(plain, 124))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chunks_of_every_magnitude_in_one_row(backend, layout):
    parts = [np.zeros(CHUNK), np.full(CHUNK, 1e-30), np.full(CHUNK, 2e-30), np.ones(CHUNK)]
    parts += [1e30 * random_values(CHUNK, "f8"), np.full(CHUNK, 1e37)]
    rows = [np.concatenate(parts[:count]).astype(F) for count in range(1, len(parts) + 1)]
    rows += [row[::-1].copy() for row in rows]
    rows += [F([0, 1e-30, -1e-30]), F([1e-45] * 16), F([3e38, -3e38, -3e38]), F([3e38] * 70)]
    found = sr.stats(backend.rows(layout, rows), RESCALED)
    with np.errstate(over="ignore"):
        for one, exact in zip(found, (np.sum, np.mean, np.linalg.norm, np.std), strict=True):
            wanted = F([exact(row.astype("f8")) for row in rows])
            np.testing.assert_allclose(to_numpy(one), wanted, rtol=1e-5)


def test_what_does_not_fit_and_what_is_not_finite(backend):
    rows = [
        [3e38, 3e38],
        [3e38, 3e38, -np.inf],
        [3e38, 3e38, np.nan],
        [0, 0],
        [-0.0],
        [2e19, -2e19],
    ]
    x = backend.rows("ragged", list(map(F, rows)))
    inf, nan = np.inf, np.nan
    assert_same_bits(to_numpy(sr.sum(x)), F([inf, -inf, nan, 0, 0, 0]))
    assert_same_bits(to_numpy(sr.var(x)), F([0, nan, nan, 0, 0, inf]))
    assert_same_bits(to_numpy(sr.norm(x))[:5], F([inf, inf, nan, 0, 0]))
    assert to_numpy(sr.mean(x, skip_nan=True))[2] == F(3e38)
    assert to_numpy(sr.sum(backend.put(F([3e38, -3e38] * 512)))) == 0
    variance = sr.var(backend.put(F([1.5e19, -1.5e19] * 50)))
    assert to_numpy(variance) == pytest.approx(2.25e38, rel=1e-6)


@pytest.mark.parametrize("order", [0.05, 0.5, 1.5, 3, 200])
def test_p_norms(backend, order):
    rows = [[3e19, 4e19], [3e-30, -4e-30], [1e-30, 1e30], [0, 0], [], [1e-44] * 100, [7.5]]
    rows = [*map(F, rows), 1e-38 * random_values(3000, F)]
    found = to_numpy(sr.norm(backend.rows("ragged", rows), ord=order))

    def exact(row):
        peak = np.abs(row).max(initial=0).item()
        return peak and peak * np.sum((np.abs(row.astype("f8")) / peak) ** order) ** (1 / order)

    with np.errstate(over="ignore"):
        np.testing.assert_allclose(found, F(list(map(exact, rows))), rtol=1e-6 * max(1, 5 / order))
    assert_identical(found, sr.norm(sr.Ragged.from_list(rows), ord=order))


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "features"), [("f4", ()), ("f8", (5,))], ids=str)
def test_products(backend, dtype, features):
    step = np.finfo(dtype).maxexp - 28
    exponents = [
        [1, -1] * 512,
        [step] * 40 + [-step] * 40,
        [-step] * 3000 + [step] * 3000,
        [np.finfo(dtype).minexp - 20, step, step, -step],
        [1, -1] * (LANES * CHUNK),
    ]
    exponents = [np.add.outer(row, np.zeros(features, int)) for row in exponents]
    x = backend.rows("ragged", [np.ldexp(1.0, row).astype(dtype) for row in exponents])
    with np.errstate(over="ignore"):
        wanted = [np.ldexp(1.0, row.cumsum(0)).astype(dtype) for row in exponents]
    assert_identical(sr.prod(x), np.stack([row[-1] for row in wanted]))
    assert_identical(np.concatenate(rows_in(sr.cumprod(x))), np.concatenate(wanted))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("spacing", [1, LANES])
def test_products_at_the_edges_of_the_range(backend, dtype, spacing):
    """Each row has neighbours that stay in range, and with a spacing its factors share a lane."""
    limits = np.finfo(dtype)
    tiny, huge, below_one = limits.smallest_normal, limits.max, 1 - limits.epsneg
    cases = [
        ([tiny, below_one, 1 / tiny], below_one),  # a plain product rounds up to `tiny`
        ([tiny, limits.eps, 1.5, 1 / tiny], 1.5 * limits.eps),
        ([tiny, tiny, 1 / tiny, -1 / tiny], -1),
        ([limits.smallest_subnormal, 1 / tiny], limits.eps),
        ([huge, 4, 0.125], huge / 2),
        ([huge, 1], huge),
        ([tiny, tiny, -0.0, 3], -0.0),
        ([huge, huge, 0], 0),
        ([tiny, tiny, np.inf], np.inf),
        ([0, 2, np.inf], np.nan),
    ]
    rows = [np.full(3, 2, dtype)] * (LANES * len(cases))
    wanted = np.full(len(rows), 8, dtype)
    for at, (factors, product) in zip(range(5, len(rows), LANES), cases, strict=True):
        rows[at], wanted[at] = np.ones(spacing * len(factors), dtype), product
        rows[at][::spacing] = factors
    assert_same_bits(to_numpy(sr.prod(backend.rows("ragged", rows))), wanted)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [3, LANES, 3 * LANES + 1])
def test_logsumexp_at_the_edges_of_the_range(backend, dtype, length):
    """A row gives the same among others, alone, and as one of many features."""
    lowest = np.finfo(dtype).min
    cases = [(-np.inf, -np.inf), (lowest, lowest), (np.inf, np.inf), (np.nan, np.nan), (3, 3)]
    for (value, wanted), places in itertools.product(cases, ([0], [-1], [0, -1])):
        rows = random_values((LANES, length), dtype)
        rows[7], rows[7, places] = -np.inf, value
        found = to_numpy(sr.logsumexp(backend.put(rows), 1))
        np.testing.assert_allclose(found[7], wanted + math.log(len(places)), 1e-6)
        assert_same_bits(found[7:8], to_numpy(sr.logsumexp(backend.put(rows[7:8]), 1)))
        assert_same_bits(found, to_numpy(sr.logsumexp(backend.put(rows.T.copy()), 0)))


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_that_wander_in_and_out_of_range(dtype):
    rng, most = np.random.default_rng(0), np.finfo(dtype).maxexp
    rows = []
    for step, length in itertools.product((2, most // 16, most // 6, most - 8), LENGTHS[:-1]):
        path = np.cumsum(rng.integers(-step, step + 1, length))
        exponents = np.diff(np.abs(path % (16 * most) - 8 * most), prepend=8 * most)
        rows.append(np.ldexp(random_values(length, dtype, around_one=True), exponents))
    with np.errstate(over="ignore"):
        wanted = np.concatenate([running_product(row) for row in rows])
    assert_same_bits(sr.cumprod(sr.Ragged.from_list(rows)).values, wanted)


def test_products_with_zeros_and_infinities(backend):
    assert not to_numpy(sr.cumprod(backend.put(np.arange(70, dtype=F)))).any()
    rows = [F([1e30, 1e30, 0]), F([1e-30, 1e-30, -np.inf]), F([0, np.inf]), F([-0.0, 2])]
    assert_same_bits(to_numpy(sr.prod(backend.rows("ragged", rows))), F([0, -np.inf, np.nan, -0.0]))


@pytest.mark.parametrize(("place", "value", "decay"), [(-200, 2.0**-100, 2), (0, 2.0**120, 2**-7)])
def test_decays(backend, place, value, decay):
    x = np.zeros(3000, F)
    x[place] = value
    wanted = F(list(itertools.accumulate(x.tolist(), lambda y, value: value + decay * y)))
    for form in (decay, backend.put(np.full_like(x, decay))):
        assert_identical(sr.cumsum(backend.put(x), decay=form), wanted)


def gradient(backend, function, values):
    x = torch.tensor(values, dtype=torch.float32, device=backend.torch_device, requires_grad=True)
    function(x).sum().backward()
    return x.grad.tolist()


@pytest.mark.parametrize(
    ("function", "values", "wanted"),
    [
        (sr.norm, [3e19, 4e19], [0.6, 0.8]),
        (sr.norm, [3e-30, 4e-30], [0.6, 0.8]),
        (lambda x: sr.norm(x, ord=3), [1e30, -1e30], [2 ** (-2 / 3), -(2 ** (-2 / 3))]),
        (lambda x: sr.norm(x, ord=0.5), [1e-30, 1e30], [1e30, 1]),
        (sr.mean, [3e38, 3e38], [0.5, 0.5]),
        (sr.std, [3e38, -3e38, -3e38], np.array([2, -1, -1]) / 18**0.5),
        (sr.std, [2e-39, -2e-39], [0.5, -0.5]),
        (sr.var, [1e30, -1e30], [1e30, -1e30]),
        (sr.var, [1e9, 1e9 + 64], [-32, 32]),
        (sr.logsumexp, [-1e9] * 4, [0.25] * 4),
        (sr.logsumexp, [1e7, 1e7 + 1], [1 / (1 + math.e), 1 / (1 + 1 / math.e)]),
        (sr.prod, [1e30, 1e30], [1e30, 1e30]),
        (sr.prod, [1e-30, 1e-30], [1e-30, 1e-30]),
        (sr.cumprod, [1e-30, 1e-30, 1, 1e30, 1e30], [1e30, 1e30, 1, 1e-30, 1e-30]),
        (sr.cumprod, list(range(70)), [math.inf] + [0] * 69),
    ],
)
def test_gradients(backend, function, values, wanted):
    np.testing.assert_allclose(gradient(backend, function, values), wanted, rtol=2e-5)


@pytest.mark.parametrize(("scale", "limit"), [(1e19, 1), (5e37, 1e-6)])
def test_clipping(backend, scale, limit):
    weights = [torch.zeros(1, device=backend.torch_device) for _ in range(2)]
    for weight, value in zip(weights, (3, 4), strict=True):
        weight.grad = torch.full_like(weight, value * scale)
    assert clip_grad_norm_(weights, limit).item() == pytest.approx(5 * scale)
    assert [w.grad.item() / limit for w in weights] == pytest.approx([0.6, 0.8])
