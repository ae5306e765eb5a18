"""One operator over many tensors of different sizes, at memory speed."""

from serried import debug
from serried._core import __version__, get_num_threads, set_num_threads
from serried._ragged import Ragged
from serried._reduce import max, min, prod, sum

__all__ = [
    "Ragged",
    "__version__",
    "debug",
    "get_num_threads",
    "max",
    "min",
    "prod",
    "set_num_threads",
    "sum",
]
