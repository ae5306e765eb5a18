"""No operator writes outside its outputs or its scratch, on either side of any threshold."""

import itertools
import zlib
from typing import NamedTuple

import numpy as np
import pytest

from backends import COMPLEXES, Backend
from catalogue.steps import OPERATORS, STEPS
from expect import raises
from guards import guarded_scratch  # noqa: F401 - a fixture
from samples import CHUNK, LANES, TUNING, around, random_rows
from scenes import Scene
from views import VIEWS, random_bits

pytestmark = pytest.mark.usefixtures("guarded_scratch")


class Form(NamedTuple):
    """All about the elements but how many there are."""

    dtype: str
    features: tuple = ()
    views: tuple = ("contiguous",)

    def __str__(self):
        return "x".join(map(str, (self.dtype, *self.features))) + "-strided" * (len(self.views) > 2)


PLAIN = Form("float32")
SHIFTED = ("contiguous", "shifted")
FORMS = [
    Form("float32", (), VIEWS),
    Form("float32", (3,), VIEWS),
    Form("float32", (TUNING["cpu_least_panel_features"] + 4,)),
    *(Form(dtype, (), SHIFTED) for dtype in ("uint8", "float16", "float64", "complex128")),
]
MOST_VALUES = 150_000
"""In a row with features, which reaches the end of a tile that much sooner."""


def tuned(*names):
    return [TUNING[name] for name in names]


