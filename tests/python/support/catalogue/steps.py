"""A step calls an operator on any rows, checks it against NumPy, and gives new rows."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import oracle
import row_oracle
import serried as sr
from backends import COMPLEXES, DTYPES, LAYOUTS

_NOT_OPERATORS = {
    *("Batch", "Padded", "Ragged", "TopK", "Sampled", "Job", "CompileError"),
    *("__version__", "debug", "get_num_threads", "set_num_threads"),
}
OPERATORS = {*sr.__all__, "to_padded", "to_ragged", "compact", "chunks"} - _NOT_OPERATORS

EVERY_LAYOUT = ("dense", *LAYOUTS)
COPIED = (*DTYPES, *COMPLEXES)
BOTH = (False, True)


@dataclass(frozen=True)
class Step:
    function: Callable
    names: tuple
    """The operators that it calls, one at a time."""
    family: str
    """Whose thresholds count."""
    layouts: tuple
    dtypes: tuple
    needs: Callable
    options: list
    """Every combination of them."""

    def __str__(self):
        return self.function.__name__

    def accepts(self, x):
        return x.layout in self.layouts and x.dtype in self.dtypes and self.needs(x)

    def run(self, scene, name, x, options):
        scene.adopt(x)
        with np.errstate(all="ignore"):
            return self.function(scene, name, x, **options)


STEPS = []


def step(family, *names, layouts=EVERY_LAYOUT, dtypes=DTYPES, needs=lambda x: True, **options):
    def register(function):
        crossed = [dict(zip(options, o, strict=True)) for o in itertools.product(*options.values())]
        called = names or (function.__name__,)
        STEPS.append(Step(function, called, family, layouts, tuple(dtypes), needs, crossed))
        return function

    return register


def zero_if_new(out):
    """What an `out` holds outside its rows is watched instead."""
    return 0 if out is None else None


def out_of_places(scene, like, dtype, features, unused, view=None):
    """`out`, and what it holds outside the rows afterwards: only padding is overwritten."""
    if scene.gives_out and like.layout == "padded":
        data = scene.target((len(like.rows), like.capacity, *features), dtype)
        return sr.Padded(data, like.given.lengths), unused
    out = scene.out_over(like, dtype, features, view)
    return out, unused if out is None else None


def runs_along_the_last_axis(x):
    return x.layout != "dense" or not x.features


def for_each_row(x, results, dtype):
    return np.array(results, dtype).reshape((*x.outer, *x.features))


def reduced(name, x):
    results = [row_oracle.reduced(name, row) for row in x.rows]
    return for_each_row(x, results, oracle.result_dtype(name, x.dtype))
