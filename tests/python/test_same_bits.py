"""A row's result depends on its values alone, in the order that docs/numerics.md fixes."""

import numpy as np
import pytest
import torch
from hypothesis import example, given

import serried as sr
from backends import FLOATS
from reference import assert_same_bits, ordered
from samples import GROUP_LENGTHS, THRESHOLD_LENGTHS, offsets_of, random_values, row_lengths, seeds


@pytest.fixture
def _restore_cpu_settings():
    threads = sr.get_num_threads()
    yield
    sr.set_num_threads(threads)
    sr.debug.use_vector_unit("")
    torch.set_flush_denormal(False)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sum", "prod"])
@given(row_lengths, seeds)
@example(THRESHOLD_LENGTHS, 0)
def test_matches_the_reference_order(backend, name, dtype, lengths, seed):
    offsets = offsets_of(lengths)
    values = random_values(offsets[-1], dtype, seed, around_one=name == "prod")
    assert_same_bits(backend.reduce(name, values, offsets), ordered(name, values, offsets))


def test_rows_of_several_groups(backend):
    offsets = offsets_of([3, *GROUP_LENGTHS, 2000])
    values = random_values(offsets[-1], "float32")
    assert_same_bits(backend.reduce("sum", values, offsets), ordered("sum", values, offsets))


def test_the_reference_notices_another_order():
    values = random_values(5000, "float32")
    assert ordered("sum", values, [0, 5000]) != np.cumsum(values)[-1]


@pytest.mark.parametrize("length", [20, 200, 1000, 50_000])
def test_alone_in_a_batch_and_shifted(backend, length):
    row = random_values(length, "float32")
    expected = ordered("sum", row, [0, length])
    for shift in range(8):
        memory = np.concatenate([random_values(shift, "float32", 1), row, row[:9]])
        assert_same_bits(backend.reduce("sum", memory[shift:-9], [0, length]), expected)
        in_a_batch = backend.reduce("sum", memory, offsets_of([0, shift, 0, length, 9]))
        assert_same_bits(in_a_batch[3:4], expected)


@pytest.mark.usefixtures("_restore_cpu_settings")
@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("unit", sr.debug.vector_units())
def test_any_thread_count_and_vector_unit(threads, unit):
    sr.set_num_threads(threads)
    sr.debug.use_vector_unit(unit)
    assert (sr.get_num_threads(), sr.debug.vector_units()[0]) == (threads, unit)
    offsets = offsets_of(THRESHOLD_LENGTHS)
    for dtype in FLOATS:
        values = random_values(offsets[-1], dtype)
        assert_same_bits(sr.sum(sr.Ragged(values, offsets)), ordered("sum", values, offsets))


@pytest.mark.usefixtures("_restore_cpu_settings")
def test_subnormals_survive_flush_to_zero(backend):
    rows = backend.ragged(np.ones(200_000, np.uint32).view(np.float32), [0, 3, 200_000])
    torch.set_flush_denormal(True)
    assert torch.as_tensor(sr.sum(rows)).view(torch.int32).tolist() == [3, 199_997]
