"""Reading and writing rows at indices."""

import numpy as np

import row_oracle
import serried as sr
from backends import LAYOUTS
from catalogue.calls import call, zeros
from catalogue.cases import (
    ALL,
    RAGGED,
    axis_of,
    is_dense,
    late_indices,
    linear,
    numbers,
    values_of,
    without_gradient,
)
from catalogue.steps import (
    COPIED,
    for_each_row,
    out_of_places,
    runs_along_the_last_axis,
    step,
)
from samples import offsets_of
from scenes import numbers_in


def _partner_layout(scene, x):
    """A batch has no features to go with those of `x`, and one without rows has no device."""
    if x.layout == "dense":
        return "dense"
    return scene.pick(LAYOUTS if x.rows and not x.features else ("ragged", "padded"))


def _lay_like(scene, layout, x, rows, dtype, features):
    length = x.capacity if layout == "dense" else 0
    return scene.lay(layout, rows, dtype, features, outer=x.outer, length=length)


def _indices_into(scene, x, features):
    """As many as each row is long."""
    lowest = scene.pick((-1, 0))
    rows = [scene.rng.integers(lowest, max(n, 1), (n, *features)) for n in x.lengths]
    dtype = scene.index_dtype([lowest, max(x.lengths, default=0)])
    return _lay_like(scene, _partner_layout(scene, x), x, rows, dtype, features), rows


def _is_one_each_too(x):
    """Whether dense indices of whole vectors have the shape of one for each row and feature."""
    return x.layout == "dense" and x.features == (x.capacity,)


@step("place", dtypes=COPIED)
def take(scene, _, x):
    indices, places = _indices_into(scene, x, scene.pick(((), x.features)))
    reading = {"one_each": False} if _is_one_each_too(x) and not indices.features else {}
    out, outside = out_of_places(scene, indices, x.dtype, x.features, 0)
    result = sr.take(x.given, indices.given, **x.along, **reading, out=out)
    rows = list(map(row_oracle.take, x.rows, places))
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("place", "take", dtypes=COPIED)
def take_one_each(scene, _, x):
    places = [scene.rng.integers(-1, n, (1, *x.features)) for n in x.lengths]
    expected = for_each_row(x, list(map(row_oracle.take, x.rows, places)), x.dtype)
    indices = scene.place_indices(for_each_row(x, places, np.int64))
    out = scene.out(expected.shape, x.dtype)
    result = sr.take(x.given, indices, **x.along, one_each=True, out=out)
    return scene.expect_array(result, out, expected)


@step("place", layouts=("dense",), dtypes=COPIED, rank=(0, 1, 2))
def index_select(scene, _, x, rank):
    ids = scene.rng.integers(-1, x.capacity, ((), (x.capacity,), (2, 3))[rank])
    margin = [(0, axis == x.axis) for axis in range(x.given.ndim)]
    expected = np.asarray(np.take(np.pad(x.array, np.array(margin, int)), ids, x.axis))
    out = scene.out(expected.shape, x.dtype)
    result = sr.index_select(x.given, scene.place_indices(ids), x.axis, out=out)
    return scene.expect_array(result, out, expected)


@step("place", dtypes=COPIED, spare=(-1, 0, 1))
def put(scene, _, x, spare):
    """`x` holds the values, for rows that are `spare` longer."""
    features = x.features if _is_one_each_too(x) else scene.pick(((), x.features))
    lengths, places = [max(n + spare, 0) for n in x.lengths], []
    for count, length in zip(x.lengths, lengths, strict=True):
        order = scene.rng.random((max(count, length), *features)).argsort(0)[:count]
        places.append(np.where(order < length, order, -1))
    dtype = scene.index_dtype([-(spare < 0), max(lengths, default=0)])
    indices = scene.beside(x, places, dtype, features)
    blanks = [np.zeros((n, *x.features), x.dtype) for n in lengths]
    like = _lay_like(scene, _partner_layout(scene, x), x, blanks, x.dtype, x.features)
    out, outside = out_of_places(scene, like, x.dtype, x.features, 0)
    result = sr.put(x.given, indices.given, like.given, **x.along, fill=1, out=out)
    rows = [row_oracle.put(*row, fill=1) for row in zip(x.rows, places, lengths, strict=True)]
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("place", needs=runs_along_the_last_axis)
def flat_indices(scene, _, x):
    scene.is_portable = x.layout != "ragged"  # where a result's rows start is the back end's choice
    indices, places = _indices_into(scene, x, ())
    if x.layout == "ragged":
        starts = numbers_in(x.given.offsets)
    else:
        starts = offsets_of(x.lengths if x.layout == "batch" else [x.capacity] * len(x.rows))
    rows = [np.where(own < 0, -1, own + starts[row]) for row, own in enumerate(places)]
    out, outside = out_of_places(scene, indices, np.int64, (), -1)
    result = sr.flat_indices(indices.given, x.given, out=out)
    return scene.expect(result, out, rows, x.axis, outside=outside)


def _places(s, a):
    return s.layout("ragged", a, s.places, "indices")


call("take", lambda s, a: sr.take(s.ragged(a), _places(s, a)))
call(
    "index_select",
    lambda s, a: sr.index_select(
        a(s.data, "input"), a(s.picks, "indices"), out=zeros(a, *s.data.shape)
    ),
)
call("put", lambda s, a: sr.put(s.ragged(a), _places(s, a), s.ragged(a)))
call("flat_indices", lambda s, a: sr.flat_indices(_places(s, a), s.ragged(a)))


def _indices(x, rows):
    flat = numbers(values_of(x), [i for row in rows for i in row])
    if is_dense(x):
        return flat[numbers(x, [[4], [0], [1], [2], [3]])] % 6 + numbers(x, [0, 0, 0])
    return sr.Ragged.from_lengths(flat, numbers(flat, [len(row) for row in rows]))


def take_twice(x):
    return sr.take(x, _indices(x, [[2, 0, 2, 2], [-1], [1, 1], [3, -1, 0], []]), **axis_of(x))


def put_back(x):
    values, places = sr.topk(x, 2, **axis_of(x))
    return sr.put(values, places, x, **axis_of(x), fill=7)


linear(
    {
        "take": (ALL, take_twice),
        "take the peaks": (
            ALL,
            lambda x: sr.take(x, sr.argmax(x, **axis_of(x)), **axis_of(x), one_each=True),
        ),
        "take for each feature": (["dense"], lambda x: sr.take(x, sr.argsort(x, 1) // 2, 1)),
        "take whole vectors": (["dense"], lambda x: sr.take(x, numbers(x, [4, 0, 4, -1]), 0)),
        "take from all": (["dense"], lambda x: sr.take(x, numbers(x, [59, 7, 7]), None)),
        "take, told to take vectors": (
            ["dense"],
            lambda x: sr.take(x[0], numbers(x, [4, 4]), 0, one_each=False),
        ),
        "index_select": (
            ["dense"],
            lambda x: sr.index_select(x, numbers(x, [[4, 0], [4, -1]]), 1),
        ),
        "index_select by a list": (["dense"], lambda x: sr.index_select(x, [1, 1, 0], -1)),
        "put": (ALL, put_back),
        "put, by other offsets": (RAGGED, lambda x: sr.put(x[:3], late_indices(x), x[:3])),
    }
)
without_gradient({"flat_indices": (ALL[1:], lambda x: sr.flat_indices(sr.topk(x, 2).indices, x))})
