"""One operator over many tensors of different sizes, at memory speed."""

# Each family's module lists its own public names.
# ruff: noqa: F403

from serried import (
    _cast,
    _filter,
    _join,
    _lookup_records,
    _pytrees,
    _quantile,
    _reduce,
    _sample,
    _scan,
    _select,
    _take,
    debug,
)
from serried import _indexing as _indexing
from serried import _link_records as _link_records  # records without a function of their own
from serried import _repack as _repack
from serried._batch import Batch
from serried._cast import *
from serried._core import __version__, get_num_threads, set_num_threads
from serried._filter import *
from serried._join import *
from serried._links import Links
from serried._lookup import Lookup
from serried._lookup_records import *
from serried._padded import Padded
from serried._quantile import *
from serried._ragged import Ragged
from serried._reduce import *
from serried._sample import *
from serried._scan import *
from serried._select import *
from serried._take import *
from serried._update import CompileError, Group, Job, Update, only, per_row, slot

__all__ = [
    "Batch", "CompileError", "Group", "Job", "Links", "Lookup", "Padded", "Ragged", "Update",
    "__version__", "debug", "get_num_threads", "only", "per_row", "set_num_threads", "slot",
]  # fmt: skip
__all__ += _cast.__all__
__all__ += _filter.__all__
__all__ += _join.__all__
__all__ += _lookup_records.__all__
__all__ += _quantile.__all__
__all__ += _reduce.__all__
__all__ += _sample.__all__
__all__ += _scan.__all__
__all__ += _select.__all__
__all__ += _take.__all__

_pytrees.register()
