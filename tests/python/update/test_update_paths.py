"""Every way through a member: strides, rows and reductions, on both sides of each threshold."""

import itertools

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, to_numpy
from expect import assert_all_identical, assert_identical, outside_of, rows_in
from reference import assert_same_bits, fold
from samples import CHUNK, LANES, TUNING, around, offsets_of, random_rows, random_values
from views import VIEWS, GuardedOutput, viewed

F = np.float32
MIX = sr.Update("y = y * a + b + index;", reads=["a", "b"], writes=["y"])
TOTAL = sr.Update("t = x * a; x += 1;", reads=["a"], writes=["x"], reduces={"t": "sum"})
SEVERAL = sr.Update(
    "t = x; if (x > 0) least = x; most = x > 1 ? NAN : x;",
    reads=["x"],
    reduces={"t": "sum", "least": "min", "most": "fmax"},
)
ROW_LENGTHS = [
    *[0, 0, *around(1, LANES, TUNING["update_short_line"], CHUNK, CHUNK + LANES)],
    *[0] * 3000,
    *[3] * 100,
    *around(TUNING["update_row_tile"], TUNING["update_block_tile"], CHUNK * LANES),
    0,
]


def summed(x, target_shape):
    """In the documented order: the reduced axes make one row."""
    padded = (1,) * (x.ndim - len(target_shape)) + tuple(target_shape)
    axes = [axis for axis in range(x.ndim) if padded[axis] != x.shape[axis]]
    front = np.moveaxis(x, axes, range(len(axes)))
    rows = front.reshape(int(np.prod(front.shape[: len(axes)])), *front.shape[len(axes) :])
    return np.asarray(fold(rows, np.add, 0)).reshape(target_shape)


def shared_shapes(shape):
    """All that broadcast to it."""
    for kept in itertools.product((True, False), repeat=len(shape)):
        yield tuple(size if keep else 1 for size, keep in zip(shape, kept, strict=True))
    yield shape[1:]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["f4", "f2", "f8"])
def test_any_views_and_broadcasts(backend, dtype):
    piece, line = TUNING["update_piece"], TUNING["update_least_line"]
    shapes = [(size,) for size in around(piece, 3 * CHUNK)] + [(3, size) for size in around(line)]
    shapes += [(700, 3), (70, 100), (40, 200), (9, 2 * piece), (7, 8), (33, 5, 37), (2, 40, 3, 9)]
    rng = np.random.default_rng(0)
    views = VIEWS if backend.is_gpu else (*VIEWS, "reversed")
    for shape, view in itertools.product(shapes, views):
        shared = list(shared_shapes(shape))
        y, a = random_values(shape, dtype, 1), random_values(shape, dtype, 2)
        b = np.array(random_values(shared[rng.integers(len(shared))], dtype, 3))
        work = np.promote_types(dtype, F)
        index = np.arange(y.size, dtype=work).reshape(shape)
        out = GuardedOutput(backend.put, (y.astype(work) * a + b + index).astype(dtype), view)
        out.array[...] = backend.put(y)
        a_view = "contiguous" if rng.random() < 0.5 else rng.choice(views)
        MIX(y=out.array, a=viewed(backend.put, a, a_view), b=backend.put(b))
        assert_identical(out.room, out.expected_room)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_several_transposed_operands(backend, dtype):
    spread = sr.Update("a = x; b += x; c = x + z;", reads=["x", "z"], writes=["a", "b", "c"])
    x, z, b = (
        np.random.default_rng(i).integers(0, 99, (3, 70, 45)).astype(dtype) for i in range(3)
    )
    turned = [
        backend.put(np.array(v.transpose(0, 2, 1), order="C")).swapaxes(1, 2) for v in (z, b, b, b)
    ]
    spread(x=backend.put(x), **dict(zip("zabc", turned, strict=True)))
    assert_all_identical(turned[1:], [x, b + x, x + z])