def thresholds(family, form, is_gpu):
    """The row lengths at which a back end changes its way of working."""
    width = np.dtype(form.dtype).itemsize
    wide = "_64" * (width == 8)
    on_gpu, on_cpu = {
        "reduce": (
            [
                *tuned("largest_packed_capacity", "medium_row", "staged_tile_float32"),
                *(CHUNK + LANES, TUNING["largest_tile"], CHUNK * LANES),
            ],
            [CHUNK + LANES, TUNING["cpu_tile"]],
        ),
        "copy": (
            [TUNING["widest_part"]]
            + [size // width for size in tuned("long_copy_row_bytes", "copy_tile_bytes")],
            [TUNING["widest_part"], TUNING["cpu_copy_tile_bytes"] // width],
        ),
        "select": (
            tuned("team_line", "warp_sort", "sampled_keys", "radix_tile")
            + tuned(f"small_sort{wide}", f"large_sort{wide}"),
            [2 * LANES, TUNING["cpu_segment"]],
        ),
        "sample": ([TUNING["sample_tile"], 2 * TUNING["sample_tile"]], [TUNING["cpu_tile"]]),
        "place": ([TUNING["medium_row"], 2 * CHUNK, 8 * CHUNK], [TUNING["cpu_segment"]]),
        "scan": (
            [CHUNK + LANES, 2 * CHUNK, *tuned("scan_tile", "softmax_held_row")],
            [4 * LANES, 2 * CHUNK, CHUNK * LANES, TUNING["cpu_scan_tile"]],
        ),
        "filter": ([2 * CHUNK, TUNING["expand_tile"]], [2 * CHUNK, TUNING["cpu_scan_tile"]]),
        "update": (
            [*tuned("update_least_line", "update_piece", "update_row_tile"), CHUNK * LANES],
            [TUNING["update_short_line"], TUNING["cpu_tile"]],
        ),
    }[family]
    return sorted({1, TUNING["tiny_row"], LANES, CHUNK, *(on_gpu if is_gpu else on_cpu)})


def tiling(family, is_gpu):
    """The places in a tile of float32, and how many of them a row takes besides its values."""
    on_gpu, on_cpu = {
        "reduce": ((TUNING["staged_tile_float32"], 1), (TUNING["cpu_tile"], 2)),
        "copy": ((TUNING["copy_tile_bytes"] // 4, 0), (TUNING["cpu_copy_tile_bytes"] // 4, 0)),
        "select": ((TUNING["radix_tile"], 0), (TUNING["cpu_segment"], 16)),
        "sample": ((TUNING["sample_tile"], 0), (TUNING["cpu_tile"], 2)),
        "place": ((2 * CHUNK, 0), (TUNING["cpu_segment"], 0)),
        "scan": ((TUNING["scan_tile"], 1), (TUNING["cpu_scan_tile"], 1)),
        "filter": ((TUNING["expand_tile"], 1), (TUNING["cpu_scan_tile"], 1)),
        "update": ((TUNING["update_row_tile"], 2), (TUNING["cpu_tile"], 8)),
    }[family]
    return on_gpu if is_gpu else on_cpu


def is_short(length):
    return length <= 2 * CHUNK + 1


def alone_and_last(layout, length):
    return [length], [length] * 2 if layout == "dense" else [length // 2, 0, length]


def scene_for(backend, form, rng):
    converted = np.dtype("float16" if form.dtype == "float32" else "float32")
    return Scene(backend, rng, (converted,), form.views, is_tight=form == PLAIN)


def lay_out(scene, layout, lengths, form):
    dtype = np.dtype(form.dtype)
    if dtype in COMPLEXES:
        rows = [random_bits((n, *form.features), dtype, n) for n in lengths]
    else:
        rows = random_rows(lengths, dtype, 0, form.features, around_one=True)
    outer = () if len(rows) == 1 else None
    return scene.lay(layout, rows, dtype, form.features, outer=outer)


def layouts_for(step, form):
    scene = scene_for(Backend("cpu"), form, np.random.default_rng(0))
    layouts = [layout for layout in step.layouts if layout != "batch" or not form.features]
    return [layout for layout in layouts if step.accepts(lay_out(scene, layout, [2, 2], form))]


def check(backend, step, form, cases):
    """Each case has an operator's name, a layout, row lengths and options."""
    called = 0
    for case in cases:
        name, layout, lengths, options = case
        scene = scene_for(backend, form, np.random.default_rng(zlib.crc32(repr(case).encode())))
        x = lay_out(scene, layout, lengths, form)
        if not step.accepts(x):
            continue
        try:
            step.run(scene, name, x, options)
        except BaseException as error:
            error.add_note(f"in {name} with {options}, on {x}")
            raise
        called += 1
    assert called


def in_turn(step, names, shapes):
    """Cases that share the names and options out, where crossing them would take too long."""
    rng, calls = np.random.default_rng(0), list(itertools.product(names, step.options))
    turns = itertools.chain.from_iterable(rng.permutation(len(calls)) for _ in itertools.count())
    for (layout, lengths), turn in zip(shapes, turns, strict=False):
        name, options = calls[turn]
        yield name, layout, lengths, options


GUARDED = [step for step in STEPS if step.family != "view"]
CALLS = [(step, name) for step in GUARDED for name in step.names]


def test_every_operator_is_guarded():
    views = {name for step in STEPS if step.family == "view" for name in step.names}
    assert OPERATORS - views - {name for _, name in CALLS} == set()


@pytest.mark.parametrize(("step", "name"), CALLS, ids=str)
def test_every_option_at_each_short_threshold(backend, step, name):
    layouts, rng = layouts_for(step, PLAIN), np.random.default_rng(CALLS.index((step, name)))
    lengths = [n for n in around(*thresholds(step.family, PLAIN, backend.is_gpu)) if is_short(n)]
    cases = (
        (name, layout, alone_and_last(layout, length)[place], options)
        for length, place, options in itertools.product(lengths, range(2), step.options)
        # Each call waits for a GPU that all workers share, so there the layouts take turns.
        for layout in ([layouts[rng.integers(len(layouts))]] if backend.is_gpu else layouts)
    )
    check(backend, step, PLAIN, cases)


@pytest.mark.parametrize("step", GUARDED, ids=str)
def test_long_thresholds(backend, step):
    shapes = [
        (layout, lengths)
        for length in around(*thresholds(step.family, PLAIN, backend.is_gpu))
        if not is_short(length)
        for layout in layouts_for(step, PLAIN)
        for lengths in ([length], [length] * 2 if layout == "dense" else [5, length])
    ]
    check(backend, step, PLAIN, in_turn(step, step.names, shapes))


@pytest.mark.parametrize("step", [s for s in GUARDED if "ragged" in s.layouts], ids=str)
def test_a_row_at_the_end_of_a_tile(backend, step):
    """It ends with the tile, or starts in its last place and so reaches furthest past it."""
    size, row_weight = tiling(step.family, backend.is_gpu)
    shapes = [
        ("ragged", [size - row_weight - inside, length, *following])
        for length in around(LANES, CHUNK)
        for inside, following in ((length, []), (length, [3]), (1, []))
    ]
    check(backend, step, PLAIN, in_turn(step, step.names, shapes))


@pytest.mark.parametrize(
    ("step", "form"),
    [(step, form) for step in GUARDED for form in FORMS if layouts_for(step, form)],
    ids=str,
)
def test_strides_features_and_widths(backend, step, form):
    layouts = itertools.cycle(layouts_for(step, form))
    shapes = []
    for length in around(*thresholds(step.family, form, backend.is_gpu)):
        if length * np.prod(form.features) <= MOST_VALUES:
            for place in range(2) if is_short(length) else [length % 2]:
                layout = next(layouts)
                shapes.append((layout, alone_and_last(layout, length)[place]))
    # A GPU compiles each operator anew for each form.
    names = [step.names[FORMS.index(form) % len(step.names)]] if backend.is_gpu else step.names
    check(backend, step, form, in_turn(step, names, shapes))


@pytest.mark.sanitize
@pytest.mark.parametrize("step", GUARDED, ids=str)
def test_rows_of_several_kinds_together(backend, step):
    layout = "ragged" if "ragged" in step.layouts else step.layouts[0]
    lengths = [CHUNK + 1] * 3 if layout == "dense" else [3, 0, *around(LANES, CHUNK)[::-1]]
    check(backend, step, PLAIN, [(step.names[0], layout, lengths, o) for o in step.options])


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("place", [(0, 0), (2, 3)])
def test_a_stray_write_is_noticed(backend, view, place):
    scene = scene_for(backend, PLAIN, np.random.default_rng(0))
    out = scene.place(np.zeros((3, 4), "f4"), writable=1, view=view)
    out[1] = 7
    scene.watch.assert_no_stray_write()
    out[place] = 7
    with raises(AssertionError, "a stray write"):
        scene.watch.assert_no_stray_write()
