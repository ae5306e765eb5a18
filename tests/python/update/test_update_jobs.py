"""Jobs and groups: rebinding, launches, graphs, and what is compiled when."""

import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from expect import raises
from processes import run_python
from samples import TUNING

F = np.float32
ADD = sr.Update("x += step;", writes=["x"], params=["step"])
SCALE = sr.Update("x += step * by;", reads=["by"], writes=["x"], params=["step"])
COUNT = sr.Update("x += 1; n = 1;", writes=["x"], reduces={"n": "sum"})


def values(arrays):
    """The one value that fills each array, or None if it is empty."""
    found = [np.unique(to_numpy(array)).tolist() for array in arrays]
    assert all(len(each) <= 1 for each in found)
    return [each[0] if each else None for each in found]


@pytest.fixture
def made(backend):
    return lambda *shapes, dtype=F: [backend.put(np.zeros(shape, dtype)) for shape in shapes]


@pytest.mark.sanitize
def test_running_one_group_changes_its_tensors_once_and_no_others(made, ones):
    def build(seed):
        rng = np.random.default_rng(seed)
        vectors = [made(*rng.integers(1, 3000, 30)) for _ in range(4)]
        matrices = [made(*map(tuple, rng.integers(1, 70, (30, 2)))) for _ in range(4)]
        jobs = [ADD.bind(x=vectors[0], step=1), SCALE.bind(x=matrices[0], by=ones(1), step=1)]
        for listed in (*vectors[1:], *matrices[1:]):
            jobs += [ADD.bind(x=x, step=1) for x in listed[:10]]
            jobs.append(COUNT.bind(x=listed[10:], n=made(())[0]))
        return sr.Group(jobs), [x for listed in vectors + matrices for x in listed]

    (first, ours), (second, theirs) = build(0), build(1)
    second()
    assert (values(ours), values(theirs)) == ([0] * 240, [1] * 240)
    first()
    first()
    assert (values(ours), values(theirs)) == ([2] * 240, [1] * 240)


@pytest.mark.sanitize
def test_empty_members(made):
    sizes = [0] * 50 + [5, 2000, *[0] * 1100, 700, *[1, 0] * 600] + [0] * 50
    xs, (n,) = made(*sizes), made(())
    ADD(x=xs, step=list(range(len(xs))))
    COUNT(x=xs, n=n)
    assert values(xs) == [i + 1 if size else None for i, size in enumerate(sizes)]
    assert float(n) == sum(sizes)
    for nothing in (made(0, (3, 0)), []):
        ADD(x=nothing, step=1)
        n += 1
        COUNT(x=nothing, n=n)
        assert float(n) == 0
    sr.Group([])()


def test_a_keyword_rebinds_from_now_on(made):
    first, second = made(3, 5), made(4)
    job = ADD.bind(x=first, step=1)
    assert values(first) == [0, 0]
    job()
    job(step=10)
    job()
    job(x=second)
    job(step=[100])
    assert values(first + second) == [21, 21, 110]


def test_a_refused_keyword_changes_nothing(made):
    xs = made(3, 5)
    job = ADD.bind(x=xs, step=[1, 2])
    with raises(ValueError, "step has 2 entries, but x has 1"):
        job(x=made(4))
    job()
    assert values(xs) == [1, 2]


def test_a_group_shares_its_jobs(made, ones):
    a, b, c, d, n = made(3, 4, 5, 6, ())
    jobs = [ADD.bind(x=a, step=1), SCALE.bind(x=b, by=ones(1), step=2), COUNT.bind(x=c, n=n)]
    group = sr.Group(jobs)
    group()
    group(step=10)
    jobs[0]()
    jobs[0](x=d)
    group()
    assert values([a, b, c, d]) == [21, 22, 3, 20]
    with raises(TypeError, "Group: no job has a param named 'x'"):
        group(x=a)
    jobs[0](x=b, step=0)
    with raises(ValueError, "writes x, which overlaps x that jobs[0] writes"):
        group()


def test_params_in_tensors_are_read_at_every_run(backend, made):
    xs = made(2, 2, 2)
    rates = backend.put(np.array([1, 2, 3], "f2"))
    common, own = backend.put(np.array(1)), backend.put(np.array(5.0))
    jobs = [
        ADD.bind(x=xs, step=step) for step in (rates, common, [own, 0.5, None], sr.per_row(rates))
    ]
    rates *= 10
    common *= 10
    own *= 10
    for job in jobs:
        job()
    ADD(x=xs, step=np.array([100.0, 200.0, 300.0]))
    assert values(xs) == [180, 250.5, 370]


