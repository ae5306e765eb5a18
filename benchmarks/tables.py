"""The manual's figures as Markdown, from the published runs in results/."""

import functools
import tomllib
from pathlib import Path

from benchmarks.report import HEADER, Row, Run, number

RESULTS = Path(__file__).parent / "results"
NOTES: dict[str, dict[str, str]] = tomllib.loads((RESULTS / "notes.toml").read_text("utf-8"))

JOB = "weighted sum of neighbours, forward and backward"
HEADLINES = (
    JOB,
    "graph attention, 4 heads of 16, forward and backward",
    "GCNConv, forward and backward",
    "row sum, powerlaw",
    "row sum, 64 features, powerlaw",
    "cumsum, powerlaw",
    "top-50 of 256 x 131072, float32",
    "sort, short",
    "sample, top-k 50 and top-p 0.9, 256 x 128256, spread 5",
    "cast, many",
    "AdamW, resnet50",
    "sum and its gradient under jit, powerlaw",
)


@functools.cache
def published(device: str) -> Run:
    """`device` is "gpu" or "cpu"."""
    return Run.load(RESULTS / f"{device}.json")


def _table(columns: list[str], rows: list[list[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(cells)} |" for cells in (columns, ["---"] * len(columns), *rows)
    )


def _best_peer(row: Row) -> str:
    return min(row.peers, key=row.peers.__getitem__)


def _gain(row: Row, peer: str | None = None) -> float:
    return row.peers[peer or _best_peer(row)] / row.serried


def everything(device: str) -> str:
    run = published(device)
    parts = [f"# All figures on the {device.upper()}", f"{run.description}."]
    for suite, rows in run.suites.items():
        notes = NOTES[suite]
        parts += [f"## {notes['title']}", notes.get("about", "")]
        parts += ["\n".join([HEADER, *(row.as_markdown() for row in rows)]), notes.get(device, "")]
    return "\n\n".join(filter(None, parts)) + "\n"


def headlines() -> str:
    run = published("gpu")
    lines = [
        [
            row.case,
            number(row.serried),
            "" if row.share is None else f"{row.share:.0%}",
            f"{_best_peer(row).partition(', with')[0]} {number(row.peers[_best_peer(row)])}",
            f"{_gain(row):.1f}",
        ]
        for row in map(run.find, HEADLINES)
    ]
    columns = ["job", "serried µs", "share of floor", "strongest peer µs", "times as fast"]
    return f"{run.description}.\n\n{_table(columns, lines)}"


def shortfalls(device: str) -> str:
    """Raises KeyError for a suite that is short without a cause."""
    run, lines = published(device), []
    for suite, rows in run.suites.items():
        if over := [row.serried / row.limit - 1 for row in rows if row.limit and not row.met]:
            count = f"{len(over)} of {sum(row.limit is not None for row in rows)}"
            cause = NOTES[suite][f"short_{device}"]
            lines.append([NOTES[suite]["title"], count, f"{max(*over, 0.01):.0%}", cause])
    return _table(["table", "rows short", "by up to", "cause"], lines)


def job() -> str:
    row = published("gpu").find(JOB)
    milliseconds = {name: f"{time / 1e3:.1f} ms" for name, time in row.peers.items()}
    return (
        "With a million nodes and 20 million edges on an H100, forward and backward take "
        f"**{row.serried / 1e3:.1f} ms and {row.gigabytes['serried']:.1f} GB**, where "
        f"`index_add_` takes {milliseconds['index_add_']} and {row.gigabytes['index_add_']:.1f} GB."
        f"\ncuSPARSE takes {milliseconds[_best_peer(row)]}."
    )


def top_k() -> str:
    rows = [row for row in published("gpu").suites["dense_topk"] if "RAFT" in row.peers]

    def span(peer: str | None) -> str:
        gains = [_gain(row, peer) for row in rows]
        return f"{min(gains):.1f} to {max(gains):.1f} times"

    return (
        f"On {len(rows)} dense shapes, top-k is {span('PyTorch')} as fast as `torch.topk`, and "
        f"{span(None)} as fast as the best of CUB, FlashInfer and RAFT."
    )
