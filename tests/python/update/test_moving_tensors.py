"""A job keeps its plan while lists and tensor params only move, and still checks them."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from expect import assert_all_identical, raises
from samples import random_values

STEP = sr.Update("w -= rate * g; g = 0;", writes=["w", "g"], params="rate")
ADD = sr.Update("w += g;", reads="g", writes="w")
SHAPES = [(), (0,), (7,), (40, 50), (3000,)] * 50


@pytest.mark.sanitize
def test_each_run_takes_its_own_tensors(backend):
    expected = [np.zeros(shape, "f4") for shape in SHAPES]
    w, kept = [backend.put_copy(x) for x in expected], []
    job = STEP.bind(w=w, g=[backend.put_copy(x) for x in expected], rate=1)
    for run in range(6):
        # Odd addresses come and go, and so does a member.
        g = [random_values(np.prod(shape, dtype=int) + 1, "f4", run) for shape in SHAPES]
        g = [x[run % 2 :][: len(x) - 1].reshape(shape) for x, shape in zip(g, SHAPES, strict=True)]
        for i, own in enumerate(g):
            expected[i] -= np.float32(run) * own * ((run, i) != (4, 3))
        if run == 3:
            w = [backend.put_copy(to_numpy(x)) for x in w]
        kept.append(([backend.put(x) for x in g], backend.put(np.array(run, "f4"))))
        given = [None if (run, i) == (4, 3) else x for i, x in enumerate(kept[-1][0])]
        job(w=w, g=given, rate=kept[-1][1])
        assert not any(to_numpy(x).any() for x in given if x is not None)
    assert_all_identical(w, expected)


def test_a_list_that_moves_onto_an_output_is_refused(ones):
    w, kept = [ones(8), ones(8)], [[ones(8), ones(8)] for _ in range(3)]
    reading, writing = ADD.bind(w=w, g=kept[0]), STEP.bind(w=w, g=kept[0], rate=0)
    for g in kept:
        reading(g=g)
        writing(g=g, rate=g[0][0] * 0)
    with raises(ValueError, "w[0] overlaps g[1]"):
        reading(g=[ones(8), w[0]])
    for g in ([kept[0][0]] * 2, [ones(8), w[0]]):
        with raises(ValueError, "overlaps"):
            writing(g=g)
    with raises(ValueError, "w[1] overlaps rate"):
        writing(rate=w[1][3, ...])
    assert [x.tolist() for x in w] == [[4] * 8] * 2


def test_a_group_sees_where_its_jobs_tensors_have_moved(ones):
    a, b, kept = [ones(8)], [ones(8)], [[ones(8)] for _ in range(3)]
    first, second = ADD.bind(w=a, g=kept[0]), ADD.bind(w=b, g=kept[0])
    group = sr.Group([first, second])
    for g in kept:
        g[0] *= 2
        second(g=g)
        group()
    assert (a[0][0], b[0][0]) == (7, 13)
    second(g=a)
    with raises(ValueError, "jobs[0] writes w[0], which overlaps g[0] that jobs[1] reads"):
        group()


@pytest.mark.gpu
@pytest.mark.parametrize("count", [3, 300])
def test_a_graph_keeps_the_addresses_that_it_captured(count):
    w, *kept = (list(torch.full((count, 5), float(i), device="cuda")) for i in range(4))
    job = ADD.bind(w=w, g=kept[0])
    job(g=kept[1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        job(g=kept[2])
    job(g=kept[0])
    graph.replay()
    assert torch.stack(w).unique().tolist() == [2 + 1 + 3]
