"""The optimizers in half precision: the dtypes of their state, and stochastic rounding."""

import copy
import io

import pytest
import torch

from serried.torch import AdamW, Lion

HALVES = [torch.float16, torch.bfloat16]


def parameter(backend, values, dtype):
    return torch.nn.Parameter(torch.as_tensor(values).to(backend.torch_device, dtype))


@pytest.mark.parametrize("state_dtype", [None, torch.float16])
@pytest.mark.parametrize("amsgrad", [False, True])
def test_a_small_float16_gradient_does_not_throw_the_weight(backend, state_dtype, amsgrad):
    weight = parameter(backend, [0.5], torch.float16)
    optimizer = AdamW([weight], amsgrad=amsgrad, state_dtype=state_dtype)
    for gradient in (2e-3, 0):
        weight.grad = torch.full_like(weight, gradient)
        optimizer.step()
    assert weight.item() == pytest.approx(0.498, abs=5e-4)


@pytest.mark.parametrize("kind", [AdamW, Lion])
@pytest.mark.parametrize("dtype", HALVES)
def test_the_average_of_halves_moves(backend, kind, dtype):
    weight = parameter(backend, [1.0], dtype)
    optimizer = kind([weight], 0, ema_decay=0.999)
    weight.grad = torch.zeros_like(weight)
    optimizer.step()
    weight.data.fill_(1.5)
    for _ in range(1000):
        optimizer.step()
    assert optimizer.state[weight]["ema"].item() == pytest.approx(1.5 - 0.5 * 0.999**1000, abs=1e-4)


def test_decays_of_halves_are_not_rounded_away_at_random(backend):
    weight = parameter(backend, [1.0] * 4000, torch.bfloat16)
    optimizer = AdamW([weight], 1e-3, (0, 0.999), 1e9, 0.5, rounding="stochastic")
    for step in range(301):
        weight.grad = torch.full_like(weight, step == 0)
        optimizer.step()
    assert weight.float().mean().item() == pytest.approx(0.9995**301, rel=3e-3)
    squares = optimizer.state[weight]["exp_avg_sq"].float().mean().item()
    assert squares == pytest.approx(0.001 * 0.999**300, rel=5e-3)


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


@pytest.mark.parametrize(
    ("dtype", "chosen", "expected"),
    [
        (torch.float16, None, torch.float32),
        (torch.bfloat16, None, torch.bfloat16),
        (torch.bfloat16, "float32", torch.float32),
        (torch.float32, torch.bfloat16, torch.bfloat16),
        (torch.float64, None, torch.float64),
    ],
)
def test_the_state_keeps_its_dtypes_and_its_own_memory(backend, dtype, chosen, expected):
    weight = parameter(backend, torch.rand(3, 5), dtype)
    first = AdamW([weight], amsgrad=True, ema_decay=0.9, state_dtype=chosen)
    weight.grad = torch.rand_like(weight)
    first.step()
    moments = dict.fromkeys(("exp_avg", "exp_avg_sq", "max_exp_avg_sq"), expected)
    average = torch.float64 if dtype == torch.float64 else torch.float32
    dtypes = {name: tensor.dtype for name, tensor in first.state[weight].items()}
    assert dtypes == {"step": torch.float32, "ema": average, **moments}

    saved, second = through_a_file(first.state_dict()), AdamW([weight])
    second.load_state_dict(first.state_dict())
    torch.testing.assert_close(second.state[weight], first.state[weight], rtol=0, atol=0)
    second.step()
    torch.testing.assert_close(first.state_dict()["state"], saved["state"], rtol=0, atol=0)

    plain = torch.optim.AdamW([weight])
    plain.load_state_dict(saved)
    plain.step()
    assert plain.state[weight]["step"] == 2


def network(device, dtype):
    torch.manual_seed(0)
    layers = torch.nn.Linear(8, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    return torch.nn.Sequential(*layers).to(device, dtype)


def train(model, optimizer, steps):
    x = torch.randn(256, 8, generator=torch.Generator().manual_seed(1)).to(model[0].weight)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = (model(x).float() - x[:, :1].float() + x[:, 1:2].float()).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


def test_bfloat16_follows_float32_where_nearest_rounding_stalls(backend):
    def loss(dtype, steps=900, **options):
        model = network(backend.torch_device, dtype)
        return train(model, AdamW(model.parameters(), 8e-5, **options), steps)

    first, wide = loss(torch.float32, 1), loss(torch.float32)
    assert wide < 0.6 * first
    assert loss(torch.bfloat16) > 0.85 * first
    assert loss(torch.bfloat16, rounding="stochastic") == pytest.approx(wide, rel=0.05)


def stepped(weights, optimizer, steps):
    for step in steps:
        generator = torch.Generator().manual_seed(step)
        for i, weight in enumerate(weights):
            gradient = torch.randn(weight.shape, generator=generator).to(weight)
            weight.grad = None if (step + i) % 5 == 0 else gradient
        optimizer.step()
    return [weight.detach().cpu() for weight in weights]


@pytest.mark.parametrize("kind", [AdamW, Lion])
@pytest.mark.parametrize("dtype", HALVES)
def test_a_run_that_resumes_on_any_device_equals_an_unbroken_one(backend, kind, dtype):
    def optimizer(weights, **options):
        return kind([{"params": weights[:1]}, {"params": weights[1:]}], **options)

    options = {"rounding": "stochastic", "seed": 2**63 + 5, "ema_decay": 0.9, "max_grad_norm": 1}
    start = list(network("cpu", dtype).parameters())
    unbroken, broken, other = (copy.deepcopy(start) for _ in range(3))
    expected = stepped(unbroken, optimizer(unbroken, **options), range(8))
    first = optimizer(broken, **options)
    resumed = [parameter(backend, w, dtype) for w in stepped(broken, first, range(3))]
    second = optimizer(resumed, max_grad_norm=1)
    second.load_state_dict(through_a_file(first.state_dict()))
    torch.testing.assert_close(stepped(resumed, second, range(3, 8)), expected, rtol=0, atol=0)
    with_another_seed = stepped(other, optimizer(other, **options | {"seed": 0}), range(8))
    assert not torch.equal(with_another_seed[0], expected[0])


def test_float16_moments_come_to_rest_without_gradients(backend):
    weight = torch.full((1,), 0.5, device=backend.torch_device)
    optimizer = AdamW([weight], weight_decay=0, state_dtype=torch.float16)
    weight.grad = torch.full_like(weight, 2e-3)
    seen = []
    for _ in range(200):
        optimizer.step()
        weight.grad.zero_()
        seen.append(weight.item())
    assert seen[-1] == seen[100] > 0.4
