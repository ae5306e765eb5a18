"""Puts NumPy arrays where a back end runs, and brings results back."""

import ml_dtypes
import numpy as np
import torch

import serried as sr

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("float16"), BFLOAT16, np.dtype("float32"), np.dtype("float64")]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
FLOAT8S = [np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)]
REALS = [*DTYPES, *FLOAT8S]
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
LAYOUTS = ["ragged", "padded", "batch"]


def to_torch(array, device="cpu"):
    """Keeps the strides, and the distance from an aligned address."""
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    dtype = getattr(torch, array.dtype.name)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype, device=device)
    memory = torch.from_numpy(base.ravel("K").view(np.uint8).copy()).to(device).view(dtype)
    skipped = (array.ctypes.data - base.ctypes.data) // array.itemsize
    return memory.as_strided(array.shape, [s // array.itemsize for s in array.strides], skipped)


def to_numpy(array):
    if not isinstance(array, torch.Tensor):
        return np.asarray(array.get() if type(array).__module__.startswith("cupy") else array)
    for dtype in (BFLOAT16, *FLOAT8S):
        if array.dtype == getattr(torch, dtype.name):
            return array.view(getattr(torch, f"int{8 * dtype.itemsize}")).cpu().numpy().view(dtype)
    return array.cpu().numpy()


class Backend:
    """NumPy arrays for the CPU, PyTorch tensors for the GPU."""

    def __init__(self, name):
        self.is_gpu = name == "gpu"
        self.torch_device = "cuda" if self.is_gpu else "cpu"

    def put(self, array):
        array = np.asarray(array)
        return to_torch(array, "cuda") if self.is_gpu else array

    def put_copy(self, array):
        """For outputs: on the CPU, put() gives the array itself."""
        return self.put(np.array(array))

    def ragged(self, values, offsets, **options):
        return sr.Ragged(self.put(values), self.put(offsets), **options)

    def rows(self, layout, rows):
        """The same rows, at least one, in any layout. Places outside them hold a poison."""
        lengths = np.array([len(row) for row in rows])
        dtype, features = rows[0].dtype, rows[0].shape[1:]
        poison = np.nan if dtype in FLOATS else 77
        if layout == "ragged":
            margin = np.full((3, *features), poison, dtype)
            return self.ragged(np.concatenate([margin, *rows, margin]), np.cumsum([3, *lengths]))
        if layout == "padded":
            data = np.full((len(rows), lengths.max() + 1, *features), poison, dtype)
            for place, row in zip(data, rows, strict=True):
                place[: len(row)] = row
            return sr.Padded(self.put(data), self.put(lengths.astype(np.int32)))
        if layout == "strided list":
            return [self.put(np.repeat(row, 2)[::2]) for row in rows]
        return sr.Batch(self.put(row) for row in rows)

    def reduce(self, name, values, offsets, **options):
        return to_numpy(getattr(sr, name)(self.ragged(values, offsets), **options))
