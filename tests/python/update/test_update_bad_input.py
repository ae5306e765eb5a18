"""What an update refuses, by name, with nothing written."""

import numpy as np
import pytest
import torch

import serried as sr
from expect import raises

COPY = sr.Update("y = x + p;", reads=["x"], writes=["y"], params=["p"])
TOTAL = sr.Update("t = x;", reads=["x"], reduces={"t": "sum"})
LOOK_UP = sr.Update(
    "y = a[n]; m[0] = 1;", writes=["y"], arrays=["a"], mutable_arrays=["m"], params={"n": "int8"}
)


@pytest.mark.parametrize(
    ("code", "line", "column", "text"),
    [
        ("\n  y = 1.0 * 2.0 + missing;", 2, 19, "missing"),
        ("y = 1;\n/* é */ x = 2;", 2, None, ""),
        ("y = 1;\n\ny = x & 1.5;", 3, None, ""),
        ("y = sqrt(x, x);", 1, None, "sqrt"),
        ("y = 1;\ny = a[x];", 2, None, ""),
        ("y = 1;\na[0] = 1;", 2, None, ""),
        ("y = sqrt(a);", 1, None, "sqrt"),
        ("y = uniform(0, 1);", 1, None, "uniform"),
        ("y = lesser(x, x);", 1, None, "lesser"),
        ("y = this;", 1, 5, "this"),
        ("y = 1;\nfloat y = 2;", 2, None, "y"),
        ("y = 1;\ndo { y = 2; }", 2, 13, "while"),
        ("y = 1", 1, 6, "expected ';'"),
        ("if (x) { y = (1;\n}", 1, 14, "this '(' is never closed"),
        ("y = 1; }", 1, 8, "this '}' closes nothing"),
        ("y = 1; /* é */ # note", 1, 16, "a comment starts with //"),
        ("y = 'a';", 1, 5, "only stand in a comment"),
        ("y = 1; /* note", 1, 8, "never ends"),
    ],
)
def test_a_compile_error_points_into_the_code(ones, zeros, code, line, column, text):
    draws = {"seed": 0, "counter": 0} if "uniform" in code else {}
    with pytest.raises(sr.CompileError) as caught:
        sr.Update(code, reads=["x"], writes=["y"], arrays=["a"]).bind(
            x=ones(2), y=zeros(2), a=ones(2, dtype="f2"), **draws
        )
    error = caught.value
    reason, shown, caret = str(error).split("\n")
    assert (error.line, error.column) == (line, column or error.column)
    assert reason.startswith(f"Update: line {line}, column {error.column}: ")
    assert text in reason
    assert (shown, caret) == (code.split("\n")[line - 1], "^".rjust(error.column))
    assert not any(
        word in reason for word in ("::", "<", "user_code", "renamed", "body0", "serried")
    )


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"reads": ["a b"]}, ValueError, "'a b' cannot be a name: it is no C identifier"),
        ({"params": ["x; int z"]}, ValueError, "no C identifier"),
        ({"arrays": ["2x"]}, ValueError, "no C identifier"),
        ({"reads": ["float"]}, ValueError, "'float' cannot be a name: it is reserved in C"),
        ({"reads": ["y"]}, ValueError, "'y' is declared twice"),
        ({"reads": [3]}, TypeError, "reads[0] is 3, but must be a name"),
        ({"reads": None}, TypeError, "reads is None, but must be a list of names"),
        ({"writes": []}, ValueError, "there are no reads or writes"),
        ({"reduces": {"t": "mean"}}, ValueError, "reduces['t'] is 'mean', but must be sum"),
        ({"reduces": ["t"]}, TypeError, "must map names to reducers"),
        ({"params": {"p": "complex64"}}, TypeError, "params['p'] is complex64"),
        ({"params": {"p": "number"}}, TypeError, "params['p'] is 'number', which is no dtype"),
        ({"params": [f"p{i}" for i in range(49)]}, ValueError, "49 params, but the limit is 48"),
        ({"code": " " * 65537}, ValueError, "65537 bytes, but the limit is 65536"),
        ({"code": b"y = 1;"}, TypeError, "code has type bytes"),
        ({"code": "y = uniform();", "reads": ["seed"]}, ValueError, "'seed' can only be a param"),
    ],
)
def test_declarations(options, kind, text):
    with raises(kind, text) as caught:
        sr.Update(**{"code": "y = 1;", "writes": ["y"], **options})
    assert str(caught.value).startswith("Update: ")


