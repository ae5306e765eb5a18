"""Operators on a Lookup, against NumPy in the fixed order, SciPy, PyTorch and a copy."""

import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

import oracle
import serried as sr
from backends import BFLOAT16, Backend, to_numpy
from catalogue.calls import contents
from expect import assert_identical, outside_of, raises, rows_in
from guards import guarded_scratch  # noqa: F401 - a fixture
from link_oracle import looked_up, random_ids, real_dtype
from reference import assert_same_bits, fold, ordered
from samples import CHUNK, LANES, TUNING, around, random_values, row_lengths, seeds
from views import viewed

pytestmark = pytest.mark.usefixtures("guarded_scratch")

SIZE = 37
LENGTHS = [0, *around(TUNING["tiny_row"], LANES, TUNING["medium_row"], CHUNK), 0, 1, 5 * CHUNK + 3]


class Case:
    def __init__(self, backend, lengths, dtype, features, weighted=None, view="contiguous", seed=0):
        """`weighted` is how many features the weights have."""
        self.ids, self.offsets = random_ids(lengths, SIZE, seed)
        self.table = random_values((SIZE, *features), dtype, seed)
        self.weights = None
        if weighted is not None:
            self.weights = random_values((len(self.ids), *features[:weighted]), dtype, seed + 1)
        place = lambda array: None if array is None else viewed(backend.put, array, view)  # noqa: E731
        ids = backend.ragged(self.ids, self.offsets)
        self.rows = sr.Lookup(place(self.table), ids, place(self.weights))
        self.values = looked_up(self.table, self.ids, self.weights)


