"""Arrow list arrays, in and out. pyarrow is imported only here."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from serried import _core
from serried._libraries import Array, dtype_name, library_of_type


def read_chunks(list_array: Any) -> list[tuple[Array, Array]]:
    """The values and offsets of each chunk that has rows, or of an empty one."""
    if not isinstance(list_array, pa.Array | pa.ChunkedArray):
        if hasattr(list_array, "__arrow_c_stream__"):
            list_array = pa.chunked_array(list_array)
        elif hasattr(list_array, "__arrow_c_array__"):
            list_array = pa.array(list_array)
        else:
            raise TypeError(f"list_array has type {type(list_array).__name__}, not an Arrow array")
    _check_type(list_array.type)
    chunks = list_array.chunks if isinstance(list_array, pa.ChunkedArray) else [list_array]
    read, first_row = [], 0
    for chunk in [chunk for chunk in chunks if len(chunk)] or [pa.array([], list_array.type)]:
        read.append(_read_chunk(chunk, first_row))
        first_row += len(chunk)
    return read


def _check_type(list_type: Any) -> None:
    element = list_type
    if isinstance(element, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        element = element.value_type
        while isinstance(element, pa.FixedSizeListType):
            element = element.value_type
        if pa.types.is_integer(element) or pa.types.is_floating(element) or element == pa.bool_():
            return
    raise TypeError(
        f"list_array has type {list_type}, but must be a list or large_list of numbers, "
        "of booleans or of fixed-size lists of those"
    )


def _read_chunk(chunk: Any, first_row: int) -> tuple[Array, Array]:
    if chunk.null_count:
        raise ValueError(f"row {first_row + _first_null(chunk)} is null; fill or drop it first")
    if isinstance(chunk.type, pa.FixedSizeListType):
        offsets = (chunk.offset + np.arange(len(chunk) + 1)) * chunk.type.list_size
    else:
        offsets = chunk.offsets.to_numpy()

    # A slice keeps its parent's values, and must not cost each operator as much as they would.
    level, features = chunk.values[int(offsets[0]) : int(offsets[-1])], list[int]()
    if offsets[0] != 0:
        offsets = offsets - offsets[0]
    while True:
        if level.null_count:
            row = np.searchsorted(offsets, _first_null(level) // math.prod(features), "right") - 1
            raise ValueError(f"row {first_row + row} holds a null; fill or drop it first")
        if not isinstance(level.type, pa.FixedSizeListType):
            numbers = level.to_numpy(zero_copy_only=False)  # Arrow packs booleans into bits
            return numbers.reshape(offsets[-1], *features), offsets
        size = level.type.list_size
        features.append(size)
        level = level.values[level.offset * size : (level.offset + len(level)) * size]


def _first_null(array: Any) -> int:
    return int(array.is_null().index(True).as_py())


def list_array(values: Array, offsets: Array) -> Any:
    name = dtype_name(values.dtype)
    if name.startswith(("bfloat", "float8", "complex")):
        raise TypeError(f"values has dtype {name}, which Arrow lacks; cast it first")
    values, offsets = _on_host(values), _on_host(offsets)
    _core.prepare_ragged(values, offsets, True)  # Arrow's readers trust offsets
    level = pa.array(values.reshape(-1))
    for axis in range(values.ndim - 1, 0, -1):
        list_type = pa.list_(level.type, values.shape[axis])
        count = math.prod(values.shape[:axis])
        level = pa.Array.from_buffers(list_type, count, [None], children=[level])
    kind = pa.ListArray if offsets.dtype == np.int32 else pa.LargeListArray
    return kind.from_arrays(pa.array(offsets), level)


def _on_host(array: Array) -> Array:
    array_type: type = type(array)
    library = library_of_type(array_type)
    assert library is not None  # a Ragged holds nothing else
    return library.to_numpy(array)
