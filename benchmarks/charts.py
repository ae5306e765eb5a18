"""The manual's charts."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.report import Row, Run
from benchmarks.workloads import DISTRIBUTIONS


def _bars(title: str, rows: dict[str, Row]) -> Figure:
    """A group of bars for each row, under its label."""
    times = [{"serried": row.serried} | row.peers for row in rows.values()]
    names = list(dict.fromkeys(name for own in times for name in own))
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    axes = figure.subplots()
    width = 0.85 / len(names)
    for number, name in enumerate(names):
        shift = (number - (len(names) - 1) / 2) * width
        own = {place + shift: each[name] for place, each in enumerate(times) if name in each}
        color = "#d1495b" if name == "serried" else str(0.85 * number / (len(names) - 1))
        bars = axes.bar(list(own), list(own.values()), width, label=name, color=color)
        axes.bar_label(bars, fmt="%.0f", rotation=90, padding=2, fontsize=8)
    starts, ends = ([place + side for place in range(len(rows))] for side in (-0.47, 0.47))
    floors = [row.floor or 0 for row in rows.values()]
    axes.hlines(floors, starts, ends, "black", "dotted", label="memory floor")
    axes.set(yscale="log", ylabel="microseconds", title=title)
    axes.set_ylim(min(floors) / 2, 5 * max(max(each.values()) for each in times))
    axes.set_xticks(range(len(rows)), list(rows))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(names) + 1, frameon=False)
    return figure


def save_all(run: Run, folder: Path) -> None:
    sums = {name: run.find(f"row sum, {name}") for name in DISTRIBUTIONS}
    top_k = [row for row in run.suites["dense_topk"] if row.case.endswith("float32")]
    figures = {
        "row_sum": _bars(f"The sum of each row of {run.values:,} floats, {run.device}", sums),
        "top_k": _bars(
            f"Top-k of dense float32 rows, {run.device}",
            {row.case.removesuffix(", float32").replace(" of ", " of\n"): row for row in top_k},
        ),
    }
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "serried"}):
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
