"""The layouts' constructors, accessors and views."""

import math

import numpy as np

import serried as sr
from backends import LAYOUTS, to_numpy
from catalogue.calls import call
from catalogue.cases import (
    RAGGED,
    linear,
    without_gradient,
)
from catalogue.steps import (
    step,
)
from expect import assert_identical
from samples import offsets_of
from scenes import Operand, numbers_in


@step("place", "from_lengths", "from_row_ids", layouts=("ragged",))
def rebuild(scene, name, x):
    values, row_ids = scene.place(x.values), np.repeat(np.arange(len(x.rows)), x.lengths)
    assert_identical(to_numpy(x.given.row_ids())[x.inside()], row_ids)
    assert_identical(x.given.lengths, np.array(x.lengths, np.int64))
    if name == "from_lengths":
        result = sr.Ragged.from_lengths(values, scene.place_indices(x.lengths))
    else:
        result = sr.Ragged.from_row_ids(values, scene.place_indices(row_ids), len(x.rows))
    return scene.expect(result, None, x.rows)


@step("view", "slice", layouts=LAYOUTS)
def slice_rows(scene, _, x):
    """A batch keeps a row."""
    start = scene.pick(range(max(len(x.rows), 1)))
    stop = start + scene.pick((1, 2, 5, len(x.rows), int(x.layout == "batch")))
    return scene.expect(x.given[start:stop], None, x.rows[start:stop])


def _expect_compact(scene, result, rows):
    actual = scene.expect(result, None, rows)
    assert_identical(numbers_in(result.offsets), offsets_of(actual.lengths))
    assert len(result.values) == sum(actual.lengths)
    return actual


@step("view", layouts=("ragged",))
def compact(scene, _, x):
    return _expect_compact(scene, x.given.compact(), x.rows)


@step("view", layouts=("ragged",), needs=lambda x: x.rows)
def chunks(scene, _, x):
    size = math.ceil(len(x.rows) / scene.pick((1, 2, 3))) + scene.pick((0, 1))
    parts = zip(x.given.chunks(size), range(0, len(x.rows), size), strict=True)
    return scene.pick([_expect_compact(scene, part, x.rows[at : at + size]) for part, at in parts])


@step("view", layouts=("dense",))
def transpose(scene, _, x):
    axis = scene.pick(range(x.given.ndim))
    return Operand.read(x.given.swapaxes(0, axis), scene.pick(range(x.given.ndim)))


@step("view", needs=lambda x: x.rows)
def change_layout(scene, _, x):
    layouts = ["ragged", "padded"] + ["batch"] * (not x.features and len(x.rows) < 50)
    layouts += ["dense"] * (len(set(x.lengths)) == 1)
    return scene.lay(scene.pick(layouts), x.rows, x.dtype, x.features)


call(
    "from_lengths",
    lambda s, a: sr.Ragged.from_lengths(a(s.values, "input"), a(s.lengths, "indices"), check=False),
)
call(
    "from_row_ids",
    lambda s, a: sr.Ragged.from_row_ids(
        a(s.values, "input"), a(s.row_ids, "indices"), s.rows, check=False
    ),
)
call("row_ids and lengths", lambda s, a: (s.ragged(a).row_ids(), s.ragged(a).lengths))


linear({"compact": (RAGGED, lambda x: sr.cumsum(x[1:4].compact()))})
without_gradient(
    {
        "from_lengths": (RAGGED, lambda x: sr.Ragged.from_lengths(x.values, x.lengths).offsets),
        "lengths": (RAGGED, lambda x: (x.lengths, x.row_ids())),
        "from_row_ids": (
            RAGGED,
            lambda x: sr.Ragged.from_row_ids(x.values[1:13], x.row_ids()[1:13], 6).offsets,
        ),
    }
)
