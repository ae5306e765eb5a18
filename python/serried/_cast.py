"""Conversions between dtypes."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal

from serried._inputs import Input
from serried._layouts import common_dtype, dtype_of, first_of, new_like
from serried._libraries import Array, DTypeLike
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._typing import keeps_layout

__all__ = ["cast"]


class Cast(Operator):
    name = "cast"
    gradients = ("x",)
    lost_gradients = ("scale",)
    numbers: ClassVar = {"scale": float, "seed": int, "counter": int}

    x: Input
    dtype: DTypeLike
    rounding: str
    scale: Any
    seed: Any
    counter: Any
    out: Input

    def result(self) -> Any:
        return new_like(self.x, self.dtype)

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        before, after = common_dtype(self.x) or "float64", dtype_of(result)
        return [
            Derivative(
                result,
                self.x,
                lambda g, scale: cast(g, before, scale=scale),
                (self.scale,),
                lambda v, scale: cast(v, after, scale=scale),
            )
        ]


_cast = runner(Cast)


@keeps_layout
def cast(
    x: Input,
    dtype: DTypeLike = None,
    *,
    rounding: Literal["nearest", "truncate", "stochastic"] = "nearest",
    scale: float | Sequence[float] | Array = None,
    seed: int | Array = None,
    counter: int | Array = None,
    out: Input = None,
) -> Any:
    """`x` in another dtype, with its layout and shapes. A list gives a Batch.

    Integers saturate, and NaN gives 0. Floats are rounded once, to nearest even; float8 saturates.

    x: a dense array, a Ragged, a Padded, a Batch or a list of arrays.
    dtype: a dtype, or an array, Ragged or Padded that has it. It may be left to `out`.
    rounding: "nearest", where ties go to even; "truncate", from floats to integers; or
        "stochastic", to float16, bfloat16 or float8, which is right on average.
    scale: a number or, unless `x` is dense, one for each row. It multiplies first.
    seed, counter: integers or 0-d arrays, for stochastic rounding. Advance `counter` between calls.
    out: written to and returned. It has the layout and shapes of `x`, and may be `x`.
    """
    if isinstance(dtype, (Ragged, Padded)):
        dtype = first_of(dtype)
    return _cast(x, dtype, rounding, scale, seed, counter, out)


def with_zeros_past_the_rows(rows: Any) -> Any:
    """A NaN there would spoil the gradient of whatever the buffer is multiplied with."""
    return cast(rows, rows) if isinstance(rows, Ragged) and rows._is_bounded else rows


class GivesRagged(Operator):
    """An operator whose result may have a longer buffer than its rows fill."""

    def run_for_gradient(self) -> tuple[Any, Any]:
        result = with_zeros_past_the_rows(self.run())
        return result, result
