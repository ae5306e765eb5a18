"""Scans and softmax."""

import oracle
import row_oracle
import serried as sr
from backends import FLOATS
from catalogue.calls import call_on_each_layout
from catalogue.cases import (
    ALL,
    axis_of,
    linear,
    nonlinear,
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

    scene.is_portable = False
    logs = list(map(row_oracle.log_softmax, x.rows))
    x = scene.writable(x) if in_place else x
    out = x.given if in_place else scene.out_over(x, x.dtype, x.features)
    result = getattr(sr, name)(x.given, **x.along, out=out)
    return scene.expect(result, out, logs, x.axis, outside=zero_if_new(out), same=assert_close)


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
        "cumsum of all": (["dense"], lambda x: sr.cumsum(x, None, exclusive=True)),
    }
)
nonlinear(
    {
        "softmax along the last axis": (("ragged", "padded"), lambda x: sr.softmax(x, -1)),
        "softmax": (ALL, lambda x: sr.softmax(x, **axis_of(x))),
        "softmax of all": (["dense"], lambda x: sr.softmax(x, None)),
        "log_softmax": (ALL, lambda x: sr.log_softmax(x, **axis_of(x))),
    }
)
