"""GPU calls keep to the caller's stream, never wait, and can be captured."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import serried as sr
from processes import run_python
from samples import CHUNK, offsets_of

pytestmark = pytest.mark.gpu

LENGTHS = [5, 0, 100, 3000, 1_100_000]
OFFSETS = offsets_of(LENGTHS).tolist()


def ones():
    return torch.ones(OFFSETS[-1], device="cuda")


def test_runs_on_the_current_stream_without_waiting():
    values = ones()
    sr.sum(sr.Ragged(values, OFFSETS))
    with torch.cuda.stream(torch.cuda.Stream()):
        sr.sum(sr.Ragged(values.mul_(1), OFFSETS))  # the stream's pool is warm
        torch.cuda._sleep(2_000_000_000)
        result = sr.sum(sr.Ragged(values.mul_(2), OFFSETS))
        assert not torch.cuda.current_stream().query()
        assert result.tolist() == [2 * length for length in LENGTHS]


def test_replay_reads_new_values_and_offsets():
    values, offsets = ones(), torch.tensor(OFFSETS, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        from_tensor = sr.sum(sr.Ragged(values, offsets))
        from_list = sr.sum(sr.Ragged(values, OFFSETS))
    for other in range(20):
        sr.sum(sr.Ragged(values, [0, other]))
    values.fill_(2)
    offsets.copy_(torch.from_numpy(offsets_of(LENGTHS[::-1])))
    graph.replay()
    assert from_tensor.tolist() == [2 * length for length in LENGTHS[::-1]]
    assert from_list.tolist() == [2 * length for length in LENGTHS]


def test_threads_on_their_own_streams():
    def work(factor):
        with torch.cuda.stream(torch.cuda.Stream()):
            rows = sr.Ragged(ones() * factor, OFFSETS)
            return torch.stack([sr.sum(rows) for _ in range(10)]).tolist()

    with ThreadPoolExecutor(4) as pool:
        for factor, results in enumerate(pool.map(work, range(4))):
            assert results == [[factor * length for length in LENGTHS]] * 10


@pytest.mark.parametrize(("size", "launches"), [(CHUNK, 1), (1_000_000, 2)])
@pytest.mark.parametrize("count", [1, 100_000])
def test_launches_and_scratch_do_not_follow_the_rows(size, launches, count, request):
    if request.config.getoption("--small-gpu") and count > 1:
        launches += 1  # so many tiles for one multiprocessor are found ahead
    offsets = torch.linspace(0, size, count + 1, device="cuda").long()
    rows = sr.Ragged(torch.ones(size, device="cuda"), offsets)
    before = sr.debug.launch_count()
    assert sr.sum(rows).sum() == size
    assert sr.debug.launch_count() - before == launches
    assert sr.debug.last_scratch_bytes() <= 0.02 * (rows.values.nbytes + offsets.nbytes)


def test_one_tile_takes_one_launch_and_many_are_found_ahead():
    for size, launches in ((5000, 1), (16_000_000, 3)):
        rows = sr.Ragged(torch.ones(size, device="cuda"), [0] * 2000 + [1, 3001, size])
        before = sr.debug.launch_count()
        assert sr.sum(rows).tolist() == [0] * 1999 + [1, 3000, size - 3001]
        assert sr.debug.launch_count() - before == launches


@pytest.mark.parametrize(
    "first_call",
    [
        """
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = [sr.sum(sr.Ragged(values, [0, 7, 5000]))]
        graph.replay()
        """,
        """
        results = []
        thread = threading.Thread(target=lambda: results.append(sr.sum(sr.Ragged(values, offsets))))
        thread.start()
        thread.join()
        """,
    ],
    ids=["in-a-capture", "in-a-new-thread"],
)
def test_the_very_first_call(first_call, tmp_path):
    code = f"""
        import threading, torch, serried as sr
        values, offsets = torch.ones(5000).cuda(), torch.tensor([0, 7, 5000]).cuda()
        {first_call}
        print(results[0].tolist())
    """
    assert run_python(code, SERRIED_CACHE_DIR=tmp_path) == "[7.0, 4993.0]"


@pytest.mark.parametrize("warm", [False, True])
@pytest.mark.parametrize("wrap", [list, sr.Batch])
def test_a_replay_outlives_its_batch_and_other_calls(wrap, warm):
    values = torch.ones(1_500_000, device="cuda")
    tensors = list(values[: sum(range(0, 3000, 3))].split(list(range(0, 3000, 3))))
    batch = wrap(tensors)
    if warm:
        sr.sum(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sr.sum(batch)
    del batch
    for shift in range(1, 6):  # tables of the same size, which would take over a freed one
        assert sr.sum(tensors[shift:] + tensors[:shift])[0] == 3 * shift
    values.fill_(2)
    graph.replay()
    assert result.tolist() == list(range(0, 6000, 6))


def test_a_batch_is_used_on_a_second_stream_before_its_upload_ends():
    tensors = [torch.ones(size, device="cuda") for size in range(100)]
    sr.sum(tensors[::-1])
    torch.cuda.synchronize()
    batch = sr.Batch(tensors)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        late = sr.sum(batch)
    assert sr.sum(batch).tolist() == list(range(100))
    torch.cuda.synchronize()
    assert late.tolist() == list(range(100))


def test_the_other_layouts_and_constructors_are_captured():
    data, lengths = torch.ones(3, 2000, device="cuda"), torch.tensor([1, 2, 3], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        packed = sr.Ragged.from_lengths(data.view(-1), lengths)
        by_ids = sr.Ragged.from_row_ids(data.view(-1), packed.row_ids(), 3)
        results = sr.sum(sr.Padded(data, lengths)), sr.sum(packed), by_ids.lengths, sr.sum(data, 1)
    lengths.fill_(2000)
    graph.replay()
    assert [result.tolist() for result in results] == [[2000] * 3] * 4
