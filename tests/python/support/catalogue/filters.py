"""Expand, compress and take_rows."""

import itertools

import numpy as np

import serried as sr
from catalogue.calls import call_on_each_layout
from catalogue.cases import (
    ALL,
    RAGGED,
    axis_of,
    is_dense,
    late_indices,
    linear,
    numbers,
    values_of,
)
from catalogue.steps import (
    COPIED,
    for_each_row,
    runs_along_the_last_axis,
    step,
    zero_if_new,
)
from samples import offsets_of
from scenes import stores_of


@step("filter", dtypes=COPIED)
def expand(scene, _, x):
    entries = scene.random((len(x.rows), *x.features), x.dtype)
    rows = [np.repeat(entries[row : row + 1], n, 0) for row, n in enumerate(x.lengths)]
    per_row = scene.place(for_each_row(x, entries, x.dtype))
    out = scene.out_over(x, x.dtype, x.features)
    result = sr.expand(per_row, x.given, **x.along, out=out)
    return scene.expect(result, out, rows, x.axis, outside=zero_if_new(out))


@step("filter", dtypes=COPIED, needs=runs_along_the_last_axis, share=(0.6, 1))
def compress(scene, _, x, share):
    masks = [scene.rng.random(n) < share for n in x.lengths]
    if x.layout in ("ragged", "padded") and scene.pick((False, False, True)):
        (mask,) = stores_of(scene.over(x, masks, bool, ()).given)
    else:
        mask = scene.beside(x, masks, bool, ()).given
    out = scene.out_ragged(len(x.rows), x.room, x.dtype, x.features)
    rows = [row[kept] for row, kept in zip(x.rows, masks, strict=True)]
    return scene.expect(sr.compress(x.given, mask, out=out), out, rows)


@step("copy", dtypes=COPIED, needs=runs_along_the_last_axis, by=("mask", "ids", "ids, cut off"))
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


def _expanded(s, a):
    by_layout = {"dense": s.sample.values[:, 0], "list": s.sample.values[:2, 0]}
    return sr.expand(a(by_layout.get(s.layout, s.sample.data[:, 0]), "input"), s.x(a))


def _compressed(s, a):
    mask = (s.values[..., 0] if s.layout in ("ragged", "padded") else s.values) > 0
    return sr.compress(s.x(a), s.x(a, mask))


call_on_each_layout("expand", _expanded)
call_on_each_layout("compress", _compressed)
call_on_each_layout(
    "take_rows", lambda s, a: sr.take_rows(s.x(a), a(s.sample.picks % 2, "indices"), max_size=9999)
)


def mask_of(x):
    if isinstance(x, list):
        return [t > 0 for t in x]
    values = values_of(x)
    places = values.ndim if values is x else 1 if isinstance(x, sr.Ragged) else 2
    return values[(..., *[0] * (values.ndim - places))] > 0


def rows_at(*chosen, **options):
    return lambda x: sr.take_rows(x, numbers(values_of(x), chosen), **options)


def rows_by_mask(x):
    repeats = 6 if is_dense(x) else 1
    return sr.take_rows(x, numbers(values_of(x), [False, True, True, True, False] * repeats))


linear(
    {
        "compress, by other offsets": (RAGGED, lambda x: sr.compress(x[:3], late_indices(x, True))),
        "expand": (ALL, lambda x: sr.expand(sr.sum(x, **axis_of(x)), x, **axis_of(x))),
        "compress": (ALL, lambda x: sr.compress(x, mask_of(x))),
        "take_rows": (ALL, rows_at(3, 0, -1, 3, 1)),
        "take_rows, cut": (ALL, rows_at(0, 0, 3, max_size=5)),
        "take_rows, with room": (ALL, rows_at(2, 0, 2, max_size=40)),
        "take_rows by a list": (ALL, lambda x: sr.take_rows(x, [2, 0, 2], max_size=40)),
        "take_rows by a mask": (ALL, rows_by_mask),
    }
)
