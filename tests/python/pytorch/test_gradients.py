"""Backward passes, against finite differences and against PyTorch's on each row by itself."""

import math

import pytest
import torch
from torch.autograd import grad, gradcheck, gradgradcheck

import serried as sr
from catalogue.cases import LAYOUTS, LINEAR, NONLINEAR, each_layout, flattened, random_values

CASES = LINEAR | NONLINEAR


def as_function(name, layout):
    return lambda values: flattened(CASES[name][1](LAYOUTS[layout](values)))


@pytest.mark.parametrize(("name", "layout"), each_layout(CASES))
def test_first_derivatives(backend, name, layout):
    function, values = as_function(name, layout), random_values(backend.torch_device)
    assert function(values).requires_grad
    assert gradcheck(function, values, fast_mode=backend.is_gpu)


@pytest.mark.parametrize(("name", "layout"), each_layout(LINEAR))
def test_second_derivatives(backend, name, layout):
    function = as_function(name, layout)
    values = random_values(backend.torch_device)
    assert gradgradcheck(lambda t: function(t.sin()).square(), values, fast_mode=True)


def test_a_third_derivative(backend):
    x = torch.tensor([1.0, 2, 3], device=backend.torch_device, requires_grad=True)
    y = sr.sum(sr.Ragged(x, [0, 2])).pow(3).sum()
    for _ in range(3):
        y = grad(y, x, create_graph=True)[0][0]
    assert y.item() == 6


@pytest.mark.parametrize(
    "function",
    [
        lambda x: sr.max(x, empty=0),
        lambda x: sr.min(x, empty=0),
        lambda x: sr.norm(x, ord=math.inf),
        lambda x: sr.sum(sr.topk(x, 2).values),
        lambda x: sr.var(sr.sort(x), empty=0),
        lambda x: sr.softmax(x).values,
    ],
)
def test_ties(backend, function):
    values = torch.tensor([3, 1, 3, 1, -2, -2.0], dtype=torch.float64, device=backend.torch_device)
    assert gradcheck(lambda t: function(sr.Ragged(t, [0, 4, 4, 6])), values.requires_grad_())


NAN, INF = math.nan, math.inf
HARD_ROWS = [[2, 2, 1, 2], [0, 3, 4], [0, 5, 0], [0, 0], [7], [-3, 3, 1], [1, -INF, 2], [5, 5]]
PEERS = {
    "max": (sr.max, torch.amax),
    "min": (sr.min, torch.amin),
    "prod": (sr.prod, torch.prod),
    "std": (sr.std, lambda row: row.std(correction=0)),
    "logsumexp": (sr.logsumexp, lambda row: row.logsumexp(0)),
    "sort": (sr.sort, lambda row: row.sort(stable=True).values),
    "topk": (
        lambda x: sr.topk(x, 2).values,
        lambda row: row.sort(stable=True, descending=True).values[:2],
    ),
    "softmax": (sr.softmax, lambda row: row.softmax(0)),
    "log_softmax": (sr.log_softmax, lambda row: row.log_softmax(0)),
    **{
        f"norm {p}": (lambda x, p=p: sr.norm(x, ord=p), lambda row, p=p: row.norm(p))
        for p in (0.5, 1, 2, 3, INF, -INF)
    },
}


def weighted_gradient(result, values):
    flat = flattened(result)
    return grad(flat, values, torch.arange(1, len(flat) + 1).to(flat).cos())[0]


@pytest.mark.parametrize("name", PEERS)
def test_zeros_ties_and_infinities_go_as_in_pytorch(backend, name):
    ours, theirs = PEERS[name]
    values = torch.tensor([x for row in HARD_ROWS for x in row], device=backend.torch_device)
    lengths = list(map(len, HARD_ROWS))
    values.requires_grad_()
    expected = weighted_gradient([theirs(row) for row in values.split(lengths)], values)
    actual = weighted_gradient(ours(sr.Ragged.from_lengths(values, lengths)), values)
    is_defined = expected.isfinite()
    torch.testing.assert_close(actual[is_defined], expected[is_defined])


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "max", "std", "norm", "logsumexp"])
def test_skipped_nans_and_values_outside_the_rows_get_zero(backend, name):
    values = torch.tensor([NAN, 1, NAN, 3, NAN, INF], device=backend.torch_device).requires_grad_()
    result = getattr(sr, name)(sr.Ragged(values, [1, 4, 4, 5]), skip_nan=True)
    present = values[[1, 3]]
    theirs = PEERS[name][1] if name in PEERS else getattr(torch, name)
    expected = grad(theirs(present), values)[0]
    torch.testing.assert_close(grad(result, values, torch.ones_like(result))[0], expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "std", "logsumexp", "norm"])
def test_a_narrow_input_or_result_rounds_once(backend, name, dtype):
    exact = (random_values(backend.torch_device) + 30).to(dtype).double().detach().requires_grad_()
    expected = grad(getattr(sr, name)(exact), exact)[0].to(dtype)
    for result_dtype in (None, "bfloat16", "float64"):
        narrow = exact.detach().to(dtype).requires_grad_()
        actual = grad(getattr(sr, name)(narrow, dtype=result_dtype), narrow)[0]
        torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("name", ["norm", "std", "prod"])
