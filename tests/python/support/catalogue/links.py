"""Links, Lookup and dot. A step looks its ids up in the values of the rows that it is given."""

import numpy as np

import row_oracle
import serried as sr
from backends import FLOATS
from catalogue.calls import call, zeros
from catalogue.cases import linear, nonlinear, numbers, without_gradient
from catalogue.steps import COPIED, step, zero_if_new
from link_oracle import grouped, looked_up, real_dtype
from reference import fold, rows_of
from samples import offsets_of
from scenes import assert_same_numbers

ANY_ROWS = ("ragged", "padded")


def _lookup(scene, x, by, is_weighted):
    """With rows as long as those of `x`, whose values are the table. And those rows on the host."""
    table, offsets = x.values, offsets_of(x.lengths)
    ids = scene.rng.integers(-1, len(table), len(table))
    weights = scene.random(table.shape[: scene.pick((1, 2, table.ndim))], x.dtype)
    order = np.arange(len(ids))
    if by == "ids":
        own = scene.lay(x.layout, rows_of(ids, offsets), np.dtype("int64"), ())
        links = sr.Links(own.given, len(table))
        given = scene.over(own, rows_of(weights, offsets), x.dtype, weights.shape[1:]).given
    else:
        keys = scene.rng.permutation(np.repeat(np.arange(len(x.rows)), x.lengths))
        order = np.concatenate([order[:0], *grouped(keys, len(x.rows))])
        given, placed = scene.place(weights), scene.place_indices(keys)
        if by == "keys":
            ids, links = np.arange(len(ids)), sr.Links.from_keys(placed, len(x.rows))
        else:
            links = sr.Links.from_edges(scene.place_indices(ids), placed, len(table), len(x.rows))
    is_weighted = is_weighted and x.dtype in FLOATS
    values = looked_up(table, ids[order], weights[order] if is_weighted else None)
    return sr.Lookup(scene.place(table), links, given if is_weighted else None), values, offsets


@step("reduce", "Lookup", layouts=ANY_ROWS, by=("ids", "keys", "edges"), is_weighted=(False, True))
def reduce_lookup(scene, _, x, by, is_weighted):
    rows, values, offsets = _lookup(scene, x, by, is_weighted)
    name, dtype = ("sum", x.dtype) if x.dtype in FLOATS else ("max", x.dtype)
    results = [row_oracle.reduced(name, row) for row in rows_of(values, offsets)]
    expected = np.array(results, values.dtype).astype(dtype).reshape(len(x.rows), *x.features)
    out = scene.out(expected.shape, dtype)
    return scene.expect_array(getattr(sr, name)(rows, out=out), out, expected, assert_same_numbers)


@step("place", "Lookup", layouts=ANY_ROWS, dtypes=COPIED, is_weighted=(False, True))
def copy_lookup(scene, _, x, is_weighted):
    rows, values, offsets = _lookup(scene, x, "edges", is_weighted)
    out = scene.out_ragged(len(x.rows), len(values), x.dtype, x.features)
    expected = rows_of(values.astype(x.dtype), offsets)
    return scene.expect(rows.to_ragged(out=out), out, expected, same=assert_same_numbers)


@step("select", "Links", layouts=("ragged",), dtypes=COPIED)
def transpose_and_restore(scene, _, x):
    ids = scene.rng.integers(-1, 5, sum(x.lengths))
    links = sr.Links(sr.Ragged(scene.place_indices(ids), offsets_of(x.lengths)), 5)
    turned = links.T.arrange(links.restore(x.given))
    scene.expect(turned, None, [x.values[own] for own in grouped(ids, 5)])
    kept = looked_up(x.values, np.where(ids < 0, -1, np.arange(len(ids))))
    back = links.arrange(links.T.restore(turned))
    return scene.expect(back, None, rows_of(kept, offsets_of(x.lengths)))


@step("filter", layouts=ANY_ROWS, dtypes=FLOATS, through=(False, True))
def dot(scene, _, x, through):
    features = x.features or (1,)
    x = scene.over(x, x.rows, x.dtype, features)
    x = type(x).read(x.given)
    rows, values, offsets = x.given, x.values, offsets_of(x.lengths)
    if through:
        rows, values, offsets = _lookup(scene, x, "edges", True)
    per_row, real = scene.random((len(x.rows), *features), x.dtype), real_dtype(x.dtype)
    products = values.astype(real) * np.repeat(per_row, x.lengths, 0).astype(real)
    expected = rows_of(fold(np.moveaxis(products, -1, 0), np.add, 0).astype(x.dtype), offsets)
    like = type(x).read(rows.links.ids) if through else x
    out = scene.out_over(like, x.dtype, features[:-1]) if like.layout == "ragged" else None
    result = sr.dot(rows, scene.place(per_row), out=out)
    return scene.expect(result, out, expected, outside=zero_if_new(out), same=assert_same_numbers)


