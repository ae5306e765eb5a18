"""Updates of chosen rows, against the same work on a copy of those rows."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from expect import assert_all_identical, assert_identical, outside_of, raises, rows_in
from guards import guarded_scratch  # noqa: F401 - a fixture
from samples import CHUNK, offsets_of, random_rows, random_values

SUBTRACT = sr.Update("w -= g;", reads="g", writes="w")
NUMBER = sr.Update(
    "w = 1000 * pos(0) + pos(-1) + size(0) / 1024.0; at = index;", writes=["w", "at"]
)
TOTAL = sr.Update("w *= f; total = w;", reads="f", writes="w", reduces={"total": "sum"})
LENGTHS = [3, 0, 17, 40, 300, CHUNK, CHUNK + 1, 5 * CHUNK + 7, 1, 2 * CHUNK, 70, 3 * CHUNK]
PICKS = np.array([7, -1, 0, 9, 1, 6, 4, 5, 2])


def mask_of(indices, count):
    return np.isin(np.arange(count), indices)


@pytest.mark.parametrize("shape", [(12,), (12, 1), (12, 70), (12, 2500), (12, 3, 20), (12, 0)])
@pytest.mark.parametrize("dtype", ["i8", "i4", "i2"])
def test_indices_of_a_table(backend, shape, dtype):
    table, g = random_values(shape, "f4"), random_values((len(PICKS), *shape[1:]), "f4", 1)
    w = backend.put_copy(table)
    SUBTRACT(w=sr.only(w, backend.put(PICKS.astype(dtype))), g=backend.put(g))
    table[PICKS[PICKS >= 0]] -= g[PICKS >= 0]
    assert_identical(w, table)


@pytest.mark.parametrize("count", [1, 12, 70_000, 3_000_001])
def test_a_mask_stands_for_the_whole(backend, count):
    rng = np.random.default_rng(0)
    table, g = random_values((2, count), "f4").T, random_values((count, 2), "f4", 1)
    mask = (rng.random(count) < 0.01) | (np.arange(count) >= count - 70)
    w = backend.put_copy(table)
    SUBTRACT(w=sr.only(w, backend.put(mask)), g=backend.put(g))
    assert_identical(w, np.where(mask[:, None], table - g, table))


@pytest.mark.parametrize("shape", [(12,), (12, 5), (12, 2, 5)])
@pytest.mark.parametrize("as_mask", [False, True])
def test_positions_are_those_in_the_whole(backend, shape, as_mask):
    w, at = backend.put(np.zeros(shape, "f4")), backend.put(np.zeros(shape, "i8"))
    rows = backend.put(mask_of(PICKS, 12) if as_mask else PICKS)
    NUMBER(w=sr.only(w, rows), at=sr.only(at, rows))
    positions = np.indices(shape)
    chosen = mask_of(PICKS, 12)[positions[0]]
    assert_identical(w, (chosen * (1000 * positions[0] + positions[-1] + 12 / 1024)).astype("f4"))
    assert_identical(at, chosen * np.arange(chosen.size).reshape(shape))


@pytest.mark.parametrize("layout", ["ragged", "padded"])
def test_positions_in_rows(backend, layout):
    w, at = (
        backend.rows(layout, [np.zeros(n, dtype) for n in (2, 1, 3)]) for dtype in ("f4", "i8")
    )
    NUMBER(w=sr.only(w, [2, 1]), at=sr.only(at, [2, 1]))
    size = 3 / 1024
    assert w.tolist() == [[0, 0], [1000 + size], [2000 + size, 2001 + size, 2002 + size]]
    assert at.tolist() == [[0, 0], *([[5], [6, 7, 8]] if layout == "ragged" else [[4], [8, 9, 10]])]


@pytest.mark.sanitize
@pytest.mark.usefixtures("guarded_scratch")
@pytest.mark.parametrize("layout", ["ragged", "padded"])
@pytest.mark.parametrize("features", [(), (20,)])
def test_indices_beside_just_those_rows(backend, layout, features):
    rows = random_rows(LENGTHS, "f4", 0, features)
    g = random_rows([LENGTHS[row] for row in PICKS], "f4", 1, features)
    w = backend.rows(layout, rows)
    SUBTRACT(w=sr.only(w, backend.put(PICKS)), g=backend.rows(layout, g))
    for row, own in zip(PICKS, g, strict=True):
        rows[row] = rows[row] - own * (row >= 0)
    assert_all_identical(rows_in(w), rows)
    assert np.isnan(outside_of(w)).all()


def test_two_choices_copy_between_rows(backend):
    w, g = backend.put(np.zeros((4, 2), "f4")), backend.put(np.arange(10, dtype="f4").reshape(5, 2))
    SUBTRACT(w=sr.only(w, [3, 0, 1]), g=sr.only(g, [4, 1, -1]))
    assert w.tolist() == [[-2, -3], [0, 0], [0, 0], [-8, -9]]
    ragged = backend.ragged(np.zeros(4, "f4"), np.array([0, 1, 4]))
    SUBTRACT(w=ragged, g=sr.per_row(sr.only(g[:, 1], range(4, 2, -1))))
    assert ragged.tolist() == [[-9], [-7, -7, -7]]


@pytest.mark.sanitize
@pytest.mark.usefixtures("guarded_scratch")
@pytest.mark.parametrize("layout", ["ragged", "padded"])
@pytest.mark.parametrize("as_mask", [False, True])
@pytest.mark.parametrize("features", [(), (3,)])
def test_sums_of_rows_have_the_usual_bits(backend, layout, as_mask, features):
    rows, factors = random_rows(LENGTHS, "f4", 0, features), random_values(12, "f4", 1)
    entries = np.where(mask_of(PICKS, 12), np.arange(12), -1) if as_mask else PICKS
    choice = backend.put(entries >= 0 if as_mask else PICKS)
    scaled = [(rows[row] * factors[row])[: None if row >= 0 else 0] for row in entries]
    by_row = sr.sum(sr.Ragged(np.concatenate(scaled), offsets_of(list(map(len, scaled)))))
    f = sr.only(sr.per_row(backend.put(factors)), choice)
    each, whole = backend.put(np.ones_like(by_row)), backend.put(np.ones(features, "f4"))
    for total in (sr.per_row(each), whole):
        TOTAL(w=sr.only(backend.rows(layout, rows), choice), f=f, total=total)
    assert_identical(each, by_row)
    assert_identical(whole, sr.sum(by_row, 0))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((2500,), (1,)),
        ((70,), (0,)),
        ((70,), (0, 1)),
        ((3, 50), (1, 2)),
        ((3, 50), (1,)),
        ((), (0,)),
    ],
)
def test_sums_of_a_table_have_the_usual_bits(backend, shape, axes):
    table = random_values((12, *shape), "f4")
    chosen = (table[PICKS].T * (PICKS >= 0)).T.copy()
    expected = sr.sum(2 * chosen, axes, keepdims=True)
    total, two = backend.put(np.ones_like(expected)), backend.put(np.array(2, "f4"))
    TOTAL(w=sr.only(backend.put(table), backend.put(PICKS)), f=two, total=total)
    assert_identical(total, expected)


def test_a_row_of_more_than_a_million_among_many_tiny_ones(backend):
    lengths = np.random.default_rng(0).integers(0, 9, 400_000)
    lengths[[5, 1234]] = CHUNK * CHUNK + 5, 40_000
    values, offsets = random_values(lengths.sum(), "f4"), offsets_of(lengths)
    picks = np.concatenate([[5], np.arange(399_999, 2000, -1)])
    w, total = backend.ragged(values.copy(), offsets), backend.put(np.ones(len(picks), "f4"))
    two = backend.put(np.array(2, "f4"))
    TOTAL(w=sr.only(w, backend.put(picks)), f=two, total=sr.per_row(total))
    doubled = values * np.repeat(1 + mask_of(picks, len(lengths)), lengths).astype("f4")
    assert_identical(w.values, doubled)
    assert_identical(total, sr.sum(sr.Ragged(doubled, offsets))[picks])


def test_lists_groups_and_no_rows(backend, ones):
    tables, other, one = [ones(3, 2), ones(4, 2000)], ones(3), ones()
    listed = SUBTRACT.bind(w=sr.only(tables, [2]), g=one)
    sr.Group([listed, SUBTRACT.bind(w=sr.only(other, []), g=one)])()
    assert [table[:, 1].tolist() for table in tables] == [[1, 1, 0], [1, 1, 0, 1]]
    assert other.tolist() == [1, 1, 1]


def test_the_rows_are_read_at_every_run(backend, ones):
    w, rows = (
        backend.ragged(np.zeros(3003, "f4"), np.array([0, 1, 3001, 3003])),
        ones(1, dtype="i8"),
    )
    job = SUBTRACT.bind(w=sr.only(w, rows), g=ones())
    job()
    if backend.is_gpu:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            job()
        job = graph.replay
    for row in (2, 1, -1):
        rows[0] = row
        job()
    assert to_numpy(sr.sum(w)).tolist() == [0, -6000, -2]


@pytest.mark.parametrize("count", [4, 100_000])
def test_bad_indices_are_refused_on_the_host(count):
    w, rows = np.zeros((count, 2), "f4"), np.array([0, 1, 2])
    job = SUBTRACT.bind(w=sr.only(w, rows), g=np.ones(2, "f4"))
    for bad, text in (
        (0, "w.rows has 0 more than once"),
        (count, f"w.rows[2] is {count}, but there are {count} rows"),
        (-2, "w.rows[2] is -2"),
    ):
        rows[2] = bad
        with raises(ValueError, text):
            job()
    assert not w.any()


def test_unequal_lengths_are_refused_on_the_host():
    w = sr.Ragged(np.zeros(3, "f4"), [0, 1, 3])
    with raises(ValueError, "row 0 of g has length 1, but row 1 of w has 2"):
        SUBTRACT(w=sr.only(w, [1]), g=sr.Ragged(np.ones(1, "f4"), [0, 1]))
    assert not w.values.any()


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.usefixtures("guarded_scratch")
def test_bad_indices_and_lengths_reach_no_other_memory_on_a_gpu():
    memory = torch.zeros(3, 4, 3000, device="cuda")
    rows = torch.tensor([4, -2, 2**40, -(2**63), 1, 1], device="cuda")
    w = sr.Ragged(memory[1].view(-1), torch.arange(5, device="cuda") * 3000)
    shorter = sr.Ragged(torch.ones(6, device="cuda"), torch.arange(7, device="cuda"))
    SUBTRACT(w=sr.only(w, rows), g=shorter)
    assert memory.nonzero().tolist() == [[1, 1, 0]]
    SUBTRACT(w=sr.only(memory[1], rows), g=torch.ones((), device="cuda"))
    assert memory.any(2).nonzero().tolist() == [[1, 1]]


def test_bad_arguments(backend, ones, zeros):
    w, one, rows = zeros(4, 4), ones(), backend.put(np.arange(4))
    ragged = sr.Ragged(zeros(4), [0, 1, 4])
    for kind, text, arguments in (
        (TypeError, "w.rows has dtype float32", {"w": sr.only(w, ones(2))}),
        (ValueError, "w.rows has shape (2, 2)", {"w": sr.only(w, rows.reshape(2, 2))}),
        (ValueError, "a mask of 3, but there are 4", {"w": sr.only(w, ones(3, dtype="?"))}),
        (ValueError, "no rows to choose from", {"w": sr.only(zeros(), rows)}),
        (TypeError, "w.rows has type slice", {"w": sr.only(w, slice(2))}),
        (TypeError, "w.x has type float", {"w": sr.only(1.0, rows)}),
        (ValueError, "does not broadcast", {"w": sr.only(w, rows[:2]), "g": ones(4, 4)}),
        (ValueError, "is a per_row", {"w": w, "g": sr.only(ones(4), rows)}),
        (ValueError, "w overlaps g", {"w": sr.only(w, rows), "g": w}),
        (ValueError, "make it a Ragged", {"w": sr.only(ragged, [1]), "g": ones(4)}),
        (ValueError, "rows, but", {"w": sr.only(ragged, [1]), "g": ragged.with_values(ones(4))}),
    ):
        with raises(kind, text):
            SUBTRACT(**{"g": one} | arguments)
    with raises(TypeError, "total comes from only(), which is for reads and writes"):
        TOTAL(w=w, f=one, total=sr.only(zeros(4, 1), rows))
    with raises(ValueError, "total has an axis of places"):
        TOTAL(w=sr.only(ragged, [1]), f=one, total=zeros(4))
    with raises(ValueError, "only: x.rows has 1 more than once"):
        sr.only(w, [1, 1])
    with raises(TypeError, "only: x has type Slot"):
        sr.only(sr.slot(w, rows[0]), rows)
