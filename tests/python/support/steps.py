"""Each operator as a step: it is called on any rows, checked against NumPy, and gives new rows."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import cast_oracle
import oracle
import row_oracle
import select_oracle
import serried as sr
from backends import COMPLEXES, DTYPES, FLOATS, LAYOUTS, to_numpy
from expect import assert_identical
from samples import TUNING, offsets_of
from scenes import WRITTEN_INDEX_DTYPES, Operand, assert_same_numbers, numbers_in, stores_of

_NOT_OPERATORS = {
    *("Batch", "Padded", "Ragged", "TopK", "Job", "CompileError"),
    *("__version__", "debug", "get_num_threads", "set_num_threads"),
}
OPERATORS = {*sr.__all__, "to_padded", "to_ragged", "compact", "chunks"} - _NOT_OPERATORS

EVERY_LAYOUT = ("dense", *LAYOUTS)
_COPIED = (*DTYPES, *COMPLEXES)
_BOTH = (False, True)


@dataclass(frozen=True)
class Step:
    function: Callable
    names: tuple
    """The operators that it calls, one at a time."""
    family: str
    """Whose thresholds count."""
    layouts: tuple
    dtypes: tuple
    needs: Callable
    options: list
    """Every combination of them."""

    def __str__(self):
        return self.function.__name__

    def accepts(self, x):
        return x.layout in self.layouts and x.dtype in self.dtypes and self.needs(x)

    def run(self, scene, name, x, options):
        scene.adopt(x)
        with np.errstate(all="ignore"):
            return self.function(scene, name, x, **options)


STEPS = []


def step(family, *names, layouts=EVERY_LAYOUT, dtypes=DTYPES, needs=lambda x: True, **options):
    def register(function):
        crossed = [dict(zip(options, o, strict=True)) for o in itertools.product(*options.values())]
        called = names or (function.__name__,)
        STEPS.append(Step(function, called, family, layouts, tuple(dtypes), needs, crossed))
        return function

    return register


def _zero_if_new(out):
    """What an `out` holds outside its rows is watched instead."""
    return 0 if out is None else None


def _out_of_places(scene, like, dtype, features, unused, view=None):
    """`out`, and what it holds outside the rows afterwards: only padding is overwritten."""
    if scene.gives_out and like.layout == "padded":
        data = scene.target((len(like.rows), like.capacity, *features), dtype)
        return sr.Padded(data, like.given.lengths), unused
    out = scene.out_over(like, dtype, features, view)
    return out, unused if out is None else None


def _runs_along_the_last_axis(x):
    return x.layout != "dense" or not x.features


def _for_each_row(x, results, dtype):
    return np.array(results, dtype).reshape((*x.outer, *x.features))


def _reduced(name, x):
    results = [row_oracle.reduced(name, row) for row in x.rows]
    return _for_each_row(x, results, oracle.result_dtype(name, x.dtype))


@step("reduce", *(name for name in oracle.REDUCERS if name != "logsumexp"))
def reduce(scene, name, x):
    expected, keepdims = _reduced(name, x), scene.pick(_BOTH)
    if keepdims:
        expected = np.expand_dims(expected, len(x.outer))
    out = scene.out(expected.shape, expected.dtype)
    result = getattr(sr, name)(x.given, **x.along, keepdims=keepdims, out=out)
    return scene.expect_array(result, out, expected, assert_same_numbers)


@step("reduce")
def logsumexp(scene, name, x):
    scene.is_portable = False
    out = scene.out((*x.outer, *x.features), oracle.result_dtype(name, x.dtype))
    result = scene.receive_array(sr.logsumexp(x.given, **x.along, out=out), out)
    oracle.assert_rows_reduce_to(result.values.reshape(len(x.rows), *x.features), name, x.rows)
    return result


@step("reduce", "sum", dtypes=FLOATS)
def sum_without_nans(scene, _, x):
    results = [
        np.where(
            (row == row).any(0),
            row_oracle.reduced("sum", np.where(row == row, row, x.dtype.type(0))),
            x.dtype.type(7),
        )
        for row in x.rows
    ]
    expected = _for_each_row(x, results, x.dtype)
    out = scene.out(expected.shape, x.dtype)
    result = sr.sum(x.given, **x.along, skip_nan=True, empty=7, out=out)
    return scene.expect_array(result, out, expected, assert_same_numbers)


@step("reduce")
def stats(scene, _, x):
    names = ("argmax", "any", "sum")
    expected = [_reduced(name, x) for name in names]
    outs = tuple(scene.out(one.shape, one.dtype) for one in expected)
    results = sr.stats(x.given, names, **x.along, out=outs)
    parts = zip(results, outs, expected, strict=True)
    return scene.pick([scene.expect_array(*part, assert_same_numbers) for part in parts])


@step("copy", how=("copy", "convert", "scale and convert", "scale in place"))
def cast(scene, _, x, how):
    dtype = scene.other_dtype(x) if "convert" in how else x.dtype
    scale, scales = None, [None] * len(x.rows)
    if "scale" in how and x.layout == "dense":
        scale, scales = 2.5, [2.5] * len(x.rows)
    elif "scale" in how:
        scales = scene.rng.uniform(-9, 9, len(x.rows))
        scale = scene.place(scales)
    rows = [cast_oracle.cast(r, dtype, scale=s) for r, s in zip(x.rows, scales, strict=True)]
    x = scene.writable(x) if "in place" in how else x
    out = x.given if "in place" in how else scene.out_over(x, dtype, x.features)
    result = sr.cast(x.given, dtype, scale=scale, out=out)
    return scene.expect(result, out, rows, x.axis, outside=_zero_if_new(out))


@step("copy", layouts=("dense",), dtypes=_COPIED, axis=(0, -1), converts=_BOTH)
def concat(scene, _, x, axis, converts):
    shape, dtype = list(x.given.shape), scene.other_dtype(x) if converts else x.dtype
    shape[axis] = scene.pick((0, 1, 5))
    other = scene.random(shape, x.dtype)
    expected = cast_oracle.cast(np.concatenate([other, x.array], axis), dtype)
    out = scene.out(expected.shape, dtype)
    result = sr.concat([scene.place(other), x.given], axis, dtype=dtype, out=out)
    return scene.expect_array(result, out, expected)


@step("copy", "concat", layouts=("batch",), dtypes=_COPIED)
def concat_flattened(scene, _, x):
    out = scene.out((x.room,), x.dtype)
    return scene.expect_array(sr.concat(x.given, None, out=out), out, x.values)


@step("copy", layouts=("dense",), dtypes=_COPIED, needs=lambda x: x.given.ndim < 5, axis=(0, -1))
def stack(scene, _, x, axis):
    other = scene.random(tuple(x.given.shape), x.dtype)
    expected = np.stack([other, x.array], axis)
    out = scene.out(expected.shape, x.dtype)
    result = sr.stack([scene.place(other), x.given], axis, out=out)
    return scene.expect_array(result, out, expected)


def _expect_parts(scene, cut, parts):
    out = [scene.target(part.shape, part.dtype) for part in parts] if scene.gives_out else None
    result = cut(out)
    assert [tuple(one.shape) for one in result] == [part.shape for part in parts]
    return scene.expect(result, out, [part.ravel() for part in parts])


@step("copy", layouts=("dense",), dtypes=_COPIED, axis=(0, -1), first=(0, 1))
def split(scene, _, x, axis, first):
    first = min(first, x.given.shape[axis])
    parts = np.split(x.array, [first], axis)
    return _expect_parts(scene, lambda out: sr.split(x.given, [first, -1], axis, out=out), parts)


def _short_axes(x):
    return [axis for axis, size in enumerate(x.given.shape) if 0 < size < 20]


@step("copy", layouts=("dense",), dtypes=_COPIED, needs=_short_axes)
def unstack(scene, _, x):
    axis = scene.pick(_short_axes(x))
    parts = list(np.moveaxis(x.array, axis, 0))
    return _expect_parts(scene, lambda out: sr.unstack(x.given, axis, out=out), parts)


@step("copy", layouts=("ragged",), dtypes=_COPIED, spare=(-1, 0, 1))
def to_padded(scene, _, x, spare):
    capacity = max(max(x.lengths, default=0) + spare, 0)
    out = scene.out_padded(len(x.rows), capacity, x.dtype, x.features)
    is_implied = spare == 0 or out is not None
    result = x.given.to_padded(None if is_implied else capacity, 1, spare >= 0, out=out)
    actual = scene.expect(result, out, [row[:capacity] for row in x.rows], outside=1)
    assert actual.capacity == capacity
    return actual


@step("copy", layouts=("padded", "batch"), dtypes=_COPIED, converts=_BOTH)
def to_ragged(scene, _, x, converts):
    dtype = scene.other_dtype(x) if converts else x.dtype
    source = sr.Batch(x.given) if isinstance(x.given, list) else x.given
    out = scene.out_ragged(len(x.rows), x.room, dtype, x.features)
    rows = [cast_oracle.cast(row, dtype) for row in x.rows]
    return scene.expect(source.to_ragged(dtype=dtype, out=out), out, rows)


@step("copy", "concat", layouts=("ragged",), dtypes=_COPIED, axis=(0, 1), is_last=_BOTH)
def join(scene, _, x, axis, is_last):
    lengths = scene.rng.integers(0, 3, len(x.rows) if axis else 2)
    other = scene.lay(
        x.layout, scene.random_rows(lengths, x.dtype, x.features), x.dtype, x.features
    )
    first, second = (other, x) if is_last else (x, other)
    if axis == 0:
        rows = first.rows + second.rows
    else:
        rows = [np.concatenate(pair) for pair in zip(first.rows, second.rows, strict=True)]
    out = scene.out_ragged(len(rows), x.room + other.room, x.dtype, x.features)
    return scene.expect(sr.concat([first.given, second.given], axis, out=out), out, rows)


_COUNTS = ("few", "many", "all", "one for each row")
_FEW_K = (0, 1, *(TUNING[f"{team}_most_k"] + more for team in ("team", "warp") for more in (0, 1)))
_MANY_K = [TUNING[f"{team}_most_k"] + more for team in ("small", "large") for more in (0, 1)]


def _draw_k(scene, x, count):
    """The keywords, the most that a row may give or else None, and each row's k."""
    most = None if count == "all" else scene.pick(_MANY_K if count == "many" else _FEW_K)
    if count == "one for each row" and (x.layout != "dense" or x.given.ndim == 2 == x.axis + 1):
        each = scene.rng.integers(0, 2 * most + 2, len(x.rows))
        return {"k": scene.place_indices(each), "max_k": most}, most, np.minimum(each, most)
    if x.layout == "dense" and most is not None:
        most = min(most, x.capacity)
    return {"k": most}, most, [most] * len(x.rows)