def _links(s, a):
    ids = sr.Ragged(a(s.places, "indices"), a(s.offsets, "indices"), check=False)
    return sr.Links(ids, len(s.values), check=False)


def _weighted(s, a):
    return sr.Lookup(a(s.values, "input"), _links(s, a), a(s.values[:, 0], "input"))


def _edges(s, a):
    sources, targets = a(s.places, "indices"), a(s.row_ids[::-1].copy(), "indices")
    return sr.Links.from_edges(sources, targets, len(s.values), s.rows, check=False)


call("Lookup", lambda s, a: sr.sum(_weighted(s, a), out=zeros(a, s.rows, s.values.shape[1])))
call("Lookup.to_ragged", lambda s, a: _weighted(s, a).to_ragged())
call("dot of a Lookup", lambda s, a: sr.dot(_weighted(s, a), a(s.data[:, 0], "input")))
call("dot, ragged", lambda s, a: sr.dot(s.ragged(a), a(s.data[:, 0], "input")))
call("dot, padded", lambda s, a: sr.dot(s.layout("padded", a), a(s.data[:, 0], "input")))
call("Links.T", lambda s, a: _links(s, a).T.ids)
call("from_keys", lambda s, a: sr.Links.from_keys(a(s.places, "indices"), 7, check=False).ids)
call("Links.restore", lambda s, a: _edges(s, a).restore(_edges(s, a).arrange(a(s.values, "input"))))


SOURCES, TARGETS = [4, 0, 0, 2, -1, 4, 1, 2, 3], [3, 0, 3, 3, 0, 3, -1, 2, 0]


def links_beside(x):
    return sr.Links.from_edges(numbers(x, SOURCES), numbers(x, TARGETS), 5, 4, check=False)


def plain(x):
    return sr.Lookup(x, links_beside(x))


def weighted(x):
    """The weights are in the given order, and come from the same values as the table."""
    return sr.Lookup(x[:, :2], links_beside(x), x[:, 2:].reshape(10, 2, 2)[:9, :, 0])


def by_keys(x):
    return sr.Lookup(x, sr.Links.from_keys(numbers(x, [2, 0, -1, 2, 2]), 4, check=False))


def bags(x):
    ids = sr.Padded(numbers(x, [[4, 0, 7], [2, 2, -1]]), numbers(x, [2, 3]), check=False)
    return sr.Lookup(x, ids, x[:2, :3, 0])


def twice_turned(x):
    links = links_beside(x)
    return links.T.restore(links.T.arrange(x.reshape(30, 2)[:9]))


DENSE = ("dense",)
linear(
    {
        "sum of a Lookup": (DENSE, lambda x: sr.sum(plain(x))),
        "mean of a weighted Lookup": (DENSE, lambda x: sr.mean(weighted(x), empty=0)),
        "scatter": (DENSE, lambda x: sr.mean(by_keys(x), empty=0)),
        "bags": (DENSE, lambda x: sr.sum(bags(x))),
        "bags from a matrix": (
            DENSE,
            lambda x: sr.sum(sr.Lookup(x, numbers(x, [[1, 1], [4, -1]]))),
        ),
        "Lookup.to_ragged": (DENSE, lambda x: weighted(x).to_ragged()),
        "cumsum of a Lookup": (DENSE, lambda x: sr.cumsum(by_keys(x))),
        "arrange and restore": (DENSE, twice_turned),
        "dot of a Lookup": (DENSE, lambda x: sr.dot(weighted(x), x[1:, 4:])),
        "dot of a Ragged": (("ragged features",), lambda x: sr.dot(x, x.buffer[:5])),
        "dot of a Padded": (("padded features",), lambda x: sr.dot(x, x.data[:, 0])),
    }
)
nonlinear(
    {
        "stats of a Lookup": (
            DENSE,
            lambda x: sr.stats(weighted(x), ("max", "var", "logsumexp"), empty=0),
        )
    }
)
without_gradient({"Links.lengths": (DENSE, lambda x: links_beside(x).T.lengths)})
