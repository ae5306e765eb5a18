"""A small call on a GPU is one launch without scratch, and has the bits of a large one."""

import numpy as np
import pytest

import serried as sr
from backends import Backend
from catalogue.calls import contents
from guards import guarded_scratch  # noqa: F401 - a fixture
from samples import CHUNK, LANES, around, offsets_of

pytestmark = [pytest.mark.gpu, pytest.mark.small_calls(True)]
GPU = Backend("gpu")
LENGTHS = [0, *around(1, LANES, 8 * LANES, 9 * LANES, 10 * LANES, CHUNK, CHUNK + LANES, 2 * CHUNK)]


def stats_with_one_nan(x, axis):
    """An empty row's variance is NaN, and a NaN's payload is not promised."""
    places, variances, masses = sr.stats(x, ("argmax", "var", "logsumexp"), **axis, skip_nan=True)
    variances[variances.isnan()] = np.nan
    return places, variances, masses


OPERATORS = {
    "sum": lambda x, axis: sr.sum(x, **axis),
    "stats": stats_with_one_nan,
    "cumsum": lambda x, _: sr.cumsum(x),
    "cummax": lambda x, _: sr.cummax(x, exclusive=True, reverse=True),
    "softmax": lambda x, _: sr.softmax(x),
    "log_softmax": lambda x, _: sr.log_softmax(x),
}


def random_values(shape, dtype):
    return GPU.put((np.random.default_rng(0).standard_normal(shape) * 4).astype(dtype))


def whole(result):
    """With what lies outside its rows."""
    if isinstance(result, sr.Ragged | sr.Padded):
        return result.buffer if isinstance(result, sr.Ragged) else result.data
    return result


def launches_of(call):
    before = sr.debug.launch_count()
    result = call()
    return result, sr.debug.launch_count() - before


def assert_same_both_ways(call, view=whole):
    results = []
    for allowed in (False, True):
        sr.debug.allow_small_calls(allowed)
        results.append(contents(view(call())))
    assert results[0] == results[1]


@pytest.mark.usefixtures("guarded_scratch")
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
def test_dense_rows_of_every_length(name, dtype):
    lengths = [*LENGTHS, 5000, *around(8 * CHUNK, 16 * CHUNK, 32 * CHUNK, 128 * CHUNK)]
    for length in lengths[1:]:
        x = random_values((3, length + 1), dtype)[:, 1:]
        assert_same_both_ways(lambda x=x: OPERATORS[name](x, {"axis": 1}))


@pytest.mark.sanitize
@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("layout", ["ragged", "padded", "list"])
def test_rows_of_mixed_lengths(name, layout):
    lengths = [*np.random.default_rng(0).permutation(LENGTHS), 9 * CHUNK + 5]
    if layout == "padded":
        x = sr.Padded(random_values((len(lengths), 10 * CHUNK), "f4"), lengths)
    else:
        x = sr.Ragged(random_values(sum(lengths) + 300, "f4"), offsets_of(lengths) + 7)
    x = list(x) if layout == "list" else x
    assert_same_both_ways(lambda: OPERATORS[name](x, {}))


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [1, 8, 64])
@pytest.mark.parametrize("dtype", ["f4", "u1", "f8"])
def test_topk(k, dtype):
    lengths = [3, 0, 300, 17, 2 * CHUNK + 1, 64, 9 * CHUNK, *[5] * 9]
    x = sr.Ragged(abs(random_values(sum(lengths), "f8")), offsets_of(lengths))
    x = sr.cast(x, dtype)
    assert_same_both_ways(lambda: sr.topk(x, k), view=tuple)
    assert launches_of(lambda: sr.topk(x, k))[1] == 2


@pytest.mark.sanitize
@pytest.mark.parametrize("operator", [sr.cumsum, sr.softmax])
def test_padded_rows_that_share_a_warp(operator):
    for capacity in (1, 3, 9, 17, 64, 65, 128):
        lengths = np.random.default_rng(capacity).integers(0, capacity + 1, 37)
        x = sr.Padded(random_values((len(lengths), capacity), "f4"), lengths)
        assert_same_both_ways(lambda x=x: operator(x))


@pytest.mark.parametrize("operator", [sr.cumsum, sr.softmax])
def test_in_place_where_a_warp_reads_its_chunks_twice(operator):
    def in_place():
        x = random_values(16 * CHUNK - 3, "f4")
        return operator(x, out=x)

    assert_same_both_ways(in_place)


@pytest.mark.parametrize("name", OPERATORS)
def test_one_launch(name):
    values = random_values(10_000, "f4")
    for x, axis in (sr.Ragged(values, [5, 9000, 9990]), {}), (values.view(2, -1), {"axis": 1}):
        assert launches_of(lambda x=x, axis=axis: OPERATORS[name](x, axis))[1] == 1
