"""The fused optimizers and clipping, against PyTorch's own."""

import copy
import io
import math

import pytest
import torch

from expect import raises
from serried.torch import AdamW, Lion, clip_grad_norm_

SHAPES = [(), (0,), (7,), (30, 50), (3000,)]


@pytest.fixture
def twins(backend):
    def make(dtype=torch.float32):
        generator = torch.Generator().manual_seed(0)
        first = [
            torch.randn(shape, generator=generator).to(backend.torch_device, dtype)
            for shape in SHAPES
        ]
        return [torch.nn.Parameter(w.clone()) for w in first], [
            torch.nn.Parameter(w) for w in first
        ]

    return make


def give_gradients(seed, *models):
    """New tensors each time, and now and then none."""
    generator = torch.Generator().manual_seed(seed)
    for i, same in enumerate(zip(*models, strict=True)):
        gradient = torch.randn(same[0].shape, generator=generator).to(same[0])
        for weight in same:
            weight.grad = None if (seed + i) % 7 == 0 else gradient.clone()


def in_groups(weights):
    return [
        {"params": weights[:3], "weight_decay": 0, "maximize": True},
        {"params": weights[3:], "betas": (0.8, 0.9999)},
    ]


@pytest.mark.parametrize(("dtype", "atol"), [(torch.float32, 2e-6), (torch.float64, 1e-13)])
@pytest.mark.parametrize("amsgrad", [False, True])
def test_adamw_tracks_pytorch_for_100_steps(twins, dtype, atol, amsgrad):
    ours, theirs = twins(dtype)
    arguments = 0.01, (0.9, 0.9), 1e-8, 0.01, amsgrad
    optimizers = [
        AdamW(in_groups(ours), *arguments, foreach=True, capturable=True, fused=True),
        torch.optim.AdamW(in_groups(theirs), *arguments),
    ]
    schedulers = [torch.optim.lr_scheduler.CosineAnnealingLR(each, 100) for each in optimizers]
    for step in range(100):
        give_gradients(step, ours, theirs)
        for stepper in (*optimizers, *schedulers):
            stepper.step()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=atol)