def test_a_wider_dtype_widens_the_backward_pass(backend, name):
    x = torch.tensor([3e20, 4e20], device=backend.torch_device, requires_grad=True)
    expected = {"norm": [0.6, 0.8], "std": [-0.5, 0.5], "prod": [4e20, 3e20]}[name]
    assert grad(getattr(sr, name)(x, dtype="float64"), x)[0].tolist() == pytest.approx(expected)


def test_float8_gradients_are_summed_in_float32(backend):
    x = torch.ones(2, device=backend.torch_device, requires_grad=True)
    rows = sr.expand(sr.cast(x, "float8_e4m3fn"), sr.Ragged(x.new_ones(26), [0, 2, 26]))
    assert grad(sr.cast(sr.take_rows(rows, [1, 0, 1]).values, x).sum(), x)[0].tolist() == [2, 48]


def test_each_tensor_of_a_list_gets_its_own_dtype(backend):
    dtypes = (torch.bfloat16, torch.float64, torch.int32, torch.float32)
    xs = [torch.tensor([3, 4], device=backend.torch_device).to(dtype) for dtype in dtypes]
    learned = [x.requires_grad_() for x in xs[:2]]
    for result, expected in (
        (sr.concat(xs, dtype="float32"), [1, 1]),
        (flattened(sr.cast(xs, "float16", scale=2)), [2, 2]),
        (sr.mean(xs, dtype="float32"), [0.5, 0.5]),
        (sr.norm(xs, dtype="float32"), [0.6, 0.8]),
    ):
        for x, gradient in zip(learned, grad(result.sum(), learned), strict=True):
            torch.testing.assert_close(gradient, x.new_tensor(expected))


def test_complex_values_are_copied_back(backend):
    z = torch.view_as_complex(random_values(backend.torch_device).detach().view(30, 2))[:6]

    def copies(t):
        rows = sr.Ragged(sr.concat([t, t]), [1, 3, 9]).to_padded()
        return sr.take_rows(rows, [1, 1, 0]).values.conj(), sr.expand(t[:2], [t, t[:2]])[0]

    assert gradcheck(copies, z.requires_grad_())


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ["mean", "max", "std", "softmax", "cumsum", "sort"])
def test_a_rows_gradient_has_the_same_bits_in_any_layout(backend, name):
    lengths = [5, 0, 40, 3000, 1]
    generator = torch.Generator().manual_seed(1)
    values = torch.randn(sum(lengths), generator=generator).to(backend.torch_device)
    rows = sr.Ragged.from_lengths(values.requires_grad_(), lengths)

    def gradient(x, *axis):
        result = getattr(sr, name)(x, *axis)
        return grad([row.square().sum() for row in result], values)[0]

    packed = gradient(rows)
    assert torch.equal(gradient(rows.to_padded()), packed)
    assert torch.equal(gradient(list(values.split(lengths))), packed)
    assert torch.equal(gradient(rows[3][None], 1)[45:-1], packed[45:-1])


@pytest.mark.sanitize
def test_repeated_indices_are_summed_in_their_order(backend):
    generator = torch.Generator().manual_seed(2)
    chosen = (torch.rand(5000, generator=generator) ** 4 * 50).long().to(backend.torch_device)
    g = torch.randn(5000, 3, generator=generator).to(backend.torch_device)
    table = g.new_zeros(51, 3).requires_grad_()
    expected = torch.stack([sr.sum(g[chosen == i], 0) for i in range(51)])
    torch.testing.assert_close(expected, table.detach().index_add(0, chosen, g), rtol=0, atol=1e-3)
    assert torch.equal(grad(sr.take(table, chosen, 0), table, g)[0], expected)
    assert torch.equal(grad(sr.take_rows(table, chosen).values, table, g.view(-1))[0], expected)


def test_places_past_float32s_integers(backend):
    size = 2**24 + 3
    values = torch.zeros(size, dtype=torch.bfloat16, device=backend.torch_device)
    padded = sr.Ragged(values.requires_grad_(), [0, size]).to_padded().data
    assert grad(padded[0, -2], values)[0][-4:].tolist() == [0, 0, 1, 0]


@pytest.mark.gpu
def test_forward_and_backward_fit_in_a_graph():
    values = torch.randn(5000, 4, device="cuda", requires_grad=True)
    offsets = torch.tensor([0, 3, 3, 4000], device="cuda")
    chosen = torch.randint(5000, (5000,), device="cuda")

    def gradient():
        rows = sr.Ragged(sr.take(values, chosen, 0), offsets, check=False)
        return grad(sr.norm(sr.mean(sr.topk(sr.softmax(rows), 9).values, empty=0)), values)[0]

    graph = torch.cuda.CUDAGraph()
    # A first use imports for seconds. Meanwhile a thread of JAX's could end a global capture.
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        captured = gradient()
    offsets[1] = 2
    graph.replay()
    assert torch.equal(captured, gradient())
