"""Kernels compile without a GPU, and the disk cache only ever saves time."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import serried as sr
from backends import DTYPES
from oracle import REDUCERS


def copy_programs():
    """Every kind of tile, layout and cast, and the narrowest and widest elements."""
    matrix, rows = np.ones((64, 64), "u1"), sr.Ragged(np.ones(4, "f8"), [0, 4])
    mixed = [matrix, matrix[:, :20].T, matrix[:20].T]
    for call in (
        lambda: sr.cast(mixed, "float16", scale=[1, 2, 3]),
        lambda: sr.cast(rows, "float8_e4m3fn"),
        lambda: sr.cast(matrix.astype("f2"), "float8_e5m2"),
        lambda: sr.cast(matrix.astype("?").T, "int64"),
        lambda: sr.concat([rows, rows], dtype="bfloat16"),
        lambda: sr.unstack(matrix.astype("c8"), 1),
        lambda: rows.with_values(np.ones(4, "c16")).to_padded(),
    ):
        call()
        yield from sr.debug.last_copy_programs()


def update_programs():
    """Transposes, draws, slots, arrays, other offsets and both kinds of reduction, in one group."""
    square, rows = np.ones((9, 9), "f2"), sr.Ragged(np.ones(4), [0, 4])
    turn = sr.Update("y = x * a[0] + normal();", reads="x", writes="y", mutable_arrays="a")
    total = sr.Update("t = erf(x) + y + pos(1);", reads=["x", "y"], reduces={"t": "fmax"})
    ring = sr.slot(np.ones((2, 9, 9), "?"), np.array(0), 0)
    return sr.debug.update_programs(
        turn.bind(x=ring, y=square.T, a=np.ones(1, "i1"), seed=0, counter=0),
        total.bind(x=rows, y=sr.Ragged(np.ones(5), [1, 5]), t=sr.per_row(np.ones(1, "i4"))),
    )


def covering_programs():
    """Every reducer, dtype and loader at least once."""
    yield sr.debug.index_program()
    yield sr.debug.cut_program()
    yield from copy_programs()
    yield from map(sr.debug.place_program, (False, True), (1, 0))
    yield from update_programs()
    yield from sr.debug.scan_programs("cummax", [np.ones(4, "?")])
    yield from sr.debug.scan_programs("log_softmax", sr.Ragged(np.ones((2000, 8), "f2"), [0, 4]))
    yield sr.debug.compress_program("complex128", True, False)
    yield sr.debug.compress_program("bool", False, True)
    yield from sr.debug.select_programs(np.ones((5000, 2)), 100, axis=0)
    for i, name in enumerate(REDUCERS):
        yield from sr.debug.reduce_programs(np.ones(4, DTYPES[i % len(DTYPES)]), [name])
    for order in (0, 3, np.inf, -np.inf):
        yield from sr.debug.reduce_programs(np.ones(4, "f2"), ["norm"], ord=order)
    yield from sr.debug.reduce_programs([np.ones(4, "f2")], ["norm"], ord=1)
    for x in (np.ones((8, 1))[::2], np.ones((4, 3), "f4"), np.ones((4, 64), "f2")):
        yield from sr.debug.reduce_programs(x, ["sum"], axis=0)
    yield from sr.debug.reduce_programs(
        np.ones((3, 3)).T, ["mean", "argmin"], skip_nan=True, empty=0
    )


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SERRIED_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_kernels_compile(cache):
    """For the newest architecture. test_device_limits.py compiles each kernel for all of them."""
    programs = list(covering_programs())
    for_the_cpu = len(list(cache.glob("*")))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert all(pool.map(lambda program: program.compile(120) > 1000, programs))
    assert len(list(cache.iterdir())) == for_the_cpu + len(programs)
    assert not [entry for entry in cache.iterdir() if b"__cuda_syscall" in entry.read_bytes()]


def test_an_unknown_architecture_is_reported(cache):
    with pytest.raises(RuntimeError, match="cannot compile for sm_1"):
        sr.debug.index_program().compile(1)


def test_an_entry_is_private_and_reused(cache):
    size = sr.debug.index_program().compile(90)
    (entry,) = cache.iterdir()
    inode = entry.stat().st_ino
    assert sr.debug.index_program().compile(90) == size
    assert entry.stat().st_ino == inode
    assert cache.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-100], lambda data: data[:-9] + b"different"],
    ids=["emptied", "cut", "changed"],
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    sr.debug.index_program().compile(90)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    sr.debug.index_program().compile(90)
    assert entry.read_bytes() == whole


def test_an_unusable_folder_only_costs_time(cache):
    cache.write_text("a file")
    assert sr.debug.index_program().compile(90) > 1000


def test_a_folder_that_others_can_write_is_not_used(cache):
    cache.mkdir()
    cache.chmod(0o777)
    assert sr.debug.index_program().compile(90) > 1000
    assert not list(cache.iterdir())
