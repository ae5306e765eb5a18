"""Whole recipes as users write them, against NumPy."""

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, to_numpy
from expect import assert_all_identical, assert_identical
from reference import fold, rows_of
from samples import offsets_of, random_values

SHAPES = [(), (0,), (1,), (7, 3), (0, 4), (512,), (3, 1031), (40_000,), (2, 3, 5)]
F = np.float32


def tensors(seed, dtype="f4", shapes=SHAPES):
    return [np.array(random_values(shape, dtype, [seed, i])) for i, shape in enumerate(shapes)]


def put_all(backend, arrays):
    return [backend.put_copy(array) for array in arrays]


def total(array):
    return fold(np.asarray(array).ravel(), np.add, 0)


ADAM = sr.Update(
    """
    m = b1 * m + (1.0 - b1) * g;
    v = b2 * v + (1.0 - b2) * g * g;
    w -= lr * m / (sqrt(v) + eps);
    """,
    reads=["g"],
    writes=["w", "m", "v"],
    params=["lr", "b1", "b2", "eps"],
)


@pytest.mark.sanitize
def test_adam_with_a_rate_for_each_member(backend):
    w, m, v = tensors(0), tensors(1), [np.abs(x) for x in tensors(2)]
    rates = [1e-3 * (i + 1) for i in range(len(w))]
    state = {name: put_all(backend, xs) for name, xs in {"w": w, "m": m, "v": v}.items()}
    b1, b2 = F(0.9), F(0.999)
    for step in range(3):
        g = tensors(10 + step)
        ADAM(**state, g=put_all(backend, g), lr=rates, b1=0.9, b2=0.999, eps=1e-8)
        for i, rate in enumerate(rates):
            m[i] = b1 * m[i] + (F(1) - b1) * g[i]
            v[i] = b2 * v[i] + (F(1) - b2) * g[i] * g[i]
            w[i] = w[i] - F(rate) * m[i] / (np.sqrt(v[i]) + F(1e-8))
    for name, expected in {"w": w, "m": m, "v": v}.items():
        assert_all_identical(state[name], expected)


@pytest.mark.sanitize
def test_lamb_with_its_norms_on_the_device(backend):
    direction = sr.Update(
        "u = m / (sqrt(v) + 1e-6) + decay * w; w2 = w * w; u2 = u * u;",
        reads=["w", "m", "v"],
        writes=["u"],
        params=["decay"],
        reduces={"w2": "sum", "u2": "sum"},
    )
    step = sr.Update(
        "w -= lr * (w2 > 0 && u2 > 0 ? sqrt(w2) / sqrt(u2) : 1.0) * u;",
        reads=["u", "w2", "u2"],
        writes=["w"],
        params=["lr"],
    )
    w, m, v = tensors(0), tensors(1), [np.abs(x) for x in tensors(2)]
    ws, us = put_all(backend, w), put_all(backend, w)
    w2, u2 = (sr.per_row(backend.put(np.full(len(w), 7, F))) for _ in range(2))
    direction(w=ws, m=put_all(backend, m), v=put_all(backend, v), u=us, decay=0.01, w2=w2, u2=u2)
    step(w=ws, u=us, w2=w2, u2=u2, lr=0.1)
    for i in range(len(w)):
        u = m[i] / (np.sqrt(v[i]) + F(1e-6)) + F(0.01) * w[i]
        ratio = np.sqrt(total(w[i] * w[i])) / np.sqrt(total(u * u)) if u.size else F(1)
        assert_identical(ws[i], w[i] - F(0.1) * ratio * u)


@pytest.mark.sanitize
def test_bfloat16_gradients_into_float32_weights_with_a_copy(backend):
    sgd = sr.Update("w -= lr * g; half = w;", reads=["g"], writes=["w", "half"], params=["lr"])
    w, g = tensors(0), tensors(1, BFLOAT16)
    ws, halves = put_all(backend, w), put_all(backend, g)
    sgd(w=ws, g=sr.Batch(put_all(backend, g)), half=halves, lr=0.25)
    expected = [np.array(a - F(0.25) * b.astype(F)) for a, b in zip(w, g, strict=True)]
    assert_all_identical(ws, expected)
    assert_all_identical(halves, [x.astype(BFLOAT16) for x in expected])


@pytest.mark.sanitize
def test_sum_over_the_batch_while_clearing_the_gradient(backend):
    collect = sr.Update("total = g; g = 0;", writes=["g"], reduces={"total": "sum"})
    first, second = tensors(0, shapes=[(64, 1000), (5, 1000)])
    g, other, t = put_all(backend, [first, second, first[0]])
    job = collect.bind(g=g, total=t)
    job()
    assert_identical(t, fold(first, np.add, 0))
    job(g=other)
    assert_identical(t, fold(second, np.add, 0))
    job()
    for cleared in (g, other, t):
        assert not to_numpy(cleared).any()


