"""The device under test: its name, its bandwidth, and how a call on it is timed."""

import re
import statistics
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import torch

import serried as sr
from benchmarks import workloads

Call = Callable[[], object]

ROUNDS = 5
ROUND_MICROSECONDS = 5000
SLOW_MICROSECONDS = {True: 30_000, False: 100_000}
"""By whether it is a GPU. A call that takes longer has fewer rounds."""
SLOW_ROUNDS = 3
MOST_CALLS = 2000
CALLS_IN_A_GRAPH = 20
CLOCKED_CALLS = 15


class Machine:
    def __init__(self, device: str, *, peers: bool, shrink: int = 1) -> None:
        self.device = torch.device(device)
        self.is_gpu = self.device.type == "cuda"
        self.peers = peers
        self.values = (workloads.GPU_VALUES if self.is_gpu else workloads.CPU_VALUES) // shrink
        self._offsets: dict[tuple[str, int], torch.Tensor] = {}

    @property
    def name(self) -> str:
        if self.is_gpu:
            return torch.cuda.get_device_name(self.device)
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        unit = sr.debug.vector_units()[0]
        return f"{model[1] if model else 'CPU'}, {sr.get_num_threads()} threads, {unit}"

    @cached_property
    def bandwidth(self) -> float:
        """Bytes read and written per microsecond by a large copy."""
        source = self.random(2 * self.values)
        copy = torch.empty_like(source)
        return 2 * source.nbytes / self.time(lambda: copy.copy_(source))

    def floor(self, *moved: torch.Tensor) -> float:
        """The time to move these once."""
        return sum(tensor.nbytes for tensor in moved) / self.bandwidth

    def captured(self, call: Call) -> Call:
        """On a GPU, the replay of a graph of the call, which is a slow caller's best case."""
        if not self.is_gpu:
            return call
        call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            call()
        return graph.replay

    def random(self, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=self.device)

    def offsets(self, distribution: str, values: int) -> torch.Tensor:
        if (distribution, values) not in self._offsets:
            on_host = torch.from_numpy(workloads.offsets(distribution, values))
            self._offsets[distribution, values] = on_host.to(self.device)
        return self._offsets[distribution, values]

    def time(self, call: Call) -> float:
        """Microseconds a call: the median over warm rounds of back-to-back calls."""
        call()
        first = self._round(call, 1, is_primed=False)
        if first > SLOW_MICROSECONDS[self.is_gpu]:
            others = (self._round(call, 1, is_primed=False) for _ in range(SLOW_ROUNDS - 1))
            return statistics.median([first, *others])
        calls = int(min(ROUND_MICROSECONDS // self._round(call, 1) + 1, MOST_CALLS))
        return statistics.median(self._round(call, calls) for _ in range(ROUNDS))

    def time_replayed(self, call: Call) -> float:
        """Of one call among several, as a graph's own launch takes longer than a small one."""
        replay = self.captured(lambda: [call() for _ in range(CALLS_IN_A_GRAPH)])
        return self.time(replay) / CALLS_IN_A_GRAPH

    def time_by_the_clock(self, call: Call, prepare: Call) -> float:
        """The median of single calls, from an idle device to the end of its work."""
        times = []
        for _ in range(CLOCKED_CALLS):
            prepare()
            self._wait()
            began = time.perf_counter()
            call()
            self._wait()
            times.append((time.perf_counter() - began) * 1e6)
        return statistics.median(times)

    def _wait(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    def _round(self, call: Call, calls: int, is_primed: bool = True) -> float:
        if not self.is_gpu:
            began = time.perf_counter()
            for _ in range(calls):
                call()
            return (time.perf_counter() - began) * 1e6 / calls
        start, end = (torch.Event(self.device, enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        if is_primed:  # the GPU is busy when the clock starts, as it is for every later call
            call()
        start.record()
        for _ in range(calls):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / calls

    def time_peers(self, peers: dict[str, Call]) -> dict[str, float]:
        return {name: self.time(call) for name, call in peers.items()} if self.peers else {}
