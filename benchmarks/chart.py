"""Draws the README's chart of row sums from a benchmark's JSON."""

import argparse
import json
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from benchmarks.workloads import DISTRIBUTIONS


def draw(record: Path) -> Figure:
    run = json.loads(record.read_text())
    by_case = {row["case"]: row for row in run["rows"]}
    rows = [by_case[f"row sum, {distribution}"] for distribution in DISTRIBUTIONS]
    times = {"serried": [row["serried"] for row in rows]}
    times |= {peer: [row["peers"][peer] for row in rows] for peer in rows[0]["peers"]}

    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.subplots()
    width = 0.85 / len(times)
    for number, (name, own) in enumerate(times.items()):
        places = [place + (number - (len(times) - 1) / 2) * width for place in range(len(rows))]
        color = "#d1495b" if name == "serried" else str(0.2 + 0.6 * number / len(times))
        bars = axes.bar(places, own, width, label=name, color=color)
        axes.bar_label(bars, fmt="%.0f", rotation=90, padding=2, fontsize=8)
    starts, ends = ([place + side for place in range(len(rows))] for side in (-0.47, 0.47))
    floors = [row["floor"] for row in rows]
    axes.hlines(floors, starts, ends, "black", "dotted", label="memory floor")
    axes.set(yscale="log", ylabel="microseconds", xlabel="mix of row lengths")
    axes.set_ylim(min(floors) / 2, 3 * max(map(max, times.values())))
    axes.set_title(f"The sum of each row of {run['values']:,} float32 values, {run['device']}")
    axes.set_xticks(range(len(rows)), DISTRIBUTIONS)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(times) + 1, frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("record", type=Path, help="of a run that had row_sum and the peers")
    parser.add_argument("picture", type=Path)
    options = parser.parse_args()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "serried"}):
        draw(options.record).savefig(options.picture, metadata={"Date": None})


if __name__ == "__main__":
    main()
