"""Expand, compress and take_rows."""

import pickle

import numpy as np
import pytest
from hypothesis import given

import serried as sr
from backends import LAYOUTS, to_numpy
from expect import assert_all_identical, assert_identical, outside_of, rows_in
from samples import CHUNK, around, offsets_of, random_rows, row_lengths, seeds
from views import VIEWS, GuardedOutput, random_bits, viewed

F = np.float32
LENGTHS = [0, 0, *around(32, CHUNK), *[0, 1, 2] * 700, 70_000, 5, 0]


def masks_for(rows, seed=0, share=0.5):
    rng = np.random.default_rng(seed)
    return [rng.random(len(row)) < share for row in rows]


def bit_rows(lengths, dtype, features=()):
    offsets = offsets_of(lengths)
    return np.split(random_bits((offsets[-1], *features), dtype), offsets[1:-1])


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("layout", "features"), [("ragged", ()), ("ragged", (2, 3)), ("padded", (4,)), ("batch", ())]
)
def test_expand(backend, layout, features):
    lengths = LENGTHS if layout == "ragged" else [3, 0, 1500, 1]
    per_row = random_bits((len(lengths), *features), "i2")
    result = sr.expand(backend.put(per_row), backend.rows(layout, random_rows(lengths, F)))
    assert_identical(np.concatenate(rows_in(result)), np.repeat(per_row, lengths, 0))
    assert not outside_of(result).any()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "features"),
    [("u1", ()), ("f4", ()), ("c8", ()), ("f8", (3,)), ("f4", (8,))]
    + [("u1", (size,)) for size in (3, 9, 17, 33, 300)],
    ids=str,
)
def test_expand_in_every_width(backend, dtype, features):
    tile = sr.debug.tuning()["expand_tile"]
    lengths = [*around(tile), *[0] * 2 * tile, *LENGTHS[:-3], 20_000, *[1] * tile, 0]
    per_row = random_bits((len(lengths), *features), dtype)
    expected = np.repeat(per_row, lengths, 0)
    offsets = backend.put(offsets_of(lengths).astype("i4"))
    for view, out_view in zip(VIEWS * 2, ["contiguous"] * len(VIEWS) + [*VIEWS], strict=True):
        out = GuardedOutput(backend.put, expected, out_view)
        rows = sr.Ragged(out.array, offsets)
        sr.expand(viewed(backend.put, per_row, view), rows, out=rows)
        assert_identical(out.room, out.expected_room)


@given(lengths=row_lengths, seed=seeds)
def test_expand_any_rows(backend, lengths, seed):
    per_row = random_rows([len(lengths)], F, seed)[0]
    result = sr.expand(backend.put(per_row), backend.rows("ragged", random_rows(lengths, F)))
    assert_identical(np.concatenate(rows_in(result)), np.repeat(per_row, lengths))
    assert not outside_of(result).any()


def test_expand_undoes_a_dense_reduction(backend, ones):
    x = backend.put(random_bits((3, 4, 5), "i4"))
    for axis in (0, 1, 2, None):
        wanted = np.broadcast_to(to_numpy(x).max(axis, keepdims=True), x.shape)
        for keepdims in (False, True):
            assert_identical(sr.expand(sr.max(x, axis, keepdims=keepdims), x, axis), wanted)
    out = sr.Ragged(ones(4), [0, 0, 0])
    assert sr.expand(backend.put(F([7, 8])), sr.Ragged(ones(4), [1, 2, 3]), out=out) is out
    assert to_numpy(out.values).tolist() == [1, 7, 8, 1]


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@given(lengths=row_lengths, seed=seeds)
def test_compress_any_rows(backend, layout, lengths, seed):
    rows = random_rows(lengths, F, seed)
    masks = masks_for(rows, seed, seed % 5 / 4)
    result = sr.compress(backend.rows(layout, rows), backend.rows(layout, masks))
    assert_all_identical(
        rows_in(result), [row[mask] for row, mask in zip(rows, masks, strict=True)]
    )
    assert len(result.values) == sum(mask.sum() for mask in masks)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "features"),
    [("u1", ()), ("f4", ()), ("c16", ()), ("f2", (3,)), ("c8", (5, 7))],
    ids=str,
)
def test_compress_by_a_plain_mask(backend, dtype, features):
    rows = bit_rows(LENGTHS, dtype, features)
    values = np.concatenate(rows)
    for view in ("contiguous", "shifted", "every other"):
        raw = random_bits((len(values),), "u1") & 0x81
        x = sr.Ragged(viewed(backend.put, values, view), backend.put(offsets_of(LENGTHS)))
        result = sr.compress(x, viewed(backend.put, raw.view("?"), view))
        assert_identical(result.values, values[raw != 0])
        assert_identical(result.offsets, offsets_of(raw != 0)[offsets_of(LENGTHS)])


