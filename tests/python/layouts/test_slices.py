"""A slice of a Ragged costs what its own rows do. `compact` and `chunks` leave the rest."""

import ctypes
import mmap
import resource

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from catalogue.calls import contents
from expect import outside_of, raises

ROWS = [[1, 2], [], [3], [4, 5, 6], []]
DOUBLE = sr.Update("x *= 2;", writes="x")
TOTAL = sr.Update("total = x;", reads="x", reduces={"total": "sum"})


def summed(x):
    total = x.values[: len(x)] * 0
    TOTAL(x=x, total=sr.per_row(total))
    return total


def doubled(x):
    copy = sr.cast(x, "float32")
    DOUBLE(x=copy)
    return copy


WITH_PARENTS_PLACES = {
    "softmax": (sr.softmax, 0),
    "cumsum": (lambda x: sr.cumsum(x, reverse=True), 0),
    "cast": (lambda x: sr.cast(x, "bfloat16"), 0),
    "sort": (sr.sort, 0),
    "argsort": (sr.argsort, -1),
    "topk_mask": (lambda x: sr.topk_mask(x, 2), 0),
    "expand": (lambda x: sr.expand(sr.max(x), x), 0),
    "take": (lambda x: sr.take(x, sr.argsort(x)), 0),
    "put": (lambda x: sr.put(x, sr.argsort(x), x), 0),
    "row_ids": (lambda x: x.with_values(x.row_ids()), -1),
    "update": (doubled, 0),
}
"""And what they hold outside the rows."""

CALLS = {name: call for name, (call, _) in WITH_PARENTS_PLACES.items()} | {
    "stats": lambda x: sr.stats(x, ("var", "argmax")),
    "topk": lambda x: sr.topk(x, 3),
    "compress": lambda x: sr.compress(x, sr.topk_mask(x, 2)),
    "take_rows": lambda x: sr.take_rows(x, x.lengths > 2),
    "concat": lambda x: sr.concat([x, x], 1),
    "to_padded": lambda x: x.to_padded(),
    "update by row": summed,
}


def slice_of_a_parent(size, wrap=np.asarray):
    """With the same rows alone. The parent's memory exists only once it is touched."""
    values = np.frombuffer(mmap.mmap(-1, 4 * size, mmap.MAP_PRIVATE), "f4")
    offsets = np.cumsum([size // 3, 5, 0, 3000, 1, 70_000, 17])
    own = values[offsets[0] : offsets[-1]]
    own[:] = np.random.default_rng(0).standard_normal(len(own))
    return sr.Ragged(wrap(values), offsets), sr.Ragged(wrap(own), offsets - offsets[0])


@pytest.fixture
def _small_pages():
    set_huge_pages_off, libc = 41, ctypes.CDLL(None)
    libc.prctl(set_huge_pages_off, 1, 0, 0, 0)
    yield
    libc.prctl(set_huge_pages_off, 0, 0, 0, 0)


@pytest.mark.usefixtures("_small_pages")
@pytest.mark.parametrize("name", CALLS)
def test_the_parents_other_places_are_not_touched(name):
    size = 2**28
    some, alone = slice_of_a_parent(size)
    expected = contents(CALLS[name](alone))
    CALLS[name](some)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    result = CALLS[name](some)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    assert contents(result) == expected
    assert faults < 2000  # the rows take some hundred pages, and all places 65,536 or more


@pytest.mark.parametrize("size", [400_000, 5_000_000])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("name", WITH_PARENTS_PLACES)
def test_a_result_still_has_the_parents_places(name, wrap, size):
    some, alone = slice_of_a_parent(size, wrap)
    call, outside = WITH_PARENTS_PLACES[name]
    for _ in range(2):
        result = call(some)
        assert (len(result.values), type(result.values)) == (size, type(some.values))
        assert contents(result) == contents(call(alone))
        assert (outside_of(result) == outside).all()
        result.values[...] = 1  # which no later result sees


def test_a_slice_has_a_gradient():
    values = torch.ones(1_000_000, requires_grad=True)
    result = sr.cumsum(sr.Ragged(values, [0, 5, 8, 1_000_000])[1:2])
    result.values.mul_(2).sum().backward()
    assert values.grad[5:8].tolist() == [6, 4, 2]
    assert values.grad.count_nonzero() == 3


@pytest.mark.parametrize("dtype", ["i4", "i8", "u1", "u8"])
def test_compact_and_chunks(backend, dtype):
    values = backend.put_copy(np.float32([9, 1, 2, 3, 4, 5, 6, 9]))
    rows = sr.Ragged(values, backend.put(np.array([1, 3, 3, 4, 7, 7], dtype)))
    for view, expected in [
        (rows.compact(), ROWS),
        (rows[2:4].compact(), ROWS[2:4]),
        (rows[3:3].compact(), []),
        *zip(rows.chunks(2), [ROWS[:2], ROWS[2:4], ROWS[4:]], strict=True),
        *zip(rows.chunks(np.int64(5)), [ROWS], strict=True),
        *zip(rows[1:].chunks(2**70), [ROWS[1:]], strict=True),
    ]:
        assert view.tolist() == expected
        assert view.buffer.tolist() == [value for row in expected for value in row]
        assert to_numpy(view.offsets)[0] == 0
    assert list(rows[:0].chunks(3)) == []
    rows[2:3].compact().values[...] = 0
    assert rows[2].tolist() == [0]


def test_chunks_of_a_result_of_unknown_size(backend):
    rows = backend.ragged(np.arange(6.0), [0, 2, 3, 6])
    taken = sr.take_rows(rows, rows.lengths > 1)
    assert taken.compact().buffer.tolist() == [0, 1, 3, 4, 5]
    assert [chunk.tolist() for chunk in taken.chunks(1)] == [[[0, 1]], [[3, 4, 5]]]


def test_a_bad_chunk_size_is_refused_at_once():
    rows = sr.Ragged.from_list(ROWS)
    with raises(ValueError, "Ragged.chunks: n is 0, but must be at least 1"):
        rows.chunks(0)
    with raises(TypeError, "Ragged.chunks: n is 2.0, but must be an integer"):
        rows.chunks(2.0)
