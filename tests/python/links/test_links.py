"""Building Links, their transpose, and the two orders of their values."""

import gc
import pickle
import weakref

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import serried as sr
from backends import INTEGERS, to_numpy
from expect import assert_all_identical, assert_identical, raises, rows_in
from link_oracle import grouped
from samples import TUNING, seeds


def listed(links):
    return links.ids.tolist()


def skewed(rng, rows, count):
    return np.maximum((rows * rng.random(count) ** 3).astype(np.int64) - 1, -1)[::-1].copy()


@pytest.mark.sanitize
@pytest.mark.parametrize("rows", [1, 2, 255, 256, 257, 65_535, 65_536, 70_000, 2**24 + 1])
@pytest.mark.parametrize("count", [0, 9, 3000, 3 * TUNING["radix_tile"] + 5])
def test_keys_of_any_number_of_bits(backend, rows, count):
    keys = np.random.default_rng(rows).integers(-1, rows, count)
    keys[:2] = rows - 1
    links = sr.Links.from_keys(backend.put(keys), rows)
    order = np.argsort(keys, kind="stable")[np.count_nonzero(keys < 0) :]
    assert (len(links), links.size) == (rows, count)
    assert_identical(links.ids.values, order.astype("i4"))
    assert_identical(links.lengths, np.bincount(keys[order], minlength=rows))


@given(seeds, st.integers(1, 60), st.integers(1, 60), st.integers(0, 400), st.booleans())
def test_edges_and_their_transpose(backend, seed, size, rows, count, check):
    rng = np.random.default_rng(seed)
    sources, targets, weights = (
        skewed(rng, size, count),
        skewed(rng, rows, count),
        rng.random(count),
    )
    links = sr.Links.from_edges(backend.put(sources), backend.put(targets), size, rows, check)
    edges = grouped(targets, rows)
    assert listed(links) == [sources[own].tolist() for own in edges]
    arranged = links.arrange(backend.put(weights))
    assert_all_identical(rows_in(arranged), [weights[own] for own in edges])
    assert_identical(links.restore(arranged), np.where(targets >= 0, weights, 0))

    is_whole = (sources >= 0) & (targets >= 0)
    turned = links.T.arrange(backend.put(weights))
    parts = (to_numpy(part) for part in (turned.values, links.T.ids.values, turned.offsets))
    expected = np.zeros((size, rows))
    np.add.at(expected, (sources[is_whole], targets[is_whole]), weights[is_whole])
    np.testing.assert_allclose(
        scipy.sparse.csr_array(tuple(parts), (size, rows)).toarray(), expected
    )
    assert all(row == sorted(row) for row in listed(links.T))
    assert_identical(links.T.restore(turned), np.where(is_whole, weights, 0))


def test_many_keys_on_several_threads(vector_unit):
    sr.set_num_threads(3)
    keys = np.random.default_rng(0).integers(-1, 50, 400_000)
    assert_all_identical(
        rows_in(sr.Links.from_keys(keys, 50).ids), [own.astype("i4") for own in grouped(keys, 50)]
    )


def test_the_transpose_is_kept_and_makes_no_cycle(backend):
    links = sr.Links(backend.put([[2, 0], [2, -1]]), 4)
    turned = links.T
    assert (turned is links.T, turned.T is links) == (True, True)
    assert (listed(turned), turned.size) == ([[0], [], [0, 1], []], 2)
    alive = weakref.ref(links)
    gc.disable()
    try:
        del links
        assert alive() is None
    finally:
        gc.enable()
    assert listed(turned.T) == [[2, 0], [2, -1]]


def id_layouts(backend):
    """Each has the same rows. With them come weights in the given order."""
    put = backend.put
    matrix, weights = np.array([[2, 0], [1, 9], [9, 9]]), np.float32([[1, 2], [3, 0], [0, 0]])
    yield sr.Padded(put(matrix), [2, 1, 0]), weights
    yield backend.ragged([2, 0, 1], [0, 2, 3, 3]), np.float32([1, 2, 3])
    yield backend.ragged([9, 2, 0, 1, 9], [0, 1, 3, 4, 4, 5])[1:4], np.float32([0, 1, 2, 3, 0])
    yield sr.Padded(put(matrix), [2, 1, 0]).to_ragged(), np.float32([1, 2, 3, 0, 0, 0])


def test_ids_in_any_layout(backend):
    for ids, weights in id_layouts(backend):
        links = pickle.loads(pickle.dumps(sr.Links(ids, 3)))
        assert (listed(links), listed(links.T)) == ([[2, 0], [1], []], [[0], [1], [0]])
        for own, rows in (links, [[1, 2], [3], []]), (links.T, [[2], [3], [1]]):
            arranged = own.arrange(backend.put(weights))
            assert arranged.tolist() == rows
            assert_identical(own.restore(arranged), weights)


def test_rows_are_read_by_their_own_offsets(backend):
    links = sr.Links.from_keys(backend.put([1, 0, 1]), 2)
    assert links.restore(backend.ragged([9, 9, 5, 6, 7], [2, 3, 5])).tolist() == [6, 5, 7]