def _out_of_select(scene, x, dtype, most=None, *, is_padded=False):
    if not scene.gives_out:
        return None
    if x.layout in ("dense", "padded"):
        capacity = x.capacity if most is None else min(most, x.capacity)
        if x.layout == "padded" or is_padded:
            return scene.out_padded(len(x.rows), capacity, dtype, x.features)
        return scene.out((*x.outer, capacity, *x.features), dtype)
    if x.layout == "ragged" and most is None:
        values = scene.out_over(x, dtype, x.features).buffer
        return sr.Ragged(values, scene.out_indices(len(x.rows) + 1), check=False)
    room = x.room if most is None else min(x.room, len(x.rows) * most)
    return scene.out_ragged(len(x.rows), room, dtype, x.features)


def _expect_selected(scene, x, result, out, rows, unused):
    outside = unused if isinstance(result, sr.Padded) else None
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("select", count=_COUNTS)
def topk(scene, _, x, count):
    (k, most, each), largest = _draw_k(scene, x, count), scene.pick(_BOTH)
    chosen = [select_oracle.topk(row, n, largest) for row, n in zip(x.rows, each, strict=True)]
    index_dtype = scene.pick(WRITTEN_INDEX_DTYPES)
    outs = tuple(
        _out_of_select(scene, x, dtype, most, is_padded="max_k" in k)
        for dtype in (x.dtype, index_dtype)
    )
    result = sr.topk(x.given, **k, **x.along, largest=largest, index_dtype=index_dtype, out=outs)
    places = [indices.astype(index_dtype) for _, indices in chosen]
    _expect_selected(scene, x, result.indices, outs[1], places, -1)
    return _expect_selected(scene, x, result.values, outs[0], [row for row, _ in chosen], 0)


