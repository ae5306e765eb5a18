"""Decorators that tell a type checker how a result's layout follows from an argument's.

They change nothing at run time. An array stays `Any`, since it may be of any library.
"""

from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from serried._batch import Batch
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged

P = ParamSpec("P")
OfList_co = TypeVar("OfList_co", covariant=True)


class Keeping(Protocol[P, OfList_co]):
    __name__: str

    @overload
    def __call__(self, x: Ragged | Lookup, *args: P.args, **kwargs: P.kwargs) -> Ragged: ...
    @overload
    def __call__(self, x: Padded, *args: P.args, **kwargs: P.kwargs) -> Padded: ...
    @overload
    def __call__(self, x: Sequence[Any], *args: P.args, **kwargs: P.kwargs) -> OfList_co: ...
    @overload
    def __call__(self, x: Any, *args: P.args, **kwargs: P.kwargs) -> Any: ...


def keeps_layout(function: Callable[Concatenate[Any, P], Any]) -> Keeping[P, Batch]:
    return function  # type: ignore[return-value]


def packs_lists(function: Callable[Concatenate[Any, P], Any]) -> Keeping[P, Ragged]:
    """As `keeps_layout`, but a list gives a Ragged."""
    return function  # type: ignore[return-value]
