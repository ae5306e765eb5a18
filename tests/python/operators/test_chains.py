"""Random chains of operators, in which each result feeds the next.

A seed decides a whole chain. SERRIED_CHAINS says how many run, from SERRIED_FIRST_SEED on.
"""

import math
import os
import sys

import numpy as np
import pytest

from backends import DTYPES, FLOATS, Backend
from catalogue.steps import EVERY_LAYOUT, OPERATORS, STEPS
from guards import guarded_scratch  # noqa: F401 - a fixture
from samples import CHUNK, THRESHOLD_LENGTHS, TUNING, around
from scenes import Scene, assert_same_numbers
from select_oracle import PATTERNS, patterned
from views import VIEWS

pytestmark = pytest.mark.usefixtures("guarded_scratch")

MODEST_SEEDS = 64
"""Seeds below this keep to few dtypes and features, since a GPU compiles each combination."""
USUAL_CHAINS = {"cpu": 640, "gpu": MODEST_SEEDS}
SHARES = 16
CHAIN_LENGTH = 7
MOST_VALUES, MOST_ROWS = 200_000, 400

SHORT_LENGTHS = [n for n in THRESHOLD_LENGTHS if n < 2 * CHUNK]
LONG_LENGTHS = [n for n in THRESHOLD_LENGTHS if n > 2 * CHUNK] + around(
    *(TUNING[name] for name in ("small_sort", "large_sort", "scan_tile", "cpu_scan_tile"))
)
CPU = Backend("cpu")


def seeds_of(share, device):
    first = int(os.environ.get("SERRIED_FIRST_SEED") or 0)
    count = int(os.environ.get("SERRIED_CHAINS") or USUAL_CHAINS[device])
    seeds = range(first, first + count)[share::SHARES]
    if not seeds:
        pytest.skip("there are fewer chains than shares")
    return seeds


def scene_of(backend, seed, position):
    rng = np.random.default_rng([seed, position])
    dtypes = (np.dtype("float32"),) * 3 + (np.dtype("int64"),)
    if seed >= MODEST_SEEDS:
        dtypes += (*FLOATS, *DTYPES, *dtypes)
    views = VIEWS if rng.random() < 0.3 else ("contiguous",)
    is_tight, gives_out = rng.random(2) < (0.25, 0.4)
    return Scene(backend, rng, dtypes, views, bool(is_tight), bool(gives_out))


def first_operand(scene, seed):
    layout, dtype = scene.pick((*EVERY_LAYOUT, "ragged", "ragged")), scene.pick(scene.dtypes)
    shapes = [(), (), (3,)] + [(), (1,), (2,), (4,), (8,), (2, 3), (17,)] * (seed >= MODEST_SEEDS)
    features = () if layout == "batch" else scene.pick(shapes)
    count = scene.pick((int(layout == "batch"), 1, 1, 2, 2, 3, 4, 4, 6, 6, 9, 40))
    kinds = [range(4), range(40)] + [SHORT_LENGTHS] * 2 * (count < 40)
    lengths = [scene.pick(scene.pick(kinds)) for _ in range(count)]
    if 0 < count < 5 and math.prod(features) < 5 and scene.rng.random() < 0.15:
        lengths[scene.pick(range(count))] = scene.pick(LONG_LENGTHS)
    outer = None
    if layout == "dense":
        lengths = lengths[:1] * count
        outer = scene.pick([(count,), (1, count), () if count == 1 else (count, 1)])
    pattern = scene.pick(PATTERNS + ("random",) * 9)
    rows = [patterned(pattern, (n, *features), dtype, seed + i) for i, n in enumerate(lengths)]
    return scene.lay(layout, rows, dtype, features, outer=outer, length=5)


def is_too_large(x):
    """For a reference that takes one row at a time."""
    padded = len(x.rows) * max(x.lengths, default=0) * math.prod(x.features)
    return len(x.rows) > MOST_ROWS or padded > 4 * MOST_VALUES or x.values.size > MOST_VALUES


def assert_same_results(scene, other):
    for own, others in zip(scene.results, other.results, strict=True):
        assert own.lengths == others.lengths
        assert_same_numbers(own.values, others.values)


def run_chain(seed, backends):
    """On all back ends in step, and gives the operators' names."""
    print(f"seed {seed}", file=sys.stderr)  # after a crash, `-s` shows which it was
    story, names = [], []
    try:
        xs = [first_operand(scene_of(backend, seed, 0), seed) for backend in backends]
        for position in range(1, CHAIN_LENGTH + 1):
            if is_too_large(xs[0]):
                break
            scenes = [scene_of(backend, seed, position) for backend in backends]
            steps = [step for step in STEPS if step.accepts(xs[0])]
            for number, scene in enumerate(scenes):
                step = scene.pick([step for step in steps for _ in range(weight(step))])
                name, options = scene.pick(step.names), scene.pick(step.options)
                out = "into out" if scene.gives_out else "without out"
                device = scene.backend.torch_device
                story.append(f"{position}. {device}: {name} ({step}) {options} {out}: {xs[number]}")
                xs[number] = step.run(scene, name, xs[number], options)
            names.append(name)
            if not scenes[0].is_portable:
                xs = [go_on_from(xs[0], scene, x) for scene, x in zip(scenes, xs, strict=True)]
                continue
            for scene in scenes[1:]:
                assert_same_results(scene, scenes[0])
    except BaseException as error:
        again = f"SERRIED_FIRST_SEED={seed} SERRIED_CHAINS=1 runs this chain again:"
        error.add_note("\n".join([again, *story]))
        raise
    return names


def weight(step):
    """A reduction leaves little for the rest of its chain, and six operators share two steps."""
    return {"reduce": 1, "view": 3, "scan": 5}.get(step.family, 2)


def go_on_from(first, scene, x):
    """Where the back ends may differ, all go on from the values of the first."""
    return x if x is first else scene.over(x, first.rows, x.dtype, x.features)


@pytest.mark.parametrize("share", range(SHARES))
def test_chains_agree_with_numpy(share):
    for seed in seeds_of(share, "cpu"):
        run_chain(seed, [CPU])


@pytest.mark.gpu
@pytest.mark.parametrize("share", range(SHARES))
def test_chains_on_a_gpu_agree_with_numpy_and_the_cpu(share):
    for seed in seeds_of(share, "gpu"):
        run_chain(seed, [CPU, Backend("gpu")])


def test_the_usual_chains_reach_every_operator():
    missing = {name for step in STEPS for name in step.names}
    assert OPERATORS - missing == set(), "these operators have no step"
    for seed in range(USUAL_CHAINS["cpu"]):
        if missing:
            missing -= set(run_chain(seed, [CPU]))
    assert missing == set()