@pytest.mark.parametrize("more", [0, 1])
def test_many_numbers(made, more):
    xs = made(*[2] * (TUNING["update_small_numbers"] + more))
    job = ADD.bind(x=xs, step=range(len(xs)))
    job()
    job(step=[2 * i for i in range(len(xs))])
    job()
    assert values(xs) == [5 * i for i in range(len(xs))]


def test_a_read_may_be_the_write_itself(made):
    xs = made(1000, (3, 4))
    ADD(x=xs, step=3)
    SCALE(x=xs, by=xs, step=2)
    assert values(xs) == [9, 9]


def test_a_job_keeps_its_arrays(backend):
    by, x = (
        torch.full((5000,), 3.0, device=backend.torch_device),
        torch.zeros(5000, device=backend.torch_device),
    )
    job = SCALE.bind(x=x, by=[by], step=torch.full((), 2.0, device=x.device))
    by.data = torch.zeros_like(by)
    del by
    gc.collect()
    _ = [torch.zeros_like(x) for _ in range(4)], [x.new_zeros(()) for _ in range(4)]
    job()
    assert values([x]) == [6]


def test_autograd_sees_the_write(backend):
    w = torch.ones(3, device=backend.torch_device, requires_grad=True)
    job = ADD.bind(x=[w], step=1)
    with raises(RuntimeError, "Update: x[0] requires grad"):
        job()
    for run in (job, sr.Group([job]), lambda: ADD(x=w, step=1)):
        loss = (w * w).sum()
        with torch.no_grad():
            run()
        with raises(RuntimeError, "modified by an inplace operation"):
            loss.backward()


def test_threads_share_an_update(made):
    def work(step):
        xs = made(100, 100_000)
        for _ in range(20):
            ADD(x=xs, step=step)
        return values(xs)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[20 * step] * 2 for step in range(4)]


def test_an_update_can_be_pickled():
    x = np.zeros(2)
    pickle.loads(pickle.dumps(ADD))(x=x, step=2)
    assert x.tolist() == [2, 2]


def test_new_values_sizes_and_counts_compile_nothing(backend, made, tmp_path, monkeypatch):
    monkeypatch.setenv("SERRIED_CACHE_DIR", str(tmp_path))
    update = sr.Update(
        "x += by * step * 3; n = x;",
        reads=["by"],
        writes=["x"],
        params=["step"],
        reduces={"n": "max"},
    )
    update(x=made((2, 4)), by=made(4), n=made(()), step=1)
    entries = set(tmp_path.iterdir())
    assert entries
    for shapes, step in (([(1, 1)], 2.5), ([(9, 5000), (0, 3), (2000, 1)], made(())[0])):
        update(x=made(*shapes), by=made(*(shape[1] for shape in shapes)), n=made(())[0], step=step)
    assert set(tmp_path.iterdir()) == entries


def test_members_and_jobs_of_one_kind_share_a_body():
    twin = sr.Update("x+=step; // the same", writes=["x"], params=["step"])
    floats, double = [np.zeros(3, F), np.zeros((2, 9), F)[:, ::2]], np.zeros(3)
    (program,) = sr.debug.update_programs(
        ADD.bind(x=[*floats, double], step=1), twin.bind(x=np.zeros(1, F), step=2)
    )
    assert program.kernels[0].count("::Body") == 2


ONE_UPDATE = """
    import numpy as np, serried as sr
    x = np.ones(3)
    try:
        sr.Update("x *= 2;", writes=["x"])(x=x)
    except RuntimeError as error:
        print(error)
    print(x.sum())
"""


def test_without_a_compiler_the_error_says_what_to_install(tmp_path):
    printed = run_python(ONE_UPDATE, PATH=tmp_path, CXX="", SERRIED_CACHE_DIR=tmp_path)
    assert "need a C++ compiler" in printed
    assert "apt install g++" in printed
    assert printed.endswith("3.0")


def test_cached_code_needs_no_compiler(tmp_path):
    assert run_python(ONE_UPDATE, SERRIED_CACHE_DIR=tmp_path) == "6.0"
    assert run_python(ONE_UPDATE, SERRIED_CACHE_DIR=tmp_path, PATH=tmp_path, CXX="") == "6.0"


