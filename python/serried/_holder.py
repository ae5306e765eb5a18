"""Objects that hold arrays: they can be taken apart, put together again, and moved."""

import re
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeAlias

from serried._libraries import Array, DTypeLike, dtype_name, library_of, numpy_dtype

Change: TypeAlias = Callable[[Array], Array]


class Holder:
    """A subclass sorts its slots into these four. The first two are its children."""

    __slots__ = ()

    _ELEMENTS: ClassVar[tuple[str, ...]] = ()
    _INDICES: ClassVar[tuple[str, ...]] = ()
    _CONSTANTS: ClassVar[tuple[str, ...]] = ()
    _CACHES: ClassVar[tuple[str, ...]] = ()

    def _children(self) -> dict[Any, Any]:
        """Arrays, other holders and tuples of those. What is None is left out."""
        every = {name: getattr(self, name) for name in (*self._ELEMENTS, *self._INDICES)}
        return {name: child for name, child in every.items() if child is not None}

    def _constants(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self._CONSTANTS])

    @classmethod
    def _rebuilt(cls, children: Mapping[Any, Any], constants: tuple[Any, ...]) -> Self:
        """Checks nothing, as a pytree's leaves may be anything."""
        holder = object.__new__(cls)
        for name in (*cls._ELEMENTS, *cls._INDICES, *cls._CACHES):
            setattr(holder, name, children.get(name))
        for name, constant in zip(cls._CONSTANTS, constants, strict=True):
            setattr(holder, name, constant)
        return holder

    def _mapped(self, of_elements: Change, of_indices: Change) -> Self:
        children = {
            name: _mapped(child, of_indices if name in self._INDICES else of_elements, of_indices)
            for name, child in self._children().items()
        }
        return self._rebuilt(children, self._constants())

    def to(self, *targets: Any, **options: Any) -> Self:
        """The same on another device, or with values of another dtype, as `torch.Tensor.to`.

        Offsets, lengths and ids keep their dtype. NumPy arrays that are sent to a device become
        PyTorch tensors, or JAX arrays if that is a `jax.Device`.
        """
        device, dtype = _device_and_dtype(targets, options)
        rest = {name: value for name, value in options.items() if name == "non_blocking"}

        def place(array: Array) -> Array:
            if device is None:
                return array
            if _is_tensor(array):
                return array.to(device, **rest)
            return library_of(array).moved(array, device)

        def convert(array: Array) -> Array:
            if _is_tensor(array) and (dtype is None or type(dtype).__module__ == "torch"):
                return array.to(*targets, **options)
            if unknown := sorted(options.keys() - {"device", "dtype", "non_blocking"}):
                raise TypeError(f"to: {unknown[0]} needs PyTorch's tensors and dtypes")
            return _with_dtype(place(array), dtype)

        return self._mapped(convert, _once(place))

    def detach(self) -> Self:
        """The same, cut off from gradients."""
        return self._mapped(detached, lambda array: array)

    def pin_memory(self) -> Self:
        """The same, with PyTorch's tensors in pinned memory. A `DataLoader` calls this."""
        pinned = _once(lambda array: array.pin_memory() if _is_tensor(array) else array)
        return self._mapped(pinned, pinned)


def _is_tensor(array: Any) -> bool:
    """In a way that torch.compile can follow."""
    return hasattr(array, "requires_grad")


def detached(array: Array) -> Array:
    return array.detach() if _is_tensor(array) else library_of(array).detached(array)


def _mapped(child: Any, change: Change, of_indices: Change) -> Any:
    if isinstance(child, Holder):
        return child._mapped(change, of_indices)
    if isinstance(child, tuple):
        return tuple([_mapped(member, change, of_indices) for member in child])
    return change(child)


def _once(change: Change) -> Change:
    """What shares an array, as weights do the offsets of their links, goes on sharing it."""
    done: list[tuple[Array, Array]] = []

    def changed(array: Array) -> Array:
        for before, after in done:
            if before is array:
                return after
        done.append((array, change(array)))
        return done[-1][1]

    return changed


def _is_device(target: Any) -> bool:
    if isinstance(target, str):
        return re.fullmatch(r"cpu|meta|cuda|\w+:\d+", target) is not None
    return isinstance(target, int) or type(target).__name__ in ("device", "Device")


def _device_and_dtype(targets: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, DTypeLike]:
    device, dtype = options.get("device"), options.get("dtype")
    for target in targets:
        if _is_tensor(target):
            device, dtype = target.device, target.dtype
        elif not isinstance(target, bool):  # which is non_blocking
            device, dtype = (target, dtype) if _is_device(target) else (device, target)
    return device, dtype


def _with_dtype(array: Array, dtype: DTypeLike) -> Array:
    if dtype is None:
        return array
    try:
        numpy_dtype(dtype_name(dtype))
    except (TypeError, ValueError, AttributeError):
        raise TypeError(f"to: {dtype!r} is neither a device nor a dtype") from None
    return library_of(array).with_dtype(array, dtype_name(dtype))
