import gzip
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
MATRIX = "%%MatrixMarket matrix "


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    return importlib.import_module


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def run(script, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{script}.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("text", "flags", "direction"),
    [
        ("0 1\n0 2\n0 3\n", [], "from column 2 to column 1, by default"),
        ("1 0\n2 0\n3 0\n", ["--reverse"], "from column 1 to column 2, as --reverse asks"),
        ("# FromNodeId ToNodeId\n1 0\n2 0\n3 0\n", [], "from column 1 to column 2, as line 1 is"),
    ],
)
def test_pagerank_finds_the_hub(saved, text, flags, direction):
    result = run("pagerank", saved(text), *flags)
    assert result.returncode == 0
    said, _, first, *_ = result.stdout.splitlines()
    assert direction in said
    # With three leaves and damping d, the hub has (1 + 3d) / (4 + 3d) of the rank.
    assert f"node        0: {3.55 / 6.55:.5f}"[:-1] in first


@pytest.mark.parametrize(
    ("script", "cause"), [("pagerank", "line 2 is '3'"), ("decode_step", "no ContextTokens column")]
)
def test_an_example_names_what_it_cannot_read(saved, script, cause):
    result = run(script, saved("1 2\n3\n"))
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    "text",
    [
        "7 1\n7 2",
        "\ufeff# target, source\r\n7\t1\r\n\r\n7,2 # a note\r\n",
        '"7";"1";;\n  7\t\t2\n',
        "% asym\n#note\n#7 5\n7 1 0,5 1700000000\n7 2 1 1700000001\n",
        "7;1;0,5\n7;2;\n",
        "7 1 {'weight': 1, 'kind': 'a'}\n7 2 {}\n",
        "7.0,1.0\n7.0,2.0\n",
        "a,b\n7,1\n7,2\n",
        "time,u,v\n100,7,1\n101,7,2\n",
        "# Links from page to page\n7 1 0 0 0\n7 2 0 0 0\n",
        "# from a to b\n7 1 0 0\n7 2 0 0\n",
        "# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t7\n2\t7\n",
        "#src dst\n1 7 0.5\n2 7 0.5\n",
        "% Format: source node -> target node\n1 7\n2 7\n",
        "# source and target\n1 7 5\n2 7 5\n",
        "# time dst src\n100 7 1\n101 7 2\n",
        "SOURCE,Target\n1,7\n2,7\n",
        "to;from\n7;1\n7;2\n",
        "citing cited\n1 7\n2 7\n",
        "Cited Paper ID\tCiting Paper ID\n7\t1\n7\t2\n",
        "paper,cited_by\n7,1\n7,2\n",
        "source,neighbour\n1,7\n2,7\n",
        "from_airport,to_airport,from_year\n1,7,1999\n2,7,2000\n",
        ",weight,dst,src\n0,5,7,1\n1,5,7,2\n",
        'source,target,label\n1,7,"a, b # c"\n2,7\n',
        "My graph\n\nsrc,dst\n1,7\nsrc,dst\n2,7\n,\n",
        "source\ttarget\n1\t7\n2\t7\n".encode("utf-16"),
        MATRIX + "coordinate pattern general\n% note\n7 7 2\n1 7\n2 7\n",
        MATRIX + "coordinate real general\r\n7 7 3\r\n1 7 0.5\r\n2 7 -2\r\n3 4 0",
    ],
)
@pytest.mark.parametrize("compressed", [False, True])
def test_links_from_1_and_2_to_7(example, saved, text, compressed):
    path = saved(text)
    if compressed:
        path = saved(gzip.compress(path.read_bytes()), "input.gz")
    assert example("pagerank").read_links(path).tolist() == [[7, 1], [7, 2]]


