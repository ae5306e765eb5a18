"""Custom updates: the user's own code, run over all their tensors in one launch."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from serried import _core
from serried._inputs import is_listing
from serried._layouts import first_of
from serried._libraries import Array, DTypeLike, check_iterable
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._rows import PerRow, as_operator

Names: TypeAlias = str | Iterable[str]


class CompileError(ValueError):
    """An update's code is wrong. `line` and `column` count from 1, in that code."""

    def __init__(self, message: str, line: int = 0, column: int = 0) -> None:
        super().__init__(message)
        self.line = line
        self.column = column


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    ring: Array
    index: Array
    axis: int


@dataclass(frozen=True, slots=True, eq=False)
class Only:
    x: Any
    rows: Array


def slot(ring: Any, index: Array, axis: int = 0) -> Any:
    """The slice of `ring` along `axis` that `index` selects, modulo the size, when the job runs.

    `index` is a tensor of one integer, on the ring's device. A list of rings gives a list of slots.
    """
    if is_listing(ring):
        return [None if each is None else Slot(each, index, axis) for each in ring]
    return Slot(ring, index, axis)


def per_row(values: Any) -> Any:
    """One value, or one for each feature, for each row of a Ragged, a Padded or a matrix.

    Beside lists, one tensor has an entry for each member, and a list has each member's rows.
    """
    if is_listing(values):
        return [None if each is None else per_row(each) for each in values]
    return Only(PerRow(values.x), values.rows) if isinstance(values, Only) else PerRow(values)


def only(x: Any, rows: Array | Sequence[int]) -> Any:
    """Some rows of a tensor's first axis, a Ragged, a Padded or a `per_row`, in place.

    `rows` lies on the same device, and is read at every run. A Python list is copied there.
    With distinct indices, of which -1 is skipped, it stands for `x[rows]`. With a mask it stands
    for `x`, and the code skips the other rows. A list of operands gives a list, with the same rows.
    """
    if isinstance(x, Only | Slot | Lookup):
        kind = type(x).__name__
        raise TypeError(f"only: x has type {kind}, but must be an array, rows or a per_row")
    if not isinstance(x, Ragged | Padded) and is_listing(x):
        return [None if each is None else only(each, rows) for each in x]
    if isinstance(rows, list | tuple | range):
        whole = x.values if isinstance(x, PerRow) else x
        with as_operator("only"):
            count, listed = len(whole), np.array(rows) if rows else np.zeros(0, np.int64)
        rows = _core.place_choice(first_of(whole), count, listed)
    return Only(x, rows)


def _names(names: Names, argument: str) -> list[str]:
    if not isinstance(names, Iterable):
        raise TypeError(f"{argument} is {names!r}, but must be a list of names")
    listed = [names] if isinstance(names, str) else list(names)
    for i, name in enumerate(listed):
        if not isinstance(name, str) or not name.isprintable():
            raise TypeError(f"{argument}[{i}] is {name!r}, but must be a name")
    return listed


def check_rounding_of_halves(rounding: Any) -> None:
    if not isinstance(rounding, str) or rounding not in ("nearest", "stochastic"):
        raise ValueError(f"rounding is {rounding!r}, but must be 'nearest' or 'stochastic'")


class Job:
    """An update with its arguments, checked and planned once. `Update.bind` makes it.

    It holds the storage that it was given: after `t.data = ...`, pass `t` again.
    """

    __slots__ = ("_bound", "_reducers", "_targets")

    def __init__(
        self, bound: _core.Job, reducers: dict[str, str], arguments: dict[str, Any]
    ) -> None:
        self._bound, self._reducers = bound, reducers
        self._targets = {name: arguments[name] for name in reducers}

    def _reductions(self) -> list[tuple[str, Any]]:
        """Each reducer, and what its name is bound to."""
        return [(reducer, self._targets[name]) for name, reducer in self._reducers.items()]

    def __call__(self, /, **arguments: Any) -> None:
        """Runs the job. Each keyword rebinds that name from now on."""
        self._bound.run(arguments)
        if arguments and self._targets:
            self._targets.update(
                {name: arguments[name] for name in self._targets.keys() & arguments}
            )


