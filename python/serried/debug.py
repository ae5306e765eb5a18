"""A look inside, for tests and benchmarks. Anything here may change in any release."""

from collections.abc import Sequence
from typing import Any

from serried import _core
from serried._core import (
    Program,
    act_as_small_gpu,
    allow_small_calls,
    compress_program,
    cut_program,
    guard_scratch,
    index_program,
    last_copy_programs,
    last_scratch_bytes,
    launch_count,
    longest_level,
    place_program,
    scan_programs,
    table_bytes,
    tuning,
    use_vector_unit,
    vector_units,
)
from serried._inputs import Input
from serried._reduce import Axis, ordered_options
from serried._rows import LAST
from serried._update import Group, Job

__all__ = [
    "Program",
    "act_as_small_gpu",
    "allow_small_calls",
    "compress_program",
    "cut_program",
    "guard_scratch",
    "index_program",
    "last_copy_programs",
    "last_scratch_bytes",
    "launch_count",
    "longest_level",
    "place_program",
    "reduce_programs",
    "scan_programs",
    "select_programs",
    "table_bytes",
    "tuning",
    "update_programs",
    "use_vector_unit",
    "vector_units",
]


def reduce_programs(
    x: Input, names: Sequence[str], axis: Axis = None, **options: Any
) -> list[Program]:
    """The GPU kernels that `stats(x, names, axis, **options)` would run, wherever `x` is."""
    return _core.reduce_programs(names, x, axis, *ordered_options(options))


def select_programs(
    x: Input, k: Any, axis: int | None = LAST, *, max_k: int | None = None
) -> list[Program]:
    """The GPU kernels that would choose the elements of that `topk`, wherever `x` is."""
    return _core.select_programs(x, k, axis, max_k)


def update_programs(*jobs: Job) -> list[Program]:
    """The GPU kernels that a group of these jobs would run, wherever their tensors are."""
    return Group(jobs)._group.programs()