@pytest.mark.parametrize(
    ("text", "reverse", "links", "direction"),
    [
        ("u v\n1 2\n", True, [[2, 1]], "as --reverse asks"),
        ("dst src\n1 2\n", True, [[1, 2]], "line 1 is 'dst src'; that overrides --reverse"),
        ("# a source has a target\n1 2\n", False, [[1, 2]], "line 1 is not a list of columns"),
        (MATRIX + "coordinate pattern general\n2 2 1\n1 2\n", False, [[2, 1]], "row to its column"),
        (MATRIX + "coordinate pattern general\n2 2 1\n1 2\n", True, [[1, 2]], "column to its row"),
        (MATRIX + "array real general\n2 2\n0\n0\n5\n0\n", False, [[2, 1]], "row to its column"),
        (
            MATRIX + "coordinate integer symmetric\n3 3 2\n2 1 5\n3 3 1\n",
            False,
            [[1, 2], [2, 1], [3, 3]],
            "both ways",
        ),
    ],
)
def test_the_direction_is_explained(example, saved, capsys, text, reverse, links, direction):
    assert sorted(example("pagerank").read_links(saved(text), reverse).tolist()) == links
    assert direction in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no links"),
        ("source,target\n", "no links"),
        ("1 2\n#N/A 2\n", "line 2 is '#N/A 2'"),
        ("NaN 2\n1 2\n", "line 1 is 'NaN 2'"),
        ("1,2,5\n3,,5\n", "line 2 is '3,,5', but must have integer ids in columns 1 and 2"),
        ("source,target,weight\n3,,5\n", "line 2 is '3,,5'"),
        ("1\t1,033\n2\t3\n", "line 1"),
        ("1;1.000\n2;3\n", "line 1"),
        ("1 2\n2 3 4 5\n", "line 2 is '2 3 4 5', but line 1 has 2 columns"),
        ("3 3 2\n1 2\n", "line 2 is '1 2', but line 1 has 3 columns"),
        ('"from" "to"\n"1" 5 7\n', "line 1 has 2 columns"),
        ("title\n1 2\n", "line 1 is 'title', but must be a link, a header or a # comment"),
        ("ann bob\nbob eve\n1 2\n", "line 1 is 'ann bob'"),
        ("src,from,to\n1,2,3\n", "must name one column `source` and one `target`"),
        ("# src dst\n1 2\n# dst src\n3 4\n", "line 3 is 'dst src', but line 1 is 'src dst'"),
        (MATRIX + "coordinate pattern general\n2 3 1\n1 3\n", "2 by 3"),
        (MATRIX + "coordinate pattern general\n2 2 1\n1 3\n", "Line 3"),
    ],
)
def test_doubtful_links_are_refused(example, saved, text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        example("pagerank").read_links(saved(text))


def test_a_cut_off_download_is_refused(example, saved):
    with pytest.raises(ValueError, match="damaged"):
        example("pagerank").read_links(saved(gzip.compress(b"1 2\n")[:-9], "links.gz"))


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ("load_images", "PyTorch agree"),
        ("spike_timing", "NumPy agree"),
        ("lion", "learned"),
        ("returns", "loop agree"),
        ("recommender", "PyTorch agree"),
    ],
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


def test_a_decode_step_follows_a_trace(saved):
    result = run("decode_step", saved("time;contexttokens\n1;3000\n2;0\nTotal;3000\n"))
    assert "line 4 sums up others" in result.stdout
    assert "2 requests, of up to 3000 tokens" in result.stdout
    assert "serried and PyTorch agree" in result.stdout


@pytest.mark.parametrize(
    "text",
    [
        "ContextTokens\n10\n20\n30\n",
        "\ufeffTIME,ContextTokens\r\n1,10\r\n\r\n2, 20\r\n3,30\r\n",
        "Time;CONTEXTTOKENS;Cost\n1;10;0,5\n2;20;0,5\n3;30;0,5\n",
        "time stamp\tContext Tokens\n1\t10\n2\t20\n3\t30\n",
        "time  context_tokens\n1     10\n2     20\n3     30\n",
        "My trace\n\ntime,ContextTokens\n1,10\n# a note\n2,20\n3,30\n,\n",
        'prompt,ContextTokens\n"two\nlines",10\nsum,20\nTotal recall,30\n',
        "time,ContextTokens\n1,10\n2,20\nSubtotal,30\n3,30\nTOTAL,60\nAverage,20\n",
        "time,ContextTokens\nTotal,60\n1,10\n2,20\n3,30\n",
        "time,ContextTokens\n1,10\n2,20\n3,30\nGrand total (3),99999999\n",
        "time,ContextTokens\n1,10\n2,20\n3,30\nGesamt,60\n",
        "time,ContextTokens,cost\n1,10,1\n2,20,1\n3,30,1\n,60,1\n",
    ],
)
def test_a_trace_of_three_requests(example, saved, text):
    assert example("decode_step").read_lengths(saved(text)) == [10, 20, 30]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("TIME;ContextTokens\n", "no requests"),
        ("TIME,Tokens\n1,2\n", "no ContextTokens column; line 1 is 'TIME,Tokens'"),
        ("ContextTokens,context_tokens\n1,2\n", "several ContextTokens columns"),
        ("TIME,ContextTokens\n1,30\n2,1,020\n", "line 3 has more cells than the header"),
        ("TIME;ContextTokens\n1;1.020\n", "line 2 has no length from 0 to 1048576"),
        ("TIME,ContextTokens\n1,1048577\n", "line 2 has no length from 0 to 1048576"),
        ('TIME,ContextTokens\n"1,30\n', "line 2: unexpected end of data"),
        ("ContextTokens\n10\n20\n30\n60\n", "line 5 is the sum of the lines above it"),
    ],
)
def test_a_doubtful_trace_is_refused(example, saved, text, cause):
    with pytest.raises(ValueError, match=re.escape(cause)):
        example("decode_step").read_lengths(saved(text))