class Update:
    """C statements that run on each element. The manual's page on updates has the language.

    reads, writes: operands, which are locals in the code. Writes may be read too.
    params: numbers. A mapping fixes their dtypes; None keeps the operands' precision.
    arrays, mutable_arrays: 1-D tensors that the code indexes freely.
    reduces: maps a name to "sum", "min", "max", "fmin" or "fmax". The code assigns it this
        element's contribution, and the shape of its tensor says what is reduced.
    rounding: how halves are stored. With "stochastic", a run needs `seed` and `counter`.
    """

    __slots__ = ("_declared", "_defined")

    def __init__(
        self,
        code: str,
        *,
        reads: Names = (),
        writes: Names = (),
        params: Names | Mapping[str, DTypeLike] = (),
        arrays: Names = (),
        mutable_arrays: Names = (),
        reduces: Mapping[str, str] | None = None,
        rounding: Literal["nearest", "stochastic"] = "nearest",
    ) -> None:
        with as_operator("Update"):
            if not isinstance(code, str):
                raise TypeError(f"code has type {type(code).__name__}, but must be a str")
            if not isinstance(reduces, Mapping | None):
                raise TypeError(f"reduces is {reduces!r}, but must map names to reducers")
            check_rounding_of_halves(rounding)
            dtypes = params if isinstance(params, Mapping) else {}
            reduces = reduces or {}
            declared = (
                code.encode(errors="replace").decode(),
                _names(reads, "reads"),
                _names(writes, "writes"),
                [(name, dtypes.get(name)) for name in _names(params, "params")],
                _names(arrays, "arrays"),
                _names(mutable_arrays, "mutable_arrays"),
                [(name, str(reduces[name])) for name in _names(reduces, "reduces")],
            )
        # Without a rounding, a pickle is one that every release reads.
        self.__setstate__(declared if rounding == "nearest" else (*declared, rounding))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._declared

    def __setstate__(self, declared: tuple[Any, ...]) -> None:
        self._declared: tuple[Any, ...] = declared
        complete: tuple[Any, ...] = (*declared, "nearest")[:8]
        self._defined = _core.define_update(*complete)

    def bind(self, /, **arguments: Any) -> Job:
        """Checks the arguments and compiles the code for their dtypes, and runs nothing."""
        return Job(self._defined.bind(arguments), dict(self._declared[6]), arguments)

    def __call__(self, /, **arguments: Any) -> None:
        """Runs now, over these arguments. A Lookup that is read is copied first."""
        for name, given in arguments.items():
            if isinstance(given, Lookup) and name in self._declared[1]:
                arguments[name] = given.to_ragged(dtype="float32" if given._is_rounded else None)
        self._defined.run(arguments)

    def _prepare(self, /, **arguments: Any) -> _core.PreparedRun:
        """Checks all that a call would. Unlike a Job, it costs no more than that call."""
        return _core.PreparedRun(self._defined, arguments)


def built_in(name: str, rounding: str = "nearest") -> Update:
    """One of the bodies in src/ops/update/built_in.h, which need no compiler on the CPU."""
    update = object.__new__(Update)
    update._defined = _core.built_in_update(name, rounding)
    return update


class Group:
    """Jobs of any code that run together. None may write what another reads or writes."""

    __slots__ = ("_group", "_jobs")

    def __init__(self, jobs: Iterable[Job]) -> None:
        with as_operator("Group"):
            check_iterable(jobs, "jobs")
            self._jobs = tuple(jobs)
            for i, job in enumerate(self._jobs):
                if not isinstance(job, Job):
                    kind = type(job).__name__
                    raise TypeError(f"jobs[{i}] has type {kind}, but must come from Update.bind")
        self._group = _core.Group([job._bound for job in self._jobs])

    def __call__(self, /, **params: Any) -> None:
        """Runs the jobs. Each keyword sets that param, from now on, in each job that has it."""
        self._group.run(params)
