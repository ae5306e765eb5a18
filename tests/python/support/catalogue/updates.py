"""Custom updates, which have no gradient."""

from dataclasses import replace

import numpy as np

import row_oracle
import serried as sr
from catalogue.calls import call, call_on_each_layout, zeros
from catalogue.steps import (
    BOTH,
    reduced,
    step,
)
from scenes import assert_same_numbers

_SUBTRACT = sr.Update("c = b - a;", reads=["a", "b"], writes=["c"])
_DOT = sr.Update("total = peak = a * b;", reads=["a", "b"], reduces={"total": "sum", "peak": "max"})
_UPDATED = [np.dtype("float32")]  # each further dtype is compiled, on the CPU too


def _second_operand(scene, x, *, is_written=False):
    rows = scene.random_rows(x.lengths, x.dtype, x.features)
    return scene.beside(x, rows, x.dtype, x.features, is_written=is_written)


def _widened_pairs(a, b):
    return zip(map(row_oracle.widened, a.rows), map(row_oracle.widened, b.rows), strict=True)


@step("update", "Update", dtypes=[*_UPDATED, np.dtype("float16")], in_place=BOTH)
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


@step("update", "only", layouts=("ragged", "padded"), dtypes=_UPDATED, as_mask=BOTH)
def update_of_chosen_rows(scene, _, x, as_mask):
    b, c = _second_operand(scene, x), scene.writable(x)
    chosen = [scene.pick(BOTH) for _ in x.rows]
    indices = np.where(chosen, np.arange(len(chosen)), -1)[::-1]
    rows = scene.place(np.array(chosen, bool) if as_mask else indices.copy())
    _SUBTRACT(a=sr.only(c.given, rows), b=sr.only(b.given, rows), c=sr.only(c.given, rows))
    expected = [
        (other - own).astype(x.dtype) if is_chosen else before
        for is_chosen, before, (own, other) in zip(
            chosen, x.rows, _widened_pairs(x, b), strict=True
        )
    ]
    return scene.expect(c.given, None, expected, x.axis, same=assert_same_numbers)


@step("update", "per_row", dtypes=_UPDATED)
def update_reducing(scene, _, x):
    """The two targets differ in shape, so one of them goes through scratch."""
    b = _second_operand(scene, x)
    products = replace(x, rows=[own * other for own, other in _widened_pairs(x, b)])
    totals = reduced("sum", products)
    if x.layout == "dense":
        totals = np.expand_dims(totals, x.axis)
    total, peak = scene.target(totals.shape, x.dtype), scene.target((), x.dtype)
    _DOT(a=x.given, b=b.given, total=total if x.layout == "dense" else sr.per_row(total), peak=peak)
    highest = row_oracle.reduced("max", products.values.ravel())
    scene.expect_array(peak, None, highest, assert_same_numbers)
    return scene.expect_array(total, None, totals, assert_same_numbers)


_SCALED = sr.Update("y = a * x + table[member];", reads="x", writes="y", params="a", arrays="table")
_BY_ROW = sr.Update("total = x * factor + pos(1);", reads=["x", "factor"], reduces={"total": "sum"})


def _scaled(s, a):
    y, table = s.out(a), a(s.sample.values[:2, 0], "input")
    _SCALED(x=s.x(a), y=y, a=a(np.array(3, "f4"), "input"), table=table)
    return y


def _by_row(s, a, layout):
    total, factor = zeros(a, *s.data[:, 0].shape), sr.per_row(a(s.data[:, 0], "input"))
    _BY_ROW(x=s.layout(layout, a), factor=factor, total=sr.per_row(total))
    return total


def _chosen(s, a, layout):
    total, picks = zeros(a, *s.data[:2, 0].shape), a(s.picks[:2], "indices")
    factor = sr.only(sr.per_row(a(s.data[:, 0], "input")), picks)
    _BY_ROW(x=sr.only(s.layout(layout, a), picks), factor=factor, total=sr.per_row(total))
    return total


call_on_each_layout("update", _scaled)
call("update of chosen rows, ragged", lambda s, a: _chosen(s, a, "ragged"))
call("update of chosen rows, padded", lambda s, a: _chosen(s, a, "padded"))
call_on_each_layout(
    "cast at random",
    lambda s, a: sr.cast(s.x(a), "float16", rounding="stochastic", seed=1, counter=2),
)
call("update by row, ragged", lambda s, a: _by_row(s, a, "ragged"))
call("update by row, padded", lambda s, a: _by_row(s, a, "padded"))
