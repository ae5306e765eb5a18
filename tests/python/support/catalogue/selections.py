"""Top-k, sort and quantiles."""

import numpy as np
import torch

import quantile_oracle
import row_oracle
import select_oracle
import serried as sr
from catalogue.calls import call, call_on_each_layout
from catalogue.cases import (
    ALL,
    axis_of,
    linear,
    numbers,
    values_of,
    without_gradient,
)
from catalogue.steps import (
    BOTH,
    for_each_row,
    out_of_places,
    step,
)
from samples import TUNING
from scenes import WRITTEN_INDEX_DTYPES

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
    (k, most, each), largest = _draw_k(scene, x, count), scene.pick(BOTH)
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
    (k, _, each), largest = _draw_k(scene, x, count), scene.pick(BOTH)
    dtype = scene.pick((np.dtype(bool), x.dtype))
    rows = []
    for row, n in zip(x.rows, each, strict=True):
        indices = select_oracle.order(row, largest)[:n]
        rows.append(row_oracle.put(np.ones(indices.shape, dtype), indices, len(row), 0))
    view = "shifted" if x.layout == "batch" else None  # the tensors of its `out` must be contiguous
    out, outside = out_of_places(scene, x, dtype, x.features, 0, view)
    result = sr.topk_mask(x.given, **k, **x.along, largest=largest, dtype=dtype, out=out)
    return scene.expect(result, out, rows, x.axis, outside=outside)


@step("select", descending=BOTH)
def sort(scene, _, x, descending):
    rows = [select_oracle.topk(row, None, descending)[0] for row in x.rows]
    out = _out_of_select(scene, x, x.dtype)
    result = sr.sort(x.given, **x.along, descending=descending, out=out)
    return _expect_selected(scene, x, result, out, rows, 0)


@step("select", index_dtype=("int32", "int64"))
def argsort(scene, _, x, index_dtype):
    descending = scene.pick(BOTH)
    rows = [select_oracle.order(row, descending).astype(index_dtype) for row in x.rows]
    out = _out_of_select(scene, x, index_dtype)
    result = sr.argsort(x.given, **x.along, descending=descending, index_dtype=index_dtype, out=out)
    return _expect_selected(scene, x, result, out, rows, -1)


@step("select", q=("a number", "a sequence", "one for each row"))
def quantile(scene, _, x, q):
    options = {"method": scene.pick(quantile_oracle.METHODS), "skip_nan": scene.pick(BOTH)}
    dtype = quantile_oracle.result_dtype(x.dtype, options["method"])

    def of_rows(fractions):
        pairs = zip(x.rows, np.broadcast_to(fractions, len(x.rows)), strict=True)
        return for_each_row(x, [quantile_oracle.quantile(*p, **options) for p in pairs], dtype)

    if q == "one for each row":
        each = scene.rng.random(len(x.rows))
        given, expected = sr.per_row(scene.place(each.reshape(x.outer))), of_rows(each)
    else:
        given = scene.rng.random() if q == "a number" else [scene.rng.random(), 1]
        expected = of_rows(given) if q == "a number" else np.stack(list(map(of_rows, given)))
    out = scene.out(expected.shape, dtype)
    return scene.expect_array(
        sr.quantile(x.given, given, **x.along, **options, out=out), out, expected
    )


@step("select")
def median(scene, _, x):
    results = [quantile_oracle.quantile(row, 0.5, "median") for row in x.rows]
    expected = for_each_row(x, results, quantile_oracle.result_dtype(x.dtype, "median"))
    out = scene.out(expected.shape, expected.dtype)
    return scene.expect_array(sr.median(x.given, **x.along, out=out), out, expected)


call_on_each_layout("topk", lambda s, a: sr.topk(s.x(a), 1))
call_on_each_layout("sort", lambda s, a: sr.sort(s.x(a)))
call_on_each_layout("topk_mask", lambda s, a: sr.topk_mask(s.x(a), 1))
call("argsort", lambda s, a: sr.argsort(s.ragged(a)))
call("a k for each row", lambda s, a: sr.topk(s.ragged(a), a(s.picks, "indices")))
call("a bounded k", lambda s, a: sr.topk(s.ragged(a), a(s.picks, "indices"), max_k=50))
call_on_each_layout("median", lambda s, a: sr.median(s.x(a)))
call("quantiles", lambda s, a: sr.quantile(s.ragged(a), [0.1, 0.9]))
call(
    "a q for each row",
    lambda s, a: sr.quantile(s.ragged(a), sr.per_row(a(s.picks / s.rows, "input"))),
)


def _quantile_of_each_row(x):
    q = numbers(values_of(x), [0.125, 0.25, 0.5, 0.75, 0.875])
    return sr.quantile(x, sr.per_row(q), **axis_of(x), keepdims=True, skip_nan=True, empty=0)


linear(
    {
        "topk": (ALL, lambda x: sr.topk(x, 2, **axis_of(x)).values),
        "topk of all": (["dense"], lambda x: sr.topk(x, 7, None, index_dtype="int32").values),
        "topk, k for each row": (
            ALL[1:],
            lambda x: sr.topk(x, numbers(values_of(x), [1, 1, 0, 3, 2]), largest=False).values,
        ),
        "topk of columns": (["dense"], lambda x: sr.topk(x[0], [4, 1], 0, max_k=3).values),
        "sort": (ALL, lambda x: sr.sort(x, **axis_of(x), descending=True)),
        "median": (ALL, lambda x: sr.median(x, **axis_of(x), empty=0)),
        "quantiles": (ALL, lambda x: sr.quantile(x, [0.3, 1], **axis_of(x), empty=0)),
        "quantile, q for each row": (ALL, _quantile_of_each_row),
        "quantile of two axes": (
            ["dense"],
            lambda x: sr.quantile(x, 0.3, (0, -1), method="nearest"),
        ),
    }
)
without_gradient(
    {
        "argsort": (ALL, lambda x: sr.argsort(x, **axis_of(x), index_dtype=torch.int32)),
        "topk_mask": (ALL, lambda x: sr.topk_mask(x, 2, **axis_of(x), dtype="float32")),
    }
)
