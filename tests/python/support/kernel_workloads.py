"""Calls for the mock GPU. Each new variant of a kernel costs about a second to compile."""

import numpy as np

import mock_cupy
import serried as sr
from serried import _core, _nvrtc

LONG = 300_000  # past every class of line, and every row that a block holds


def on_gpu(array, role=None):
    return mock_cupy.ndarray(array)


def zeros(shape, dtype="f4"):
    return mock_cupy.empty(shape, dtype)


def rows(dtype="f4", *features, values=LONG, count=2):
    """The host cannot see the offsets, and so launches the kernels for rows of every length."""
    return sr.Ragged(zeros((values, *features), dtype), zeros(count + 1, "i8"), check=False)


def softmax_gradient(y):
    total = sr.per_row(zeros(len(y), y.values.dtype))
    _core.run_in_turn(
        _core.built_in_update("products", "nearest"),
        {"y": y, "g": y, "sum": total},
        _core.built_in_update("softmax_gradient", "nearest"),
        {"y": y, "g": y, "total": total, "result": y.with_values(zeros(LONG, y.values.dtype))},
    )


def every_kernel():
    """Each kernel, in as few variants as will do."""
    x, many = rows(), rows(count=LONG)
    sr.sum(many)
    sr.sum(zeros(4))
    sr.cumsum(zeros(4))
    sr.softmax(zeros(4))
    sr.softmax(zeros(2000))
    sr.index_select(zeros((4, 32)), zeros(4, "i8"))
    sr.Update("t = x;", reads="x", reduces={"t": "sum"})(x=x, t=sr.per_row(zeros(2)))
    sr.cumsum(x)
    sr.softmax(x)
    sr.cumsum(rows("f4", 4))
    sr.softmax(rows("f4", 4))
    sr.cumsum(x, decay=0.5)
    sr.cumsum(x, decay=x)
    softmax_gradient(x)
    sr.topk(x, 1)
    sr.topk(zeros(LONG), 4096)
    sr.sort(zeros(LONG))
    sr.sort(zeros(8000))
    sr.median(x)
    sr.sample(x, seed=0, counter=0)
    sr.concat([x] * 4, 1)
    many.to_padded(1, check=False)
    sr.take_rows(x, zeros(2, "i8"), max_size=LONG)
    sr.expand(zeros((2, 2)), x)
    sr.compress(rows("f4", 2), x.with_values(zeros(LONG, "?")))
    sr.Update("y = 1;", writes="y")(y=zeros(4))
    sr.Ragged.from_lengths(x.values, many.lengths, check=False)
    sr.Ragged.from_row_ids(x.values, x.row_ids(), 2)
    bags = sr.Lookup(zeros((4, 64)), zeros((2, 2), "i8"))
    sr.sum(bags)
    sr.sum(sr.Lookup(zeros(4), bags.links))
    sr.dot(bags, zeros((2, 64)))


def _every_operator():
    from catalogue import SMALL_CALLS  # noqa: PLC0415 - it imports PyTorch, which is slow

    for name, call in SMALL_CALLS.items():
        if not name.endswith((", dense", ", padded", ", list")):  # one layout of each will do
            call(on_gpu)


def _largest_selections():
    """Every class of line and of k for both widths of key. Narrower values have 4-byte keys."""
    for x in (rows("f4"), rows("f8")):
        for k in (16, 64, 256, 2048, 4096):
            sr.topk(x, k)
        sr.sort(x)
        sr.median(x)
    sr.topk(rows(count=LONG), 8)
    for dtype in ("u1", "f2"):
        sr.topk(zeros(8000, dtype), 4096)
        sr.sort(zeros(LONG, dtype))


def _largest_sample():
    sr.sample(rows("f8"), seed=0, counter=0)


def _largest_scans():
    """Shared memory grows with the working type, with a panel's places, and with its features."""
    for x in (rows("f8", 2), rows("f2", 3), rows("f2", 32)):
        sr.cumsum(x)
        sr.softmax(x)
    for x in (rows("f8"), rows("f2"), rows("f2", 32)):
        sr.cumprod(x)
        sr.cumsum(x, decay=0.5)
        sr.cumsum(x, decay=x)
    softmax_gradient(rows("f8"))
    sr.softmax(zeros(8000, "f8"))


def _largest_reduction():
    """The most reducers, on the largest staged tile, with the most state that a block keeps."""
    for x in (rows("i2"), zeros(20_000, "i2")):
        sr.stats(x, ["sum", "min", "max", "count_nonzero"] * 4)


def _largest_lookups():
    """Ids of 64 bits beside the most reducers, each way to a dot product, and each formula."""
    ids = rows("i8")
    endless = mock_cupy.ndarray(
        np.lib.stride_tricks.as_strided(np.zeros(2, "i2"), (2**33, 2), (0, 2))
    )
    sr.stats(sr.Lookup(endless, ids), ["sum", "min", "max", "count_nonzero"] * 4)
    for width in (8, 2048):
        sr.dot(sr.Lookup(zeros((4, width), "f8"), ids, zeros(LONG, "f8")), zeros((2, width), "f8"))
    table, per_row = zeros((2, 64)), zeros((2, 64))
    for formula, shares in ("ties", None), ("table_slope", table), ("weight_slope", per_row):
        _core.add_slopes(table, ids, zeros(LONG), formula, "extreme", False, per_row, shares)


def _largest_copy():
    """Rows and both kinds of panel."""
    matrix = np.zeros((64, 64))
    sr.cast([on_gpu(part) for part in (matrix, matrix[:, :20].T, matrix[:20].T)], "float64")


def _largest_update():
    square = np.zeros((64, 64))
    sr.Update("y = x;", reads="x", writes="y")(x=on_gpu(square), y=on_gpu(square.copy().T))
    code = "total = x; x += 1; atomic_add(bytes, 0, 1); atomic_add(floats, 0, x);"
    sr.Update(
        code,
        writes="x",
        mutable_arrays=["bytes", "floats"],
        reduces={"total": "sum"},
        rounding="stochastic",
    )(
        x=sr.only(rows("f2"), zeros(1, "i4")),
        total=zeros(()),
        bytes=zeros(2, "u1"),
        floats=zeros(2),
        seed=0,
        counter=0,
    )


def _float8_in_software():
    """Before sm_90 no instruction converts it."""
    sr.cast(zeros(4), "float8_e4m3fn")


def _integers_where_floats_are_usual():
    """A list may hold such tensors beside those that have gradients."""
    x, one = zeros(4, "i4"), zeros(1)
    operands = {"x": x, "g": one, "y": one, "result": zeros(4, "i4"), "skips_nan": 0, "order": 2}
    _core.built_in_update("norm_gradient", "nearest").run(operands)
    sr.sum(zeros(4, "?"))


SLOW_TO_COMPILE = (
    _every_operator,
    _largest_selections,
    _largest_sample,
    _largest_scans,
    _largest_reduction,
    _largest_lookups,
    _largest_copy,
    _largest_update,
    _float8_in_software,
    _integers_where_floats_are_usual,
)


def one_sum():
    """It needs scratch and a bulk copy. Gives the report on the system."""
    sr.sum(rows())
    return _core.describe_system()


def sum_without_nvrtc_wheels():
    """Gives the error, or None if NVRTC is on the loader's own path."""
    _nvrtc.load = lambda *_: None
    try:
        one_sum()
    except RuntimeError as error:
        return str(error)
    return None
