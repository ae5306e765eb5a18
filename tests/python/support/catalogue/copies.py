"""Casts, joins, splits and changes of layout."""

import numpy as np
import torch

import cast_oracle
import serried as sr
from catalogue.calls import call, call_on_each_layout, zeros
from catalogue.cases import (
    ALL,
    PADDED,
    RAGGED,
    linear,
    numbers,
    without_gradient,
)
from catalogue.steps import (
    BOTH,
    COPIED,
    step,
    zero_if_new,
)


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
    return scene.expect(result, out, rows, x.axis, outside=zero_if_new(out))


@step("copy", layouts=("dense",), dtypes=COPIED, axis=(0, -1), converts=BOTH)
def concat(scene, _, x, axis, converts):
    shape, dtype = list(x.given.shape), scene.other_dtype(x) if converts else x.dtype
    shape[axis] = scene.pick((0, 1, 5))
    other = scene.random(shape, x.dtype)
    expected = cast_oracle.cast(np.concatenate([other, x.array], axis), dtype)
    out = scene.out(expected.shape, dtype)
    result = sr.concat([scene.place(other), x.given], axis, dtype=dtype, out=out)
    return scene.expect_array(result, out, expected)


@step("copy", "concat", layouts=("batch",), dtypes=COPIED)
def concat_flattened(scene, _, x):
    out = scene.out((x.room,), x.dtype)
    return scene.expect_array(sr.concat(x.given, None, out=out), out, x.values)


@step("copy", layouts=("dense",), dtypes=COPIED, needs=lambda x: x.given.ndim < 5, axis=(0, -1))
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


@step("copy", layouts=("dense",), dtypes=COPIED, axis=(0, -1), first=(0, 1))
def split(scene, _, x, axis, first):
    first = min(first, x.given.shape[axis])
    parts = np.split(x.array, [first], axis)
    return _expect_parts(scene, lambda out: sr.split(x.given, [first, -1], axis, out=out), parts)


def _short_axes(x):
    return [axis for axis, size in enumerate(x.given.shape) if 0 < size < 20]


@step("copy", layouts=("dense",), dtypes=COPIED, needs=_short_axes)
def unstack(scene, _, x):
    axis = scene.pick(_short_axes(x))
    parts = list(np.moveaxis(x.array, axis, 0))
    return _expect_parts(scene, lambda out: sr.unstack(x.given, axis, out=out), parts)


@step("copy", layouts=("ragged",), dtypes=COPIED, spare=(-1, 0, 1))
def to_padded(scene, _, x, spare):
    capacity = max(max(x.lengths, default=0) + spare, 0)
    out = scene.out_padded(len(x.rows), capacity, x.dtype, x.features)
    is_implied = spare == 0 or out is not None
    result = x.given.to_padded(None if is_implied else capacity, 1, spare >= 0, out=out)
    actual = scene.expect(result, out, [row[:capacity] for row in x.rows], outside=1)
    assert actual.capacity == capacity
    return actual


@step("copy", layouts=("padded", "batch"), dtypes=COPIED, converts=BOTH)
def to_ragged(scene, _, x, converts):
    dtype = scene.other_dtype(x) if converts else x.dtype
    source = sr.Batch(x.given) if isinstance(x.given, list) else x.given
    out = scene.out_ragged(len(x.rows), x.room, dtype, x.features)
    rows = [cast_oracle.cast(row, dtype) for row in x.rows]
    return scene.expect(source.to_ragged(dtype=dtype, out=out), out, rows)


@step("copy", "concat", layouts=("ragged",), dtypes=COPIED, axis=(0, 1), is_last=BOTH)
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


def _pair(s, a):
    return [a(s.values, "input"), a(-s.values, "input")]


call_on_each_layout(
    "cast", lambda s, a: sr.cast(s.x(a), scale=a(np.array(2.0), "input"), out=s.out(a))
)
call(
    "a scale for each row",
    lambda s, a: sr.cast(s.ragged(a), "float64", scale=a(s.data[:, 0, 0], "input")),
)
call("concat", lambda s, a: sr.concat(_pair(s, a), 1))
call("stack", lambda s, a: sr.stack(_pair(s, a), out=zeros(a, 2, *s.values.shape)))
call("split", lambda s, a: sr.split(a(s.values, "input"), [2, -1]))
call("unstack", lambda s, a: sr.unstack(a(s.values, "input"), 1))
call("append rows", lambda s, a: sr.concat([s.ragged(a), s.ragged(a)]))
call("join rows", lambda s, a: sr.concat([s.ragged(a), s.ragged(a)], 1))
call("to_padded", lambda s, a: s.ragged(a).to_padded(int(s.lengths.max()), check=False))
call("to_ragged", lambda s, a: s.layout("padded", a).to_ragged())


def other_rows(x):
    return sr.Ragged(x.buffer * 2, numbers(x.buffer, [0, 0, 2, 3, 3, 9]))


linear(
    {
        "cast": (ALL, lambda x: sr.cast(x, "float64", scale=-0.5)),
        "cast, scaled rows": (ALL[1:], lambda x: sr.cast(x, torch.float64, scale=[1, 2, 3, 4, 5])),
        "concat": (["dense"], lambda x: sr.concat([x, x[:, :0], x[:, 1:3]], -2)),
        "concat, flat": (["list"], lambda x: sr.concat(x, None)),
        "concat, more rows": (RAGGED, lambda x: sr.concat([x, other_rows(x), x])),
        "concat, longer rows": (RAGGED, lambda x: sr.concat([x, other_rows(x), x], 1)),
        "concat, from the end": (RAGGED, lambda x: sr.concat([x, x], -1 - x.buffer.ndim)),
        "stack": (["dense"], lambda x: sr.stack([x[0], x[3], x[0]], -1)),
        "split": (["dense"], lambda x: sr.split(x, [1, 0, -1], 1)),
        "split evenly": (["dense"], lambda x: sr.split(x, 3, -2)),
        "unstack": (["dense"], lambda x: sr.unstack(x, 2)),
        "to_padded": (RAGGED, lambda x: x.to_padded(fill=3)),
        "to_padded, cut": (RAGGED, lambda x: x.to_padded(2, check=False)),
        "to_ragged": (PADDED, lambda x: x.to_ragged()),
        "to_ragged of a list": (["list"], lambda x: sr.Batch(x).to_ragged()),
    }
)
without_gradient({"cast to integers": (ALL, lambda x: sr.cast(x, "int8", scale=10))})
