"""A call of each operator in each layout, for the tests of gradients and of torch.compile.

A layout is made of 60 values, of which some lie outside its rows. All have an empty row.
"""

import math

import torch

import serried as sr


def integers(like, values):
    return torch.tensor(values, device=like.device)


LAYOUTS = {
    "dense": lambda t: t.view(2, 6, 5).permute(2, 1, 0),
    "ragged": lambda t: sr.Ragged(t[::4], integers(t, [1, 4, 4, 6, 13, 13]), check=False),
    "ragged features": lambda t: sr.Ragged(
        t.view(15, 2, 2), integers(t, [1, 4, 4, 6, 13, 13]), check=False
    ),
    "padded": lambda t: sr.Padded(t.view(5, 12), integers(t, [3, 0, 2, 12, 0]), check=False),
    "padded features": lambda t: sr.Padded(
        t.view(5, 4, 3), integers(t, [3, 0, 2, 4, 0]), check=False
    ),
    "list": lambda t: [t[:6].view(3, 2).T, t[:0], t[6:8], t[8:20].view(2, 3, 2), t[:0].view(0, 3)],
}
ALL = tuple(LAYOUTS)
RAGGED = ("ragged", "ragged features")
PADDED = ("padded", "padded features")


def values_of(x):
    if isinstance(x, sr.Ragged):
        return x.buffer
    return x.data if isinstance(x, sr.Padded) else x[0] if isinstance(x, list) else x


def axis_of(x):
    return {"axis": 1} if isinstance(x, torch.Tensor) else {}


def reducer(name, **options):
    return lambda x: getattr(sr, name)(x, **axis_of(x), empty=0, **options)


def mask_of(x):
    if isinstance(x, list):
        return [t > 0 for t in x]
    values = values_of(x)
    places = values.ndim if values is x else 1 if isinstance(x, sr.Ragged) else 2
    return values[(..., *[0] * (values.ndim - places))] > 0


def indices(x, rows):
    flat = integers(values_of(x), [i for row in rows for i in row])
    if isinstance(x, torch.Tensor):
        return flat[:5, None].expand(5, 3).roll(1, 0) % 6
    return sr.Ragged.from_lengths(flat, integers(flat, [len(row) for row in rows]))


def take_twice(x):
    return sr.take(x, indices(x, [[2, 0, 2, 2], [-1], [1, 1], [3, -1, 0], []]), **axis_of(x))


def put_back(x):
    values, places = sr.topk(x, 2, **axis_of(x))
    return sr.put(values, places, x, **axis_of(x), fill=7)


def late_indices(x, as_mask=False):
    """For the first three rows of a Ragged."""
    flat = integers(x.buffer, [9, 9, 2, 0, 1, 1, 0])
    return sr.Ragged(flat > 0 if as_mask else flat, integers(flat, [2, 5, 5, 7]), check=False)


def other_rows(x):
    return sr.Ragged(x.buffer * 2, integers(x.buffer, [0, 0, 2, 3, 3, 9]))


def rows_at(*chosen, **options):
    return lambda x: sr.take_rows(x, integers(values_of(x), chosen), **options)


def rows_by_mask(x):
    repeats = 6 if isinstance(x, torch.Tensor) else 1
    return sr.take_rows(x, integers(values_of(x), [False, True, True, True, False] * repeats))


