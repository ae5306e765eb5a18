"""Any call as one custom call of XLA, whose attributes spell the record's arguments out.

bindings/xla/frame.h reads them. None is left out, and a tuple's members are numbered.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from serried import _core
from serried._batch import Batch
from serried._layouts import is_dense, map_arrays
from serried._libraries import dtype_name, library_of
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Operator
from serried._rows import LAST

_TARGET = "serried"
_DENSE, _RAGGED, _PADDED, _BATCH = range(4)

jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(_TARGET, _core.xla_handler(True), platform="CUDA")


class Outline(jax.ShapeDtypeStruct):
    """Bytes of no given value. XLA has no zero strides, and would write a broadcast array out."""

    def __init__(self, shape: Any) -> None:
        super().__init__(tuple(shape), np.uint8)  # type: ignore[no-untyped-call]

    def reshape(self, *shape: int) -> "Outline":
        return Outline(shape)


def _as_numbers(numbers: Any) -> np.ndarray[Any, Any]:
    """Of 64 bits, so that they are not taken for an operand's codes."""
    if any(isinstance(each, float | np.floating) for each in numbers):
        return np.array(numbers, np.float64)
    if not all(-(2**63) <= each < 2**64 for each in numbers):
        raise ValueError(f"{numbers} holds a number that does not fit in 64 bits")
    return np.array([int(each) % 2**64 for each in numbers], np.uint64).view(np.int64)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.bool_ | np.integer | np.floating)


class _Spelling:
    def __init__(self) -> None:
        self.attributes: dict[str, Any] = {}
        self.buffers: list[Any] = []
        """The inputs, and then the results."""
        self._numbers: dict[int, int] = {}

    def _number_of(self, array: Any) -> int:
        """An array that is given twice is one buffer, so that operands are seen to share rows."""
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.buffers)
            if isinstance(array, Outline) and array.shape:
                self.attributes[f"outline.{len(self.buffers)}"] = _as_numbers(array.shape)
            self.buffers.append(array)
        return self._numbers[id(array)]

    def _operand(self, layout: int, arrays: Any) -> np.ndarray[Any, Any]:
        return np.array([layout, *[self._number_of(array) for array in arrays]], np.int32)

    def _spelled(self, x: Any) -> Any:
        """None for a tuple whose members each need an attribute."""
        if isinstance(x, np.ndarray):
            x = x.tolist()
        if _is_number(x):
            is_unsigned = isinstance(x, int | np.uint64) and 2**63 <= x < 2**64
            return np.uint64(x) if is_unsigned else _as_numbers([x])[0]
        if isinstance(x, Ragged | Padded):
            layout = _RAGGED if isinstance(x, Ragged) else _PADDED
            return self._operand(layout, [x._elements, x._indices])
        if isinstance(x, jax.Array | jax.ShapeDtypeStruct):
            return self._operand(_DENSE, [x])
        if not isinstance(x, tuple | list | Batch):
            return x if isinstance(x, str) else dtype_name(x)
        if not isinstance(x, Batch) and all(map(_is_number, x)):
            return _as_numbers(x)
        return self._operand(_BATCH, x) if all(map(is_dense, x)) else None

    def add(self, name: str, x: Any) -> None:
        if x is LAST:
            self.attributes[f"{name}.is_default"] = np.int64(1)
        if x is None:
            return
        if (spelled := self._spelled(x)) is not None:
            self.attributes[name] = spelled
            return
        for i, member in enumerate(x):
            self.add(f"{name}.{i}", member)


def _as_read(call: Operator, name: str) -> Any:
    """What the handler needs of an argument."""
    x = getattr(call, name)
    if name in call.unread:  # its values would have to be computed
        return Outline(x.shape) if is_dense(x) else None
    if name == "dtype" and isinstance(x, jax.Array):
        return x.dtype
    if call.numbers.get(name) is float and isinstance(x, tuple | np.ndarray):
        return np.asarray(x, np.float64)
    return x


def add_custom_call(call: Operator) -> Any:
    """The result of a call, without a gradient."""
    spelling = _Spelling()
    try:
        model = call.result()
    except (IndexError, ZeroDivisionError, AttributeError) as error:
        raise ValueError(
            f"{call.title}: the arguments do not fit the shapes; a call outside jit says how"
        ) from error
    except TypeError as error:
        raise TypeError(
            f"{call.title}: an axis or a size is no Python integer, or an operand is no array"
        ) from error
    for name in call.arguments:
        spelling.add(name, _as_read(call, name))
    inputs = [
        jnp.ones((), np.uint8) if isinstance(x, Outline) else jax.lax.stop_gradient(x)
        for x in spelling.buffers
    ]
    for i, result in enumerate(model if isinstance(model, tuple) else (model,)):
        spelling.add(f"result.{i}", result)
    unwritten = spelling.buffers[len(inputs) :]
    if not unwritten:
        return model
    library: Any = library_of(unwritten[0])
    # Under vmap, the calls run one after another.
    written = jax.ffi.ffi_call(_TARGET, unwritten, vmap_method="sequential")(
        *inputs,
        **spelling.attributes,
        record=call.name,
        title=call.title,
        narrows=np.int64(not library.has_x64()),
    )
    results = dict(zip(map(id, unwritten), written, strict=True))
    return map_arrays(lambda leaf: results.get(id(leaf), leaf), model)
