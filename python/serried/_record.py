"""One record for each operator: all that a framework has to know of it.

A record is a subclass of `Operator`. Its fields are the binding's arguments, so an instance is one
call. Eager calls go straight to the binding, and never make one.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypeAlias, dataclass_transform

from serried import _core
from serried._tracing import traceable

Arguments = ParamSpec("Arguments")

Pass: TypeAlias = Callable[..., Any]
"""From a gradient, and then whatever was saved, to another gradient."""


class Derivative(NamedTuple):
    """How the gradient of a result, `of`, leads to that of an input, `by`."""

    of: Any
    by: Any
    backward: Pass
    """Takes a gradient in the layout of `of`, and gives one with the elements of `by` in any shapes
    and dtypes. It holds no array but those in `saved`, which are guarded against writes."""
    saved: tuple[Any, ...] = ()
    linear: Pass | None = None
    """The map of which `backward` is the transpose, if there is one. Each is then the other's
    backward pass, to any order."""
    is_composed: bool = False
    """Whether `backward` is made only of operators with gradients, which then give every order."""


RECORDS: dict[str, type["Operator"]] = {}


@dataclass_transform(eq_default=False)
class Operator:
    """An operator's last argument is `out`, if it has one."""

    name: ClassVar[str]
    """The binding's."""
    arguments: ClassVar[tuple[str, ...]]
    """The names of the fields."""
    gradients: ClassVar[tuple[str, ...]] = ()
    """The arguments that get a gradient."""
    unread: ClassVar[tuple[str, ...]] = ()
    """Those whose values the call itself does not need."""
    numbers: ClassVar[Mapping[str, type]] = {}
    """Those that may be a number, a list of numbers or an array, and whether of int or of float."""

    def __init_subclass__(cls) -> None:
        record: Any = dataclasses.dataclass(cls, eq=False, repr=False)
        cls.arguments = tuple(field.name for field in dataclasses.fields(record))
        if "name" in vars(cls):
            RECORDS[cls.name] = cls

    @property
    def title(self) -> str:
        """What the user called, for errors."""
        return self.name

    @property
    def lost_gradients(self) -> tuple[str, ...]:
        """The arguments that the result varies with, but that get no gradient."""
        return ()

    def run(self) -> Any:
        return getattr(_core, self.name)(*vars(self).values())

    def result(self) -> Any:
        """An unwritten result, for sizes that may be symbols. Only `run` checks the arguments."""
        raise NotImplementedError

    def run_for_gradient(self) -> tuple[Any, Any]:
        """The result, and what `derivatives` needs of the run: usually the same."""
        result = self.run()
        return result, result

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        """Their passes are made of other operators, and so work on every device and in graphs."""
        return ()


def runner(record: Callable[Arguments, Operator]) -> Callable[Arguments, Any]:
    """The record's binding, with the record's signature. It takes no keywords."""
    return traceable(vars(record)["name"])
