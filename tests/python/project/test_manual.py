"""The manual's examples hold, and its figures are those that were measured."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLES = {
    f"{page.name}, {number}": example
    for page in sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
    for number, example in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_holds(name):
    assert "assert " in EXAMPLES[name]
    exec(EXAMPLES[name], {})


@pytest.mark.gpu
def test_the_readmes_example_holds_on_a_gpu():
    names = {}
    exec(EXAMPLES["README.md, 0"], names)
    assert names["x"].grad.is_cuda


def test_the_cpp_manual_quotes_an_example():
    (quoted,) = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL)
    assert quoted in (ROOT / "examples/cpp/row_sums_gpu.cpp").read_text()


def test_the_figures_are_the_published_ones(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from benchmarks import publish  # noqa: PLC0415

    for page in publish.PAGES:
        text = page.read_text()
        assert publish.with_figures(text) == text, "run `make figures`"
        assert publish.with_figures(re.sub(r"\d", "0", text)) != re.sub(r"\d", "0", text)
