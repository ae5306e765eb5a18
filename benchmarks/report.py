"""Measured rows, their targets, and how they are printed and stored."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

GIVEN_ROW_IDS = "PyTorch, given row ids"
DENSE_PEER, DENSE_ROW = "PyTorch on dense rows", 4096


@dataclass
class Row:
    """Times are in microseconds."""

    case: str
    serried: float
    floor: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    target: str = ""
    limit: float | None = None
    """The longest time that meets the target."""
    gigabytes: dict[str, float] = field(default_factory=dict)
    """The peak of new memory, for "serried" and the peers."""

    def with_share(self, share: float) -> "Row":
        """Sets the target to a share of the floor."""
        assert self.floor is not None
        self.target, self.limit = f"{share:.0%}", self.floor / share
        return self

    def with_best_peer(self) -> "Row":
        """Sets the target to the quickest peer, if any was timed."""
        if self.peers:
            self.target, self.limit = "best peer", min(self.peers.values())
        return self

    def with_share_or_peer(self, share: float, *, is_gpu: bool) -> "Row":
        """On a GPU the target is `share`, and on the CPU the quickest peer. 0 is for none."""
        if not share:
            return self
        return self.with_share(share) if is_gpu else self.with_best_peer()

    @property
    def share(self) -> float | None:
        return None if self.floor is None else self.floor / self.serried

    @property
    def met(self) -> bool | None:
        return None if self.limit is None else self.serried <= self.limit

    def as_json(self) -> dict[str, object]:
        """The fields that are set, to five digits."""

        def rounded(x: Any) -> Any:
            if isinstance(x, dict):
                return {name: rounded(each) for name, each in x.items() if each}
            return float(f"{x:.5g}") if isinstance(x, float) else x

        return rounded(asdict(self))  # type: ignore[no-any-return]

    def _cost(self, name: str, time: float) -> str:
        return number(time) + (
            f" ({self.gigabytes[name]:.2f} GB)" if self.gigabytes.get(name) else ""
        )

    def as_markdown(self) -> str:
        peers = ", ".join(f"{name} {self._cost(name, time)}" for name, time in self.peers.items())
        share = "" if self.share is None else f"{self.share:.0%}"
        target = self.target + (" **short**" if self.met is False else "")
        cells = (
            self.case,
            number(self.floor),
            peers,
            self._cost("serried", self.serried),
            share,
            target,
        )
        return "| " + " | ".join(cells) + " |"


@dataclass
class Run:
    """What one invocation measured, by suite."""

    device: str
    bandwidth: float
    """Of a copy, in bytes per microsecond."""
    values: int
    versions: dict[str, str]
    suites: dict[str, list[Row]] = field(default_factory=dict)

    @property
    def description(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"{self.device}; copy {self.bandwidth / 1e3:.0f} GB/s; {versions}"

    def find(self, case: str) -> Row:
        return next(row for rows in self.suites.values() for row in rows if row.case == case)

    def save(self, path: Path) -> None:
        """With a line for each row, so that two runs compare well."""
        head = json.dumps(vars(self) | {"suites": None}).removesuffix("null}")
        suites = (
            f'"{name}": [\n'
            + ",\n".join(json.dumps(row.as_json(), ensure_ascii=False) for row in rows)
            + "]"
            for name, rows in self.suites.items()
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(head + "{\n" + ",\n".join(suites) + "}}\n", "utf-8")

    @classmethod
    def load(cls, path: Path) -> Self:
        run = cls(**json.loads(path.read_text("utf-8")))
        stored: Any = run.suites
        run.suites = {name: [Row(**row) for row in rows] for name, rows in stored.items()}
        return run


HEADER = (
    "| case | floor µs | peers µs | serried µs | share of floor | target |\n" + "|---" * 6 + "|"
)


def number(time: float | None) -> str:
    return "" if time is None else f"{time:.3g}" if time < 100 else f"{time:.0f}"
