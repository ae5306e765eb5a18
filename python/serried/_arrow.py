"""Arrow list arrays, in and out. pyarrow is imported only here."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from serried._libraries import Array, dtype_name, library_of
from serried._tracing import traceable
from serried._versions import require

_cast = traceable("cast")
_prepare_ragged = traceable("prepare_ragged")

_POLICIES = ("raise", "drop")
_ADVICE = "pass nulls='drop', or a number to fill in"


def read_chunks(list_array: Any, nulls: Any) -> list[tuple[Array, Array]]:
    """The values and offsets of each chunk that has rows, or of an empty one."""
    if isinstance(nulls, np.generic):
        nulls = nulls.item()
    if not isinstance(nulls, int | float) and not (isinstance(nulls, str) and nulls in _POLICIES):
        raise ValueError(f"nulls is {nulls!r}, but must be 'raise', 'drop' or a number")
    if not isinstance(list_array, pa.Array | pa.ChunkedArray):
        if hasattr(list_array, "__arrow_c_stream__"):
            # An older one would iterate over it, and take each row for a chunk.
            require(pa, "16", f"reading a {type(list_array).__name__} as an Arrow stream")
            list_array = pa.chunked_array(list_array)
        elif hasattr(list_array, "__arrow_c_array__") or hasattr(list_array, "__arrow_array__"):
            list_array = pa.array(list_array)
        else:
            raise TypeError(f"list_array has type {type(list_array).__name__}, not an Arrow array")
    _check_type(list_array.type)
    chunks = list_array.chunks if isinstance(list_array, pa.ChunkedArray) else [list_array]
    read, first_row = [], 0
    for chunk in [chunk for chunk in chunks if len(chunk)] or [pa.nulls(0, list_array.type)]:
        read.append(_read_chunk(_storage(chunk), first_row, nulls))
        first_row += len(chunk)
    return read


def _storage(array: Any) -> Any:
    """Awkward wraps each level in an extension type."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def _storage_type(kind: Any) -> Any:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def _check_type(list_type: Any) -> None:
    element = _storage_type(list_type)
    if isinstance(element, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        element = _storage_type(element.value_type)
        while isinstance(element, pa.FixedSizeListType):
            element = _storage_type(element.value_type)
        is_number = pa.types.is_integer(element) or pa.types.is_floating(element)
        if is_number or element in (pa.bool_(), pa.null()):
            return
    raise TypeError(
        f"list_array has type {list_type}, but must be a list or large_list of numbers, "
        "of booleans or of fixed-size lists of those"
    )


def _read_chunk(chunk: Any, first_row: int, nulls: Any) -> tuple[Array, Array]:
    if isinstance(chunk.type, pa.FixedSizeListType):
        offsets = (chunk.offset + np.arange(len(chunk) + 1)) * chunk.type.list_size
    else:
        offsets = chunk.offsets.to_numpy()

    # A slice keeps its parent's values, which its users should not have to carry along.
    values, missing = _read_values(_storage(chunk.values)[int(offsets[0]) : int(offsets[-1])])
    if offsets[0] != 0:
        offsets = offsets - offsets[0]
    if chunk.null_count:
        is_null = chunk.is_null().to_numpy(zero_copy_only=False)
        if nulls == "raise":
            raise ValueError(f"row {first_row + is_null.argmax()} is null; {_ADVICE}")
        kept = np.repeat(~is_null, np.diff(offsets))  # a null row may lie over any values
        values, offsets = values[kept], _offsets_among(kept, offsets)
        missing = None if missing is None else missing[kept]
    if missing is None or not missing.any():
        return values, offsets

    if nulls not in _POLICIES:
        return np.where(missing, _as_element(nulls, values.dtype), values), offsets
    features = tuple(range(1, values.ndim))
    kept = ~missing.any(features)
    refused = ~kept if nulls == "raise" else ~kept & ~missing.all(features)
    if refused.any():
        row = first_row + np.searchsorted(offsets, refused.argmax(), "right") - 1
        advice = _ADVICE if nulls == "raise" else "one feature cannot be dropped, so give a number"
        raise ValueError(f"row {row} holds a null; {advice}")
    return values[kept], _offsets_among(kept, offsets)


def _read_values(level: Any) -> tuple[Array, Array | None]:
    """With features. If any are null, also where."""
    shape, null_levels = [len(level)], []
    while True:
        if level.null_count:
            null_levels.append(level.is_null().to_numpy(zero_copy_only=False).reshape(shape))
        if not isinstance(level.type, pa.FixedSizeListType):
            break
        size = level.type.list_size
        shape.append(size)
        level = _storage(level.values)[level.offset * size : (level.offset + len(level)) * size]
    if level.type == pa.null():  # as Arrow types lists that hold no number
        level = level.cast(pa.float64())
    if level.null_count:  # or NumPy would get floats
        level = pa.Array.from_buffers(
            level.type, len(level), [None, level.buffers()[1]], offset=level.offset
        )
    values = level.to_numpy(zero_copy_only=False).reshape(shape)  # Arrow packs booleans into bits
    if not null_levels:
        return values, None
    missing = np.zeros(shape, bool)
    for is_null in null_levels:
        missing[is_null] = True
    return values, missing


def _offsets_among(kept: Array, offsets: Array) -> Array:
    return np.concatenate([[0], np.cumsum(kept)]).astype(offsets.dtype)[offsets]


def _as_element(number: float, dtype: Any) -> Array:
    element = _cast(np.array(number), dtype, "nearest", None, None, None, None)
    if dtype.kind != "f" and element.item() != number:
        raise ValueError(f"nulls is {number}, which {dtype} cannot hold")
    return element


def list_array(values: Array, offsets: Array) -> Any:
    name = dtype_name(values.dtype)
    if name.startswith(("bfloat", "float8", "complex")):
        raise TypeError(f"values has dtype {name}, which Arrow lacks; cast it first")
    values, offsets = (library_of(array).to_numpy(array) for array in (values, offsets))
    _prepare_ragged(values, offsets, True)  # Arrow's readers trust offsets
    level = pa.array(values.reshape(-1))
    for axis in range(values.ndim - 1, 0, -1):
        list_type = pa.list_(level.type, values.shape[axis])
        count = math.prod(values.shape[:axis])
        level = pa.Array.from_buffers(list_type, count, [None], children=[level])
    kind = pa.ListArray if offsets.dtype == np.int32 else pa.LargeListArray
    return kind.from_arrays(pa.array(offsets), level)
