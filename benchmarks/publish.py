"""Rewrites the figures and charts of the README and the manual from results/."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import charts, tables

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")

_BLOCKS: dict[str, Callable[[], str]] = {
    "job": tables.job,
    "top-k": tables.top_k,
    "headlines": tables.headlines,
    "cpu": lambda: f"{tables.published('cpu').description}.",
    "short on the gpu": partial(tables.shortfalls, "gpu"),
    "short on the cpu": partial(tables.shortfalls, "cpu"),
}


def with_figures(page: str) -> str:
    """A block lies between `<!-- name -->` and `<!-- /name -->`."""
    return re.sub(
        r"<!-- ([\w -]+) -->\n.*?<!-- /\1 -->",
        lambda block: f"<!-- {block[1]} -->\n{_BLOCKS[block[1]]()}\n\n<!-- /{block[1]} -->",
        page,
        flags=re.DOTALL,
    )


def main() -> None:
    for page in PAGES:
        page.write_text(with_figures(page.read_text("utf-8")), "utf-8")
    charts.save_all(tables.published("gpu"), ROOT / "docs/figures")


if __name__ == "__main__":
    main()
