import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def pagerank(tmp_path, text):
    (tmp_path / "links.txt").write_bytes(text.encode())
    command = [sys.executable, ROOT / "examples" / "pagerank.py", tmp_path / "links.txt"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_pagerank_finds_the_hub(tmp_path):
    # With three leaves and damping d, the hub has (1 + 3d) / (4 + 3d) of the rank.
    result = pagerank(tmp_path, "\ufeff# target, source\r\n7\t1\r\n7,2\r\n\r\n7 3\r\n")
    assert result.returncode == 0
    assert f"node        7: {3.55 / 6.55:.5f}"[:-1] in result.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [("1 2\n3\n", "line 2 is '3'"), ("1 2\n#N/A 2\n", "line 2"), ("", "no links")],
)
def test_pagerank_names_what_it_cannot_read(tmp_path, text, cause):
    result = pagerank(tmp_path, text)
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("script", "verdict"),
    [("load_images", "PyTorch agree"), ("spike_timing", "PyTorch agree"), ("lion", "learned")],
)
def test_an_example_checks_itself(script, verdict):
    command = [sys.executable, ROOT / "examples" / f"{script}.py"]
    assert verdict in subprocess.check_output(command, text=True)


def test_graph_attention_follows_plain_pytorch():
    command = [sys.executable, ROOT / "examples" / "graph_attention.py", "--nodes", "1000"]
    output = subprocess.check_output(command, text=True)
    first, last = map(float, re.search(r"from (\S+) to (\S+)", output).groups())
    assert last < first / 4
    assert "the same bits, and serried and PyTorch agree" in output


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffTIME,ContextTokens\r\n1,3000\r\n\r\n2, 0\r\n", "serried and PyTorch agree"),
        ("TIME,ContextTokens\n1,30\n2,1,020\n", "line 3 has no length"),
        ("TIME;ContextTokens\n", "no ContextTokens column, only ['TIME;ContextTokens']"),
    ],
)
def test_a_decode_step_reads_a_trace(tmp_path, text, expected):
    (tmp_path / "trace.csv").write_bytes(text.encode())
    command = [sys.executable, ROOT / "examples" / "decode_step.py", tmp_path / "trace.csv"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert expected in result.stdout + result.stderr


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/layouts.md", "docs/operators.md", "docs/updates.md", "docs/pytorch.md"],
)
def test_the_manuals_examples_hold(page):
    pytest.importorskip("pyarrow")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


def test_the_cpp_manual_quotes_an_example():
    (quoted,) = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/cpp.md").read_text(), re.DOTALL)
    assert quoted in (ROOT / "examples/cpp/row_sums_gpu.cpp").read_text()
