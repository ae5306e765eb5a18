"""A look inside, for tests and benchmarks. Anything here may change in any release."""

from serried._core import (
    Program,
    cut_program,
    index_program,
    last_scratch_bytes,
    launch_count,
    reduce_program,
    tuning,
    use_vector_unit,
    vector_units,
)

__all__ = [
    "Program",
    "cut_program",
    "index_program",
    "last_scratch_bytes",
    "launch_count",
    "reduce_program",
    "tuning",
    "use_vector_unit",
    "vector_units",
]
