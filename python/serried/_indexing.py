"""What a Ragged or a Padded gives for an index that is neither a row's number nor a slice."""

from typing import Any

from serried._elementwise import StoredRows
from serried._filter import compress, take_rows
from serried._padded import Padded
from serried._rows import INDEXERS, PerRow, Rows, as_integer, short_dtype
from serried._take import take


def _within_rows(rows: StoredRows, chosen: slice) -> Any:
    title = type(rows).__name__
    if chosen.step is not None and as_integer(chosen.step, f"{title}: the slice's step") != 1:
        raise ValueError(f"{title}: the slice's step is {chosen.step}, but must be 1")
    places, most = rows.positions(), rows._elements.shape[rows._PLACE_AXES - 1]

    def bound(given: Any) -> Any:
        end = max(-most - 1, min(as_integer(given, f"{title}: a bound"), most))
        return end if end >= 0 else PerRow(rows._usual_lengths() + end)

    # By name, as torch.compile fails on `rows < symbol`.
    kept = places.__ge__(bound(0 if chosen.start is None else chosen.start))
    if chosen.stop is not None:
        kept = kept & places.__lt__(bound(chosen.stop))
    some = compress(rows, kept)
    if not isinstance(rows, Padded):
        return some
    is_head = isinstance(chosen.stop, int) and chosen.stop >= 0
    return some.to_padded(min(most, chosen.stop) if is_head else most, check=False)


def indexed(rows: StoredRows, index: Any) -> Any:
    if isinstance(index, Rows):
        is_mask = isinstance(index, StoredRows) and short_dtype(index._elements) == "bool"
        return compress(rows, index) if is_mask else take(rows, index)
    if not isinstance(index, tuple):
        return take_rows(rows, index)
    if len(index) == 2 and not isinstance(index[0], (tuple, Rows)):
        is_all = isinstance(index[0], slice) and index[0] == slice(None)
        some = rows if is_all else rows[index[0]]
        if not isinstance(some, StoredRows):
            return some[index[1]]
        if isinstance(index[1], slice):
            return _within_rows(some, index[1])
    raise TypeError(
        f"{type(rows).__name__}: the index is {index!r}, but a pair must choose rows and then a "
        "slice of each, as in [:, :2]; for an element of each row, use take"
    )


INDEXERS.append(indexed)
