"""The records behind the constructors and methods of Links."""

from collections.abc import Sequence
from typing import Any

from serried._layouts import (
    Size,
    dtype_of,
    feature_count,
    first_of,
    framework_of,
    new,
    new_indices,
    outline,
    rows_and_features,
)
from serried._libraries import Array
from serried._links import aligned
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._tracing import wants_gradient


def _new_ids(like: Any, count: Size, limit: Size) -> Array:
    framework = framework_of(like)
    if framework.holds(limit >= 2**31):
        return new(like, (count,), "int64")
    framework.require(limit < 2**31, "Links: a size that depends on values must be below 2**31")
    return new(like, (count,), "int32")


def _new_groups(
    like: Array, count: Size, size: Size, rows: Size, limit: Size
) -> tuple[Ragged, Array, int]:
    """The ids in their rows, and a vector of numbers below `limit`. No link is known to be left."""
    ids = Ragged._of(_new_ids(like, count, size), new_indices(like, rows + 1))
    return ids, _new_ids(like, count, limit), 0


class LinksFromIds(Operator):
    """`ids` is a Ragged, or with `rows` the entries of a matrix."""

    name = "links_from_ids"
    title = "Links"
    unread = ("table",)

    ids: Any
    rows: int | None
    size: int
    check: bool | None
    table: Array

    def result(self) -> Any:
        like = self.ids if self.table is None else self.table
        cleaned = _new_ids(like, first_of(self.ids).shape[0], self.size)
        if self.rows is None:
            return self.ids._holding(cleaned)
        return Ragged._of(cleaned, new_indices(like, self.rows + 1))


class LinksFromKeys(Operator):
    name = "links_from_keys"
    title = "Links.from_keys"
    unread = ("table",)

    keys: Array
    rows: int
    check: bool
    table: Array

    def result(self) -> tuple[Ragged, Array, int]:
        like, count = self.keys if self.table is None else self.table, self.keys.shape[0]
        return _new_groups(like, count, count, self.rows, self.rows)


class LinksFromEdges(Operator):
    name = "links_from_edges"
    title = "Links.from_edges"

    sources: Array
    targets: Array
    size: int
    rows: int
    check: bool

    def result(self) -> tuple[Ragged, Array, int]:
        count = self.sources.shape[0]
        return _new_groups(self.sources, count, self.size, self.rows, count)


class TransposeLinks(Operator):
    name = "transpose_links"
    title = "Links.T"

    ids: Ragged
    size: int

    def result(self) -> tuple[Ragged, Array, int]:
        (rows,), count, _ = rows_and_features(self.ids)
        return _new_groups(self.ids.buffer, count, rows, self.size, count)


class InvertOrder(Operator):
    name = "invert_order"
    title = "Links"

    order: Array
    size: int

    def result(self) -> Array:
        return _new_ids(self.order, self.size, self.order.shape[0])


class ListSparse(Operator):
    """Only backward passes call it."""

    name = "list_sparse"

    ids: Ragged
    size: int
    by_rows: bool

    def result(self) -> tuple[Array, Ragged]:
        indices, sources = (new_indices(self.ids, self.ids.buffer.shape[0]) for _ in range(2))
        return indices, self.ids._holding(sources)


class Reorder(Operator):
    """`x[order]`, where no index is there twice. `back` is the inverse of `order`, or None."""

    name = "reorder"
    title = "Links"
    gradients = ("x",)
    unread = ("back",)

    x: Array
    order: Array
    back: Array
    out: None

    def result(self) -> Array:
        return new(self.x, (self.order.shape[0], *self.x.shape[1:]))

    def derivatives(self, result: Array) -> Sequence[Derivative]:
        if not wants_gradient(self.x):
            return []
        back = invert_order(self.order, self.x.shape[0]) if self.back is None else self.back
        return [
            Derivative(
                result,
                self.x,
                lambda g, order, back: reorder(g, back, order, None),
                (self.order, back),
                lambda v, order, back: reorder(v, order, back, None),
            )
        ]


class Align(Operator):
    """A copy of `x` in the layout and places of `like`, whose rows are as long."""

    name = "align"
    gradients = ("x",)

    function: str
    x: Ragged | Padded
    like: Ragged | Padded
    label: str
    like_label: str
    out: None

    @property
    def title(self) -> str:
        return self.function

    def result(self) -> Ragged | Padded:
        model = first_of(self.like)
        places = model.shape[: model.ndim - feature_count(self.like)]
        features = rows_and_features(self.x)[2]
        return self.like._holding(new(self.x, (*places, *features), dtype_of(self.x)))

    def derivatives(self, result: Ragged | Padded) -> Sequence[Derivative]:
        return [
            Derivative(
                result,
                self.x,
                lambda g, rows, _: aligned("the gradient", g, rows),
                (outline(self.x), outline(result)),
                lambda v, _, like: aligned("the gradient", v, like),
            )
        ]


invert_order, list_sparse = runner(InvertOrder), runner(ListSparse)
reorder = runner(Reorder)
