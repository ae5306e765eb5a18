"""Exits, forks, and systems with few threads or odd paths."""

import os
import subprocess
import sys

import pytest

from processes import run_python


@pytest.mark.parametrize(
    "call",
    [
        "sr.sum(x)",
        "sr.sum(x[:3])",
        "sr.sort(sr.Batch(part for part in (x, x)))",
        "sr.Update('x += 1;', writes='x')(x=x)",
    ],
)
def test_exit_with_threads_inside_calls(call):
    code = f"""
        import atexit, threading, time
        # This runs after serried's own handler, and its thread must still get through its calls.
        atexit.register(lambda: print(done.clear() or done.wait(60)))
        import numpy as np, serried as sr
        done = threading.Event()

        def work(x):
            while True:
                {call}
                done.set()

        class SlowToGo:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)  # threads that come back meanwhile find Python ending

        for _ in range(3):
            threading.Thread(target=work, args=[np.ones(100_000)], daemon=True).start()
        done.wait()
        import sys
        sys.modules["slow"] = SlowToGo()
    """
    assert run_python(code) == "True"


def test_fork_while_another_thread_compiles(tmp_path):
    """The parent's compiler does not finish until the child has."""
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f'#!/bin/sh\nif [ "$1" != --version ] && mkdir {tmp_path}/started 2>/dev/null; then\n'
        f"  until [ -e {tmp_path}/done ]; do sleep 0.05; done\nfi\n"
        'exec c++ "$@"\n'
    )
    compiler.chmod(0o700)
    code = f"""
        import os, pathlib, signal, threading, time
        import numpy as np, serried as sr
        folder, x = pathlib.Path({str(tmp_path)!r}), np.ones(2)
        update = sr.Update("x += 1;", writes="x")
        thread = threading.Thread(target=update, kwargs={{"x": np.ones(2)}})
        thread.start()
        while not (folder / "started").exists():
            time.sleep(0.01)
        if os.fork() == 0:
            signal.alarm(60)
            update(x=x)
            print(x, flush=True)
            os._exit(0)
        os.wait()
        (folder / "done").touch()
        thread.join()
    """
    assert run_python(code, CXX=compiler, SERRIED_CACHE_DIR=tmp_path / "cache") == "[2. 2.]"


def test_fork_while_another_thread_runs_the_same_update():
    code = """
        import itertools, os, signal, threading
        import numpy as np, serried as sr
        update = sr.Update("x += 1;", writes="x")
        batches = [sr.Batch([np.ones(1) for _ in range(3000)]) for _ in range(2)]
        update(x=batches[0])

        def work():
            for batch in itertools.cycle(batches):
                update(x=batch)

        threading.Thread(target=work, daemon=True).start()
        for _ in range(100):
            if os.fork() == 0:
                signal.alarm(20)
                update(x=(x := np.ones(1)))
                os._exit(int(x[0] != 2))
            assert os.wait()[1] == 0
        print("all ran")
    """
    assert run_python(code) == "all ran"


@pytest.mark.parametrize("spare_megabytes", [20, 300])
def test_calls_go_on_with_the_threads_that_can_start(spare_megabytes):
    code = f"""
        import resource, numpy as np, serried as sr
        x = np.ones(2**23, "f4")
        sr.sum(x[:1])
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, [used + {spare_megabytes} * 2**20] * 2)
        sr.set_num_threads(64)
        print(int(sr.sum(x)), int(sr.cumsum(x, out=x)[-1]), sr.topk(x, 1).indices)
    """
    assert run_python(code) == "8388608 8388608 [8388607]"


def test_paths_that_are_not_utf8(tmp_path):
    odd = tmp_path / os.fsdecode(b"caf\xe9")
    environment = os.environ | {"SERRIED_CACHE_DIR": str(odd)}
    report = subprocess.check_output([sys.executable, "-m", "serried"], env=environment, text=True)
    assert f"cache: {tmp_path}/caf\\xe9" in report
    code = """
        import numpy as np, serried as sr
        try:
            sr.Update("x = 1;", writes="x")(x=np.ones(1))
        except RuntimeError as error:
            print(error)
    """
    assert "caf\\xe9/missing" in run_python(code, SERRIED_CACHE_DIR=odd, TMPDIR=odd / "missing")
    assert run_python(code, SERRIED_CACHE_DIR=odd, TMPDIR=odd) == ""