@pytest.mark.parametrize("amsgrad", [False, True])
def test_clipping_and_the_average_are_fused(twins, amsgrad):
    ours, theirs = twins()
    fused = AdamW(in_groups(ours), 0.01, eps=0.01, amsgrad=amsgrad, max_grad_norm=2, ema_decay=0.9)
    plain, averages = (
        torch.optim.AdamW(in_groups(theirs), 0.01, eps=0.01, amsgrad=amsgrad),
        [w.detach().clone() for w in theirs],
    )
    for step in range(10):
        give_gradients(step, ours, theirs)
        fused.step()
        torch.testing.assert_close(fused.grad_norm, torch.nn.utils.clip_grad_norm_(theirs, 2))
        plain.step()
        for average, weight in zip(averages, theirs, strict=True):
            if weight.grad is not None:
                average.lerp_(weight.detach(), 0.1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close([fused.state[w]["ema"] for w in ours], averages)


def test_lion(twins):
    ours, theirs = twins(torch.float64)
    lion, moments = Lion(ours, 0.01, weight_decay=0.5), [torch.zeros_like(w) for w in theirs]
    for step in range(10):
        give_gradients(step, ours, theirs)
        lion.step()
        for weight, moment in zip(theirs, moments, strict=True):
            if weight.grad is not None:
                weight.data -= 0.01 * (
                    (0.9 * moment + 0.1 * weight.grad).sign() + 0.5 * weight.data
                )
                moment.mul_(0.99).add_(0.01 * weight.grad)
    torch.testing.assert_close(ours, theirs)


def through_a_file(optimizer):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    return torch.load(file)


def test_a_state_dict_goes_to_pytorch_and_back(twins):
    ours, theirs = twins()
    steady, changing = torch.optim.AdamW(in_groups(theirs), 0.01), AdamW(in_groups(ours), 0.01)
    for step in range(12):
        if step % 4 == 3:
            saved = through_a_file(changing)
            changing = (AdamW if step == 7 else torch.optim.AdamW)(in_groups(ours), lr=5)
            changing.load_state_dict(saved)
        give_gradients(step, ours, theirs)
        changing.step()
        steady.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(("kind", "expected"), [(AdamW, 0.91), (Lion, 0.85)])
def test_a_state_dict_as_first_released_loads(kind, expected):
    """Users have stored this format, so it stays here whatever `state_dict` comes to give."""
    state = {"step": torch.tensor(1.0), "exp_avg": torch.ones(1), "ema": torch.full((1,), 3.0)}
    group = {"lr": 0.1, "betas": (0.5, 0.0), "weight_decay": 0.5, "maximize": False}
    if kind is AdamW:
        state["exp_avg_sq"], group["eps"] = torch.ones(1), 3.0
    weight = torch.nn.Parameter(torch.ones(1))
    optimizer = kind([weight])
    optimizer.load_state_dict(
        {"state": {0: state}, "param_groups": [group | {"ema_decay": 0.5, "params": [0]}]}
    )
    weight.grad = torch.full((1,), 2.0)
    optimizer.step()
    assert weight.item() == pytest.approx(expected)
    assert optimizer.state[weight]["ema"].item() == pytest.approx((3 + expected) / 2)


def test_pytorchs_own_state_leaves_a_groups_other_options():
    weights = [torch.ones(2, requires_grad=True)]
    optimizer = AdamW([{"params": weights, "max_grad_norm": 2.0, "ema_decay": 0.5}])
    optimizer.load_state_dict(torch.optim.AdamW(weights, lr=0.25).state_dict())
    group = optimizer.param_groups[0]
    assert (group["max_grad_norm"], group["ema_decay"], group["lr"]) == (2, 0.5, 0.25)


def test_pytorchs_own_state_loads_and_a_copy_goes_on(twins):
    ours, theirs = twins()
    plain, fused = torch.optim.AdamW(theirs, 0.01), AdamW(ours, ema_decay=0.5)
    give_gradients(1, theirs)
    plain.step()
    for weight, other in zip(ours, theirs, strict=True):
        weight.data = other.detach().clone()
    fused.load_state_dict(plain.state_dict())
    ours, fused = copy.deepcopy((ours, fused))
    give_gradients(2, ours, theirs)
    assert fused.step(lambda: 3) == 3
    plain.step()
    torch.testing.assert_close(ours, theirs)
    assert "ema" in fused.state[ours[0]]


def test_a_parameter_that_moves_is_followed(twins):
    ours, theirs = twins()
    optimizers = AdamW(ours), torch.optim.AdamW(theirs)
    for step in range(3):
        ours[3].data = ours[3].detach().T.clone().T
        give_gradients(step, ours, theirs)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(ours, theirs)


def test_a_grad_scaler_unscales_and_skips(backend, twins):
    ours, theirs = twins()
    pairs = [(ours, AdamW(ours, 0.1, eps=1)), (theirs, torch.optim.AdamW(theirs, 0.1, eps=1))]
    for weights, optimizer in pairs:
        scaler = torch.amp.GradScaler(backend.torch_device)
        for factor in (1, math.inf, 2):
            optimizer.zero_grad()
            scaler.scale(sum((w * w).sum() * factor for w in weights)).backward()
            scaler.step(optimizer)
            scaler.update()
        assert optimizer.state[weights[0]]["step"] == 2
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("order", [1, 2, 3, math.inf])
@pytest.mark.parametrize("limit", [0.5, 1e6])
def test_clip_grad_norm(twins, order, limit):
    ours, theirs = twins()
    give_gradients(3, ours, theirs)
    filled = [w for w in theirs if w.numel()]
    torch.testing.assert_close(
        clip_grad_norm_(iter(ours), limit, order, False, foreach=True),
        torch.nn.utils.clip_grad_norm_(filled, limit, order),
    )
    torch.testing.assert_close([w.grad for w in ours], [w.grad for w in theirs])


def test_bad_options_and_gradients():
    weight = torch.nn.Parameter(torch.ones(2))
    for options, text in (
        ({"lr": -1}, "AdamW: lr is -1, but must not be negative"),
        ({"betas": (0.9, 1)}, "betas is (0.9, 1)"),
        ({"ema_decay": 2}, "ema_decay is 2"),
        ({"max_grad_norm": -1}, "max_grad_norm is -1"),
        ({"differentiable": True}, "differentiable is True"),
    ):
        with raises(ValueError, text):
            AdamW([weight], **options)
    with raises(ValueError, "amsgrad is True"):
        Lion([weight]).load_state_dict(torch.optim.AdamW([weight], amsgrad=True).state_dict())
    assert clip_grad_norm_(weight, 1) == 0
    weight.grad = torch.tensor([1, math.inf])
    with raises(RuntimeError, "the gradients' norm is inf"):
        clip_grad_norm_(weight, 1, error_if_nonfinite=True)
    assert weight.grad[0] == 1


@pytest.mark.parametrize(
    ("option", "value", "kind"),
    [
        *(
            (option, torch.tensor([0.5, 0.5]), ValueError)
            for option in ("lr", "eps", "weight_decay", "ema_decay", "max_grad_norm")
        ),
        ("state_dtype", torch.int32, TypeError),
        ("rounding", "truncate", ValueError),
        ("seed", 0.5, TypeError),
        ("amsgrad", torch.ones(2), TypeError),
        ("lr", None, TypeError),
        ("lr", "1e-3", TypeError),
        ("betas", 0.9, ValueError),
        ("betas", (0.9, None), TypeError),
        ("maximize", torch.ones(2), TypeError),
    ],
)
def test_an_error_names_its_option(option, value, kind):
    weight = torch.nn.Parameter(torch.ones(2))
    with raises(kind, f"AdamW: {option}"):
        AdamW([weight], **{option: value})
    with raises(kind, f"AdamW: {option}"):
        AdamW([{"params": [weight], option: value}])


def test_clipping_names_its_arguments():
    weight = torch.nn.Parameter(torch.ones(2))
    with raises(
        ValueError, "clip_grad_norm_: max_norm is tensor([1., 1.]), but must be one number"
    ):
        clip_grad_norm_(weight, torch.ones(2))
    with raises(TypeError, "clip_grad_norm_: parameters must be a tensor or an iterable of them"):
        clip_grad_norm_({"weight": weight}, 1)


def spoil_gradient(group):
    group["params"][-1].grad = group["params"][-1].grad.to_sparse()


@pytest.mark.parametrize("kind", [AdamW, Lion])
@pytest.mark.parametrize("steps", [0, 1])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (spoil_gradient, "sparse"),
        (lambda group: group.update(lr=torch.ones(2)), "lr is"),
        (lambda group: group.update(rounding="up"), "rounding is 'up'"),
        (lambda group: group.update(differentiable=True), "differentiable is True"),
        (
            lambda group: setattr(
                group["params"][-1], "data", group["params"][-1].data[:1].expand(3000)
            ),
            "share memory",
        ),
    ],
)
def test_a_refused_step_changes_nothing(twins, kind, steps, spoil, cause):
    weights, _ = twins()
    optimizer = kind(in_groups(weights), ema_decay=0.5)
    give_gradients(1, weights)
    for _ in range(steps):
        optimizer.step()
    spoil(optimizer.param_groups[1])
    before = copy.deepcopy(([w.detach() for w in weights], optimizer.state_dict()["state"]))
    with pytest.raises((TypeError, ValueError), match=f"{kind.__name__}, group 1: .*{cause}"):
        optimizer.step()
    torch.testing.assert_close((weights, optimizer.state_dict()["state"]), before, rtol=0, atol=0)