def dense_reductions():
    for length in around(1, LANES, TUNING["update_short_line"], CHUNK, CHUNK * LANES):
        yield (5, length), (5, 1)
        yield (length, 19), (19,)
    for inner in around(TUNING["update_least_across"], TUNING["cpu_update_least_across"]):
        yield (3, 1100, inner), (3, 1, inner)
    yield (40, 2**17 + 3), (2**17 + 3,)
    yield (CHUNK * CHUNK + 40,), ()
    for shape in ((4, 50, 35), (3, 0, 2)):
        yield from ((shape, target) for target in shared_shapes(shape))


@pytest.mark.sanitize
@pytest.mark.parametrize("view", ["contiguous", "transposed", "inset"])
def test_a_sum_has_the_bits_of_a_reduction(backend, view):
    for shape, target in dense_reductions():
        x, a = random_values(shape, F), random_values(shape[-1:], F, 1)
        operand = viewed(backend.put, x, view)
        out = GuardedOutput(backend.put, summed(x * a, target), "every other")
        TOTAL(x=operand, a=backend.put(a), t=out.array)
        assert_identical(out.room, out.expected_room)
        assert_identical(operand, x + 1)


@pytest.mark.sanitize
def test_several_reductions_of_different_shapes(backend):
    x = random_values((6, 1100, 10), F)
    for shapes in itertools.permutations([(), (6, 1, 1), (1100, 10), (6, 1, 10)], 3):
        t, least, most = (backend.put(np.zeros(shape, F)) for shape in shapes)
        SEVERAL(x=backend.put(x), t=t, least=least, most=most)
        assert_identical(t, summed(x, shapes[0]))
        for actual, shape, reduce, kept, none in (
            (least, shapes[1], np.min, x > 0, np.inf),
            (most, shapes[2], np.max, x <= 1, -np.inf),
        ):
            axes = tuple(i - 3 for i in range(3) if (1, 1, 1, *shape)[i - 3] == 1)
            assert_identical(actual, reduce(x, axes, where=kept, initial=none).reshape(shape))


def test_nan_zeros_and_no_contribution(backend):
    names = ["sum", "min", "max", "fmin", "fmax"]
    update = sr.Update(
        "if (x != 9) sum = min = max = fmin = fmax = x;", reads=["x"], reduces={n: n for n in names}
    )
    nan, inf = np.nan, np.inf
    x = np.array([[1, nan, 2], [nan, nan, nan], [9, 9, 9], [-0.0, 0.0, 9], [-0.0, -0.0, 9]], F)
    targets = {name: backend.put(np.ones((5, 1), F)) for name in names}
    update(x=backend.put(x), **targets)
    for name, expected in {
        "sum": [nan, nan, 0, 0, 0],
        "min": [nan, nan, inf, -0.0, -0.0],
        "max": [nan, nan, -inf, 0, -0.0],
        "fmin": [1, inf, inf, -0.0, -0.0],
        "fmax": [2, -inf, -inf, 0, -0.0],
    }.items():
        assert_same_bits(to_numpy(targets[name])[:, 0], np.array(expected, F))


def test_the_target_decides_the_accumulator(backend):
    update = sr.Update(
        "half = wide = x; count = x > 0; any = x > 0; if (x > 5) none = 1;",
        reads=["x"],
        reduces={"half": "sum", "wide": "sum", "count": "sum", "any": "max", "none": "min"},
    )
    x = np.tile(np.array([0, 1.01], BFLOAT16), 3000)
    dtypes = {"half": BFLOAT16, "wide": "f8", "count": "i1", "any": bool, "none": "i2"}
    targets = {name: backend.put(np.zeros((), dtype)) for name, dtype in dtypes.items()}
    update(x=backend.put(x), **targets)
    exact = 3000 * float(x[1])
    for name, expected in zip(dtypes, (exact, exact, 127, True, 32767), strict=True):
        assert_identical(targets[name], np.array(expected, dtypes[name]))


