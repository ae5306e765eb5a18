"""Ragged and Padded as arrays. Operands are lined up here, and their own library does the rest."""

import numbers
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self, SupportsIndex, TypeVar, overload

import numpy as np

from serried._holder import detached
from serried._libraries import Array, CuPy, NumPy, library_of, without_labels
from serried._pointwise import is_pointwise
from serried._rows import INDEXERS, LAST, PerRow, Rows, short_dtype
from serried._tracing import imported_torch, is_compiling, traceable, wants_gradient

if TYPE_CHECKING:
    from serried._ragged import Ragged

Stored = TypeVar("Stored", bound="StoredRows")
Function = Callable[..., Any]

_align, _expand, _scan = traceable("align"), traceable("expand"), traceable("scan")
_cast, _reorder = traceable("cast"), traceable("reorder")

_HARMLESS: dict[str, Function] = {
    "add": operator.add, "subtract": operator.sub, "negative": operator.neg,
    "positive": operator.pos, "absolute": operator.abs, "invert": operator.invert,
    "less": operator.lt, "less_equal": operator.le, "greater": operator.gt,
    "greater_equal": operator.ge, "equal": operator.eq, "not_equal": operator.ne,
    "bitwise_and": operator.and_, "bitwise_or": operator.or_, "bitwise_xor": operator.xor,
}  # fmt: skip
"""By NumPy's names. Whatever lies outside the rows, these neither fail nor spoil a gradient."""

_OPERATORS: dict[str, Function] = _HARMLESS | {
    "multiply": operator.mul, "divide": operator.truediv, "floor_divide": operator.floordiv,
    "remainder": operator.mod, "power": operator.pow,
    "left_shift": operator.lshift, "right_shift": operator.rshift,
}  # fmt: skip

_NO_UFUNCS = (np.where, np.clip, np.round, np.around, np.nan_to_num, np.isclose)
"""NumPy's other elementwise functions."""


def _unary(name: str) -> Callable[[Stored], Stored]:
    def method(self: Stored) -> Stored:
        return self._combined(name, _OPERATORS[name], (self,), {})

    return method


def _binary(name: str, is_reflected: bool = False) -> Callable[[Stored, Any], Stored]:
    def method(self: Stored, other: Any) -> Stored:
        # A list is refused with the reason, but `some_list += rows` must go on to extend it.
        kinds = (numbers.Number, Rows, PerRow, *[list] * (not is_reflected))
        if not isinstance(other, kinds) and not hasattr(other, "shape"):
            return NotImplemented  # type: ignore[no-any-return]
        operands = (other, self) if is_reflected else (self, other)
        return self._combined(name, _OPERATORS[name], operands, {})

    return method


