"""Each of the GPU's ways to a token gives the CPU's bits, also when replayed from a graph."""

import pytest
import torch

import serried as sr
from guards import guarded_scratch  # noqa: F401 - a fixture
from samples import CHUNK, LANES, TUNING, offsets_of

pytestmark = pytest.mark.gpu

TILE = TUNING["sample_tile"]
WAYS = [
    # A row's spread, top_k, top_p and min_p.
    (1, 0, 1, 0),
    (1, 0, 0.9, 0),  # a window around the cutoff
    (1, 0, 0.9, 0.5),  # min_p ends above it
    (0, 0, 0.9, 0),  # it overflows
    (1, 20, 0.9, 0),  # maxima bound the top k
    (0, 20, 1, 0),  # all of them pass
    (1, TILE // 8, 0.9, 0),  # counts bound the top k
    (1, TILE, 1, 0),  # too many to list
]


def assert_as_on_the_cpu(result, logits, **options):
    on_cpu = {name: x.cpu() if torch.is_tensor(x) else x for name, x in options.items()}
    for own, expected in zip(result, sr.sample(logits, **on_cpu), strict=True):
        torch.testing.assert_close(own.cpu(), expected, rtol=0, atol=0, equal_nan=True)


def random_logits(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.sanitize
@pytest.mark.usefixtures("guarded_scratch")
@pytest.mark.parametrize(("dtype", "step"), [(torch.bfloat16, 1), (torch.float64, 2)])
def test_every_way_for_every_length(dtype, step):
    lengths = [0, LANES, LANES + 1, CHUNK + 1, 2 * TILE + 3]
    offsets = torch.from_numpy(offsets_of(lengths * len(WAYS)))
    spreads, top_k, top_p, min_p = torch.tensor(WAYS).repeat_interleave(len(lengths), 0).cuda().T
    values = random_logits(int(offsets[-1])) * spreads.cpu().repeat_interleave(offsets.diff())
    spaced = values.to(dtype).repeat_interleave(step).cuda()[::step]
    options = {"seed": 1, "counter": 2, "top_k": top_k.int(), "top_p": top_p, "min_p": min_p}
    result = sr.sample(sr.Ragged(spaced, offsets.cuda()), **options)
    assert_as_on_the_cpu(result, sr.Ragged(values.to(dtype), offsets), **options)


@pytest.mark.sanitize
@pytest.mark.usefixtures("guarded_scratch")
def test_bad_offsets_stay_within_the_scratch():
    values = random_logits(3 * TILE)
    offsets = torch.tensor([0, 5, 0, 2 * TILE, 0, 3 * TILE, -7, 2000, 9 * TILE] * 3)
    rows = sr.Ragged(values.cuda(), offsets.cuda(), check=False)
    result = sr.sample(rows, seed=0, counter=0, top_p=0.9)
    assert_as_on_the_cpu([part[0] for part in result], values[:5], seed=0, counter=0, top_p=0.9)


@pytest.mark.parametrize("shape", [(300_000, 5), (20_000, 40), (40, 5000), (2, 3_000_000)])
@pytest.mark.parametrize("options", [{}, {"top_p": 0.9}, {"top_k": 4}, {"top_k": 900}], ids=str)
def test_many_rows_and_many_tiles(shape, options):
    logits, options = random_logits(*shape), {"seed": 3, "counter": 4, **options}
    assert_as_on_the_cpu(sr.sample(logits.cuda(), **options), logits, **options)


def test_a_replay_reads_new_logits_lengths_and_options():
    generator, count = torch.Generator().manual_seed(0), len(WAYS)
    logits = sr.Padded(torch.zeros(count, 3 * TILE).cuda(), torch.zeros(count).int().cuda())
    options = {name: torch.zeros(count).long().cuda() for name in ("seed", "counter", "top_k")}
    options |= {name: torch.ones(count).cuda() for name in ("temperature", "top_p", "min_p")}
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sr.sample(logits, **options)
    for step in range(6):
        _, top_k, top_p, min_p = torch.tensor(WAYS).roll(step, 0).T
        temperature, seed = torch.arange(count).roll(-step) / 4, torch.arange(count) * step
        new = {"seed": seed, "counter": seed + 1, "top_k": top_k, "temperature": temperature}
        for name, values in (new | {"top_p": top_p, "min_p": min_p}).items():
            options[name].copy_(values)
        data = torch.randn(count, 3 * TILE, generator=generator)
        lengths = torch.randint(3 * TILE >> step // 2 * 4, (count,), generator=generator)
        logits.data.copy_(data)
        logits.lengths.copy_(lengths)
        graph.replay()
        assert_as_on_the_cpu(result, sr.Padded(data, lengths), **options)
