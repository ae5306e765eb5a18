"""Top-k and sort on a GPU: they never wait, can be captured, and keep to their scratch."""

import pytest
import torch

import serried as sr

pytestmark = pytest.mark.gpu


def test_a_sort_of_501_rows_is_captured():
    values = torch.randn(501 * 600, device="cuda")
    rows = sr.Ragged(values, torch.arange(502, device="cuda") * 600)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sr.sort(rows)
    for width in (600, 7, 100_000):
        rows.offsets.copy_((torch.arange(502) * width).clamp(max=300_000))
        values.normal_()
        graph.replay()
        assert torch.equal(result.values[:width], values[:width].sort().values)
        assert all(torch.equal(a, b.sort().values) for a, b in zip(result, rows, strict=True))


@pytest.mark.parametrize("max_k", [50, 2048, None])
def test_a_replay_reads_new_lengths_and_k(max_k):
    scores = torch.randn(3, 140_000, device="cuda")
    lengths, k = torch.zeros(2, 3, dtype=torch.int64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values, indices = sr.topk(sr.Padded(scores, lengths), k, max_k=max_k)
        taken = sr.take(scores, indices)
    for new_lengths, new_k in (([140_000, 9, 3000], [50, 50, 7]), ([0, 9000, 400], [5, 33, -4])):
        lengths.copy_(torch.tensor(new_lengths))
        k.copy_(torch.tensor(new_k))
        graph.replay()
        assert torch.equal(taken.data, values.data)
        for row, (length, count) in enumerate(zip(new_lengths, new_k, strict=True)):
            expected = (
                scores[row, :length].sort(descending=True, stable=True).indices[: max(count, 0)]
            )
            assert torch.equal(indices[row], expected)
            assert (indices.data[row, len(expected) :] == -1).all()


def test_nothing_waits():
    values = torch.randn(100_000, device="cuda")

    def calls():
        rows = sr.Ragged(values, [0, 5, 100_000])
        best = sr.topk(rows, [1, 2], max_k=2)
        return sr.put(*best, rows), sr.topk_mask([values], 3), sr.argsort(rows)

    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        calls()
        torch.cuda._sleep(2_000_000_000)
        calls()
        assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_launches_and_scratch_do_not_follow_the_rows(dtype):
    values, launches = torch.randn(20_000_000, device="cuda", dtype=dtype), set()
    for count in (5000, 1_000_000):
        rows = sr.Ragged(values, torch.arange(count + 1, device="cuda") * (len(values) // count))
        before = sr.debug.launch_count()
        sr.topk(rows, 16)
        assert sr.debug.last_scratch_bytes() <= 2**20 + 0.1 * (values.nbytes + rows.offsets.nbytes)
        sr.topk(rows, None, index_dtype="int32")
        assert sr.debug.last_scratch_bytes() <= 2**20 + 2 * (values.nbytes + 4 * len(values))
        launches.add(sr.debug.launch_count() - before)
    assert len(launches) == 1
