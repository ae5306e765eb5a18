"""What the code can say, and what it means."""

import math
import re

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, DTYPES, to_numpy
from expect import assert_all_identical, assert_identical
from samples import random_values
from views import random_bits

F = np.float32


def evaluate(backend, code, shape=(), dtype="f4", **reads):
    """What the code leaves in `y`."""
    shape = np.broadcast_shapes(shape, *(np.shape(x) for x in reads.values()))
    y = backend.put(np.zeros(shape, dtype))
    sr.Update(code, reads=list(reads), writes=["y"])(
        y=y, **{n: backend.put(x) for n, x in reads.items()}
    )
    return to_numpy(y)


def test_every_dtype_is_loaded_and_stored(backend):
    names = [f"x{i}" for i in range(len(DTYPES))]
    rng = np.random.default_rng(0)
    given = {name: rng.integers(0, 9, 600).astype(d) for name, d in zip(names, DTYPES, strict=True)}
    arrays = {name: backend.put_copy(x) for name, x in given.items()}
    sr.Update("".join(f"{name} = {name} * 3;" for name in names), writes=names)(**arrays)
    for name, x in given.items():
        assert_identical(arrays[name], (x.astype("f8") * 3).astype(x.dtype))


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16, "f4", "?"], ids=str)
def test_unassigned_elements_keep_their_bits(backend, dtype):
    dtype = np.dtype(dtype)
    bits = np.arange(65536).astype("u2").view("u1" if dtype.itemsize == 1 else "u2")
    x = random_bits((65536,), dtype) if dtype == F else bits.view(dtype)
    y = backend.put_copy(x)
    sr.Update("if (index == 5) y = 1;", writes=["y"])(y=y)
    expected = x.copy()
    expected[5] = 1
    assert_identical(y, expected)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = y + 1;", 8),
        ("if (index > 9) y = 1;", 7),
        ("if (index < 9) ; else y = 1;", 7),
        ("if (index < 9) return; y = 1;", 7),
        ("for (; index > 9;) y = 1;", 7),
        ("", 7),
    ],
)
def test_a_write_is_loaded_unless_it_is_surely_assigned(backend, code, expected):
    y = backend.put(np.full(6, 7, "f2"))
    sr.Update(code, writes=["y"])(y=y[::2])
    assert to_numpy(y).tolist() == [expected, 7] * 3


def test_halves_are_rounded_once_at_the_end(backend):
    x = random_values(1000, "f2")
    y = evaluate(backend, "y = x; y += 4096; y -= 4096; y *= 30000;", dtype="f2", x=x)
    with np.errstate(over="ignore"):
        assert_identical(y, ((x.astype(F) + 4096 - 4096) * 30000).astype("f2"))


def test_literals_and_params_take_each_members_precision(backend):
    update = sr.Update("y = x * 0.1 + p + real(1) / 3;", reads=["x"], writes=["y"], params=["p"])
    xs = [random_values(100, dtype) for dtype in ("f4", "f8")]
    ys = [backend.put_copy(x) for x in xs]
    update(x=[backend.put(x) for x in xs], y=ys, p=0.7)
    assert_all_identical(ys, [x * 0.1 + 0.7 + x.dtype.type(1) / 3 for x in xs])


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_integers_alone_do_not_pass_through_float32(backend, dtype):
    x = backend.put_copy(np.array([20_000_001], dtype))
    sr.Update("x += n; x = x * 1.0 + sqrt(4);", writes="x", params="n")(x=x, n=1)
    assert to_numpy(x).tolist() == [20_000_004]


def test_params_with_a_dtype(backend):
    update = sr.Update(
        "y = big + step / 2 + (fine > 0.5) + flag;",
        writes=["y"],
        params={"big": "int64", "step": np.int32, "fine": "float64", "flag": bool},
    )
    y = backend.put(np.zeros(2, "i8"))
    update(y=y, big=2**60 + 1, step=-7, fine=0.5 + 1e-12, flag=True)
    assert to_numpy(y).tolist() == [2**60 + 1 - 3 + 1 + 1] * 2
    update(y=[y[:1], y[1:]], big=0, step=backend.put(np.array([2**40])), fine=0, flag=False)
    assert to_numpy(y).tolist() == [2**30 - 1] * 2


