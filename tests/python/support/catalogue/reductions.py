"""The reducers."""

import math

import numpy as np

import oracle
import row_oracle
import serried as sr
from backends import FLOATS
from catalogue.calls import call, call_on_each_layout, zeros
from catalogue.cases import (
    ALL,
    axis_of,
    linear,
    nonlinear,
    without_gradient,
)
from catalogue.steps import (
    BOTH,
    for_each_row,
    reduced,
    step,
)
from scenes import assert_same_numbers


@step("reduce", *(name for name in oracle.REDUCERS if name != "logsumexp"))
def reduce(scene, name, x):
    expected, keepdims = reduced(name, x), scene.pick(BOTH)
    if keepdims:
        expected = np.expand_dims(expected, len(x.outer))
    out = scene.out(expected.shape, expected.dtype)
    result = getattr(sr, name)(x.given, **x.along, keepdims=keepdims, out=out)
    return scene.expect_array(result, out, expected, assert_same_numbers)


@step("reduce")
def logsumexp(scene, name, x):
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
    expected = for_each_row(x, results, x.dtype)
    out = scene.out(expected.shape, x.dtype)
    result = sr.sum(x.given, **x.along, skip_nan=True, empty=7, out=out)
    return scene.expect_array(result, out, expected, assert_same_numbers)


@step("reduce")
def stats(scene, _, x):
    names = ("argmax", "any", "sum")
    expected = [reduced(name, x) for name in names]
    outs = tuple(scene.out(one.shape, one.dtype) for one in expected)
    results = sr.stats(x.given, names, **x.along, out=outs)
    parts = zip(results, outs, expected, strict=True)
    return scene.pick([scene.expect_array(*part, assert_same_numbers) for part in parts])


call_on_each_layout("stats", lambda s, a: sr.stats(s.x(a), ("var", "argmax")))
call("sum into out", lambda s, a: sr.sum(s.ragged(a), out=zeros(a, *s.data[:, 0].shape)))


def reducer(name, **options):
    return lambda x: getattr(sr, name)(x, **axis_of(x), empty=0, **options)


linear(
    {
        "sum": (ALL, reducer("sum")),
        "sum, skip_nan": (ALL, reducer("sum", skip_nan=True, keepdims=True)),
        "sum of two axes": (["dense"], lambda x: sr.sum(x, (0, -1))),
        "mean": (ALL, reducer("mean")),
        "mean, skip_nan": (ALL, reducer("mean", skip_nan=True)),
        "mean of all": (["dense"], lambda x: sr.mean(x, keepdims=True)),
        "min": (ALL, reducer("min")),
        "max": (ALL, reducer("max", keepdims=True)),
    }
)
nonlinear(
    {
        **{name: (ALL, reducer(name)) for name in ("prod", "var", "logsumexp")},
        "std": (ALL, reducer("std", correction=1)),
        **{
            f"norm {order}": (ALL, reducer("norm", ord=order))
            for order in (0, 0.5, 1, 2, 3, math.inf, -math.inf)
        },
        "stats": (ALL, lambda x: sr.stats(x, ("mean", "std", "max"), **axis_of(x), empty=0)),
    }
)
without_gradient(
    {**{name: (ALL, reducer(name)) for name in ("argmin", "argmax", "any", "all", "count_nonzero")}}
)