@pytest.mark.parametrize("dtype", INTEGERS)
def test_any_integers(backend, dtype):
    ids = backend.put(np.array([1, 0, 1], dtype))
    assert listed(sr.Links.from_keys(ids, 2)) == [[1], [0, 2]]
    assert listed(sr.Links.from_edges(ids, ids, 2)) == [[0], [1, 1]]
    assert listed(sr.Links(ids[:, None], 2)) == [[1], [0], [1]]


def test_lists_columns_and_sizes_that_are_arrays():
    pandas = pytest.importorskip("pandas")
    keys = pandas.Series([1, 0, 1])
    assert listed(sr.Links.from_keys(keys, keys.max() + 1)) == [[1], [0, 2]]
    assert listed(sr.Links.from_edges([], [], 2)) == [[], []]
    assert repr(sr.Links([[1, 0]], 2)).startswith("Links(Ragged([[1, 0]], rows=1")


def test_later_writes_to_the_ids_change_nothing(backend):
    ids = backend.put_copy(np.int32([[1, 0]]))
    links = sr.Links(ids, 2)
    ids[0, 0] = 0
    assert listed(links) == [[1, 0]]


def test_positions_and_ids_past_32_bits(backend):
    links = sr.Links(backend.put([[2**33, -1]]), 2**33 + 1)
    assert_identical(links.ids.values, np.int64([2**33, -1]))


@pytest.mark.parametrize("bad", [3, -2, 2**32, -(2**63)])
def test_ids_out_of_range(backend, bad):
    good, spoiled = backend.put([0, 1, 2, 0]), backend.put([0, 1, bad, bad])
    makers = {
        "Links.from_keys: keys[2]": lambda check: sr.Links.from_keys(spoiled, 3, check),
        "sources[2]": lambda check: sr.Links.from_edges(spoiled, good, 3, check=check),
        "targets[2]": lambda check: sr.Links.from_edges(good, spoiled, 3, check=check),
        "Links: ids[1][0]": lambda check: sr.Links(spoiled.reshape(2, 2), 3, check),
        "ids[2][1]": lambda check: sr.Links(sr.Ragged(spoiled, [0, 1, 1, 4]), 3, check),
    }
    unchecked = [[0], [1], []], [[0, -1], [1], [-1]], [[0], [1], []], [[0, 1], [-1, -1]]
    for (position, make), rows in zip(
        makers.items(), (*unchecked, [[0], [], [1, -1, -1]]), strict=True
    ):
        with raises(ValueError, f"{position} is {bad}, but must be -1, or from 0 to below"):
            make(True)
        assert listed(make(False)) == rows


def test_bad_arguments(backend):
    ids, floats = backend.put([0, 1]), backend.put([0.0, 1])
    links = sr.Links.from_keys(ids, 2)
    for kind, text, call in [
        (TypeError, "keys has dtype float64", lambda: sr.Links.from_keys(floats, 2)),
        (TypeError, "sources has dtype float64", lambda: sr.Links.from_edges(floats, ids, 2)),
        (TypeError, "targets has dtype bool", lambda: sr.Links.from_edges(ids, ids > 0, 2)),
        (TypeError, "ids has dtype float64", lambda: sr.Links(floats[None], 2)),
        (TypeError, "ids has dtype float64", lambda: sr.Links(sr.Ragged(floats, [0, 2]), 2)),
        (ValueError, "use Links.from_keys", lambda: sr.Links(ids, 2)),
        (ValueError, "keys has shape (1, 2)", lambda: sr.Links.from_keys(ids[None], 2)),
        (ValueError, "rows is -1", lambda: sr.Links.from_keys(ids, -1)),
        (TypeError, "size", lambda: sr.Links(ids[None], 2.5)),
        (ValueError, "targets has 1 entries", lambda: sr.Links.from_edges(ids, ids[:1], 2)),
        (ValueError, "per_link has shape (1,)", lambda: links.arrange(floats[:1])),
        (TypeError, "per_link has type list", lambda: links.arrange([1, 2])),
        (TypeError, "must be a Ragged", lambda: links.restore(floats)),
        (ValueError, "ragged has 1 rows", lambda: links.restore(sr.Ragged(floats, [0, 2]))),
    ]:
        with raises(kind, text):
            call()


@pytest.mark.gpu
def test_a_graph_groups_new_keys_at_each_replay():
    generator = torch.Generator("cuda").manual_seed(0)
    keys = torch.zeros(50_000, dtype=torch.int64, device="cuda")
    table, outside = torch.rand(300, 8, device="cuda"), sr.Links.from_keys(keys[:5], 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        links = sr.Links.from_edges(keys.flip(0), keys, 300)
        sums = sr.sum(sr.Lookup(table, links.T))
        assert outside.T is not outside.T
    assert listed(outside.T) == [[0]] * 5
    for _ in range(2):
        keys.random_(-3, 310, generator=generator)
        graph.replay()
        fresh = sr.Links.from_edges(keys.flip(0), keys, 300, check=False)
        assert torch.equal(sums, sr.sum(sr.Lookup(table, fresh.T)))