def test_softmax_as_three_groups(backend):
    largest = sr.Update("top = x;", reads=["x"], reduces={"top": "max"})
    add = sr.Update("sum = exp(x - top);", reads=["x", "top"], reduces={"sum": "sum"})
    divide = sr.Update("y = exp(x - top) / sum;", reads=["x", "top", "sum"], writes=["y"])
    inputs = [100 * x for x in tensors(0, shapes=[(8, 10), (3, 2500), (70, 100)])]
    xs, ys = put_all(backend, inputs), put_all(backend, inputs)
    tops, sums = (put_all(backend, [x[:, :1] for x in inputs]) for _ in range(2))
    members = list(zip(xs, ys, tops, sums, strict=True))
    for group in (
        sr.Group([largest.bind(x=x, top=top) for x, _, top, _ in members]),
        sr.Group([add.bind(x=x, top=top, sum=s) for x, _, top, s in members]),
        sr.Group([divide.bind(x=x, y=y, top=top, sum=s) for x, y, top, s in members]),
    ):
        group()
    for x, y in zip(inputs, ys, strict=True):
        powers = np.exp((x - x.max(1, keepdims=True)).astype("f8"))
        expected = powers / powers.sum(1, keepdims=True)
        np.testing.assert_allclose(to_numpy(y), expected, rtol=1e-5, atol=1e-37)


@pytest.mark.sanitize
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_reset_of_all_delay_slots_and_an_update_of_the_current_one(backend, axis):
    ring = backend.put_copy(random_values((5, 5, 5), "f4"))
    sr.Update("v = rest;", writes=["v"], params=["rest"])(v=ring, rest=-65)
    expected = np.full((5, 5, 5), -65, F)
    assert_identical(ring, expected)

    now, before = backend.put(np.array(0, "i4")), backend.put(np.array([-1]))
    step = sr.Update("v = last * 0.5 + 1;", reads=["last"], writes=["v"])
    job = step.bind(v=sr.slot(ring, now, axis), last=sr.slot(ring, before, axis))
    slots = np.moveaxis(expected, axis, 0)
    for time in range(7):
        job()
        slots[time % 5] = slots[(time - 1) % 5] * F(0.5) + 1
        now += 1
        before += 1
        assert_identical(ring, expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(64, 96), (33, 130), (5, 700), (1, 9)])
def test_a_transposing_update_in_float64(backend, shape):
    learn = sr.Update("w += 0.1 * dw; back = w;", reads=["dw"], writes=["w", "back"])
    w, dw = tensors(0, "f8", [shape, shape])
    weights, transposed = backend.put_copy(w), backend.put(np.zeros(shape[::-1]))
    learn(w=weights, dw=backend.put(dw), back=transposed.T)
    assert_identical(weights, w + 0.1 * dw)
    assert_identical(transposed, (w + 0.1 * dw).T)


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", ["ragged", "padded"])
def test_spike_timing_over_sparse_rows_and_then_normalising(backend, layout):
    learn = sr.Update(
        "w = fmax(w + pre * post_spike[column] - 0.5 * post_trace[column], 0.0); sum = w;",
        reads=["column", "pre"],
        writes=["w"],
        arrays=["post_trace", "post_spike"],
        reduces={"sum": "sum"},
    )
    normalise = sr.Update("if (sum > 0) w /= sum;", reads=["sum"], writes=["w"])
    rng = np.random.default_rng(0)
    lengths = [0, 3, 40, 0, 0, 1500, 17, 300, 0]
    offsets = offsets_of(lengths)
    w, columns = rng.random(offsets[-1], F), rng.integers(0, 50, offsets[-1], np.int32)
    pre, trace, spike = rng.random(len(lengths), F), rng.random(50, F), rng.random(50) < 0.5
    weights = backend.rows(layout, rows_of(w, offsets))
    sums = sr.per_row(backend.put_copy(pre))
    learn(
        w=weights,
        column=backend.rows(layout, rows_of(columns, offsets)),
        pre=sr.per_row(backend.put(pre)),
        post_trace=backend.put(trace),
        post_spike=backend.put(spike),
        sum=sums,
    )
    normalise(w=weights, sum=sums)
    w = np.maximum(w + np.repeat(pre, lengths) * spike[columns] - F(0.5) * trace[columns], F(0))
    expected = [row / total(row) if total(row) > 0 else row for row in rows_of(w, offsets)]
    assert_all_identical(list(weights), expected)