LINEAR = {
    "sum": (ALL, reducer("sum")),
    "sum, skip_nan": (ALL, reducer("sum", skip_nan=True, keepdims=True)),
    "sum of two axes": (["dense"], lambda x: sr.sum(x, (0, -1))),
    "mean": (ALL, reducer("mean")),
    "mean, skip_nan": (ALL, reducer("mean", skip_nan=True)),
    "mean of all": (["dense"], lambda x: sr.mean(x, keepdims=True)),
    "min": (ALL, reducer("min")),
    "max": (ALL, reducer("max", keepdims=True)),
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
    "topk": (ALL, lambda x: sr.topk(x, 2, **axis_of(x)).values),
    "topk of all": (["dense"], lambda x: sr.topk(x, 7, None, index_dtype="int32").values),
    "topk, k for each row": (
        ALL[1:],
        lambda x: sr.topk(x, integers(values_of(x), [1, 1, 0, 3, 2]), largest=False).values,
    ),
    "topk of columns": (["dense"], lambda x: sr.topk(x[0], [4, 1], 0, max_k=3).values),
    "sort": (ALL, lambda x: sr.sort(x, **axis_of(x), descending=True)),
    "take": (ALL, take_twice),
    "take the peaks": (
        ALL,
        lambda x: sr.take(x, sr.argmax(x, **axis_of(x)), **axis_of(x), one_each=True),
    ),
    "take for each feature": (["dense"], lambda x: sr.take(x, sr.argsort(x, 1) // 2, 1)),
    "take whole vectors": (["dense"], lambda x: sr.take(x, integers(x, [4, 0, 4, -1]), 0)),
    "take from all": (["dense"], lambda x: sr.take(x, integers(x, [59, 7, 7]), None)),
    "take, told to take vectors": (
        ["dense"],
        lambda x: sr.take(x[0], integers(x, [4, 4]), 0, one_each=False),
    ),
    "index_select": (["dense"], lambda x: sr.index_select(x, integers(x, [[4, 0], [4, -1]]), 1)),
    "index_select by a list": (["dense"], lambda x: sr.index_select(x, [1, 1, 0], -1)),
    "compact": (RAGGED, lambda x: sr.cumsum(x[1:4].compact())),
    "put": (ALL, put_back),
    "put, by other offsets": (RAGGED, lambda x: sr.put(x[:3], late_indices(x), x[:3])),
    "compress, by other offsets": (RAGGED, lambda x: sr.compress(x[:3], late_indices(x, True))),
    "cumsum": (ALL, lambda x: sr.cumsum(x, **axis_of(x))),
    "cumsum, backwards": (ALL, lambda x: sr.cumsum(x, **axis_of(x), exclusive=True, reverse=True)),
    "cumsum of all": (["dense"], lambda x: sr.cumsum(x, None, exclusive=True)),
    "expand": (ALL, lambda x: sr.expand(sr.sum(x, **axis_of(x)), x, **axis_of(x))),
    "compress": (ALL, lambda x: sr.compress(x, mask_of(x))),
    "take_rows": (ALL, rows_at(3, 0, -1, 3, 1)),
    "take_rows, cut": (ALL, rows_at(0, 0, 3, max_size=5)),
    "take_rows, with room": (ALL, rows_at(2, 0, 2, max_size=40)),
    "take_rows by a list": (ALL, lambda x: sr.take_rows(x, [2, 0, 2], max_size=40)),
    "take_rows by a mask": (ALL, rows_by_mask),
}
"""At least piece by piece."""

NONLINEAR = {
    **{name: (ALL, reducer(name)) for name in ("prod", "var", "logsumexp")},
    "std": (ALL, reducer("std", correction=1)),
    **{
        f"norm {order}": (ALL, reducer("norm", ord=order))
        for order in (0, 0.5, 1, 2, 3, math.inf, -math.inf)
    },
    "stats": (ALL, lambda x: sr.stats(x, ("mean", "std", "max"), **axis_of(x), empty=0)),
    "softmax": (ALL, lambda x: sr.softmax(x, **axis_of(x))),
    "softmax of all": (["dense"], lambda x: sr.softmax(x, None)),
    "log_softmax": (ALL, lambda x: sr.log_softmax(x, **axis_of(x))),
}

WITHOUT_GRADIENT = {
    **{name: (ALL, reducer(name)) for name in ("argmin", "argmax", "any", "all", "count_nonzero")},
    "cast to integers": (ALL, lambda x: sr.cast(x, "int8", scale=10)),
    "argsort": (ALL, lambda x: sr.argsort(x, **axis_of(x), index_dtype=torch.int32)),
    "topk_mask": (ALL, lambda x: sr.topk_mask(x, 2, **axis_of(x), dtype="float32")),
    "flat_indices": (ALL[1:], lambda x: sr.flat_indices(sr.topk(x, 2).indices, x)),
    "lengths": (RAGGED, lambda x: (x.lengths, x.row_ids())),
    "from_row_ids": (
        RAGGED,
        lambda x: sr.Ragged.from_row_ids(x.values[1:13], x.row_ids()[1:13], 6).offsets,
    ),
}


def each_layout(cases):
    return [(name, layout) for name, (layouts, _) in cases.items() for layout in layouts]


def random_values(device, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(60, dtype=torch.float64, generator=generator).to(device).requires_grad_()


def flattened(result):
    """All that is specified of it."""
    if isinstance(result, torch.Tensor):
        return result.reshape(-1)
    if isinstance(result, sr.Ragged | sr.Padded):
        return flattened(result.values if isinstance(result, sr.Ragged) else result.data)
    return torch.cat([flattened(part) for part in result])
