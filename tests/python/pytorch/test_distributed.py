"""Two processes over Gloo on loopback, and one over NCCL, give the result of a plain one."""

import copy
import datetime
import itertools
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor

import serried as sr
from serried.torch import AdamW, all_reduce, clip_grad_norm_


def train(model, batches):
    optimizer, norms = (
        AdamW(model.parameters(), 0.05, eps=0.01, max_grad_norm=0.2, ema_decay=0.5),
        [],
    )
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        norms.append(clip_grad_norm_(model.parameters(), 0.3))
        optimizer.step()
    return norms


def check_training(rank, ranks, device):
    torch.manual_seed(0)
    alone = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))
    batches = 3 * torch.randn(4, ranks, 8, 6)
    replicated = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    sharded = fully_shard(copy.deepcopy(alone), mesh=init_device_mesh(device, (ranks,)))
    assert sharded[2].weight.to_local().numel() == (5 if rank == 0 else 0)
    norms = train(alone, batches)
    assert norms[0] > 0.3
    for model in (replicated, sharded):
        torch.testing.assert_close(train(model, batches[:, rank]), norms)
        whole = [w.full_tensor() if model is sharded else w for w in model.parameters()]
        torch.testing.assert_close(whole, list(alone.parameters()))


def check_replicas_stay_equal(rank, ranks):
    torch.manual_seed(rank)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(40, 40).bfloat16())
    optimizer = AdamW(model.parameters(), 1e-4, rounding="stochastic", seed=3)
    before = model.module.weight.detach().clone()
    for _ in range(5):
        optimizer.zero_grad()
        model(torch.randn(8, 40).bfloat16()).square().mean().backward()
        optimizer.step()
    replicas = [torch.empty_like(before) for _ in range(ranks)]
    dist.all_gather(replicas, model.module.weight.detach())
    assert torch.equal(replicas[0], replicas[-1])
    assert (replicas[0] != before).float().mean() > 0.2


def check_placements(rank, ranks, device):
    """A gradient need not lie as its parameter does."""
    mesh, whole = init_device_mesh(device, (ranks,)), torch.tensor([[3.0, -4.0], [0.0, 12.0]])
    share = whole if ranks == 1 else (whole + 7 if rank == 0 else torch.full_like(whole, -7))
    expected = torch.nn.Parameter(torch.ones(2, 2))
    expected.grad = whole / 13
    torch.optim.AdamW([expected], 0.1, eps=1).step()
    for own, gradients in itertools.product(
        (Replicate(), Shard(0)), (Partial(), Replicate(), Shard(0), Shard(1))
    ):
        for fused in (True, False):
            weight = torch.nn.Parameter(distribute_tensor(torch.ones(2, 2), mesh, [own]))
            weight.grad = (
                DTensor.from_local(share.clone(), mesh, [gradients])
                if gradients.is_partial()
                else distribute_tensor(whole.clone(), mesh, [gradients])
            )
            if not fused:
                assert clip_grad_norm_(weight, 1) == 13
            AdamW([weight], 0.1, eps=1, max_grad_norm=1 if fused else None).step()
            torch.testing.assert_close(weight.full_tensor(), expected)
    with pytest.raises(TypeError, match="x is a DTensor"):
        sr.sum(weight.detach())


def check_all_reduce(rank, ranks):
    update = sr.Update("sum = most = x;", reads="x", reduces={"sum": "sum", "most": "fmax"})
    x = torch.arange(12.0).view(4, 3)
    own = x if rank == 0 else x[:0]
    columns, total, most = torch.zeros(3, 2)[:, 0], torch.zeros(()), torch.zeros(2)
    first = update.bind(x=own, sum=torch.zeros(3), most=torch.zeros(()))
    first(sum=columns)
    group = sr.Group([first, update.bind(x=[own, x + rank], sum=total, most=sr.per_row(most))])
    group()
    with mock.patch.object(dist, "all_reduce", wraps=dist.all_reduce) as collective:
        all_reduce(group)
    assert collective.call_count == 2
    assert columns.tolist() == [18, 22, 26]
    assert total.item() == (3 * 66 + 12 if ranks == 2 else 2 * 66)
    assert most.tolist() == [11, 10 + ranks]


def run_rank(rank, ranks, device, store):
    transport, timeout = "gloo" if device == "cpu" else "nccl", datetime.timedelta(seconds=120)
    dist.init_process_group(transport, f"file://{store}", timeout, ranks, rank)
    torch.set_default_device(device)
    try:
        check_training(rank, ranks, device)
        check_replicas_stay_equal(rank, ranks)
        check_placements(rank, ranks, device)
        check_all_reduce(rank, ranks)
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize(
    ("ranks", "device"), [(2, "cpu"), (1, "cpu"), pytest.param(1, "cuda", marks=pytest.mark.gpu)]
)
def test_ranks_of_which_a_second_has_an_empty_shard(tmp_path, monkeypatch, ranks, device):
    for transport in ("GLOO", "NCCL"):
        monkeypatch.setenv(f"{transport}_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (ranks, device, tmp_path / "store"), ranks)