def test_gradients_clipping_and_optimizers_need_no_compiler(tmp_path):
    code = """
        import torch, serried as sr
        from catalogue.cases import LAYOUTS, LINEAR, NONLINEAR, flattened, random_values
        from serried.torch import AdamW, Lion, clip_grad_norm_

        values = random_values("cpu")
        for layouts, function in (LINEAR | NONLINEAR).values():
            flattened(function(LAYOUTS[layouts[-1]](values))).sum().backward()
        long = torch.ones(5000, dtype=torch.bfloat16, requires_grad=True)
        sr.max(sr.Ragged(long, [0, 4096])).backward()
        print(long.grad[0].item() * 4096, clip_grad_norm_(long, 1).item() * 64)
        for optimizer in AdamW, Lion:
            for decay in None, 0.5:
                weight = torch.ones(2, requires_grad=True)
                weight.grad = torch.ones(2)
                optimizer([weight], 0.25, weight_decay=0, max_grad_norm=1, ema_decay=decay).step()
                print(round(weight[0].item(), 4))
    """
    printed = run_python(code, SERRIED_CACHE_DIR=tmp_path, PATH=tmp_path, CXX="")
    assert printed.split() == ["1.0", "1.0", *["0.75"] * 4]
    assert list(tmp_path.iterdir()) == []


def test_processes_fill_and_mend_one_cache(tmp_path):
    def run(_=None):
        return run_python(ONE_UPDATE, SERRIED_CACHE_DIR=tmp_path)

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(run, range(3))) == ["6.0"] * 3
    (entry,) = tmp_path.iterdir()
    size = entry.stat().st_size
    entry.write_bytes(entry.read_bytes()[:-2000])
    assert run() == "6.0"
    assert entry.stat().st_size == size
    assert run_python(ONE_UPDATE, SERRIED_CACHE_DIR=entry) == "6.0"


def test_every_vector_unit_gives_the_same_bits(vector_unit):
    x = np.random.default_rng(0).random(1000, F)
    y = x.copy()
    sr.Update(f"int for_{vector_unit}; y = y * y + 0.1 / sqrt(y);", writes=["y"])(y=y)
    assert y.tobytes() == (x * x + F(0.1) / np.sqrt(x)).tobytes()


@pytest.mark.gpu
@pytest.mark.parametrize("count", [1, 300])
def test_a_group_takes_one_launch_and_its_reductions_a_few(count):
    def launches(jobs):
        group, before = sr.Group(jobs), sr.debug.launch_count()
        group()
        return sr.debug.launch_count() - before

    def new(*shape):
        return torch.zeros(shape, device="cuda")

    jobs = [ADD.bind(x=new(5000), step=1) for _ in range(count)]
    jobs += [SCALE.bind(x=new(40, 50).T, by=new(50, 40), step=1) for _ in range(count)]
    assert launches(jobs) == 1
    assert launches(jobs + [COUNT.bind(x=new(5000), n=new()) for _ in range(count)]) == 2


@pytest.mark.gpu
def test_a_replay_reads_tensors_and_keeps_its_tables():
    xs, n = (
        [torch.zeros(i, device="cuda") for i in range(1000, 2000)],
        torch.zeros((), device="cuda"),
    )
    step, ring, now = (
        torch.ones_like(n),
        torch.zeros(3, 4, device="cuda"),
        torch.zeros_like(n).long(),
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sr.Update("x += 0 + step;", writes=["x"], params=["step"])(x=xs, step=step)
        ADD(x=xs, step=range(1000))
        COUNT(x=xs, n=n)
        ADD(x=sr.slot(ring, now, 0), step=step)
    for size in range(20):
        ADD(x=[torch.zeros(size, device="cuda") for _ in range(1000)], step=range(1, 1001))
        COUNT(x=torch.zeros(size, device="cuda"), n=torch.zeros_like(n))
    graph.replay()
    step.fill_(10)
    now.fill_(5)
    graph.replay()
    assert values(xs) == [13 + 2 * i for i in range(1000)]
    assert (float(n), values(ring)) == (sum(range(1000, 2000)), [1, 0, 10])


@pytest.mark.gpu
def test_runs_on_the_current_stream_without_waiting():
    x, n = torch.zeros(5000, device="cuda"), torch.zeros((), device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        COUNT(x=x[1:].mul_(1), n=n)
        torch.cuda._sleep(1_000_000_000)
        COUNT(x=x.mul_(0), n=n)
        assert not torch.cuda.current_stream().query()
        assert (values([x]), float(n)) == ([1], 5000)
