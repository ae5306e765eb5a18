"""Every operator under abused indices, after a fork, without memory, and over many calls."""

import ctypes
import gc
import itertools
import sys

import numpy as np
import pytest
import torch

import serried as sr
from catalogue import SMALL_CALLS
from catalogue.calls import Sample
from processes import run_python

# Rows of every size class of every operator, and several tiles of them.
LENGTHS = [*[0, 1, 7] * 4, 20, 300, 1500, 3000, 0, 9000, 40_000, 2]
GUARD = 64


def abused(indices, rng):
    """With one bad entry, a few or many: nearly right, far off or extreme."""
    spoiled, size = indices.copy(), sum(LENGTHS)
    count = rng.choice([1, 3, indices.size])
    junk = (
        rng.integers(-3, 3, count) + rng.choice(indices, count),
        rng.integers(-size, 2 * size, count),
        rng.choice([-(2**63), -(2**31), 2**31 - 1, 2**32, 2**63 - 1], count),
    )
    spoiled[rng.integers(0, indices.size, count)] = junk[rng.integers(len(junk))]
    return spoiled.astype(rng.choice(["i4", "i8"]))


def restarted(indices, rng):
    """As when the offsets of two batches are joined, and the second's are not shifted."""
    if indices.size < 4:
        return indices[::-1].copy()
    batches = np.split(rng.permutation(indices), [rng.integers(2, indices.size - 1)])
    for batch in batches:
        batch.sort()
        batch[[0, -1]] = indices.min(), indices.max()
    return np.concatenate(batches)


@pytest.mark.sanitize
@pytest.mark.parametrize("part", range(4))
@pytest.mark.parametrize(
    ("spoil", "lengths", "features"),
    [(abused, LENGTHS, 1), (abused, LENGTHS, 8), (restarted, [0, 1, 2, 13] * 12, 1)],
)
def test_abused_indices_reach_nothing_else(backend, spoil, lengths, features, part):
    """compute-sanitizer sees the reads. Here, nothing may hang or write outside an output."""
    rng, rooms = np.random.default_rng(part), []

    def array(clean, role):
        if role != "output":
            return backend.put(spoil(clean, rng) if role == "indices" else clean)
        rooms.append(backend.put(np.full(clean.size + 2 * GUARD, 77, clean.dtype)))
        return rooms[-1][GUARD:-GUARD].reshape(clean.shape)

    calls = Sample(lengths, features).calls()
    finished = 0
    for name in [name for name in calls if not name.endswith(("dense", "list"))][part::4]:
        for _ in range(5):
            try:
                calls[name](array)
                finished += 1
            except ValueError:
                if backend.is_gpu:  # only the host can refuse an index
                    raise
    assert finished > 0
    assert all((room[:GUARD] == 77).all() and (room[-GUARD:] == 77).all() for room in rooms)


def test_a_forked_child_runs_everything(tmp_path):
    """Also what the parent has not compiled."""
    code = """
        import os, signal
        import numpy as np, serried as sr
        from catalogue.calls import Sample, contents

        def results(calls):
            return [contents(call(lambda array, role: np.array(array))) for call in calls]

        sr.set_num_threads(3)
        calls = list(Sample([5, 0, 70_000], 2).calls().values())
        before = results(calls[::2])
        if os.fork() == 0:
            signal.alarm(200)
            threads = len(os.listdir("/proc/self/task"))
            same = results(calls)[::2] == before
            print(same, len(os.listdir("/proc/self/task")) - threads, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code, SERRIED_CACHE_DIR=tmp_path, OMP_NUM_THREADS=1) == "True 2"


@pytest.mark.gpu
def test_a_call_works_again_after_memory_ran_out():
    """For the result, and for the scratch."""
    rows = sr.Ragged(torch.rand(2**25, device="cuda"), [0, 2**25])
    out = rows.with_values(torch.zeros_like(rows.values))
    torch.cuda.empty_cache()
    total = torch.cuda.get_device_properties().total_memory
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**24) / total)
    try:
        for keywords in ({}, {"out": out}):
            with pytest.raises(MemoryError, match=r"^sort: "):
                sr.sort(rows, **keywords)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert not out.values.any()
    assert torch.equal(sr.sort(rows, out=out).values, rows.values.sort().values)


class MallocStatistics(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def bytes_in_use(backend):
    """By malloc, by Python's own allocator at the least, and on the GPU."""
    gc.collect()
    on_gpu = 0
    if backend.is_gpu:
        torch.cuda.synchronize()
        on_gpu = torch.cuda.memory_allocated() + sr.debug.table_bytes()
    statistics = ctypes.CFUNCTYPE(MallocStatistics)(("mallinfo2", ctypes.CDLL(None)))()
    mapped, allocated = statistics.counts[4], statistics.counts[7]
    return mapped + allocated + 16 * sys.getallocatedblocks() + on_gpu


def with_kept_arrays(call, backend):
    """The call, on arrays that are uploaded only once."""
    kept = []
    call(lambda array, role: kept.append(backend.put_copy(array)) or kept[-1])
    turns = itertools.cycle(kept)
    return lambda: call(lambda array, role: next(turns))


def test_a_hundred_thousand_calls_leak_nothing(backend, ones):
    calls, x = [with_kept_arrays(call, backend) for call in SMALL_CALLS.values()], ones(3)

    def run(rounds):
        for _ in range(rounds):
            for call in calls:
                call()
            with pytest.raises(ValueError, match="axis"):
                sr.sort(x, 1)

    rounds = 100_000 // len(calls) + 1
    run(200)

    def growth():
        before = bytes_in_use(backend)
        run(rounds)
        return bytes_in_use(backend) - before

    # The GPU's pool of tables may grow once. A leak goes on, by 16 bytes a call or more.
    assert any(growth() < 16 * rounds for _ in range(2 if backend.is_gpu else 1))
