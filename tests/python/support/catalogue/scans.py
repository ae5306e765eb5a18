"""Scans and softmax."""

import numpy as np

import oracle
import row_oracle
import serried as sr
from backends import FLOATS
from catalogue.calls import call_on_each_layout
from catalogue.cases import (
    ALL,
    axis_of,
    is_dense,
    linear,
    nonlinear,
    values_of,
)
from catalogue.steps import (
    BOTH,
    step,
    zero_if_new,
)
from scenes import assert_same_numbers


@step("scan", *row_oracle.SCANS, exclusive=BOTH, reverse=BOTH, in_place=BOTH)
def scan(scene, name, x, in_place, **direction):
    dtype = x.dtype if in_place else oracle.result_dtype(row_oracle.SCANS[name], x.dtype)
    rows = [row_oracle.scan(name, row, dtype, **direction) for row in x.rows]
    x = scene.writable(x) if in_place else x
    out = x.given if in_place else scene.out_over(x, dtype, x.features)
    result = getattr(sr, name)(x.given, **x.along, **direction, out=out)
    return scene.expect(
        result, out, rows, x.axis, outside=zero_if_new(out), same=assert_same_numbers
    )


@step("scan", "softmax", "log_softmax", dtypes=FLOATS, in_place=BOTH)
def softmax(scene, name, x, in_place):
    def assert_close(actual, logs):
        assert (actual.dtype, actual.shape) == (x.dtype, logs.shape)
        row_oracle.assert_softmax_within_bound(name, actual, logs)

    logs = list(map(row_oracle.log_softmax, x.rows))
    x = scene.writable(x) if in_place else x
    out = x.given if in_place else scene.out_over(x, x.dtype, x.features)
    result = getattr(sr, name)(x.given, **x.along, out=out)
    return scene.expect(result, out, logs, x.axis, outside=zero_if_new(out), same=assert_close)


@step("scan", "cumsum", dtypes=FLOATS, varies=BOTH, reverse=BOTH)
def decayed_sum(scene, _, x, varies, reverse):
    options = {"exclusive": scene.pick(BOTH), "reverse": reverse}
    decays, decay = [np.float32(0.75)] * len(x.rows), 0.75
    if varies:
        decays = [np.tanh(row) for row in scene.random_rows(x.lengths, np.dtype("f4"), x.features)]
        decay = scene.beside(x, decays, np.dtype("f4"), x.features).given
    out = scene.out_over(x, x.dtype, x.features)
    result = sr.cumsum(x.given, **x.along, **options, decay=decay, out=out)
    actual = scene.receive(result, out, x.axis)
    assert actual.lengths == x.lengths
    for parts in zip(actual.rows, x.rows, decays, strict=True):
        row_oracle.assert_decayed(*parts, **options)
    return actual


def tamed(x):
    """Decays that depend on `x`, so that they have a gradient too."""
    if isinstance(x, list):
        return [one / 4 for one in x]
    return x / 4 if is_dense(x) else x._holding(values_of(x) / 4)


def for_each_row(x):
    return sr.per_row(sr.sum(tamed(x), **axis_of(x)) / 4)


call_on_each_layout(
    "cumsum, decayed", lambda s, a: sr.cumsum(s.x(a), decay=s.x(a, np.tanh(s.values)))
)
call_on_each_layout("cumsum", lambda s, a: sr.cumsum(s.x(a), reverse=True, out=s.out(a)))
call_on_each_layout("softmax", lambda s, a: sr.softmax(s.x(a)))


linear(
    {
        "cumsum along the last axis": (("ragged", "padded"), lambda x: sr.cumsum(x, -1)),
        "cumsum": (ALL, lambda x: sr.cumsum(x, **axis_of(x))),
        "cumsum, backwards": (
            ALL,
            lambda x: sr.cumsum(x, **axis_of(x), exclusive=True, reverse=True),
        ),
        "cumsum, decayed": (ALL, lambda x: sr.cumsum(x, **axis_of(x), decay=0.5, reverse=True)),
        "cumsum of all": (["dense"], lambda x: sr.cumsum(x, None, exclusive=True)),
    }
)
nonlinear(
    {
        "softmax along the last axis": (("ragged", "padded"), lambda x: sr.softmax(x, -1)),
        "softmax": (ALL, lambda x: sr.softmax(x, **axis_of(x))),
        "cumsum by decays": (ALL, lambda x: sr.cumsum(x, **axis_of(x), decay=tamed(x))),
        "cumsum by decays, backwards": (
            ALL,
            lambda x: sr.cumsum(
                x, **axis_of(x), decay=for_each_row(x), exclusive=True, reverse=True
            ),
        ),
        "cumsum of all by one decay": (
            ["dense"],
            lambda x: sr.cumsum(x, None, decay=x[0, 0, 0] / 4),
        ),
        "cumprod": (ALL, lambda x: sr.cumprod(x, **axis_of(x), reverse=True)),
        "cumprod of all": (["dense"], lambda x: sr.cumprod(x, None, exclusive=True)),
        "softmax, filled": (ALL, lambda x: sr.softmax(x, **axis_of(x), dtype="float64", empty=1)),
        "softmax of all": (["dense"], lambda x: sr.softmax(x, None)),
        "log_softmax": (ALL, lambda x: sr.log_softmax(x, **axis_of(x))),
    }
)