def test_names(ones, zeros):
    x, y = ones(2), zeros(2)
    with raises(TypeError, "Update: p is missing"):
        COPY(x=x, y=y)
    with raises(TypeError, "Update: 'q' is unknown; the names are x, y, p"):
        COPY.bind(x=x, y=y, p=1, q=1)
    with raises(TypeError, "counter is missing; code that draws needs a seed and a counter"):
        sr.Update("y = uniform();", writes=["y"])(y=y, seed=1)
    with raises(TypeError, "x is None, which only an entry of a list may be"):
        COPY(x=None, y=y, p=1)


def test_operands(backend, ones, zeros):
    ragged = sr.Ragged(zeros(4), [0, 1, 4])
    now = ones(dtype="i4")
    for x, y, kind, text in (
        (
            ones(3),
            zeros(4),
            ValueError,
            "x has shape (3,), which does not broadcast against y, of shape (4,)",
        ),
        ([ones(2), ones(3)], [zeros(2), zeros(2)], ValueError, "x[1] has shape (3,)"),
        (
            ones(3, 4),
            zeros(4),
            ValueError,
            "y has shape (4,), but the operands broadcast to (3, 4)",
        ),
        ([ones(2)] * 2, [zeros(2)], ValueError, "y has 1 entry, but x has 2"),
        (
            [ones(2)] * 2,
            zeros(2),
            ValueError,
            "y is written, so each of the 2 members needs its own",
        ),
        (1.5, zeros(2), TypeError, "x is a number, but must be a tensor"),
        ("ab", zeros(2), TypeError, "x has type str"),
        ([[ones(2)]], [zeros(2)], TypeError, "x[0] has type list"),
        (ones(2, dtype="c8"), zeros(2), TypeError, "x has dtype complex64"),
        (sr.per_row(ones(3)), ragged, ValueError, "x has shape (3,), but there are 2 rows"),
        (sr.per_row(ones(2, 5)), ragged, ValueError, "x has shape (2, 5), which does not fit"),
        (sr.per_row(ones(3)), [zeros(2)], ValueError, "x has shape (3,), but the job has 1 member"),
        (sr.per_row(ones()), ragged, ValueError, "a per_row needs an axis"),
        (ragged, sr.per_row(zeros(2)), ValueError, "y is a per_row, which the elements share"),
        (ones(4, 4), ragged, ValueError, "x has shape (4, 4), with more axes than y"),
        (sr.Ragged(ones(4), [0, 4]), ragged, ValueError, "y has 2 rows, but x has 1"),
        (ones(3), ragged, ValueError, "does not broadcast"),
        (sr.Padded(ones(4, 1), [1] * 4), ragged, TypeError, "y is a Ragged, but x is a Padded"),
        (
            sr.slot(ones(3, 2), now, 2),
            zeros(2),
            ValueError,
            "the slot's axis is 2, but x has 2 axes",
        ),
        (sr.slot(ones(0, 2), now, 0), zeros(2), ValueError, "no slots on axis 0"),
        (sr.slot(ones(3, 2), ones(), 0), zeros(2), TypeError, "x.index has dtype float32"),
        (sr.slot(ones(3, 2), ones(2, dtype="i8"), 0), zeros(2), ValueError, "must be one number"),
        (sr.slot(ones(3, 2), 1, 0), zeros(2), TypeError, "x.index has type int"),
    ):
        with raises(kind, text):
            COPY.bind(x=x, y=y, p=1)


def test_a_tensor_must_fit_the_buffer_of_bounded_rows(backend, ones, zeros):
    rows = sr.Padded(ones(2, 3), [1, 2]).to_ragged()
    with raises(ValueError, "x.buffer has shape (6,), which does not broadcast against y"):
        COPY(x=rows, y=zeros(3), p=0)


def test_what_cannot_be_written(backend, ones, zeros):
    row = zeros(4)
    repeated = (
        row.expand(3, 4) if backend.is_gpu else np.lib.stride_tricks.as_strided(row, (3, 4), (0, 4))
    )
    with raises(ValueError, "y has strides (0, 1), so its elements share memory"):
        COPY.bind(x=ones(4), y=repeated, p=1)
    frozen = np.zeros(4)
    frozen.flags.writeable = False
    with raises(ValueError, "y[1] is read-only"):
        COPY.bind(x=np.ones(4), y=[np.zeros(4), frozen], p=1)
    with raises(ValueError, "t is read-only"):
        TOTAL(x=np.ones(4), t=frozen)