@step("select", count=_COUNTS)
def topk_mask(scene, _, x, count):
    (k, _, each), largest = _draw_k(scene, x, count), scene.pick(_BOTH)
    dtype = scene.pick((np.dtype(bool), x.dtype))
    rows = []
    for row, n in zip(x.rows, each, strict=True):
        indices = select_oracle.order(row, largest)[:n]
        rows.append(row_oracle.put(np.ones(indices.shape, dtype), indices, len(row), 0))
    view = "shifted" if x.layout == "batch" else None  # the tensors of its `out` must be contiguous
    out, outside = _out_of_places(scene, x, dtype, x.features, 0, view)
    result = sr.topk_mask(x.given, **k, **x.along, largest=largest, dtype=dtype, out=out)
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("select", descending=_BOTH)
def sort(scene, _, x, descending):
    rows = [select_oracle.topk(row, None, descending)[0] for row in x.rows]
    out = _out_of_select(scene, x, x.dtype)
    result = sr.sort(x.given, **x.along, descending=descending, out=out)
    return _expect_selected(scene, x, result, out, rows, 0)


@step("select", index_dtype=("int32", "int64"))
def argsort(scene, _, x, index_dtype):
    descending = scene.pick(_BOTH)
    rows = [select_oracle.order(row, descending).astype(index_dtype) for row in x.rows]
    out = _out_of_select(scene, x, index_dtype)
    result = sr.argsort(x.given, **x.along, descending=descending, index_dtype=index_dtype, out=out)
    return _expect_selected(scene, x, result, out, rows, -1)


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


