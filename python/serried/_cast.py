"""Conversions between dtypes."""

from collections.abc import Sequence
from typing import Any, Literal

from serried import _core
from serried._inputs import Input
from serried._libraries import Array, DTypeLike
from serried._padded import Padded
from serried._ragged import Ragged
from serried._tracing import traceable

_cast = traceable(_core.cast)


def cast(
    x: Input,
    dtype: DTypeLike = None,
    *,
    rounding: Literal["nearest", "truncate"] = "nearest",
    scale: float | Sequence[float] | Array = None,
    out: Input = None,
) -> Any:
    """`x` in another dtype, with its layout and shapes. A list gives a Batch.

    Integers saturate, and NaN gives 0. Floats are rounded once, to nearest even; float8 saturates.

    x: a dense array, a Ragged, a Padded, a Batch or a list of arrays.
    dtype: a dtype, or an array, Ragged or Padded that has it. It may be left to `out`.
    rounding: from floats to integers, "nearest" (ties go to even) or "truncate".
    scale: a number or, unless `x` is dense, one for each row. It multiplies first.
    out: written to and returned. It has the layout and shapes of `x`, and may be `x`.
    """
    if isinstance(dtype, (Ragged, Padded)):
        dtype = dtype.buffer if isinstance(dtype, Ragged) else dtype.data
    result = _cast(x, dtype, rounding, scale, out)
    if out is not None:
        return out
    return x._holding(result) if isinstance(x, (Ragged, Padded)) else result
