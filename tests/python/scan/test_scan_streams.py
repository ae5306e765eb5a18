"""Scans, softmax and the filters never wait for a GPU, and can be captured."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import serried as sr
from expect import raises
from samples import offsets_of

pytestmark = pytest.mark.gpu

LENGTHS = [5, 0, 100, 3000, 40_000]


def everything(x, picks):
    chosen = sr.take_rows(x, picks > 1)
    return [
        sr.cumsum(x, reverse=True).buffer,
        sr.softmax(x).buffer,
        sr.expand(picks, x).buffer,
        sr.sum(sr.compress(x, x.buffer > 0)),
        sr.sum(sr.take_rows(x, picks, max_size=200_000)),
        chosen,
    ]


def inputs():
    offsets = torch.from_numpy(offsets_of(LENGTHS)).cuda()
    return sr.Ragged(torch.randn(sum(LENGTHS), device="cuda"), offsets), torch.tensor(
        [4, 0, 4, 2, 1]
    ).cuda()


def test_nothing_waits():
    with torch.cuda.stream(torch.cuda.Stream()):
        x, picks = inputs()
        everything(x, picks)
        torch.cuda._sleep(1_000_000_000)
        everything(x, picks)
        assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_a_replay_reads_new_values_offsets_and_picks():
    x, picks = inputs()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        *captured, chosen = everything(x, picks)
        sums = sr.sum(chosen)
        with raises(RuntimeError, "give max_size"):
            sr.take_rows(x, picks)
    for lengths in (LENGTHS[::-1], LENGTHS):
        x.values.normal_()
        x.offsets.copy_(torch.from_numpy(offsets_of(lengths)))
        picks -= 1
        graph.replay()
        *direct, wanted = everything(x, picks)
        assert all(map(torch.equal, captured, direct))
        assert chosen.tolist() == wanted.tolist()
        assert sums.tolist() == sr.sum(wanted).tolist() + [0] * (5 - len(wanted))


def test_streams_whose_blocks_wait_for_each_other_all_finish():
    x = sr.Ragged.from_lengths(torch.randn(30_000_000, device="cuda"), [30_000] * 1000)
    wanted = [sr.softmax(x).values, sr.cumsum(x.values)]
    torch.cuda.synchronize()

    def work(_):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [(sr.softmax(x).values, sr.cumsum(x.values)) for _ in range(3)]
            return all(all(map(torch.equal, each, wanted)) for each in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_scratch_is_a_small_share():
    x = torch.ones(1 << 24, dtype=torch.float16, device="cuda")
    for call in (sr.cumsum, sr.softmax):
        call(x)
        assert sr.debug.last_scratch_bytes() < 0.02 * x.nbytes
