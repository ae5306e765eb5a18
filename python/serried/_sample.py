"""Sampling from rows of logits."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

from serried._inputs import Input
from serried._layouts import new, precision, rows_and_features
from serried._libraries import Array
from serried._record import Operator, runner

__all__ = ["Sampled", "sample"]

Integers: TypeAlias = int | Sequence[int] | Array
Reals: TypeAlias = float | Sequence[float] | Array


class Sampled(NamedTuple):
    """The index that was drawn from each row, and its log-probability."""

    tokens: Any
    logprobs: Any


class Sample(Operator):
    name = "sample"
    numbers: ClassVar = {
        "seed": int, "counter": int, "temperature": float, "top_k": int, "top_p": float,
        "min_p": float,
    }  # fmt: skip

    logits: Input
    seed: Integers
    counter: Integers
    temperature: Reals
    top_k: Integers | None
    top_p: Reals
    min_p: Reals
    out: Any

    def result(self) -> tuple[Array, Array]:
        shape = rows_and_features(self.logits)[0]
        return new(self.logits, shape, "int64"), new(self.logits, shape, precision(self.logits))


_sample = runner(Sample)


def sample(
    logits: Input,
    *,
    seed: Integers,
    counter: Integers,
    temperature: Reals = 1,
    top_k: Integers | None = None,
    top_p: Reals = 1,
    min_p: Reals = 0,
    out: tuple[Array | None, Array | None] | None = None,
) -> Sampled:
    """Draws an index from each row, and gives its log-probability among those that were kept.

    Each option is a number, or has one for each row. A row that is empty, or has a NaN, +inf or
    nothing above -inf, gives -1 and NaN.

    logits: floats, along the last axis of a dense array or in any layout without features.
    seed, counter: integers. With a seed for each row, a token does not depend on the other rows or
        the device. With one for all, the row's number enters too. Advance the counter each step.
    temperature: divides the logits. 0 takes the first of the largest.
    top_k: keeps exactly the k largest, with ties to the lower index. Below 1 it is no limit.
    top_p: of those, keeps the fewest in that order whose share of the mass reaches p.
    min_p: of those, keeps what has at least this share of the largest probability.
    out: (tokens, logprobs) to write to. None allocates that one. The tokens may be int32.
    """
    return Sampled(*_sample(logits, seed, counter, temperature, top_k, top_p, min_p, out))