@pytest.mark.parametrize(
    ("reducer", "values", "target", "expected"),
    [
        ("max", np.int32([-1, 5]), "u1", 5),
        ("max", np.int32([]), "?", False),
        ("max", F([]), "?", False),
        ("max", F([0.5, 0]), "?", True),
        ("fmin", F([np.nan, 2, 1]), "i4", 1),
        ("sum", F([0.5, 0.5, 1.5]), "i8", 2),
        ("sum", np.int64([2**24, 1, 1, -(2**24)]), "f4", 2),
        ("sum", np.uint64([2**63, 1]), "u8", 2**63 + 1),
        ("sum", np.float64([1e9 + 1, -1e9]), "f4", 1),
    ],
)
def test_the_result_is_converted_and_not_each_contribution(
    backend, reducer, values, target, expected
):
    update = sr.Update("t = x;", reads=["x"], reduces={"t": reducer})
    for x in (backend.put(values), [backend.put(values[:1]), backend.put(values[1:])]):
        t = backend.put(np.ones((), target))
        update(x=x, t=t)
        assert_identical(t, np.array(expected, target))


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [0, 1, 40, 1100])
def test_per_member_and_over_all_members(backend, count):
    xs = random_rows([(i * 7919) % 2500 * (i % 3) for i in range(count)], F)[:count]
    each = backend.put(np.zeros(count + 1, F))
    t, most = backend.put(np.array(7, F)), [backend.put(np.array(7, F)) for _ in range(count + 1)]
    SEVERAL(x=[None, *map(backend.put, xs)], t=t, least=sr.per_row(each), most=most)
    assert_identical(t, summed(np.array([summed(x, ()) for x in xs], F), ()))
    assert to_numpy(each).tolist() == [0, *(x.min(where=x > 0, initial=np.inf) for x in xs)]
    assert [float(m) for m in most] == [7, *(x.max(where=x <= 1, initial=-np.inf) for x in xs)]


def row_cases():
    yield "ragged", ROW_LENGTHS, ()
    yield "ragged", [CHUNK * CHUNK + 40, 5, CHUNK * CHUNK * 2 + 1], ()
    for layout in ("ragged", "padded"):
        yield from (
            (layout, [0, 2100, 1, 33, 0, 300, 32], features)
            for features in [(), (3,), (5,), (2, 9)]
        )
        yield from ((layout, lengths, ()) for lengths in ([0], [1], [0, 1, 0], [2, 0, 7] * 400))


@pytest.mark.sanitize
@pytest.mark.parametrize("reduces", [False, True])
@pytest.mark.parametrize("shift_is_param", [False, True])
def test_rows(backend, reduces, shift_is_param):
    """Only where no operand is shared do a GPU's blocks take tiles."""
    update = sr.Update(
        "x = x * scale + shift + pos(0) - 2 * pos(1) + size(1) + size(0);" + "t = x;" * reduces,
        reads=["scale"] if shift_is_param else ["scale", "shift"],
        params=["shift"] if shift_is_param else [],
        writes=["x"],
        reduces={"t": "sum"} if reduces else {},
    )
    for layout, lengths, features in row_cases():
        if shift_is_param and (features or layout != "ragged"):
            continue
        rows = random_rows(lengths, F, 0, features)
        x, scale = backend.rows(layout, rows), random_values(len(rows), F, 1)
        shift, t = (
            np.array(random_values(features, F, 2)),
            backend.put(np.ones((len(rows), *features), F)),
        )
        targets = {"t": sr.per_row(t)} if reduces else {}
        update(x=x, scale=sr.per_row(backend.put(scale)), shift=backend.put(shift), **targets)
        for i, row in enumerate(rows):
            place = np.arange(len(row), dtype=F).reshape(-1, *[1] * len(features))
            rows[i] = row * scale[i] + shift + F(i) - 2 * place + F(len(row)) + F(len(rows))
        assert_identical(np.concatenate(rows_in(x)), np.concatenate(rows))
        assert np.isnan(outside_of(x)).all()
        if reduces:
            assert_identical(t, np.array([fold(row, np.add, 0) for row in rows]))


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", ["ragged", "padded"])
def test_rows_with_reductions_of_other_shapes(backend, layout):
    rows = random_rows([0, 1500, 20, 70], F, 0, (2, 17))
    x = backend.rows(layout, rows)
    elements = np.nan_to_num(to_numpy(x.values if layout == "ragged" else x.data))
    each = np.array([fold(row, np.add, 0) for row in rows])
    for shape, per_row in (((), False), ((2, 17), False), ((4, 2, 17), True), ((4, 2, 1), True)):
        t, least, most = (backend.put(np.ones(own, F)) for own in (shape, 4, (4, 17)))
        SEVERAL(
            x=x, t=sr.per_row(t) if per_row else t, least=sr.per_row(least), most=sr.per_row(most)
        )
        assert_identical(t, summed(each if per_row else elements, shape))
        assert_identical(least, np.array([r.min(where=r > 0, initial=np.inf) for r in rows]))
        assert_identical(
            most, np.array([r.max((0, 1), where=r <= 1, initial=-np.inf) for r in rows])
        )


