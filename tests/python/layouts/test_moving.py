"""`to`, `detach` and `pin_memory`, and the layouts as pytrees and as Arrow's arrays."""

import jax
import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils import _pytree as pytree

import serried as sr
from processes import run_python

ROWS = [[1, 2], [], [4]]


def holders(put=np.asarray):
    rows = sr.Ragged(put(np.float32([9, 1, 2, 4])), put(np.int32([1, 3, 3, 4])))
    links = sr.Links.from_edges(put([2, 0, 1]), put([2, 0, 0]), 3)
    from_padded = sr.Links(sr.Padded(put([[0, 1], [0, 0], [2, 0]]), put([2, 0, 1])), 3)
    table, ones = put(np.float32([1, 2, 4])), put(np.ones((3, 2), "f4"))
    return [
        rows,
        rows.to_padded(),
        sr.compress(rows, rows > 0),
        sr.Batch(rows),
        sr.cast(list(rows), "float32"),
        sr.Lookup(table, links, links.arrange(ones[:, 0])),
        sr.Lookup(table, from_padded, ones),
    ]


def dtypes(x):
    return [str(leaf.dtype).removeprefix("torch.") for leaf in pytree.tree_leaves(x)]


@pytest.mark.parametrize("put", [np.asarray, torch.as_tensor])
def test_to_moves_everything_and_converts_only_values(backend, put):
    device = backend.torch_device
    for x in holders(put):
        halved = [name.replace("float32", "bfloat16") for name in dtypes(x)]
        for moved in (
            x.to(device, torch.bfloat16),
            x.to("bfloat16").to(torch.device(device), non_blocking=True),
            x.to(device=device, dtype="bfloat16"),
            x.to(torch.ones(1, dtype=torch.bfloat16, device=device)),
        ):
            assert (type(moved), dtypes(moved)) == (type(x), halved)
            assert {leaf.device.type for leaf in pytree.tree_leaves(moved)} == {device}
            assert (sr.sum(moved).tolist(), moved.to("cpu").tolist()) == ([3, 0, 4], ROWS)
    with pytest.raises(TypeError, match="'gpu0' is neither a device nor a dtype"):
        x.to("gpu0")
    with pytest.raises(TypeError, match="to: copy needs PyTorch's"):
        x.to("float16", copy=True)


def test_links_keep_their_transpose_and_their_dtype(backend):
    links = sr.Links.from_keys(torch.tensor([1, 0, 1]), 2)
    alone = len(dtypes(links))
    assert links.T.ids.tolist() == [[1], [0], [1]]
    moved = links.to(backend.torch_device, torch.float16)
    assert dtypes(moved) == dtypes(links)
    assert len(dtypes(moved)) > alone
    assert (moved.T.T is moved, moved.T.ids.tolist()) == (True, [[1], [0], [1]])
    assert moved.T.ids.device.type == backend.torch_device


def test_rows_go_to_jax(backend):
    device = jax.devices("cuda" if backend.is_gpu else "cpu")[0]
    for x in holders():
        moved = x.to(device).to(backend.torch_device, "float16").detach()
        assert all(leaf.devices() == {device} for leaf in jax.tree.leaves(moved))
        assert (moved.tolist(), sr.sum(moved).dtype) == (ROWS, np.float16)


def test_gradients_pass_to_and_stop_at_detach():
    values = torch.ones(3, requires_grad=True)
    rows = sr.Ragged(values, [0, 2])
    assert (rows.dtype, rows.device) == (values.dtype, values.device)
    sr.sum(rows.to(torch.float64) + rows.detach()).backward()
    assert values.grad.tolist() == [1, 1, 0]


@pytest.mark.gpu
def test_a_data_loader_pins_them():
    given = holders(torch.as_tensor)
    for x in torch.utils.data.DataLoader(given, None, collate_fn=lambda x: x, pin_memory=True):
        # An empty tensor has no memory to pin.
        assert all(leaf.is_pinned() for leaf in pytree.tree_leaves(x) if leaf.numel())
        assert sr.sum(x).tolist() == [3, 0, 4]


@pytest.mark.parametrize("tree_map", [pytree.tree_map, jax.tree.map])
def test_they_are_pytrees(tree_map):
    for x in holders():
        doubled = tree_map(lambda leaf: leaf * 2 if leaf.dtype.kind == "f" else leaf, x)
        factor = 4 if isinstance(x, sr.Lookup) else 2  # its weights double too
        assert doubled.tolist() == [[factor * value for value in row] for row in ROWS]
        assert repr(tree_map(lambda _: "leaf", x)).startswith(f"{type(x).__name__}('leaf', ")


def test_an_exported_module_takes_and_gives_them():
    class Centre(torch.nn.Module):
        def forward(self, rows):
            return rows - sr.per_row(sr.mean(rows))

    values = torch.tensor([1.0, 3, 8])
    exported = torch.export.export(Centre(), (sr.Ragged(values, [0, 1, 3]),))
    assert exported.module()(sr.Ragged(values, [0, 2, 3])).tolist() == [[-1, 1], [0]]
    spec = pytree.tree_structure(holders(torch.as_tensor)[-2])
    assert pytree.treespec_loads(pytree.treespec_dumps(spec)) == spec


@pytest.mark.parametrize("imports", ["serried as sr, torch, jax", "torch, jax, serried as sr"])
def test_the_order_of_imports_does_not_matter(imports):
    code = f"""
        import {imports}
        print(len(torch.utils._pytree.tree_leaves(sr.Ragged(torch.ones(2), [0, 2]))))
        print(jax.jit(sr.sum)(sr.Ragged(jax.numpy.ones(2), [0, 2])))
    """
    assert run_python(code, JAX_PLATFORMS="cpu").split() == ["2", "[2.]"]


def test_arrows_readers_take_a_ragged(backend):
    pl = pytest.importorskip("polars")
    rows = backend.rows("ragged", [np.float32(row) for row in ROWS])
    assert pl.Series(rows).to_list() == pa.array(rows).to_pylist() == ROWS
    assert pl.Series(rows[1:] > 1).to_list() == [[], [True]]
