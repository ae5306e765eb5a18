"""The toolkit's CUB as a peer. Needs nvcc."""

import ctypes
import functools
import hashlib
import subprocess
from pathlib import Path

import torch

from benchmarks.machine import Call

SOURCE = Path(__file__).with_name("cub_peers.cu")


def build(architecture: int) -> Path:
    digest = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:12]
    library = SOURCE.parents[1] / "build" / "peers" / f"cub-sm_{architecture}-{digest}.so"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-O3", "-std=c++17", f"-arch=sm_{architecture}", "-shared", "-Xcompiler=-fPIC"]
        subprocess.run(["nvcc", *flags, SOURCE, "-o", library], check=True)
    return library


@functools.cache
def _library() -> ctypes.CDLL:
    major, minor = torch.cuda.get_device_capability()
    return ctypes.CDLL(str(build(10 * major + minor)))


def call(name: str, *arguments: torch.Tensor | int) -> Call:
    """A function of cub_peers.cu with its arguments bound, and its scratch allocated."""
    function = getattr(_library(), name)
    function.restype = ctypes.c_size_t

    def run(*scratch: torch.Tensor | int) -> int:
        words = (x if isinstance(x, int) else x.data_ptr() for x in (*scratch, *arguments))
        return int(function(*map(ctypes.c_int64, words)))

    size = run(0, 0)
    return functools.partial(run, torch.empty(size + 1, dtype=torch.uint8, device="cuda"), size)