@step("place", dtypes=_COPIED)
def take(scene, _, x):
    indices, places = _indices_into(scene, x, scene.pick(((), x.features)))
    reading = {"one_each": False} if _is_one_each_too(x) and not indices.features else {}
    out, outside = _out_of_places(scene, indices, x.dtype, x.features, 0)
    result = sr.take(x.given, indices.given, **x.along, **reading, out=out)
    rows = list(map(row_oracle.take, x.rows, places))
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("place", "take", dtypes=_COPIED)
def take_one_each(scene, _, x):
    places = [scene.rng.integers(-1, n, (1, *x.features)) for n in x.lengths]
    expected = _for_each_row(x, list(map(row_oracle.take, x.rows, places)), x.dtype)
    indices = scene.place_indices(_for_each_row(x, places, np.int64))
    out = scene.out(expected.shape, x.dtype)
    result = sr.take(x.given, indices, **x.along, one_each=True, out=out)
    return scene.expect_array(result, out, expected)


@step("place", layouts=("dense",), dtypes=_COPIED, rank=(0, 1, 2))
def index_select(scene, _, x, rank):
    ids = scene.rng.integers(-1, x.capacity, ((), (x.capacity,), (2, 3))[rank])
    margin = [(0, axis == x.axis) for axis in range(x.given.ndim)]
    expected = np.asarray(np.take(np.pad(x.array, np.array(margin, int)), ids, x.axis))
    out = scene.out(expected.shape, x.dtype)
    result = sr.index_select(x.given, scene.place_indices(ids), x.axis, out=out)
    return scene.expect_array(result, out, expected)


@step("place", dtypes=_COPIED, spare=(-1, 0, 1))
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
    out, outside = _out_of_places(scene, like, x.dtype, x.features, 0)
    result = sr.put(x.given, indices.given, like.given, **x.along, fill=1, out=out)
    rows = [row_oracle.put(*row, fill=1) for row in zip(x.rows, places, lengths, strict=True)]
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("place", needs=_runs_along_the_last_axis)
def flat_indices(scene, _, x):
    scene.is_portable = x.layout != "ragged"  # where a result's rows start is the back end's choice
    indices, places = _indices_into(scene, x, ())
    if x.layout == "ragged":
        starts = numbers_in(x.given.offsets)
    else:
        starts = offsets_of(x.lengths if x.layout == "batch" else [x.capacity] * len(x.rows))
    rows = [np.where(own < 0, -1, own + starts[row]) for row, own in enumerate(places)]
    out, outside = _out_of_places(scene, indices, np.int64, (), -1)
    result = sr.flat_indices(indices.given, x.given, out=out)
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("scan", *row_oracle.SCANS, exclusive=_BOTH, reverse=_BOTH, in_place=_BOTH)
def scan(scene, name, x, in_place, **direction):
    dtype = x.dtype if in_place else oracle.result_dtype(row_oracle.SCANS[name], x.dtype)
    rows = [row_oracle.scan(name, row, dtype, **direction) for row in x.rows]
    x = scene.writable(x) if in_place else x
    out = x.given if in_place else scene.out_over(x, dtype, x.features)
    result = getattr(sr, name)(x.given, **x.along, **direction, out=out)
    return scene.expect(
        result, out, rows, x.axis, outside=_zero_if_new(out), same=assert_same_numbers
    )


