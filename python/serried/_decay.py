"""The forms of a running sum's decay, and the backward passes of the scans that multiply."""

import math
import numbers
from typing import Any, NamedTuple

from serried._formulas import elementwise
from serried._layouts import elements_of, feature_count, first_of, is_dense, map_elements, precision
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative
from serried._rows import LAST, PerRow
from serried._tracing import traceable, wants_gradient

# The modules of these two import this one.
_scan, _expand = traceable("scan"), traceable("expand")


def as_operand(decay: Any, x: Any, axis: int | None) -> Any:
    """A float, or a decay for each element of `x`. That of a Lookup waits until it is copied."""
    if isinstance(decay, numbers.Real):
        return float(decay)
    if isinstance(x, Lookup):
        return decay
    try:
        return _for_each_element(decay, x, axis)
    except (TypeError, ValueError) as error:
        raise type(error)(f"cumsum: decay does not suit x; {error}") from None


def _for_each_element(decay: Any, x: Any, axis: int | None) -> Any:
    if isinstance(decay, PerRow):
        decay = _expand(decay.values, x, axis, None)
    elif is_dense(decay) and decay.ndim == 0:
        return map_elements(lambda array: _expand(decay, array, None, None), x)
    if not isinstance(decay, Ragged | Padded) or feature_count(decay) > 0 or feature_count(x) == 0:
        return decay
    each, model = first_of(decay), first_of(x)
    flat = model.reshape(*model.shape[: each.ndim], math.prod(model.shape[each.ndim :]))
    spread = _expand(each, flat, LAST, None)
    return decay._holding(spread.reshape(model.shape))


class Direction(NamedTuple):
    """How a scan ran. Without an axis, its result and the gradient of that are flat."""

    axis: int | None
    exclusive: bool
    reverse: bool

    def of_sum(self, result: Any, x: Any, decay: Any) -> Derivative:
        """The decay is None or a number, which a tracer may have made a symbol."""
        return Derivative(
            result,
            x,
            lambda g: self._turned()._run("cumsum", g, decay),
            linear=lambda v: self._run("cumsum", v, decay),
        )

    def of_decayed_sum(self, result: Any, x: Any, decay: Any) -> Derivative:
        def by_values(g: Any, decay: Any) -> Any:
            return self._carried_back(g, self._flat(decay), precision((g, decay)))

        def by_both(g: Any, decay: Any, x: Any) -> Any:
            decay, dtype = self._flat(decay), precision((g, decay))
            carried = self._carried_back(g, decay, dtype)
            before = self._replace(exclusive=True)._run("cumsum", self._flat(x), decay, dtype)
            return carried, _product(decay, carried, before)

        if any(map(wants_gradient, elements_of(decay))):
            return Derivative(result, (x, decay), by_both, (decay, x))
        return Derivative(result, x, by_values, (decay,))

    def of_product(self, result: Any, x: Any) -> Derivative:
        """Its two factors are float64, since either may be out of range where it is not."""

        def backward(g: Any, x: Any) -> Any:
            x = self._flat(x)
            before = self._replace(exclusive=True)._run("cumprod", x, None, "float64")
            return _product(x, self._carried_back(g, x, "float64"), before)

        return Derivative(result, x, backward, (x,))

    def _turned(self) -> "Direction":
        return self._replace(reverse=not self.reverse)

    def _flat(self, x: Any) -> Any:
        return x.reshape(-1) if self.axis is None else x

    def _run(self, name: str, x: Any, decay: Any, dtype: str | None = None) -> Any:
        return _scan(name, x, *self, decay, None, dtype, None)

    def _carried_back(self, g: Any, decay: Any, dtype: str) -> Any:
        """The gradient of each running value. A place's decay leads to the place before it."""
        back = self._turned()._replace(exclusive=True)
        if self.exclusive:
            return back._run("cumsum", g, decay, dtype)
        later = back._run("cumsum", _product(g, g, decay, dtype), decay, dtype)
        return elementwise("plus", {"a": later, "b": g}, {})


def _product(rows: Any, a: Any, b: Any, dtype: str | None = None) -> Any:
    """`a * b` in the layout of `rows`, and by default in its dtype."""
    return elementwise("times", {"rows": rows, "a": a, "b": b}, {}, dtype)
