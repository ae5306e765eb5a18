"""A tracer that runs code on real tensors records a call, or the call refuses."""

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.flop_counter import FlopCounterMode

import serried as sr
from catalogue.cases import LAYOUTS, LINEAR, NONLINEAR, flattened, random_values
from expect import raises
from serried.torch import AdamW

DOUBLE = sr.Update("x *= 2;", writes="x")


@pytest.mark.parametrize("options", [{}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}])
def test_make_fx_records_a_call(backend, options):
    x = torch.ones(2, 3, device=backend.torch_device)
    graph = make_fx(lambda x: sr.sum(x * 2, 1) + 1, **options)(x)
    assert graph(x * 5).tolist() == [31, 31]


@pytest.mark.parametrize("name", ["max", "cumsum", "softmax", "cast", "take", "sort", "std"])
def test_make_fx_records_layouts_and_gradients(name):
    layouts, call = (LINEAR | NONLINEAR)[name]

    def with_gradient(values):
        results = [call(LAYOUTS[layout](values)) for layout in layouts if layout != "list"]
        total = flattened(results).square().sum()
        return total, *torch.autograd.grad(total, values)

    graph = make_fx(with_gradient, _error_on_data_dependent_ops=False)(random_values("cpu"))
    other = random_values("cpu", 1)
    torch.testing.assert_close(graph(other.detach()), with_gradient(other), rtol=0, atol=0)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, indices: sr.Ragged(x, indices, check=False)[1],
        lambda x, indices: sr.Ragged(x, indices, check=False).compact().values,
        lambda x, indices: sr.Padded(x.view(2, 3), indices[:2], check=False)[1],
        lambda x, indices: sr.split(x, indices)[1],
    ],
)
def test_make_fx_takes_no_offsets_for_constants(call):
    with pytest.raises(RuntimeError, match="trying to get value out of a tracing tensor"):
        make_fx(call)(torch.arange(6.0), torch.tensor([1, 2, 3]))


def test_a_batch_that_was_built_beforehand():
    tensors = [torch.ones(2), torch.ones(3)]
    batch = sr.Batch(tensors)
    graph = make_fx(lambda x: sr.sum(batch) + x)(torch.zeros(2))
    tensors[0] += 1
    assert graph(torch.ones(2)).tolist() == [5, 4]


def test_what_writes_in_place_is_refused():
    x = torch.nn.Parameter(torch.ones(3), requires_grad=False)
    x.grad = torch.ones(3)
    job, optimizer = DOUBLE.bind(x=x), AdamW([x])
    for call in (
        lambda x: sr.cumsum(x, out=x),
        lambda x: DOUBLE(x=x),
        lambda _: job(),
        lambda _: optimizer.step(),
    ):
        with pytest.raises(RuntimeError, match=r"being traced|cannot be part of a graph"):
            make_fx(call)(x)
    assert x.tolist() == [1, 1, 1]


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no TorchScript")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("call", [sr.sum, sr.softmax, lambda x: sr.sum([x]), lambda x: DOUBLE(x=x)])
def test_jit_trace_is_refused(call):
    with raises(RuntimeError, "torch.jit.trace cannot record this call"):
        torch.jit.trace(call, torch.ones(3))


def test_modes_that_only_watch_change_nothing():
    x = torch.ones(3)
    with FlopCounterMode(display=False), torch.device("cpu"):
        DOUBLE(x=x)
        assert sr.cumsum(x, out=x).tolist() == [2, 4, 6]
