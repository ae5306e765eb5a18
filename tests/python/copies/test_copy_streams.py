"""Copies on a GPU: their launches, and that they never wait and can be captured."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import serried as sr
from expect import raises

pytestmark = pytest.mark.gpu


def launches(call):
    before = sr.debug.launch_count()
    call()
    return sr.debug.launch_count() - before


@pytest.mark.parametrize("count", [1, 100_000])
def test_one_launch_for_a_pair_of_dtypes(count):
    whole = torch.randn(count, 3, device="cuda")
    xs = list(whole)
    results = []
    for call in (
        lambda: sr.concat(sr.cast(xs, "bfloat16")),
        lambda: sr.stack(sr.unstack(whole), dtype="bfloat16"),
        lambda: sr.concat(sr.split(whole, count), dtype="bfloat16"),
    ):
        assert launches(lambda call=call: results.append(call())) == 2
    assert all(torch.equal(result.view(-1, 3), whole.bfloat16()) for result in results)
    rows = sr.Ragged(whole, range(count + 1))
    assert launches(lambda: sr.cast(rows, "bfloat16", scale=whole[:, 0])) == 1
    assert launches(lambda: sr.concat([rows, rows], 1)) <= 5


def test_strides_take_no_launch_of_their_own_and_dtypes_one_each():
    matrix = torch.ones(70, 90, device="cuda")
    xs = [matrix, matrix.T, matrix[:9, ::2], matrix[:, :3]]
    assert launches(lambda: sr.cast(xs, "float16")) == 1
    mixed = [*xs, matrix.byte(), matrix]
    assert launches(lambda: sr.cast(mixed, "float16")) == 2


def every_copy(tensors, rows, scale):
    """Each result as one tensor."""
    flat = sr.concat(tensors)
    padded = rows.to_padded(3, check=False)
    return [
        flat,
        sr.concat(sr.cast(tensors, "float16", scale=list(range(len(tensors))))),
        sr.stack(sr.split(flat, 3), 1),
        sr.Batch(tensors).to_ragged().buffer,
        sr.cast(rows, "float16", scale=scale).buffer,
        padded.data,
        sr.sum(padded.to_ragged()),
        sr.sum(sr.concat([rows, rows], 1)),
    ]


def inputs():
    values = torch.randn(sum(range(1000)), device="cuda")
    rows = sr.Ragged(values[:9], torch.tensor([0, 1, 1, 9], device="cuda"))
    return values, (list(values.split(list(range(1000)))), rows, values[:3])


def test_nothing_waits():
    _, arguments = inputs()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        expected = every_copy(*arguments)
        every_copy(*arguments)  # the stream's pool is warm
        torch.cuda._sleep(2_000_000_000)
        results = every_copy(*arguments)
        assert not torch.cuda.current_stream().query()
        assert all(map(torch.equal, results, expected))


def test_a_replay_reads_new_values_and_outlives_its_tables():
    values, (tensors, rows, scale) = inputs()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = every_copy(tensors, rows, scale)
    for shift in range(1, 6):  # tables of the same size, which would take over a freed one
        every_copy(tensors[shift:] + tensors[:shift], rows, scale)
    values.normal_()
    rows.offsets.copy_(torch.tensor([1, 5, 6, 8]))
    graph.replay()
    assert torch.equal(results[0], values)
    assert all(map(torch.equal, results, every_copy(tensors, rows, scale)))


def test_a_checking_to_padded_is_refused_in_a_capture():
    rows = sr.Ragged(torch.ones(3, device="cuda"), [0, 3])
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        for options in ({"capacity": 3}, {"check": False}):
            with raises(RuntimeError, "give a capacity and check=False"):
                rows.to_padded(**options)
        rows.to_padded(3, check=False)


def test_threads_share_a_batch_on_their_own_streams():
    values, (tensors, _, _) = inputs()
    batch = sr.Batch(tensors)
    torch.cuda.synchronize()

    def work(scale):
        with torch.cuda.stream(torch.cuda.Stream()):
            results = [sr.concat(sr.cast(batch, "float32", scale=scale)) for _ in range(10)]
            return all(torch.equal(result, values * scale) for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