@step("scan", "softmax", "log_softmax", dtypes=FLOATS, in_place=_BOTH)
def softmax(scene, name, x, in_place):
    def assert_close(actual, logs):
        assert (actual.dtype, actual.shape) == (x.dtype, logs.shape)
        row_oracle.assert_softmax_within_bound(name, actual, logs)

    scene.is_portable = False
    logs = list(map(row_oracle.log_softmax, x.rows))
    x = scene.writable(x) if in_place else x
    out = x.given if in_place else scene.out_over(x, x.dtype, x.features)
    result = getattr(sr, name)(x.given, **x.along, out=out)
    return scene.expect(result, out, logs, x.axis, outside=_zero_if_new(out), same=assert_close)


@step("filter", dtypes=_COPIED)
def expand(scene, _, x):
    entries = scene.random((len(x.rows), *x.features), x.dtype)
    rows = [np.repeat(entries[row : row + 1], n, 0) for row, n in enumerate(x.lengths)]
    per_row = scene.place(_for_each_row(x, entries, x.dtype))
    out = scene.out_over(x, x.dtype, x.features)
    result = sr.expand(per_row, x.given, **x.along, out=out)
    return scene.expect(result, out, rows, x.axis, outside=_zero_if_new(out))


@step("filter", dtypes=_COPIED, needs=_runs_along_the_last_axis, share=(0.6, 1))
def compress(scene, _, x, share):
    masks = [scene.rng.random(n) < share for n in x.lengths]
    if x.layout in ("ragged", "padded") and scene.pick((False, False, True)):
        (mask,) = stores_of(scene.over(x, masks, bool, ()).given)
    else:
        mask = scene.beside(x, masks, bool, ()).given
    out = scene.out_ragged(len(x.rows), x.room, x.dtype, x.features)
    rows = [row[kept] for row, kept in zip(x.rows, masks, strict=True)]
    return scene.expect(sr.compress(x.given, mask, out=out), out, rows)


@step("copy", dtypes=_COPIED, needs=_runs_along_the_last_axis, by=("mask", "ids", "ids, cut off"))
def take_rows(scene, _, x, by):
    """The last row is always taken last."""
    count, nothing, limit = len(x.rows), x.joined([]), {}
    if by == "mask":
        mask = (scene.rng.random(count) < 0.7) | (np.arange(count) == count - 1)
        chosen, room = scene.place(mask), x.room
        rows = list(itertools.compress(x.rows, mask))
        rows += [nothing] * (count - len(rows) if scene.gives_out else 0)
    else:
        ids = np.append(scene.rng.integers(-1, count, scene.rng.integers(count + 1)), count - 1)
        rows = [x.rows[i] if i >= 0 else nothing for i in ids]
        chosen, starts = scene.place_indices(ids), offsets_of(list(map(len, rows)))
        room = max(int(starts[-1]) - (by != "ids"), 0)
        rows = [row[: max(room - start, 0)] for row, start in zip(rows, starts, strict=False)]
        limit = {} if by == "ids" or scene.gives_out else {"max_size": room}
    out = scene.out_ragged(len(rows), room, x.dtype, x.features)
    return scene.expect(sr.take_rows(x.given, chosen, **limit, out=out), out, rows)


_SUBTRACT = sr.Update("c = b - a;", reads=["a", "b"], writes=["c"])
_DOT = sr.Update("total = peak = a * b;", reads=["a", "b"], reduces={"total": "sum", "peak": "max"})
_UPDATED = [np.dtype("float32")]  # each further dtype is compiled, on the CPU too


def _second_operand(scene, x, *, is_written=False):
    rows = scene.random_rows(x.lengths, x.dtype, x.features)
    return scene.beside(x, rows, x.dtype, x.features, is_written=is_written)


def _widened_pairs(a, b):
    return zip(map(row_oracle.widened, a.rows), map(row_oracle.widened, b.rows), strict=True)