def test_overlaps(ones, zeros):
    room, square, now = zeros(9), zeros(3, 3), ones(dtype="i8")
    for x, y, text in (
        (room[:4], room[1:5], "y overlaps x"),
        (square, square.T, "y overlaps x"),
        (square[0], square, "y overlaps x"),
        (ones(4), [room[:4], room[3:7]], "y[1] overlaps y[0]"),
        ([room[4:8], room[:4]], [room[:4], room[4:8]], "overlaps x["),
        (room[:4], [room[:4], room[4:8]], "y[0] overlaps x"),
        (sr.slot(square, now, 0), sr.slot(square, now, 1), "y overlaps x"),
        (square[0], sr.slot(square, now, 0), "y overlaps x"),
    ):
        with raises(ValueError, text):
            COPY.bind(x=x, y=y, p=1)
    with raises(ValueError, "y overlaps p"):
        COPY.bind(x=ones(9), y=room, p=room[3, ...])
    with raises(ValueError, "t overlaps x"):
        TOTAL.bind(x=square, t=square[0])
    with raises(ValueError, "m overlaps a"):
        LOOK_UP.bind(y=zeros(2), a=room, m=room, n=0)


def test_params_arrays_and_targets(ones, zeros):
    fine = {"y": zeros(2), "a": ones(2), "m": zeros(1), "n": 0}
    for wrong, kind, text in (
        ({"n": 0.5}, ValueError, "n is 0.5, which int8 cannot hold"),
        ({"n": [300]}, ValueError, "n[0] is 300, which int8 cannot hold"),
        ({"n": ones()}, TypeError, "n has dtype float32, but must be an integer"),
        ({"n": "1"}, TypeError, "n has type str, but must be a number"),
        ({"n": [1, 2]}, ValueError, "n has 2 entries, but y is no list"),
        ({"n": ones(1, 1, dtype="i4")}, ValueError, "n has shape (1, 1), but a param must be 0-d"),
        ({"a": ones(2, 2)}, ValueError, "a has shape (2, 2), but an array must have one axis"),
        ({"a": sr.Ragged(ones(2), [0, 2])}, TypeError, "a is a Ragged, but must be a 1-D tensor"),
    ):
        with raises(kind, text):
            LOOK_UP.bind(**fine | wrong)
    for x, t, text in (
        (ones(3, 4), zeros(3), "t has shape (3,), which does not fit the operands' shape (3, 4)"),
        (ones(4), zeros(1, 1), "t has shape (1, 1), which does not fit"),
        ([ones(4)] * 2, zeros(2), "beside lists a reduce is a list, a per_row, or 0-d"),
    ):
        with raises(ValueError, text):
            TOTAL.bind(x=x, t=t)
    with raises(TypeError, "t is a Ragged, but a reduce must be a tensor or a per_row"):
        TOTAL.bind(x=ones(2), t=sr.Ragged(zeros(2), [0, 1]))


def test_conflicting_jobs(ones, zeros):
    a, b, ring = zeros(4), zeros(4), zeros(2, 4)
    writer = COPY.bind(x=ones(4), y=a, p=1)
    first, second = (sr.slot(ring, ones(dtype="i4") * i, 0) for i in range(2))
    for jobs, text in (
        (
            [writer, COPY.bind(x=[a], y=[b], p=1)],
            "Group: jobs[0] writes y, which overlaps x[0] that jobs[1] reads",
        ),
        ([writer, writer], "jobs[1] writes y, which overlaps y that jobs[0] writes"),
        ([TOTAL.bind(x=ring, t=b), COPY.bind(x=b, y=a, p=1)], "jobs[0] writes t"),
        ([COPY.bind(x=a, y=first, p=1), COPY.bind(x=second, y=b, p=1)], "jobs[0] writes y"),
    ):
        with raises(ValueError, text):
            sr.Group(jobs)
    with raises(TypeError, "Group: jobs[1] has type Update, but must come from Update.bind"):
        sr.Group([writer, COPY])


@pytest.mark.gpu
def test_devices():
    y = torch.zeros(2, device="cuda")
    with raises(ValueError, "y is on cuda:0, but x is on cpu"):
        COPY.bind(x=torch.ones(2), y=y, p=1)
    with raises(ValueError, "p is on cpu, but x is on cuda:0"):
        COPY.bind(x=y, y=y, p=torch.ones(()))
    with raises(ValueError, "jobs[1] is on cpu, but jobs[0] is on cuda:0"):
        sr.Group([COPY.bind(x=y, y=y, p=1), COPY.bind(x=np.ones(2), y=np.ones(2), p=1)])
