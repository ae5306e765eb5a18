"""What a user's type checker is told. `make lint` checks this file, and nothing runs it."""

from typing import Any, assert_type

import torch

import serried as sr


def layouts_follow_the_input(
    ragged: sr.Ragged, padded: sr.Padded, lookup: sr.Lookup, tensor: torch.Tensor
) -> None:
    assert_type(sr.topk(ragged, 2).values, sr.Ragged)
    assert_type(sr.topk(padded, k=2).indices, sr.Padded)
    assert_type(sr.topk([tensor], 2), sr.TopK[sr.Ragged])
    assert_type(sr.topk(tensor, 2).values, Any)
    assert_type(sr.sort(sr.Batch([tensor])), sr.Ragged)
    assert_type(sr.softmax(x=lookup), sr.Ragged)
    assert_type(sr.cummax(padded, reverse=True), sr.Padded)
    assert_type(sr.cast([tensor], "float16"), sr.Batch)
    assert_type(sr.expand(tensor, padded), sr.Padded)
    assert_type(sr.take(padded, ragged), sr.Ragged)
    assert_type(sr.put(ragged, ragged, padded), sr.Padded)
    assert_type(sr.dot(lookup, tensor), sr.Ragged)
    assert_type(sr.concat([ragged, ragged], 1), sr.Ragged)
    assert_type(sr.concat([tensor]), Any)
    assert_type(sr.sum(ragged), Any)
    assert_type(sr.softmax(sr.sum(ragged)), Any)
    assert_type(sr.take(ragged, sr.argmax(ragged)), Any)
    assert_type(sr.topk(ragged.values, 2).values, Any)
    assert_type(ragged[sr.argmax(tensor)], Any)

    assert_type(2 * -padded - ragged > 0, sr.Padded)
    assert_type(abs(ragged), sr.Ragged)
    assert_type(ragged[ragged > 0], sr.Ragged)
    assert_type(padded[sr.argsort(padded)], Any)  # a mask would give a Ragged
    assert_type(padded[1:, :2].to("cuda"), sr.Padded)
    assert_type(ragged[[1, 0]].positions(), sr.Ragged)
    assert_type(ragged[0], Any)


def mistakes_are_found(ragged: sr.Ragged, padded: sr.Padded) -> None:
    """An ignore that is not needed is an error too."""
    print(sr.topk(padded, 2).values.offsets)  # type: ignore[attr-defined]
    print(sr.softmax(ragged).data)  # type: ignore[attr-defined]
    sr.softmax(ragged, dim=0)  # type: ignore[call-overload]