FORMS = [
    ("float32", (), None, "contiguous"),
    ("float32", (), 0, "every other"),
    ("float32", (3,), 1, "transposed"),
    ("float32", (16,), None, "contiguous"),
    ("float32", (4, 16), 1, "contiguous"),
    ("float32", (2, 3, 5), 2, "inset"),
    ("float32", (150,), 0, "shifted"),
    ("float32", (TUNING["cpu_narrow_panel_features"] // 4 + 1, 4), 1, "contiguous"),
    ("float64", (6,), 0, "contiguous"),
    (BFLOAT16, (128,), 0, "contiguous"),
    ("float16", (2,), None, "contiguous"),
]


@pytest.mark.sanitize
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_sums_have_the_fixed_order(backend, form):
    case = Case(backend, LENGTHS, *form)
    expected = ordered("sum", case.values, case.offsets).astype(case.table.dtype)
    assert_same_bits(to_numpy(sr.sum(case.rows)), expected)


@pytest.mark.parametrize("form", FORMS[:5], ids=str)
def test_every_vector_unit_and_several_threads(vector_unit, form):
    sr.set_num_threads(3)
    case = Case(Backend("cpu"), [*LENGTHS, 40_000], *form)
    assert_same_bits(sr.mean(case.rows), ordered("mean", case.values, case.offsets))


@pytest.mark.sanitize
@pytest.mark.parametrize("form", FORMS, ids=str)
def test_a_copy_of_the_rows(backend, form):
    case = Case(backend, [0, 3, 40, 0, 2100], *form)
    assert_identical(case.rows.to_ragged(dtype=case.values.dtype).values, case.values)
    assert_identical(case.rows.to_ragged().values, case.values.astype(case.table.dtype))


@pytest.mark.parametrize("names", [oracle.REDUCERS[i::4] for i in range(4)], ids=str)
@pytest.mark.parametrize(
    "form", [("float32", (), 0), (BFLOAT16, (20,), 0), ("int16", (3,), None)], ids=str
)
def test_every_reducer_has_the_bits_of_a_copy(backend, names, form):
    case = Case(backend, LENGTHS, *form)
    copy = backend.ragged(case.values, case.offsets)
    found = sr.stats(case.rows, names, empty=1)
    for name, own, wide in zip(names, found, sr.stats(copy, names, empty=1), strict=True):
        dtype = oracle.result_dtype(name, case.table.dtype)
        assert_same_bits(to_numpy(own), to_numpy(wide).astype(dtype))


@pytest.mark.parametrize("options", [{"skip_nan": True}, {"dtype": "float64"}, {"keepdims": True}])
def test_options(backend, options):
    case = Case(backend, [0, 5, 70], "float32", (8,), 0)
    case.rows.table[3, 2] = np.nan
    for function in (sr.mean, sr.max):
        expected = function(case.rows.to_ragged(), empty=2, **options)
        out = backend.put(np.zeros_like(to_numpy(expected)))
        assert function(case.rows, empty=2, out=out, **options) is out
        assert_same_bits(to_numpy(out), to_numpy(expected))


@given(row_lengths, seeds, st.sampled_from([(), (6,)]))
def test_scipy_and_pytorch_agree(backend, lengths, seed, features):
    case = Case(backend, lengths, "float64", features, 0, seed=seed)
    ids, weights = np.maximum(case.ids, 0), np.where(case.ids < 0, 0, case.weights)
    matrix = scipy.sparse.csr_array((weights, ids, case.offsets), (len(lengths), SIZE))
    found = to_numpy(sr.sum(case.rows))
    np.testing.assert_allclose(found, matrix @ case.table, atol=1e-10)
    bags = torch.nn.functional.embedding_bag(
        *map(torch.from_numpy, (ids, case.table.reshape(SIZE, -1), case.offsets[:-1])),
        mode="sum",
        per_sample_weights=torch.from_numpy(weights),
    )
    np.testing.assert_allclose(found.reshape(bags.shape), bags, atol=1e-10)


def expected_dots(values, per_row, offsets):
    real = real_dtype(per_row.dtype)
    products = values.astype(real) * np.repeat(per_row, np.diff(offsets), 0).astype(real)
    return fold(np.moveaxis(products, -1, 0), np.add, 0).astype(per_row.dtype)


WIDTHS = [0, 1, 7, *around(LANES), 64, 100, CHUNK, CHUNK + LANES, 2 * CHUNK + 36, LANES * CHUNK + 4]


@pytest.mark.sanitize
@pytest.mark.parametrize("form", [*FORMS[2:], *(("float32", (n,)) for n in WIDTHS)], ids=str)
def test_dot_products_have_the_fixed_order(backend, form):
    is_wide = np.prod(form[1]) > 200
    case = Case(backend, [0, 3, 0, 9, 1] if is_wide else [0, 3, 0, 2500, 1, 0], *form)
    per_row = random_values((len(case.offsets) - 1, *form[1]), form[0], 5)
    found = sr.dot(case.rows, viewed(backend.put, per_row, form[3] if form[3:] else "contiguous"))
    assert_same_bits(to_numpy(found.values), expected_dots(case.values, per_row, case.offsets))
    assert_identical(found.offsets, case.offsets)


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", ["ragged", "padded"])
@pytest.mark.parametrize("features", [(2, 8), (40,)])
def test_dot_of_stored_rows(backend, layout, features):
    case = Case(backend, [2, 0, 700, 5], BFLOAT16, features)
    rows = backend.rows(layout, np.split(case.values, case.offsets[1:-1]))
    per_row = random_values((4, *features), "float32")
    found = sr.dot(rows, backend.put(per_row))
    assert type(found) is type(rows)
    expected = expected_dots(case.values, per_row, case.offsets)
    assert_same_bits(np.concatenate(rows_in(found)), expected)
    assert not outside_of(found).any()


OTHERS = {
    "cumsum": lambda x, a: sr.cumsum(x, reverse=True),
    "softmax": lambda x, a: sr.softmax(x),
    "sort": lambda x, a: sr.sort(x),
    "argsort": lambda x, a: sr.argsort(x),
    "quantile": lambda x, a: sr.quantile(x, [0.3, 0.5], empty=0),
    "topk": lambda x, a: tuple(sr.topk(x, 3)),
    "topk_mask": lambda x, a: sr.topk_mask(x, 3),
    "take": lambda x, a: sr.take(x, a(np.array([-1, 2, 1]))),
    "put": lambda x, a: sr.put(a(np.ones(3, "f2")), a(np.array([-1, 2, 1])), x),
    "flat_indices": lambda x, a: sr.flat_indices(a(np.array([-1, 2, 1])), x),
    "expand": lambda x, a: sr.expand(a(np.ones(3, "f2")), x),
    "compress": lambda x, a: sr.compress(x, a(np.arange(305) % 3 == 0)),
    "take_rows": lambda x, a: sr.take_rows(x, a(np.array([2, 0, 2]))),
    "cast": lambda x, a: sr.cast(x, "float64"),
    "concat": lambda x, a: sr.concat([x, x], 1),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_operators_work_on_float32_products_and_round_at_the_end(backend, name):
    case = Case(backend, [0, 5, 300], "float16", (), 0)
    wide = OTHERS[name](backend.ragged(case.values, case.offsets), backend.put)
    parts = wide if isinstance(wide, tuple) else (wide,)
    is_wide = lambda part: "float32" in str(getattr(part, "buffer", part).dtype)  # noqa: E731
    expected = tuple(sr.cast(part, "float16") if is_wide(part) else part for part in parts)
    found = OTHERS[name](case.rows, backend.put)
    assert contents(found if isinstance(found, tuple) else (found,)) == contents(expected)


def test_outputs_of_other_operators(backend, ones):
    case = Case(backend, [0, 5, 3], "float16", (), 0)
    for function in (sr.softmax, sr.sort, sr.Lookup.to_ragged):
        out = backend.ragged(np.zeros(8, "f2"), case.offsets.copy())
        assert function(case.rows, out=out) is out
        assert contents(out) == contents(function(case.rows))
    out = backend.ragged(np.zeros(8, "f2"), np.zeros(4, "i8"))
    assert sr.topk(case.rows, 2, out=(out, None)).values is out
    assert contents(out) == contents(sr.topk(case.rows, 2).values)
    doubled, update = (
        sr.Ragged(ones(8), case.offsets),
        sr.Update("y = 2 * x;", reads="x", writes="y"),
    )
    update(x=case.rows, y=doubled)
    assert_identical(doubled.values, 2 * case.values)
    with raises(TypeError, "x is a Lookup, which only a direct call can take"):
        update.bind(x=case.rows, y=doubled)


def test_it_is_a_sequence_of_rows(backend):
    table, keys = backend.put(np.float32([1, 2, 3, 4])), backend.put([2, 0, -1, 2])
    rows = sr.Lookup(table, sr.Links.from_keys(keys, 3), backend.put(np.float64([1, 10, 7, 100])))
    assert (len(rows), rows.tolist(), rows[-1].tolist()) == (3, [[20], [], [1, 400]], [1, 400])
    assert (sr.sum(rows[1:]).tolist(), rows[1:][1:].tolist(), rows[3:].tolist()) == (
        [0, 401],
        [[1, 400]],
        [],
    )
    assert repr(rows).startswith("Lookup([[20], [], [1, 400]], rows=3, size=4, dtype=float32")


def test_weights_in_either_order_are_read_at_each_call(backend):
    table, put = backend.put(np.float32([1, 10])), backend.put_copy
    links = sr.Links.from_edges(put([0, 1, 1]), put([1, 0, 1]), 2)
    given = put(np.float32([2, 3, 4]))
    for weights in (
        given,
        links.arrange(given),
        backend.ragged(np.int8([9, 3, 2, 4]), [1, 2, 4]),
        sr.Padded(put(np.float32([[3, 9], [2, 4]])), [1, 2]),
    ):
        assert sr.sum(sr.Lookup(table, links, weights)).tolist() == [30, 42]
    rows = sr.Lookup(table, links, given)
    given[0] = 0
    assert sr.sum(rows).tolist() == [30, 40]


def test_ids_are_brought_to_the_table(backend):
    table = backend.put(np.float32([1, 10]))
    for ids in ([[0, 1], [1, -1]], np.int8([[0, 1], [1, -1]])):
        assert sr.sum(sr.Lookup(table, ids)).tolist() == [11, 10]


@pytest.mark.parametrize(
    ("size", "features", "shape"), [(0, 3, (2, 2)), (3, 0, (2, 2)), (3, 3, (2, 0)), (3, 3, (0, 2))]
)
def test_nothing_to_look_up(backend, size, features, shape):
    rows = sr.Lookup(backend.put(np.ones((size, features), "f4")), backend.put(np.full(shape, -1)))
    zeros = np.zeros((shape[0], features), "f4")
    assert_identical(sr.sum(rows), zeros)
    assert_identical(sr.dot(rows, backend.put(zeros)).values, np.zeros(np.prod(shape), "f4"))


def test_an_id_times_its_stride_passes_32_bits(backend):
    size, width = 2**27 + 1, 32  # on the host, only two pages of it are ever touched
    if backend.is_gpu:
        table = torch.empty(size, width, dtype=torch.float16, device="cuda")
    else:
        table = np.empty((size, width), np.float16)
    table[0], table[-1] = 1, 2
    rows = sr.Lookup(table, [[size - 1, 0, size - 1]], backend.put(np.float16([[1, 1, 3]])))
    assert sr.sum(rows).tolist() == [[9] * width]
    assert sr.max(sr.Lookup(table, [[0, size - 1]])).tolist() == [[2] * width]
    assert sr.dot(rows, table[:1]).tolist() == [[64, 32, 192]]


def test_a_table_of_more_than_32_bits_of_entries(backend):
    one, ids = backend.put(np.float32([5, 6])), [[2**32 - 1, -1, 2**33 - 1]]
    table = one.expand(2**33, 2) if backend.is_gpu else np.broadcast_to(one, (2**33, 2))
    assert sr.sum(sr.Lookup(table, ids)).tolist() == [[10, 12]]
    assert sr.sum(sr.Lookup(table[:, 0], ids)).tolist() == [10]


def test_bad_arguments(backend, ones, zeros):
    links, table = sr.Links(backend.put([[0, 1], [1, 1]]), 3), ones(3, 2, 4)
    rows = sr.Lookup(table, links)
    for kind, text, call in [
        (
            ValueError,
            "table has 4 entries, but the links are for a size of 3",
            lambda: sr.Lookup(ones(4), links),
        ),
        (ValueError, "table has shape ()", lambda: sr.Lookup(ones(), links)),
        (TypeError, "table has type list", lambda: sr.Lookup([1, 2, 3], links)),
        (
            ValueError,
            "weights has shape (4,), but must start with (2, 2)",
            lambda: sr.Lookup(table, links, ones(4)),
        ),
        (ValueError, "weights has features (4,)", lambda: sr.Lookup(table, links, ones(2, 2, 4))),
        (
            ValueError,
            "weights has 1 rows",
            lambda: sr.Lookup(table, links, sr.Ragged(ones(4), [0, 4])),
        ),
        (
            TypeError,
            "table has dtype int32",
            lambda: sr.Lookup(ones(3, dtype="i4"), links, ones(2, 2)),
        ),
        (
            TypeError,
            "sum: table has dtype complex64",
            lambda: sr.sum(sr.Lookup(ones(3, dtype="c8"), links)),
        ),
        (ValueError, "out has shape (3, 2, 4)", lambda: sr.sum(rows, out=zeros(3, 2, 4))),
        (ValueError, "out overlaps table", lambda: sr.sum(rows, out=table[1:])),
        (TypeError, "out is a Lookup", lambda: sr.cumsum(rows, out=rows)),
        (
            ValueError,
            "per_row has shape (2, 4), but the rows need (2, 2, 4)",
            lambda: sr.dot(rows, ones(2, 4)),
        ),
        (ValueError, "dot: x has no features", lambda: sr.dot(sr.Lookup(ones(3), links), ones(2))),
        (TypeError, "must be a Lookup, a Ragged or a Padded", lambda: sr.dot(table, table)),
        (
            TypeError,
            "must hold floats",
            lambda: sr.dot(sr.Ragged(ones(1, 2, dtype="i4"), [0, 1]), ones(1, 2)),
        ),
        (
            ValueError,
            "the limit is 1048576",
            lambda: sr.dot(sr.Ragged(ones(0, 2**20 + 1), [0]), ones(0, 2**20 + 1)),
        ),
    ]:
        with raises(kind, text):
            call()


def test_what_only_the_host_checks(backend, ones):
    makers = {
        "ids[0][1] is 3": lambda: sr.Lookup(ones(3), backend.put([[0, 3]])),
        "row 0 of weights has length 1": lambda: sr.Lookup(
            ones(3), backend.put([[0, 1]]), sr.Ragged(ones(1), [0, 1])
        ),
    }
    for text, make in makers.items():
        if backend.is_gpu:
            assert sr.sum(make()).tolist() == [1]
        else:
            with raises(ValueError, text):
                make()