def test_a_padded_matrix_reduces_to_a_column_as_per_row(backend):
    rows = random_rows([20, 0, 50], F)
    t = backend.put(np.ones((3, 1), F))
    TOTAL(x=backend.rows("padded", rows), a=backend.put(np.array(1, F)), t=t)
    assert_identical(t, np.array([[fold(row, np.add, 0)] for row in rows]))


def test_index_is_flat_among_the_first_operands_places(backend):
    y = backend.ragged(np.full((6, 2), -1, F), [0, 1, 4])
    a = backend.ragged(np.full(6, 0, F), [1, 2, 5])
    MIX(y=y, a=a, b=sr.per_row(backend.put(np.array([[10, 20], [30, 40]], F))))
    assert to_numpy(y.values).tolist() == [
        [12, 23],
        [34, 45],
        [36, 47],
        [38, 49],
        [-1, -1],
        [-1, -1],
    ]


def test_a_list_of_layouts_with_per_row_values(backend):
    ys = [backend.ragged(np.ones(3, F), [0, 1, 3]), backend.put(np.ones((2, 2), F))]
    rows, members = ([backend.put(np.array(v, F)) for v in ([2, 3], [4, 5])], np.array([10, 20], F))
    MIX(y=ys, a=sr.per_row(rows), b=sr.per_row(backend.put(members)))
    assert [y.tolist() for y in ys] == [[[12], [14, 15]], [[24, 25], [27, 28]]]


@pytest.mark.sanitize
def test_bad_offsets_touch_nothing_else(backend):
    rng = np.random.default_rng(0)
    for features, _ in itertools.product([(), (20,)], range(5)):
        x = GuardedOutput(backend.put, np.zeros((9000, *features), F), "shifted")
        t = GuardedOutput(backend.put, np.zeros((300, *features), F), "shifted")
        rows = sr.Ragged(x.array, backend.put(rng.integers(-2000, 12000, 301)), check=False)
        scale = sr.per_row(backend.put(np.ones(300, F)))
        TOTAL(x=rows, a=scale, t=sr.per_row(t.array))
        MIX(y=rows, a=scale, b=scale)
        for out in (x, t):
            assert_identical(to_numpy(out.room)[[0, -1]], out.expected_room[[0, -1]])


def test_offsets_are_read_at_every_run(backend):
    offsets, t = backend.put(offsets_of([1, 2])), backend.put(np.zeros(2, F))
    rows = sr.Ragged(backend.put(np.ones(3, F)), offsets)
    job = TOTAL.bind(x=rows, a=backend.put(np.ones(1, F)), t=sr.per_row(t))
    offsets[1] = 3
    job()
    assert to_numpy(t).tolist() == [3, 0]
