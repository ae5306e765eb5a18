"""What may change between steps, although an optimizer keeps its plans."""

import copy
import gc
import weakref

import pytest
import torch

from expect import raises
from serried.torch import AdamW, clip_grad_norm_


@pytest.fixture
def pair(backend):
    """Ours and PyTorch's, after enough steps for the plans to settle."""
    torch.manual_seed(0)
    first = [torch.randn(4, 3, 2, 2, device=backend.torch_device) for _ in range(12)]
    first[1] = first[1].to(memory_format=torch.channels_last)
    both = [
        kind([torch.nn.Parameter(w.clone()) for w in first], 0.1)
        for kind in (AdamW, torch.optim.AdamW)
    ]
    step(*both)
    return both


def weights_of(optimizer):
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def step(*optimizers):
    for _ in range(4):
        for same in zip(*map(weights_of, optimizers), strict=True):
            gradient = torch.randn_like(same[0])
            for weight in same:
                weight.grad = gradient.clone()
        for optimizer in optimizers:
            optimizer.step()


def replace_a_moment(optimizer, weight):
    optimizer.state[weight]["exp_avg"] = torch.ones_like(weight)


def swap_a_moments_memory(optimizer, weight):
    optimizer.state[weight]["exp_avg_sq"].data = torch.ones_like(weight)


def offload_the_state(optimizer, _):
    for state in optimizer.state.values():
        for name in ("exp_avg", "exp_avg_sq"):
            state[name].data = state[name].data * 2


def exchange_two_moments(optimizer, weight):
    first, second = optimizer.state[weight], optimizer.state[weights_of(optimizer)[3]]
    first["exp_avg"], second["exp_avg"] = second["exp_avg"], first["exp_avg"]


def exchange_two_moments_memory(optimizer, weight):
    first, second = (optimizer.state[w]["exp_avg"] for w in (weight, weights_of(optimizer)[3]))
    first.data, second.data = second.data, first.data


def forget_a_second_moment(optimizer, weight):
    optimizer.state[weight]["exp_avg_sq"].zero_()


def move_a_weight(_, weight):
    weight.data = weight.data + 1


def drop_a_state(optimizer, weight):
    del optimizer.state[weight]


def reorder(optimizer, _):
    optimizer.param_groups[0]["params"].reverse()


def add_a_parameter(optimizer, weight):
    optimizer.param_groups[0]["params"].append(torch.nn.Parameter(weight.detach().clone()))


def add_a_group(optimizer, weight):
    optimizer.add_param_group({"params": torch.nn.Parameter(weight.detach().clone()), "lr": 1})


@pytest.mark.parametrize(
    "change",
    [
        replace_a_moment,
        swap_a_moments_memory,
        offload_the_state,
        exchange_two_moments,
        exchange_two_moments_memory,
        forget_a_second_moment,
        move_a_weight,
        drop_a_state,
        reorder,
        add_a_parameter,
        add_a_group,
    ],
)
def test_a_change_between_steps_is_followed(pair, change):
    for optimizer in pair:
        change(optimizer, weights_of(optimizer)[2])
    step(*pair)
    torch.testing.assert_close(*map(weights_of, pair))


def test_autograd_notices_what_a_step_wrote(pair):
    optimizer, weights = pair[0], weights_of(pair[0])
    factor = torch.ones_like(weights[0], requires_grad=True)
    for written in (*weights, *optimizer.state[weights[-1]].values()):
        loss = (factor * written).sum()
        optimizer.step()
        with raises(RuntimeError, "modified by an inplace operation"):
            loss.backward()


def test_the_state_lies_as_its_parameters_do(pair):
    optimizer, weights = pair[0], weights_of(pair[0])
    moments = [optimizer.state[weight]["exp_avg"] for weight in weights]
    assert [moment.untyped_storage().nbytes() for moment in moments] == [w.nbytes for w in weights]
    assert [moment.stride() for moment in moments] == [weight.stride() for weight in weights]


