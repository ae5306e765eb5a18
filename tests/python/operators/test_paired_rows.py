"""Operands that go together are each read by their own offsets or lengths."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from expect import assert_all_identical, outside_of, raises, rows_in
from samples import CHUNK, offsets_of, random_rows

DIFFERENCE = sr.Update("c = b - a;", reads=["a", "b"], writes="c")
DOT = sr.Update(
    "total = a * b + pos(1); b += size(1);", reads="a", writes="b", reduces={"total": "sum"}
)
LENGTHS = [2, 0, 1, *[0] * 5000, 40, CHUNK + 1, 0, 3 * CHUNK, *[1, 2, 3] * 300]
POISON = 77


def laid_out(backend, layout, rows, margin):
    """The larger the margin, the later a Ragged starts, and the wider a Padded is."""
    lengths, first = np.array([len(row) for row in rows]), rows[0]
    if layout == "ragged":
        spare = np.full((margin, *first.shape[1:]), POISON, first.dtype)
        offsets = offsets_of(lengths, margin, "i4" if margin % 2 else "i8")
        return backend.ragged(np.concatenate([spare, *rows, spare]), offsets)
    data = np.full((len(rows), lengths.max() + margin, *first.shape[1:]), POISON, first.dtype)
    for place, row in zip(data, rows, strict=True):
        place[: len(row)] = row
    return sr.Padded(backend.put(data), backend.put(lengths))


@pytest.fixture(params=["ragged", "padded"])
def layout(request):
    return request.param


@pytest.fixture
def lengths(layout):
    return LENGTHS if layout == "ragged" else [2, 0, 1, 40, CHUNK + 1, 0]


def small_integers(lengths, seed, features=()):
    return [row.astype("f4") for row in random_rows(lengths, "i1", seed, features)]


def test_two_slices_of_one_ragged(backend):
    r = backend.ragged(np.float32([1, 2, 3, 10, 20, 30]), [0, 2, 3, 5, 6])
    c = backend.ragged(np.zeros(3, "f4"), [0, 2, 3])
    DIFFERENCE(a=r[:2], b=r[2:], c=c)
    assert c.tolist() == [[9, 18], [27]]
    DIFFERENCE(a=c, b=r[:2], c=r[2:])
    assert r.tolist() == [[1, 2], [3], [-8, -16], [-24]]


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [(), (3,), (20,)])
def test_updates(backend, layout, lengths, features):
    xs, ys = small_integers(lengths, 0, features), small_integers(lengths, 1, features)
    a, b, c = (laid_out(backend, layout, *each) for each in ((xs, 7), (ys, 0), (xs, 2000)))
    DIFFERENCE(a=a, b=b, c=c)
    assert_all_identical(rows_in(c), [y - x for x, y in zip(xs, ys, strict=True)])
    assert (outside_of(c) == POISON).all()

    total = backend.put_copy(np.zeros((len(lengths), *features), "f8"))
    DOT(a=a, b=c, total=sr.per_row(total))
    dots = [(x * (y - x)).sum(0, "f8") + sum(range(len(x))) for x, y in zip(xs, ys, strict=True)]
    np.testing.assert_array_equal(to_numpy(total), dots)
    assert_all_identical(rows_in(c), [y - x + len(x) for x, y in zip(xs, ys, strict=True)])
    assert (outside_of(c) == POISON).all()


def test_a_buffer_of_one_place(backend):
    one, late = (
        backend.ragged(np.float32([5]), [0, 1]),
        backend.ragged(np.float32([0, 0, 7]), [2, 3]),
    )
    DIFFERENCE(a=one, b=late, c=late)
    DIFFERENCE(a=late, b=one, c=one)
    assert (to_numpy(late.values).tolist(), one.tolist()) == ([0, 0, 2], [[3]])


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [(), (4,)])
def test_put_and_take(backend, layout, lengths, features):
    rng, xs = np.random.default_rng(0), small_integers(lengths, 0, features)
    orders = [rng.permutation(length) for length in lengths]
    x, indices = laid_out(backend, layout, xs, 5), laid_out(backend, layout, orders, 0)
    placed = sr.put(x, indices, laid_out(backend, layout, xs, 1500))
    assert_all_identical(rows_in(placed), [r[o.argsort()] for r, o in zip(xs, orders, strict=True)])
    assert_all_identical(rows_in(sr.take(placed, indices)), xs)
    assert_all_identical(
        rows_in(sr.take(x, indices)), [r[o] for r, o in zip(xs, orders, strict=True)]
    )


@pytest.mark.sanitize
@pytest.mark.parametrize(("margin", "mask_margin"), [(0, 16), (0, 3), (1500, 0)])
def test_compress(backend, layout, lengths, margin, mask_margin):
    xs, masks = small_integers(lengths, 0), random_rows(lengths, "?")
    mask = laid_out(backend, layout, masks, mask_margin)
    kept = sr.compress(laid_out(backend, layout, xs, margin), mask)
    assert_all_identical(rows_in(kept), [x[own] for x, own in zip(xs, masks, strict=True)])


def test_joins_expand_and_flat_indices(backend):
    r = backend.ragged(np.int64([1, 0, 0, 10, 20, 30]), [0, 2, 3, 5, 6])
    assert sr.concat([r[2:], r[:2]], 1).tolist() == [[10, 20, 1, 0], [30, 0]]
    assert sr.concat([r[3:], r[:1]]).tolist() == [[30], [1, 0]]
    assert sr.flat_indices(r[:2], r[2:]).tolist() == [[4, 3], [5]]
    assert sr.expand(sr.sum(r[:2]), r[2:]).tolist() == [[1, 1], [0]]


def test_gradients(backend, layout):
    def in_torch(rows, margin):
        made = laid_out(backend, layout, [np.array(row) for row in rows], margin)
        return made.with_values(torch.as_tensor(made.values if layout == "ragged" else made.data))

    x = in_torch([[1.0, 2.0], [3.0]], 2)
    values = (x.values if layout == "ragged" else x.data).requires_grad_()
    placed = sr.put(x, in_torch([[2, 0], [1]], 1), in_torch([[0.0] * 3, [0.0] * 2], 0))
    kept = sr.compress(x, in_torch([[False, True], [True]], 5))
    for result, expected in ((placed, [[3, 1], [2]]), (kept, [[0, 1], [1]])):
        (gradient,) = torch.autograd.grad(sr.sum(sr.cumsum(result, reverse=True)).sum(), values)
        assert x.with_values(gradient).tolist() == expected
        assert not outside_of(x.with_values(gradient)).any()
    decayed = sr.cumsum(in_torch([[5.0, 1.0], [1.0]], 4), decay=x)
    (gradient,) = torch.autograd.grad(sr.sum(decayed).sum(), values)
    assert x.with_values(gradient).tolist() == [[0, 5], [0]]


def unequal_calls(backend, layout):
    """Each has rows of 2, 1 and 2 values beside rows of 1, 2 and 2."""

    def rows(dtype, *lists):
        return laid_out(backend, layout, [np.array(row, dtype) for row in lists], len(dtype))

    x, c = rows("f4", [1, 2], [3], [4, 5]), rows("float32", [7], [7, 7], [7, 7])
    return c, {
        "c": lambda: DIFFERENCE(a=x, b=rows("f4", [9, 9], [9], [9, 9]), c=c) or c,
        "mask": lambda: sr.compress(x, rows("?", [1], [1, 1], [0, 1])),
        "values": lambda: sr.put(x, rows("int64", [0], [1, 0], [1, 0]), c, out=c),
    }


@pytest.mark.parametrize("name", ["c", "mask", "values"])
def test_unequal_lengths(backend, layout, name):
    c, calls = unequal_calls(backend, layout)
    if backend.is_gpu:  # the shorter row counts
        expected = {
            "c": [[8], [6, 7], [5, 4]],
            "mask": [[1], [3], [5]],
            "values": [[1], [0, 3], [5, 4]],
        }
        assert calls[name]().tolist() == expected[name]
        is_cleared = (name, layout) == ("values", "padded")
        assert (outside_of(c) == (0 if is_cleared else POISON)).all()
        return
    with raises(ValueError, f"row 0 of {name} has length"):
        calls[name]()
    assert c.tolist() == [[7], [7, 7], [7, 7]]


def test_lengths_are_compared_at_each_run():
    a, c = (sr.Padded(np.ones((2, 3)), np.array([1, 2])) for _ in range(2))
    job = DIFFERENCE.bind(a=a, b=a, c=c)
    c.lengths[1] = 3
    with raises(ValueError, "row 1 of c has length 3, but that of a has 2"):
        job()
    assert c.data.all()
    a.lengths[1] = 3
    job()
    assert c.data.tolist() == [[0, 1, 1], [0, 0, 0]]


def test_written_rows_may_not_overlap_others_that_are_read():
    r = sr.Ragged(np.arange(6.0), [0, 2, 4, 6])
    with raises(ValueError, "the rows of c overlap other rows of a"):
        DIFFERENCE(a=r[:2], b=r[1:], c=r[1:])
    assert r.values.tolist() == [0, 1, 2, 3, 4, 5]
