"""A CUDA driver that runs nothing, and records what it is given."""

import ctypes
import re
import struct
import subprocess
from collections import Counter
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parents[3] / "src"

_MOST_ARGUMENTS = 8
_SUCCESS, _NOT_SUPPORTED = 0, 801
_MULTIPROCESSORS, _MAJOR, _MINOR, _HAS_MEMORY_POOLS = 16, 75, 76, 115
_CAPTURE_IS_ACTIVE = 1
_NEEDS_POOLS = re.compile("Pool|AllocAsync|FreeAsync")
_ERROR_TEXT = ctypes.create_string_buffer(b"the mock driver does not support that")
_WITHOUT_EFFECT = re.compile(
    "cu(Init|Ctx|DevicePrimaryCtx|DeviceGetName|Event|Graph|MemFree|MemPool|StreamCreate"
    "|StreamSynchronize|Thread|UserObject)"
)
_Handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_uint64))


class Launch(NamedTuple):
    module: int
    symbol: str
    threads: int
    dynamic_shared_bytes: int
    reserved_shared_bytes: int
    attributes: int


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


def build_library(folder):
    """A libcuda.so.1 in which each function that serried looks up calls one handler."""
    names = re.findall(r"SERRIED_SYMBOL\((\w+)\)", (SOURCES / "runtime/cuda/driver.h").read_text())
    words = [f"word{i}" for i in range(_MOST_ARGUMENTS)]
    parameters = ", ".join(f"long {word}" for word in words)
    stubs = [
        f"int {name}{version}({parameters}) "
        f'{{ return handler("{name}", (long[]){{{", ".join(words)}}}); }}'
        for name in names
        for version in ("", "_v2")  # cuda.h renames some
    ]
    library = folder / "libcuda.so.1"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library, "-xc", "-"],
        input="\n".join(["int (*handler)(const char*, long*);", *stubs]),
        text=True,
        check=True,
    )
    return library


def _int(word):
    """The upper half of a register that holds an int is undefined."""
    return ctypes.c_int(word).value


def _store_int(address, value):
    ctypes.c_int.from_address(address).value = value


def _store_pointer(address, value):
    ctypes.c_void_p.from_address(address).value = value


def _read_image(address):
    """A cubin ends with its tables of sections and segments, and PTX with a zero."""
    if ctypes.string_at(address, 4) != b"\x7fELF":
        return ctypes.string_at(address)
    segments_at, sections_at, segment_bytes, segments, section_bytes, sections = struct.unpack(
        "<32xQQ6x4H", ctypes.string_at(address, 62)
    )
    return ctypes.string_at(
        address, max(segments_at + segments * segment_bytes, sections_at + sections * section_bytes)
    )


class MockDriver:
    """From its creation on, this is the process's driver. It has one GPU."""

    def __init__(
        self, library, architecture, version=13000, has_memory_pools=True, is_capturing=False
    ):
        self.images, self.launches, self.calls, self.refused = [], [], Counter(), []
        self._version, self._is_capturing = version, is_capturing
        self._attributes = {
            _MULTIPROCESSORS: 8,
            _MAJOR: architecture // 10,
            _MINOR: architecture % 10,
            _HAS_MEMORY_POOLS: has_memory_pools,
        }
        self._functions, self._reserved_shared_bytes, self._memory = [], {}, []
        self._handler = _Handler(self._handle)
        slot = ctypes.c_void_p.in_dll(ctypes.CDLL(library), "handler")
        slot.value = ctypes.cast(self._handler, ctypes.c_void_p).value

    def _handle(self, name, words):
        name = name.decode()
        self.calls[name] += 1
        # NVRTC starts the driver too, after serried, and would go on to read its private tables.
        if name == "cuInit" and self.calls[name] > 1:
            return _NOT_SUPPORTED
        try:
            if not self._attributes[_HAS_MEMORY_POOLS] and _NEEDS_POOLS.search(name):
                raise NotImplementedError("the GPU has no memory pools")
            if not _WITHOUT_EFFECT.match(name):
                getattr(self, name)(*words[:_MOST_ARGUMENTS])
        except Exception as error:  # ctypes would print it, and return any status
            self.refused.append(f"{name}: {error!r}")
            return _NOT_SUPPORTED
        return _SUCCESS

    def cuGetErrorString(self, status, text, *_):
        _store_pointer(text, ctypes.addressof(_ERROR_TEXT))

    def cuDriverGetVersion(self, version, *_):
        _store_int(version, self._version)

    def cuDeviceGetCount(self, count, *_):
        _store_int(count, 1)

    def cuDeviceGet(self, device, *_):
        _store_int(device, 0)

    def cuDeviceGetAttribute(self, value, which, *_):
        _store_int(value, self._attributes[_int(which)])

    def cuStreamGetCaptureInfo_v3(self, stream, status, capture_id, graph, *_):
        if self._is_capturing:
            _store_int(status, _CAPTURE_IS_ACTIVE)
            _store_pointer(graph, 1)

    def cuMemAlloc(self, pointer, size, *_):
        self._memory.append(ctypes.create_string_buffer(size))
        _store_pointer(pointer, ctypes.addressof(self._memory[-1]))

    cuMemHostAlloc = cuMemAllocFromPoolAsync = cuMemAlloc

    def cuMemcpyHtoDAsync(self, to, source, size, *_):
        ctypes.memmove(to, source, size)

    cuMemcpyDtoHAsync = cuMemcpyHtoDAsync

    def cuMemsetD8Async(self, to, byte, size, *_):
        ctypes.memset(to, byte & 0xFF, size)

    # Handles count from 1, as 0 is null.
    def cuModuleLoadData(self, module, image, *_):
        self.images.append(_read_image(image))
        _store_pointer(module, len(self.images))

    def cuModuleGetFunction(self, function, module, symbol, *_):
        self._functions.append((module - 1, ctypes.string_at(symbol).decode()))
        _store_pointer(function, len(self._functions))

    def cuFuncSetAttribute(self, function, which, value, *_):
        self._reserved_shared_bytes[function] = _int(value)

    def cuLaunchKernelEx(self, address, function, *_):
        config = _LaunchConfig.from_address(address)
        x, y, z = config.block
        self.launches.append(
            Launch(
                *self._functions[function - 1],
                threads=x * y * z,
                dynamic_shared_bytes=config.shared_bytes,
                reserved_shared_bytes=self._reserved_shared_bytes.get(function, 0),
                attributes=config.attribute_count,
            )
        )