class StoredRows(Rows):
    """Rows that lie in one array, whose first `_PLACE_AXES` axes number their places."""

    __slots__ = ()

    _PLACE_AXES: ClassVar[int]
    lengths: Any

    @property
    def _elements(self) -> Array:
        return getattr(self, self._ELEMENTS[0])

    @property
    def _indices(self) -> Array:
        return getattr(self, self._INDICES[0])

    def _holding(self, elements: Array) -> Any:
        raise NotImplementedError

    def _usual_indices(self) -> Array:
        """As int32 or int64, which other libraries can compute with."""
        if short_dtype(self._indices) in ("int32", "int64"):
            return self._indices
        return _cast(self._indices, "int64", "nearest", None, None, None, None)

    def _first_filled(self) -> Array:
        """A vector of one index along the first axis: where the first element lies, if any does."""
        raise NotImplementedError

    def _without_outside(self) -> tuple[Self, slice] | None:
        """Its rows alone, and where they lie, if that needs neither a copy nor a wait."""
        return None

    @property
    def dtype(self) -> Any:
        """That of the values, as their library names it."""
        return self._elements.dtype

    @property
    def device(self) -> Any:
        """That of the values, as their library names it."""
        return getattr(self._elements, "device", "cpu")

    @overload  # type: ignore[override]
    def __getitem__(self, index: slice | tuple[slice, slice]) -> Self: ...
    @overload
    def __getitem__(self, index: "Ragged | list[int] | list[bool]") -> "Ragged": ...
    @overload
    def __getitem__(self, index: SupportsIndex | tuple[Any, Any] | Array) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        """A row, a slice of rows, the rows that an array chooses, or the elements that rows do."""
        if isinstance(index, bool):
            message = f"the index {index} gives row {int(index)}; for a mask use eq or ne, not =="
            warnings.warn(message, stacklevel=2)
        elif isinstance(index, (slice, int)):
            pass  # PyTorch 2.11 cannot compile a question about their attributes
        elif _is_vector_of_one(index):
            warnings.warn(
                "a tensor of one index gives that row, as an integer does, and not rows as a "
                "longer one would; use int() or take_rows",
                stacklevel=2,
            )
        elif isinstance(index, (Rows, tuple, list, range)) or getattr(index, "ndim", 0) > 0:
            return INDEXERS[0](self, index)
        return Rows.__getitem__(self, index)

    def _usual_lengths(self) -> Array:
        return self.lengths

    def _inside(self) -> Self:
        """True in the rows, and false outside them."""
        inside: Self = _expand(self._usual_lengths() > 0, self, LAST, None)
        return inside

    def positions(self) -> Self:
        """Each element's place in its row, as int64 in these rows."""
        places: Self = _scan("cumsum", self._inside(), LAST, True, False, None, None, None, None)
        return places

    def map(self, function: Callable[..., Array], *others: Any) -> Self:
        """An elementwise `function` of the values and of `others`, as in `r.map(jax.numpy.exp)`.

        `others` are lined up as for arithmetic. The function may change the features.
        """
        return self._combined("map", function, (self, *others), {})

    def _lined_up(self, title: str, operand: Any, model: Self, kept: slice | None) -> Array:
        """In the places of `model`, which is `self`, or what is `kept` of it."""
        if isinstance(operand, PerRow):
            return _expand(operand.values, model, LAST, None)._elements
        rows = operand if isinstance(operand, StoredRows) else operand.to_ragged()
        axes, own = self._PLACE_AXES, rows._elements
        is_alike = axes == rows._PLACE_AXES and rows._indices is self._indices
        if is_alike and own.shape[:axes] == self._elements.shape[:axes]:
            return own if kept is None else own[kept]
        return _align(title, rows, model, "the other operand", "the first", None)._elements

    def _combined(
        self, title: str, function: Function, operands: Sequence[Any], options: Mapping[str, Any]
    ) -> Self:
        """In the layout of `self`, which is among the operands or the options."""
        # A slice should cost what its own rows do.
        model, kept = self._without_outside() or (self, None)
        given, axes = [*operands, *options.values()], self._PLACE_AXES
        placed = [i for i, each in enumerate(given) if isinstance(each, (Rows, PerRow))]
        for i in placed:
            given[i] = self._lined_up(title, given[i], model, kept)
        rank = max([given[i].ndim for i in placed])
        for i, each in enumerate(given):
            if i not in placed:
                given[i] = _for_features(title, each, rank - axes)
            elif each.ndim < rank:  # features line up from the last, as axes do
                given[i] = each[(*[slice(None)] * axes, *[None] * (rank - each.ndim))]

        # Outside the rows 0 / 0 would raise on the host, and its NaN would reach gradients.
        # The function of a `map` may hold parameters of its own.
        arrays = [each for each in given if not _is_number(each)]
        is_exposed = any(map(wants_gradient, arrays)) or title == "map" or str(self.device) == "cpu"
        if kept is None and title not in _HARMLESS and is_exposed:
            mask = model._masker(rank)
            for i in placed:
                given[i] = mask(given[i])

        count = len(operands)
        result = function(*given[:count], **dict(zip(options, given[count:], strict=True)))
        if isinstance(result, tuple):
            return tuple([model._around(title, each) for each in result])  # type: ignore[return-value]
        return model._around(title, result)

    def _masker(self, rank: int) -> Callable[[Array], Array]:
        """It repeats the first element outside the rows, as no constant suits every function."""
        axes, index = self._PLACE_AXES, self._first_filled()

        def first_of(elements: Array) -> Array:
            heads = elements if axes == 1 else elements[:, :1]
            return _reorder(detached(heads), index, None, None)

        inside, features = self._inside()._elements, (..., *[None] * (rank - axes))
        inside, exists = inside[features], first_of(inside)[features]
        return lambda elements: _where(inside, elements, _where(exists, first_of(elements), True))

    def _around(self, title: str, result: Any) -> Self:
        places = tuple(self._elements.shape[: self._PLACE_AXES])
        if tuple(getattr(result, "shape", ())[: self._PLACE_AXES]) != places:
            raise TypeError(f"{title}: the result does not have an element for each of the rows'")
        rows: Self = self._holding(result)
        return rows

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        title = ufunc.__name__
        if any(isinstance(each, Rows) for each in (*options.get("out", ()), options.get("where"))):
            raise TypeError(f"{title}: rows can be neither out nor where")
        if method != "__call__" or ufunc.signature is not None:  # NumPy sees nested sequences
            nested = [list(each) if isinstance(each, Rows) else each for each in operands]
            return getattr(ufunc, method)(*nested, **options)
        if title in _OPERATORS and not options and not self._suits_numpy():
            plain = [_as_python_number(each) for each in operands]
            return self._combined(title, _OPERATORS[title], plain, {})
        return self._in_numpy(ufunc, operands, options)

    def __array_function__(
        self, function: Function, types: Any, operands: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        if function in _NO_UFUNCS and (function is not np.where or len(operands) == 3):
            return self._in_numpy(function, operands, options)
        return np.empty(0).__array_function__(function, (), operands, options)  # as for a list

    def _suits_numpy(self) -> bool:
        return isinstance(library_of(self._elements), NumPy | CuPy)

    def _in_numpy(
        self, function: Function, operands: Sequence[Any], options: Mapping[str, Any]
    ) -> Self:
        title = function.__name__
        _refuse_writes(title, options)
        if not self._suits_numpy():
            name = library_of(self._elements).name
            raise TypeError(f"{title}: the values are {name}'s; use its function, or map")
        return self._combined(title, function, operands, options)

    def __cupy_override_elementwise_kernel__(
        self, kernel: Any, *operands: Any, **options: Any
    ) -> Self:
        _refuse_writes(kernel.name, options)
        return self._combined(kernel.name, kernel, operands, options)

    @classmethod
    def __torch_function__(
        cls,
        function: Function,
        types: Any,
        operands: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
    ) -> Any:
        title, options = function.__name__, options or {}
        stored = [each for each in (*operands, *options.values()) if isinstance(each, StoredRows)]
        if title in ("eq", "ne") and function is getattr(imported_torch().Tensor, title):
            return NotImplemented  # `tensor == rows` is identity too
        if not stored or not is_pointwise(title):
            raise TypeError(
                f"{title}: PyTorch does not mark this function as elementwise, and so it takes no "
                "Ragged or Padded; use an operator of serried, or the rows' map"
            )
        _refuse_writes(title, options)
        return stored[0]._combined(title, function, operands, options)

    def eq(self, other: Any) -> Self:
        """Where the elements equal `other`. `==` tells whether two objects are the same one."""
        return self._combined("equal", operator.eq, (self, other), {})

    def ne(self, other: Any) -> Self:
        """Where the elements differ from `other`."""
        return self._combined("not_equal", operator.ne, (self, other), {})

    def __eq__(self, other: object) -> bool:
        if isinstance(other, numbers.Number | PerRow) or getattr(other, "shape", None) == ():
            message = "== and != compare rows as objects, and not their elements; use eq or ne"
            warnings.warn(message, stacklevel=2)
        is_numpy = isinstance(other, np.ndarray | np.generic)  # which would compare elements
        return False if is_numpy else NotImplemented

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        if short_dtype(self._elements) == "bool":  # as in `0 < r < 1`
            message = "rows are true if there is one, whatever it holds; use any, all, & or |"
            warnings.warn(message, stacklevel=2)
        return len(self) > 0

    def __abs__(self) -> Self:
        return self._combined("absolute", operator.abs, (self,), {})

    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __invert__ = _unary("invert")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _binary("floor_divide", True)
    __mod__, __rmod__ = _binary("remainder"), _binary("remainder", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __and__, __rand__ = _binary("bitwise_and"), _binary("bitwise_and", True)
    __or__, __ror__ = _binary("bitwise_or"), _binary("bitwise_or", True)
    __xor__, __rxor__ = _binary("bitwise_xor"), _binary("bitwise_xor", True)
    __lshift__, __rlshift__ = _binary("left_shift"), _binary("left_shift", True)
    __rshift__, __rrshift__ = _binary("right_shift"), _binary("right_shift", True)


def _is_number(x: Any) -> bool:
    """Or a symbol of torch.compile, which cannot be asked for an attribute."""
    return isinstance(x, (int, float))


def _as_python_number(x: Any) -> Any:
    """If it is one of NumPy's, which that turns into a 0-d array before a comparison."""
    return x.item() if isinstance(x, np.generic | np.ndarray) and x.ndim == 0 else x


def _is_vector_of_one(index: Any) -> bool:
    """PyTorch lets such a tensor pass for an integer, and programs may rely on that."""
    is_tensor = hasattr(index, "requires_grad") and short_dtype(index) != "bool"
    return is_tensor and index.ndim > 0 and not is_compiling() and index.numel() == 1


def _refuse_writes(title: str, options: Mapping[str, Any]) -> None:
    if options.get("out") is not None or options.get("inplace"):
        raise TypeError(f"{title}: a function of rows cannot write in place; assign its result")


def _for_features(title: str, operand: Any, feature_axes: int) -> Any:
    """With more axes than the features, an array would run along the places of all rows."""
    if _is_number(operand):
        return operand
    if isinstance(operand, (list, tuple)):
        raise TypeError(f"{title}: an operand is a {type(operand).__name__}, but must be an array")
    operand = without_labels(operand)
    if len(getattr(operand, "shape", ())) > feature_axes:
        raise ValueError(
            f"{title}: an array of shape {tuple(operand.shape)} has more axes than the rows have "
            "for features; for a value of each row wrap it in per_row, and for a value of each "
            "element in with_values"
        )
    return operand


def _where(condition: Array, chosen: Array, otherwise: Any) -> Array:
    if hasattr(chosen, "where"):
        return chosen.where(condition, otherwise)
    return library_of(chosen).where(condition, chosen, otherwise)
