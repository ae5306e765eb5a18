"""Peers that nvcc builds from the files beside this one."""

import ctypes
import functools
import hashlib
import importlib.util
import subprocess
from pathlib import Path

import torch

FOLDER = Path(__file__).parent


def folder_of(package: str) -> Path | None:
    """Where an optional package is installed, without importing it."""
    found = importlib.util.find_spec(package)
    folders = [] if found is None else list(found.submodule_search_locations or ())
    return Path(folders[0]) if folders else None


def build(name: str, architecture: int, *libraries: str) -> Path:
    source = FOLDER / f"{name}_peers.cu"
    digest = hashlib.sha256(source.read_bytes()).hexdigest()[:12]
    library = FOLDER.parent / "build" / "peers" / f"{name}-sm_{architecture}-{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", "-std=c++20", f"-arch=sm_{architecture}", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, source, "-o", library, *libraries], check=True)
    return library


@functools.cache
def load(name: str, *libraries: str) -> ctypes.CDLL:
    major, minor = torch.cuda.get_device_capability()
    return ctypes.CDLL(str(build(name, 10 * major + minor, *libraries)))


def call(library: ctypes.CDLL, name: str, *arguments: torch.Tensor | int) -> int:
    """The function takes and gives 64-bit words."""
    function = getattr(library, name)
    function.restype = ctypes.c_int64
    words = (x if isinstance(x, int) else x.data_ptr() for x in arguments)
    return int(function(*map(ctypes.c_int64, words)))
