"""What a cast should give, worked out in long double, which holds every source value exactly."""

import functools

import ml_dtypes
import numpy as np

from backends import FLOAT8S, FLOATS

assert np.finfo(np.longdouble).nmant >= 63

QUIET_NAN = {1: 0x7F, 2: 0x7FFF, 4: 0x7FC0_0000, 8: 0x7FF8 << 48}


def from_bits(bits, dtype):
    return np.asarray(bits).astype(f"u{dtype.itemsize}").view(dtype)


@np.errstate(all="ignore")
def exact(x):
    narrow = x.dtype in FLOATS or x.dtype in FLOAT8S
    return (x.astype(np.float64) if narrow else x).astype(np.longdouble)


@functools.cache
def _ladder(dtype):
    """A small float's values from 0 up, by their bits, and then the first that overflows."""
    values = exact(from_bits(np.arange(1 << (8 * dtype.itemsize - 1)), dtype))
    finite = values[np.isfinite(values)]
    return np.append(finite, 2 * finite[-1] - finite[-2])


def _to_small_float(x, dtype):
    ladder, size = _ladder(dtype), np.abs(x)
    above = np.clip(np.searchsorted(ladder, size), 1, len(ladder) - 1)
    middle = (ladder[above - 1] + ladder[above]) / 2
    code = above - ((size < middle) | ((size == middle) & (above % 2 == 1)))
    if dtype in FLOAT8S:
        code = np.minimum(code, len(ladder) - 2)
    return from_bits(code | np.signbit(x) << (8 * dtype.itemsize - 1), dtype)


@np.errstate(all="ignore")
def cast(x, dtype, *, rounding="nearest", scale=None):
    x, dtype = np.asarray(x), np.dtype(dtype)
    if dtype == x.dtype and scale is None:
        return x.copy()
    value = exact(x)
    if scale is not None:
        wide = any(d.itemsize == 8 or d.name in ("int32", "uint32") for d in (x.dtype, dtype))
        work = np.float64 if wide else np.float32
        value = exact(np.asarray(value.astype(work) * np.asarray(scale, work)))
    if dtype.kind == "b":
        return np.asarray(value != 0)
    if dtype.kind in "iu":
        whole = np.rint(value) if rounding == "nearest" else np.trunc(value)
        low, high = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype).astype(whole.dtype)
        return np.asarray(np.where(np.isnan(whole), 0, np.clip(whole, low, high)).astype(dtype))
    rounded = value.astype(dtype) if dtype.itemsize > 2 else _to_small_float(value, dtype)
    return np.where(np.isnan(value), from_bits(QUIET_NAN[dtype.itemsize], dtype), rounded)


@np.errstate(all="ignore")
def cast_at_random(x, dtype, noise):
    """`x` is float32, and `noise` has a word for each element."""
    ladder, size = _ladder(dtype), np.abs(exact(x))
    below = np.clip(np.searchsorted(ladder, size, "right") - 1, 0, len(ladder) - 2)
    passed = (size - ladder[below]) / (ladder[below + 1] - ladder[below])
    code = below + (passed + (noise >> 8) / 2**24 >= 1)
    rounded = from_bits(code | np.signbit(x) << (8 * dtype.itemsize - 1), dtype)
    return np.where(size < ladder[-2], rounded, cast(x, dtype))


@functools.cache
@np.errstate(all="ignore")
def telling_values(dtype):
    """Every value of a narrow dtype. Of a wider one, all that lie at or beside a limit or a tie."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.itemsize <= 2:
        return from_bits(np.arange(1 << (8 * dtype.itemsize)), dtype)

    rng = np.random.default_rng(0)
    points = [np.arange(0, 300, 0.5), [np.inf, np.nan]]
    for small in (*FLOATS[:2], *FLOAT8S):
        ladder = _ladder(small)
        ties = (ladder[:-1] + ladder[1:]) / 2
        points += [ties[:: 1 if small in FLOAT8S else 7], ties[:40], ties[-40:], ladder[-2:]]
    powers = np.longdouble(2) ** np.arange(-152, 130)
    # Beside each power of 2, the ties of a float32 and a float64, and of rounding to an integer.
    points += [powers * (1 + k * np.longdouble(2) ** -m) for m in (24, 25, 53) for k in (-1, 1, 3)]
    points += [powers, powers * 1.5, powers - 0.5, powers + 0.5, powers - 1]
    points = np.concatenate(points, dtype=np.longdouble)
    points = np.concatenate([points, -points])
    if dtype.kind == "f":
        limits = ml_dtypes.finfo(dtype)
        points = np.append(points, [limits.max, limits.smallest_subnormal, limits.smallest_normal])
        centres = points.astype(dtype)
    else:
        centres = cast(points[~np.isnan(points)], dtype)
    bits = centres.view(f"u{dtype.itemsize}")
    noise = np.frombuffer(rng.bytes(4096 * dtype.itemsize), bits.dtype)
    return np.unique(np.concatenate([bits - 1, bits, bits + 1, noise])).view(dtype)