def test_a_group_with_its_own_max_grad_norm(twins):
    ours, theirs = twins()

    def groups(weights, first, second):
        return [
            {"params": weights[:1]},
            {"params": weights[1:3]} | first,
            {"params": weights[3:4]} | second,
            {"params": weights[4:]},
        ]

    fused = AdamW(
        groups(ours, {"max_grad_norm": 0.1}, {"max_grad_norm": None}), 0.1, eps=1, max_grad_norm=2
    )
    plain = torch.optim.AdamW(groups(theirs, {}, {}), 0.1, eps=1)
    give_gradients(1, ours, theirs)
    fused.step()
    torch.nn.utils.clip_grad_norm_(theirs[1:3], 0.1)
    torch.nn.utils.clip_grad_norm_([theirs[0], theirs[4]], 2)
    plain.step()
    torch.testing.assert_close(ours, theirs)


def test_parameters_as_a_checkpoint_maps_them_train_in_place():
    memory = bytearray(1 + 4 * 3000)
    ours = torch.nn.Parameter(torch.frombuffer(memory, dtype=torch.float32, offset=1).view(60, 50))
    theirs = torch.nn.Parameter(torch.zeros(60, 50))
    optimizers = (
        AdamW([ours], 0.1, max_grad_norm=1e6, ema_decay=0.5),
        torch.optim.AdamW([theirs], 0.1),
    )
    for step in range(1, 4):
        give_gradients(step, [ours], [theirs])
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(torch.frombuffer(memory[1:], dtype=torch.float32), theirs.view(-1))


@pytest.mark.gpu
def test_a_captured_step_counts_on_and_reads_its_rate():
    ours, theirs = (torch.nn.Parameter(torch.ones(5000, device="cuda")) for _ in range(2))
    ours.grad, theirs.grad = torch.full_like(ours, 0.5), torch.full_like(ours, 0.5)
    rate = torch.tensor(0.125, device="cuda")
    fused, plain = AdamW([ours], rate, max_grad_norm=1e6), torch.optim.AdamW([theirs], 0.125)
    fused.step()
    plain.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fused.step()
    for lr in (0.25, 0.5):
        rate.fill_(lr)
        plain.param_groups[0]["lr"] = lr
        graph.replay()
        plain.step()
    torch.testing.assert_close(ours, theirs)