@pytest.mark.parametrize("view", VIEWS)
def test_compress_dense(backend, view):
    x = random_bits((2, 3, 700), "i4")
    result = sr.compress(viewed(backend.put, x, view), backend.put(x > 0))
    assert_all_identical(rows_in(result), [row[row > 0] for row in x.reshape(6, -1)])


def test_compress_nothing_and_into_out(backend, ones):
    assert sr.compress([], []).tolist() == []
    assert sr.compress(ones(2, 0), ones(2, 0, dtype="?")).tolist() == [[], []]
    assert sr.compress(sr.Ragged(ones(3), [1]), ones(3, dtype="?")).offsets.tolist() == [0]
    assert sr.compress(sr.Ragged(ones(3, 0), [0, 3]), ones(3, dtype="?")).offsets.tolist() == [0, 3]
    out = sr.Ragged(ones(5), backend.put(np.zeros(3, "i4")))
    x = backend.ragged(F([1, 2, 3, 4]), [0, 3, 4])
    assert sr.compress(x, x.values != 2, out=out) is out
    assert (out.tolist(), len(out.values), len(out.buffer)) == ([[1, 3], [4]], 3, 5)
    for mask in (out.values > 1, out.buffer > 1, out.with_values(out.values > 1)):
        assert sr.compress(out, mask).tolist() == [[3], [4]]


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("layout", "features"), [("ragged", ()), ("ragged", (3,)), ("padded", (2,)), ("batch", ())]
)
def test_take_rows(backend, layout, features):
    rows = random_rows(LENGTHS if layout == "ragged" else [3, 0, 1500, 1, 40], F, 0, features)
    x, rng = backend.rows(layout, rows), np.random.default_rng(0)
    for share in (0, 0.5, 1):
        mask = rng.random(len(rows)) < share
        taken = sr.take_rows(x, backend.put(mask))
        assert len(taken) == len(sr.sum(taken)) == mask.sum()
        assert_all_identical(rows_in(taken), [rows[i] for i in np.flatnonzero(mask)])
    indices = rng.integers(-1, len(rows), 3 * len(rows))
    wanted = [rows[i] if i >= 0 else rows[0][:0] for i in indices]
    size = sum(map(len, wanted))
    for given_as, max_size in (
        (backend.put(indices), None),
        (indices.tolist(), None),
        (backend.put(indices.astype("i4")), size + 9),
    ):
        taken = sr.take_rows(x, given_as, max_size=max_size)
        assert_all_identical(rows_in(taken), wanted)
        assert (len(taken.values), len(taken.buffer)) == (size, max_size or size)


def test_take_rows_of_dense_and_of_nothing(backend, ones):
    x = backend.put(np.arange(12).reshape(2, 2, 3))
    assert sr.take_rows(x, [3, 0]).tolist() == [[9, 10, 11], [0, 1, 2]]
    assert sr.take_rows(x[0].T, [2, 2]).tolist() == [[2, 5], [2, 5]]
    assert sr.take_rows(x, []).tolist() == []
    assert sr.take_rows(ones(0, 3), [-1]).tolist() == [[]]


def test_what_does_not_fit_is_cut_off(backend):
    x = backend.ragged(F([1, 2, 3]), [0, 1, 3])
    assert sr.take_rows(x, [1, 1, 0], max_size=3).tolist() == [[2, 3], [2], []]


def test_masked_rows_act_as_any_ragged(backend):
    x, mask = backend.ragged(F([1, 2, 3]), [0, 1, 2, 3]), backend.put(np.array([False, True, True]))
    taken = sr.take_rows(x, mask)
    assert taken[1:].tolist() == [[3]]
    assert taken.with_values(taken.buffer * 2).tolist() == [[4], [6]]
    assert sr.cumsum(taken).tolist() == pickle.loads(pickle.dumps(taken)).tolist() == [[2], [3]]
    out = backend.ragged(np.zeros(3, F), [0] * 4)
    assert sr.take_rows(x, mask, out=out).tolist() == [[2], [3], []]


@pytest.mark.parametrize("mask", [[True, False, True], np.array([1, 0, 0, 0, 1], "?")[::-2]])
def test_take_rows_by_a_mask_on_the_host(backend, mask):
    x = backend.ragged(F([1, 2, 3, 4]), [0, 1, 2, 4])
    assert sr.take_rows(x, mask).tolist() == [[1], [3, 4]]