def test_nothing_that_the_user_drops_is_kept(pair):
    optimizer, weight = pair[0], weights_of(pair[0])[0]
    optimizer.max_grad_norm = 1
    optimizer.step()
    clip_grad_norm_(weights_of(optimizer), 1)
    tensors = weight, weight.grad, optimizer.state[weight]["exp_avg"]
    storages = [weakref.ref(tensor.untyped_storage()) for tensor in tensors]
    del tensors
    optimizer.zero_grad()
    optimizer.state.clear()
    weight.data = weight.data.clone()
    gc.collect()
    assert [storage() for storage in storages] == [None] * 3


def test_a_state_that_is_given_other_memory_frees_its_own(pair):
    states = list(pair[0].state.values())
    storage = weakref.ref(states[0]["exp_avg"].untyped_storage())
    offload_the_state(pair[0], None)
    assert storage() is None


def test_a_gradient_that_moves_onto_a_weight_is_refused(pair):
    optimizer, weights = pair[0], weights_of(pair[0])
    before = copy.deepcopy(weights)
    weights[0].grad = weights[2].detach()
    with raises(ValueError, "w[2] overlaps g[0]"):
        optimizer.step()
    torch.testing.assert_close(weights, before, rtol=0, atol=0)


def test_the_norm_is_that_before_clipping_and_scaling(backend):
    weights = [torch.zeros(1, device=backend.torch_device, requires_grad=True) for _ in range(2)]
    groups = [{"params": weights[0], "max_grad_norm": 0.5}, {"params": weights[1]}]
    optimizer, scaler = AdamW(groups, max_grad_norm=1), torch.amp.GradScaler(backend.torch_device)
    assert optimizer.grad_norm is None
    norms = []
    for factor in (1, 2):
        optimizer.zero_grad()
        scaler.scale(factor * (3 * weights[0] + 4 * weights[1])).backward()
        scaler.step(optimizer)
        scaler.update()
        norms.append(optimizer.grad_norm)
    assert torch.stack(norms).tolist() == [5, 10]
    assert norms[0].device == weights[0].device


def test_a_limit_of_infinity_gives_the_norm_alone(backend):
    weights = [torch.ones(1, device=backend.torch_device) for _ in range(2)]
    weights[0].grad, weights[1].grad = weights[0] * torch.inf, weights[1].clone()
    optimizer = AdamW(weights, 0.5, weight_decay=0, max_grad_norm=torch.inf)
    optimizer.step()
    assert optimizer.grad_norm == torch.inf
    assert weights[1].item() == pytest.approx(0.5)


def test_groups_have_the_first_releases_keys_until_an_option_is_chosen():
    """Or its distributed checkpoints would not load."""
    released = {"params", "lr", "betas", "eps", "weight_decay", "maximize", "ema_decay"}
    for options in ({}, {"amsgrad": True, "seed": 1}):
        (group,) = AdamW([torch.ones(1)], **options).state_dict()["param_groups"]
        assert group.keys() == released | options.keys()


def test_a_copy_keeps_moments_that_are_wider_than_their_parameters(pair):
    for weight in weights_of(pair[0]):
        weight.data, weight.grad = weight.data.bfloat16(), None
    states = copy.deepcopy(pair[0]).state.values()
    assert {state["exp_avg"].dtype for state in states} == {torch.float32}


def test_hooks_see_tensors_and_a_refused_load_changes_nothing(pair):
    optimizer, seen = pair[0], []
    optimizer.register_load_state_dict_pre_hook(lambda _, own: seen.append(own["state"][0]["step"]))
    before = copy.deepcopy(optimizer.state_dict())
    spoiled = copy.deepcopy(before)
    spoiled["param_groups"][0]["lr"] = -1
    with raises(ValueError, "lr is -1"):
        optimizer.load_state_dict(spoiled)
    assert seen == [4]
    torch.testing.assert_close(optimizer.state_dict()["state"], before["state"], rtol=0, atol=0)


@pytest.mark.gpu
def test_replays_round_as_steps_do():
    replayed, called = (torch.ones(5000, dtype=torch.bfloat16, device="cuda") for _ in range(2))
    replayed.grad = called.grad = torch.full_like(called, 0.5)
    first, second = (AdamW([w], rounding="stochastic", max_grad_norm=1) for w in (replayed, called))
    first.step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        first.step()
    for _ in range(3):
        graph.replay()
    for _ in range(4):
        second.step()
    assert torch.equal(replayed, called)
    assert first.grad_norm == second.grad_norm
