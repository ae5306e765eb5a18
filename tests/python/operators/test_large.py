"""Positions past 2^31."""

import pytest
import torch

import serried as sr


def test_a_row_of_more_than_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.ones(size + 3, dtype=torch.uint8, device=backend.torch_device)
    values[size - 1], values[size + 1] = 7, 9
    rows = sr.Ragged(values, [0, size, size + 3])
    assert sr.sum(rows).tolist() == [size + 6, 11]
    assert sr.max(rows).tolist() == [7, 9]
    assert sr.argmax(rows).tolist() == [size - 1, 1]
    assert sr.argmax([values, values[:1]]).tolist() == [size + 1, 0]
    assert sr.argmax(values.view(-1, 8), 0).tolist()[6] == size // 8


def test_places_that_lie_two_billion_bytes_apart(backend):
    memory = torch.zeros(2**31 + 64, dtype=torch.uint8, device=backend.torch_device)
    memory[:16], memory[2**31 + 32 : 2**31 + 48] = 1, 2
    assert sr.sum(memory.as_strided((2, 16), (2**31 + 32, 1)), 0).tolist() == [3] * 16


def test_copies_past_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.ones(size, dtype=torch.uint8, device=backend.torch_device)
    values[2**31 :] = torch.arange(2, 7)
    tail = list(range(1, 7))
    joined = sr.concat([values[-3:], values, values[-1:]])
    assert joined[-7:].tolist() == [*tail, 6]
    assert sr.sum(joined) == size + 15 + 15 + 6
    assert sr.split(joined, [-1, 7], out=[None, values[:7]])[1].tolist() == [*tail, 6]

    rows = sr.Ragged(joined, [3, size + 3, size + 4])
    sr.cast(rows, scale=[2, 3], out=rows)
    assert joined[-7:].tolist() == [2, 4, 6, 8, 10, 12, 18]
    columns = sr.unstack(joined[1:].view(-1, 8)[:, 6:], 1)
    assert [column[-2:].tolist() for column in columns] == [[2, 12], [2, 18]]


def test_positions_past_what_float32_counts(backend):
    shapes = [(1, channels, 170, 256) for channels in (256, 128, 128)]
    xs = [torch.rand(shape, device=backend.torch_device) for shape in shapes]
    joined = sr.concat(xs, 1)
    assert joined.numel() > 2**24
    assert torch.equal(joined, torch.cat(xs, 1))
    assert all(map(torch.equal, sr.split(joined, [256, 128, 128], 1), xs))


def test_selecting_past_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.zeros(size + 3, dtype=torch.uint8, device=backend.torch_device)
    values[size - 1], values[5], values[size + 1] = 7, 7, 9
    rows = sr.Ragged(values, [0, size, size + 3])
    indices = sr.topk(rows, 3).indices
    assert indices.tolist() == [[5, size - 1, 0], [1, 0, 2]]
    assert sr.take(rows, indices).tolist() == [[7, 7, 0], [9, 0, 0]]
    assert sr.flat_indices(indices, rows).tolist()[1] == [size + 1, size, size + 2]


def test_updating_past_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.zeros(size + 3, dtype=torch.uint8, device=backend.torch_device)
    sr.Update("x = index >> 31;", writes="x")(x=values)
    assert values[-9:].tolist() == [0] + [1] * 8
    sums = values.new_zeros(2, dtype=torch.int64)
    add = sr.Update("sum = ++x;", writes="x", reduces={"sum": "sum"})
    add(x=sr.Ragged(values, [1, size, size + 2]), sum=sr.per_row(sums))
    assert (sums.tolist(), values[-2:].tolist()) == ([size + 4, 4], [2, 1])


def test_scanning_and_filtering_past_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.zeros(size + 3, dtype=torch.uint8, device=backend.torch_device)
    values[5], values[size - 2], values[size + 1] = 1, 1, 1
    rows = sr.Ragged(values, [0, size, size + 3])
    assert sr.compress(rows, values.view(torch.bool)).tolist() == [[1, 1], [1]]
    sr.cumsum(rows, out=rows)
    assert values[-7:].tolist() == [1, 1, 2, 2, 0, 1, 1]


@pytest.mark.gpu
def test_every_operator_past_four_billion_elements():
    """All rows are alike but the last, so PyTorch needs only two for its answers."""
    if torch.cuda.get_device_properties().total_memory < 40e9:
        pytest.skip("needs 40 GB on the GPU")
    count, length = 2**22 + 1, 1024
    torch.manual_seed(0)
    ends = torch.randint(0, 200, (2, length), dtype=torch.uint8, device="cuda")
    dense = ends[0].repeat(count, 1)
    dense[-1] = ends[1]
    rows = sr.Ragged(dense.view(-1), torch.arange(count + 1, device="cuda") * length)
    backwards = torch.arange(length, device="cuda").flip(0).expand(count, -1)
    ascending, order = ends.sort(stable=True)

    def check(result, expected):
        ours = [result[0], result[count - 2], result[count - 1]]
        for own, wanted in zip(ours, [expected[0], expected[0], expected[1]], strict=True):
            torch.testing.assert_close(own, wanted)

    check(sr.sum(rows, dtype="int64"), ends.sum(1))
    check(
        sr.sum(dense, 0, dtype="int64").expand(count, -1),
        [ends[0].long() * (count - 1) + ends[1]] * 2,
    )
    check(sr.cast(rows, "int8"), ends.clamp(max=127).char())
    check(sr.concat([dense[:, 100:], dense[:, :100]], 1), ends.roll(-100, 1))
    check(sr.concat([rows[:5], rows[5:]]), ends)
    check(sr.split(dense, [1, -1], 1)[1], ends[:, 1:])
    check(sr.stack([dense[:, :512], dense[:, 512:]], 1), ends.view(2, 2, -1))
    check(sr.unstack(dense.view(count, -1, 2), 2)[1], ends[:, 1::2])
    check(rows.to_padded().to_ragged(), ends)
    check(sr.sort(dense), ascending)
    check(sr.median(dense, 1), ends.double().quantile(0.5, 1))
    check(sr.topk(dense, 8, largest=False).indices, order[:, :8])
    check(sr.topk_mask(dense, 8, largest=False), order.argsort() < 8)
    check(sr.take(dense, backwards), ends.flip(1))
    check(sr.put(dense, backwards, dense), ends.flip(1))
    check(sr.flat_indices(backwards[:, 0], rows) - rows.offsets[:-1], backwards[:2, 0])
    check(sr.cummax(rows), ends.cummax(1).values)
    check(sr.expand(dense[:, 0], rows), ends[:, :1].expand(2, length))
    check(sr.compress(rows, rows.values != 7), [row[row != 7] for row in ends])
    check(sr.take_rows(rows, torch.arange(count, device="cuda")), ends)
    halves = sr.cast(rows, "float16", scale=0.01)
    expected = torch.stack([halves[0], halves[count - 1]]).softmax(1)
    check(sr.softmax(halves, out=halves), expected)
    sr.Update("x += index >> 32;", writes="x")(x=rows)
    check(rows, [ends[0], ends[1] + 1])
    del dense, rows, halves
    torch.cuda.empty_cache()