def test_statements_and_integer_rules(backend):
    code = """
        int new = 0;  // no keyword in C
        /* counts bits */
        for (uint32_t left = x; left != 0; left >>= 1) new += left & 1;
        switch (new % 3) { case 0: y = -new / 2; break; default: y = new << 0x1; }
        register int i = 0;
        do { y ^= ~i; } while (++i < 2);
    """
    x = random_values(500, "u4")
    ones = np.int32([value.bit_count() for value in x.tolist()])
    expected = np.where(ones % 3 == 0, -(ones // 2), ones << 1) ^ ~0 ^ ~1
    assert_identical(evaluate(backend, code, dtype="i4", x=x), expected)


ROOTS_AND_POWERS = ("sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p")
ANGLES = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
UNARY = {
    # NumPy 1 has arcsin and the like, but not asin.
    **{name: getattr(np, re.sub("^a", "arc", name)) for name in ROOTS_AND_POWERS + ANGLES},
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "rsqrt": lambda x: x**-0.5,
}
CALLS = {f"{name}(x)": lambda x, f=f: f(x) for name, f in UNARY.items()} | {
    "pow(x, 3) + powf(x, 2) * 0": lambda x: x**3,
    "atan2(x, 2)": lambda x: np.arctan2(x, 2),
    "hypot(x, 2)": lambda x: np.hypot(x, 2),
    "fma(x, x, 1)": lambda x: x * x + 1,
    "fmod(x + 4, 2) + 4": lambda x: x + 4,
    "floor(8 * x) + ceil(16 * x) + trunc(-4 * x)": lambda x: (
        np.floor(8 * x) + np.ceil(16 * x) + np.trunc(-4 * x)
    ),
    "round(2.5) + rint(2.5) + abs(-3) + fabs(-x) + abs(-x)": lambda x: 8 + 2 * x,
    "copysign(x, -1) + min(x, 2) + max(x, 2) + min(7, 8) / 2": lambda x: 5 + 0 * x,
    "fmin(NAN, x) + fmax(x, NAN) + M_PI": lambda x: 2 * x + np.pi,
    "isnan(NAN) + isinf(-INFINITY) + isfinite(x) + signbit(-0.0) + isnan(x)": lambda x: 4 + 0 * x,
}


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_maths(backend, dtype):
    cases = "".join(f"case {i}: y = {call}; break;\n" for i, call in enumerate(CALLS))
    x = np.linspace(0.03, 0.97, 50).astype(dtype)
    y = evaluate(backend, f"switch (pos(0)) {{{cases}}}", (len(CALLS), 1), dtype, x=x)
    for (call, function), row in zip(CALLS.items(), y, strict=True):
        expected = function(x.astype("f8"))
        np.testing.assert_allclose(row, expected, rtol=8 * np.finfo(dtype).eps, err_msg=call)


def test_index_member_pos_and_size(backend):
    update = sr.Update(
        "i = index; m = member; p = pos(0) * 100 + pos(-1); s = size(0) * 100 + size(-2) + pos(7);",
        writes=["i", "m", "p", "s"],
    )
    shapes = [(3, 4, 5), (2, 2), (6,), ()]
    made = {
        name: [backend.put(np.zeros(shape[::-1], "i4").T) for shape in shapes] for name in "imps"
    }
    made["m"][1] = None
    update(**made)
    assert not to_numpy(made["i"][1]).any()
    for member, size in ((0, 304), (2, 601), (3, 101)):
        shape = shapes[member]
        at = np.indices(shape) if shape else [0]
        np.testing.assert_array_equal(to_numpy(made["i"][member]).ravel(), range(math.prod(shape)))
        np.testing.assert_array_equal(to_numpy(made["m"][member]), member)
        np.testing.assert_array_equal(to_numpy(made["p"][member]), at[0] * 100 + at[-1])
        np.testing.assert_array_equal(to_numpy(made["s"][member]), size)


def test_a_declared_name_or_a_local_hides_a_built_in(backend):
    code = "int member = 100; y = index + size + exp + uniform + class + member;"
    ones = {name: np.ones(3, F) for name in ("index", "size", "exp", "uniform", "class")}
    assert evaluate(backend, code, **ones).tolist() == [105] * 3


@pytest.mark.sanitize
def test_arrays(backend):
    update = sr.Update(
        "y = table[at] + sqrt(seen[at]); seen[at] += 2; seen[at]++; copy[index] = seen[at];",
        reads=["at"],
        writes=["y"],
        arrays=["table"],
        mutable_arrays=["seen", "copy"],
    )
    places = [np.array([2, 0, -1, 4, 2**40]), np.array([1, 3])]
    ys = [backend.put(np.zeros(len(at), F)) for at in places]
    seen = backend.put(np.array([0, 1, 4, 9], "i2"))
    copies = [backend.put(np.full(4, 7, "f2")) for _ in places]
    table = backend.put(np.arange(10, 90, 10).astype(BFLOAT16))[::2]
    update(at=[backend.put(at) for at in places], y=ys, table=table, seen=seen, copy=copies)
    assert [to_numpy(y).tolist() for y in ys] == [[52, 10, 0, 0, 0], [31, 73]]
    assert to_numpy(seen).tolist() == [3, 4, 7, 12]
    assert [to_numpy(copy).tolist() for copy in copies] == [[7, 3, 0, 0], [4, 12, 7, 7]]


def test_an_element_of_a_mutable_array_follows_the_rules_of_c(backend):
    code = "y = index > 0 ? m[index] : 0; (m[index]) *= 2; if (m[index] >= 3) --m[index];"
    y, m = backend.put(np.zeros(3, F)), backend.put(F([0.5, 1.5, 2.75]))
    sr.Update(code, writes=["y"], mutable_arrays=["m"])(y=y, m=m)
    assert (y.tolist(), m.tolist()) == ([0, 1.5, 2.75], [1, 2, 4.5])


def test_the_most_names_of_each_kind(backend):
    reads, params = [f"x{i}" for i in range(47)], [f"p{i}" for i in range(48)]
    update = sr.Update(
        f"y = {' + '.join(reads + params)};", reads=reads, writes=["y"], params=params
    )
    y = backend.put(np.zeros(600, F))
    operands = {name: backend.put(np.full(600, i, F)) for i, name in enumerate(reads)}
    update(y=y, **operands, **{name: i * i for i, name in enumerate(params)})
    assert_identical(y, np.full(600, sum(range(47)) + sum(i * i for i in range(48)), F))


@pytest.mark.sanitize
def test_every_kind_of_name_in_one_update(backend):
    update = sr.Update(
        "y = a * x + table[n]; total = y; seen[index] = n + (uniform() < 1);",
        reads="x",
        writes="y",
        params={"a": None, "n": "int32"},
        arrays="table",
        mutable_arrays="seen",
        reduces={"total": "sum"},
    )
    y, seen, total = (backend.put_copy(np.zeros(shape, "f4")) for shape in (2, 3, ()))
    x, table = backend.put(np.float32([1, 2])), backend.put(np.int8([10, 20]))
    update(x=x, y=y, a=3, n=1, table=table, seen=seen, total=total, seed=0, counter=0)
    assert (y.tolist(), seen.tolist(), total.tolist()) == ([23, 26], [2, 2, 0], 49)