@step("update", "Update", dtypes=[*_UPDATED, np.dtype("float16")], in_place=_BOTH)
def update_writing(scene, _, x, in_place):
    b = _second_operand(scene, x)
    rows = [(other - own).astype(x.dtype) for own, other in _widened_pairs(x, b)]
    c = scene.writable(x) if in_place else _second_operand(scene, x, is_written=True)
    _SUBTRACT(a=(c if in_place else x).given, b=b.given, c=c.given)
    return scene.expect(c.given, None, rows, x.axis, same=assert_same_numbers)


@step("update", "Group", "slot", layouts=("dense",), dtypes=_UPDATED)
def update_writing_a_slot(scene, name, x):
    b, chosen = _second_operand(scene, x), scene.pick(range(3))
    ring = scene.place(scene.noise((3, *x.given.shape), x.dtype), chosen)
    slot = sr.slot(ring, scene.place(np.array(chosen + 3)))
    job = _SUBTRACT.bind(a=x.given, b=b.given, c=slot)
    (sr.Group([job]) if name == "Group" else job)()
    return scene.expect_array(ring[chosen], None, b.array - x.array, assert_same_numbers)


@step("update", "per_row", dtypes=_UPDATED)
def update_reducing(scene, _, x):
    """The two targets differ in shape, so one of them goes through scratch."""
    b = _second_operand(scene, x)
    products = replace(x, rows=[own * other for own, other in _widened_pairs(x, b)])
    totals = _reduced("sum", products)
    if x.layout == "dense":
        totals = np.expand_dims(totals, x.axis)
    total, peak = scene.target(totals.shape, x.dtype), scene.target((), x.dtype)
    _DOT(a=x.given, b=b.given, total=total if x.layout == "dense" else sr.per_row(total), peak=peak)
    highest = row_oracle.reduced("max", products.values.ravel())
    scene.expect_array(peak, None, highest, assert_same_numbers)
    return scene.expect_array(total, None, totals, assert_same_numbers)


@step("place", "from_lengths", "from_row_ids", layouts=("ragged",))
def rebuild(scene, name, x):
    values, row_ids = scene.place(x.values), np.repeat(np.arange(len(x.rows)), x.lengths)
    assert_identical(to_numpy(x.given.row_ids())[x.inside()], row_ids)
    assert_identical(x.given.lengths, np.array(x.lengths, np.int64))
    if name == "from_lengths":
        result = sr.Ragged.from_lengths(values, scene.place_indices(x.lengths))
    else:
        result = sr.Ragged.from_row_ids(values, scene.place_indices(row_ids), len(x.rows))
    return scene.expect(result, None, x.rows)


@step("view", "slice", layouts=LAYOUTS)
def slice_rows(scene, _, x):
    """A batch keeps a row."""
    start = scene.pick(range(max(len(x.rows), 1)))
    stop = start + scene.pick((1, 2, 5, len(x.rows), int(x.layout == "batch")))
    return scene.expect(x.given[start:stop], None, x.rows[start:stop])


def _expect_compact(scene, result, rows):
    actual = scene.expect(result, None, rows)
    assert_identical(numbers_in(result.offsets), offsets_of(actual.lengths))
    assert len(result.values) == sum(actual.lengths)
    return actual


@step("view", layouts=("ragged",))
def compact(scene, _, x):
    return _expect_compact(scene, x.given.compact(), x.rows)


@step("view", layouts=("ragged",), needs=lambda x: x.rows)
def chunks(scene, _, x):
    size = math.ceil(len(x.rows) / scene.pick((1, 2, 3))) + scene.pick((0, 1))
    parts = zip(x.given.chunks(size), range(0, len(x.rows), size), strict=True)
    return scene.pick([_expect_compact(scene, part, x.rows[at : at + size]) for part, at in parts])


@step("view", layouts=("dense",))
def transpose(scene, _, x):
    axis = scene.pick(range(x.given.ndim))
    return Operand.read(x.given.swapaxes(0, axis), scene.pick(range(x.given.ndim)))


@step("view", needs=lambda x: x.rows)
def change_layout(scene, _, x):
    layouts = ["ragged", "padded"] + ["batch"] * (not x.features and len(x.rows) < 50)
    layouts += ["dense"] * (len(set(x.lengths)) == 1)
    return scene.lay(scene.pick(layouts), x.rows, x.dtype, x.features)
