"""What takes an exp, a log or a power has the same bits on a GPU as on the CPU."""

import pytest
import torch

import serried as sr
from serried.torch import AdamW

pytestmark = pytest.mark.gpu
LENGTHS = [5, 0, 40, 300, 3000, 1, 40_000]
FUNCTIONS = {
    "softmax": lambda x: sr.softmax(x).values,
    "log_softmax": lambda x: sr.log_softmax(x).values,
    "logsumexp": sr.logsumexp,
    "p-norm": lambda x: sr.norm(x, ord=2.5),
}


def random(count, seed=0, dtype=torch.float32):
    return 3 * torch.randn(count, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def assert_same_on_both(compute):
    for on_gpu, on_cpu in zip(compute("cuda"), compute("cpu"), strict=True):
        torch.testing.assert_close(on_gpu.cpu(), on_cpu, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_and_gradients(name, dtype):
    def compute(device):
        values = random(sum(LENGTHS), 0, dtype).to(device).requires_grad_()
        result = FUNCTIONS[name](sr.Ragged.from_lengths(values, LENGTHS))
        g = random(len(result), 1, dtype).to(device)
        return result, *torch.autograd.grad(result, values, g)

    assert_same_on_both(compute)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_exp_and_log_in_an_update(dtype):
    update = sr.Update("a = exp(x); b = log(x);", reads="x", writes=["a", "b"])

    def compute(device):
        x = torch.cat([scale * random(10_000, 0, dtype) for scale in (1e-40, 1, 30, 300, 1e37)])
        a, b = torch.empty(2, len(x), dtype=dtype, device=device)
        update(x=x.to(device), a=a, b=b)
        return a, b

    assert_same_on_both(compute)


def test_adamw_with_clipping():
    def compute(device):
        weights = [random(length).to(device) for length in LENGTHS]
        optimizer = AdamW(weights, lr=0.01, max_grad_norm=1)
        for step in range(30):
            for weight in weights:
                weight.grad = random(len(weight), step).to(device)
            optimizer.step()
        return weights

    assert_same_on_both(compute)
