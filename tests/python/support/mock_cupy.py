"""As much of CuPy as serried uses. Its arrays lie on the host, but claim to be on a GPU."""

import contextlib
import ctypes
from types import SimpleNamespace

import numpy as np

__version__ = "13.0.0"

_DLPACK_CUDA = 2
_DLPACK_CODES_THAT_NUMPY_LACKS = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _TensorHead(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("dtype_code", ctypes.c_uint8),
    )


class ndarray:
    device = "<CUDA Device 0>"

    def __init__(self, host):
        self._host = host
        self.shape, self.ndim, self.dtype = host.shape, host.ndim, host.dtype

    def __len__(self):
        return len(self._host)

    def __getitem__(self, index):
        return ndarray(np.asarray(self._host[index]))

    def reshape(self, *shape):
        return ndarray(self._host.reshape(*shape))

    def get(self):
        return self._host.copy()

    def __dlpack__(self, stream):
        code = _DLPACK_CODES_THAT_NUMPY_LACKS.get(self.dtype.name)
        exported = self._host if code is None else self._host.view(f"u{self.dtype.itemsize}")
        capsule = exported.__dlpack__()
        head = _TensorHead.from_address(_capsule_pointer(capsule, b"dltensor"))
        head.device_type = _DLPACK_CUDA
        if code is not None:
            head.dtype_code = code
        return capsule


def empty(shape, dtype):
    # No kernel fills it, and the host may read a size from it.
    return ndarray(np.zeros(shape, dtype))


cuda = SimpleNamespace(
    Device=contextlib.nullcontext, get_current_stream=lambda device: SimpleNamespace(ptr=0)
)
