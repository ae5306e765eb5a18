"""One measured row, its target, and how rows are printed."""

from dataclasses import asdict, dataclass, field

GIVEN_ROW_IDS = "PyTorch, given row ids"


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
        return asdict(self) | {"share": self.share, "met": self.met}

    def _cost(self, name: str, time: float) -> str:
        return _number(time) + (
            f" ({self.gigabytes[name]:.2f} GB)" if self.gigabytes.get(name) else ""
        )

    def as_markdown(self) -> str:
        peers = ", ".join(f"{name} {self._cost(name, time)}" for name, time in self.peers.items())
        share = "" if self.share is None else f"{self.share:.0%}"
        target = self.target + (" **short**" if self.met is False else "")
        cells = (
            self.case,
            _number(self.floor),
            peers,
            self._cost("serried", self.serried),
            share,
            target,
        )
        return "| " + " | ".join(cells) + " |"


HEADER = (
    "| case | floor µs | peers µs | serried µs | share of floor | target |\n" + "|---" * 6 + "|"
)


def _number(time: float | None) -> str:
    return "" if time is None else f"{time:.3g}" if time < 100 else f"{time:.0f}"
