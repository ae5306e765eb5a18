"""Positions past 2^31."""

import torch

import serried as sr


def test_a_row_of_more_than_two_billion_bytes(backend):
    size = 2**31 + 5
    values = torch.ones(size + 3, dtype=torch.uint8, device=backend.torch_device)
    values[size - 1], values[size + 1] = 7, 9
    rows = sr.Ragged(values, [0, size, size + 3])
    assert sr.sum(rows).tolist() == [size + 6, 11]
    assert sr.max(rows).tolist() == [7, 9]
    assert sr.argmax(rows).tolist() == [size - 1, 1]
    assert sr.argmax([values, values[:1]]).tolist() == [size + 1, 0]
    assert sr.argmax(values.view(-1, 8), 0).tolist()[6] == size // 8
