"""Whole programs under JAX's transformations, and what is refused there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, to_numpy, to_torch
from processes import run_python
from reference import assert_same_bits
from samples import offsets_of

LENGTHS = [3, 0, 40, 5000, 1, 70_000, 0]


def custom_calls(function, *arguments):
    text = jax.jit(function).lower(*arguments).compile().as_text()
    assert "callback" not in text
    return [line for line in text.splitlines() if 'custom_call_target="serried"' in line]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.dtype("float32"), BFLOAT16])
@pytest.mark.parametrize("name", ["mean", "std", "prod", "softmax", "cumsum", "sort", "median"])
def test_rows_that_need_scratch_have_pytorchs_bits(name, dtype):
    rng = np.random.default_rng(0)
    values, offsets = (
        (1 + rng.normal(size=(sum(LENGTHS), 2)) / 300).astype(dtype),
        offsets_of(LENGTHS),
    )

    def function(values, offsets):
        result = getattr(sr, name)(sr.Ragged(values, offsets))
        return result.values if isinstance(result, sr.Ragged) else result

    tensor = to_torch(values).requires_grad_()
    expected = function(tensor, torch.tensor(offsets))
    g = rng.normal(size=expected.shape).astype(dtype)
    expected.backward(to_torch(g))

    @jax.jit
    def both(values, offsets, g):
        result, backward = jax.vjp(lambda own: function(own, offsets), values)
        return result, backward(g)[0]

    result, gradient = both(values, offsets, g)
    assert_same_bits(np.asarray(result), to_numpy(expected.detach()))
    assert_same_bits(np.asarray(gradient), to_numpy(tensor.grad))


def test_subnormal_numbers_are_kept():
    tiny = np.full(5, 1e-42, "f4")
    total = jax.jit(lambda x: sr.sum(x, empty=1e-42))(sr.Ragged(jnp.asarray(tiny), [0, 5, 5]))
    assert np.asarray(total).view("i4").tolist() == [5 * tiny.view("i4")[0], tiny.view("i4")[0]]


def test_layouts_and_links_pass_through_jit():
    rows = sr.Ragged(jnp.arange(6.0), [1, 3, 3, 6])
    links = sr.Links.from_edges(jnp.array([2, 0, 2]), jnp.array([1, 1, 0]), 3)
    lookup = sr.Lookup(jnp.array([1.0, 2, 4]), links, jnp.array([1.0, 10, 100]))
    for x in (rows, rows.to_padded(), sr.Batch(rows), sr.topk(rows, 2).values, lookup):
        back, sums = jax.jit(lambda x: (x, sr.sum(x)))(x)
        assert (type(back), back.tolist()) == (type(x), x.tolist())
        assert sums.tolist() == list(map(sum, x.tolist()))
    assert jax.jit(lambda links: links.T)(links).ids.tolist() == [[1], [], [0, 1]]
    shapes = jax.eval_shape(sr.softmax, rows)
    assert repr(shapes).startswith("Ragged(ShapeDtypeStruct(shape=(6,)")


def test_new_offsets_need_no_new_program():
    traces = []

    @jax.jit
    def centred(rows):
        traces.append(repr(rows))
        return (rows - sr.per_row(sr.mean(rows))).map(jnp.abs)[:, 1:]

    values = jnp.array([1.0, 3, 5, 9])
    assert centred(sr.Ragged(values, [0, 2, 4])).tolist() == [[1], [2]]
    assert centred(sr.Ragged(values, [0, 3, 4])).tolist() == [[0, 2], []]
    assert len(traces) == 1


def test_only_what_is_needed_runs():
    table, keys = jnp.ones((5, 4)), jnp.array([1, 0, 1, 1, 2])
    links = sr.Links.from_edges(keys, keys, 5)

    def loss(table, links):
        return sr.sum(sr.Lookup(table, links)).sum()

    assert len(custom_calls(loss, table, links)) == 1
    assert len(custom_calls(jax.grad(loss), table, links)) == 2
    assert len(links.T) == 5
    assert len(custom_calls(jax.grad(loss), table, links)) == 1  # the transpose came along
    (only,) = custom_calls(sr.sort, table)
    assert "s32[" not in only.partition("custom-call")[0]  # no indices
    (only,) = custom_calls(jax.grad(lambda x: sr.sum(sr.Ragged(x, [0, 2, 5])).sum()), table)
    assert "u8[5,4]" not in only


def test_a_decode_loop_draws_what_eager_calls_do():
    logits = np.random.default_rng(1).normal(size=(4, 9000)).astype("f4")
    options = {"seed": np.uint64([2**63 + 5, 1, 2, 3]), "top_p": [0.9, 1, 0.5, 1], "top_k": 50}

    def step(_, counter):
        return None, sr.sample(jnp.asarray(logits), counter=counter, **options).tokens

    tokens = jax.lax.scan(step, None, jnp.arange(6))[1]
    assert tokens.tolist() == [
        sr.sample(logits, counter=i, **options)[0].tolist() for i in range(6)
    ]


def test_vmap_runs_over_offsets_and_keys_too():
    values, keys = jnp.arange(4.0), jnp.array([[0, 0, 1, 1], [1, -1, 1, 0]], "int8")
    scatter = jax.vmap(lambda own: sr.sum(sr.Lookup(values, sr.Links.from_keys(own, 2))))
    assert scatter(keys).tolist() == [[1, 5], [3, 2]]
    lengths = jnp.array([[1, 3], [4, 0]], "uint8")
    sums = jax.vmap(lambda own: sr.sum(sr.Ragged.from_lengths(values, own)))
    assert sums(lengths).tolist() == [[0, 6], [6, 0]]


def test_rows_taken_by_a_mask_are_followed_by_empty_ones():
    rows = sr.Ragged(jnp.arange(4), [0, 1, 2, 4])
    assert jax.jit(lambda r: r[r.lengths == 1])(rows).tolist() == [[0], [1], []]


def test_padding_spoils_no_gradient():
    def loss(data):
        rows = sr.Padded(data, [2, 0])
        return sr.sum(rows / sr.per_row(sr.sum(rows)) * rows).sum()

    gradient = jax.jit(jax.grad(loss))(jnp.array([[1.0, 3, 0], [jnp.nan, 0, 0]]))
    np.testing.assert_allclose(gradient, [[-1 / 8, 7 / 8, 0], [0, 0, 0]], atol=1e-6)


def test_nor_that_of_a_parameter_inside_a_map():
    rows = sr.Padded(jnp.array([[0.0, 0], [2, 0], [3, 4]]), [0, 1, 2])
    gradient = jax.grad(lambda w, rows: sr.sum(rows.map(lambda x: w * jnp.log(x - 1))).sum())
    for function in (gradient, jax.jit(gradient)):
        assert function(2.0, rows) == pytest.approx(np.log(6))


def test_tangents_and_batches_of_rows_can_be_shown():
    rows = sr.Ragged(jnp.ones(3), [0, 2, 3])
    tangent = jax.grad(lambda r: sr.sum(r).sum(), allow_int=True)(rows)
    batch = jax.vmap(rows.with_values)(jnp.ones((2, 3)))
    assert all(repr(each).startswith("Ragged(Array(") for each in (tangent, batch))


def test_a_random_key_is_no_seed():
    with pytest.raises(TypeError, match="sample: seed is a random key"):
        sr.sample(jnp.zeros((2, 9)), seed=jax.random.key(0), counter=0)


def test_each_device_of_a_shard_map_takes_its_own_rows(backend):
    if backend.is_gpu:
        pytest.skip("needs two devices")
    code = """
        import jax, serried as sr
        mesh = jax.make_mesh((2,), ("d",), (jax.sharding.AxisType.Auto,))
        split = jax.sharding.PartitionSpec("d")
        sums = lambda x: sr.sum(sr.Ragged(x, [0, 2]))
        apart = jax.shard_map(sums, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
        print(jax.jit(jax.grad(lambda x: (apart(x) ** 2).sum()))(jax.numpy.arange(4.0)).tolist())
    """
    two = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    assert run_python(code, **two) == "[2.0, 2.0, 10.0, 10.0]"


def test_empty_arrays():
    rows = sr.Ragged(jnp.zeros((0, 3)), [0, 0, 0])
    assert jax.jit(lambda r: sr.sum(sr.softmax(r)))(rows).tolist() == [[0, 0, 0]] * 2
    assert jax.grad(lambda x: sr.max(sr.Ragged(x, [0])).sum())(jnp.ones(2)).tolist() == [0, 0]


def write(x):
    sr.Update("x = 1;", writes="x")(x=x)


def sparse(x):
    return sr.sum(sr.Lookup(x, [[0]], sparse_grad=True)).sum()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: sr.Ragged(x, [0, 9]), r"Ragged: offsets\[1\] is 9"),
        (lambda x: sr.Ragged(x, x), "Ragged: offsets has dtype float32"),
        (lambda x: sr.sum(x, 1), "sum: .*axis"),
        (lambda x: sr.sum(x, x[0].astype(int)), "sum: .*axis"),
        (lambda x: sr.sum(x, out=x[0]), "sum: out is read-only"),
        (lambda x: sr.softmax(x.astype(int)), "softmax: x has dtype int32"),
        (lambda x: sr.topk(x, 9), "topk: k is 9"),
        (lambda x: sr.topk(x, "2"), "topk: "),
        (lambda x: sr.quantile(x, [0.5, 2]), r"quantile: q\[1\] is 2"),
        (lambda x: sr.sample(x[None], seed=1, counter=0, top_p=[-1]), "sample: top_p"),
        (lambda x: sr.take(x, torch.tensor([0])), "take: a PyTorch array is among"),
        (lambda x: sr.topk(sr.Ragged(x, [0, 3]), 2).values.values, "JAX is tracing"),
        (lambda x: sr.Ragged(x, [0, 3]).to_padded(2).data, "row 0 has length 3"),
        (lambda x: sr.sample(x, seed=jax.random.key(0), counter=0), "seed is a random key"),
        (write, "x is being traced by JAX"),
        (jax.grad(lambda x: sr.cummax(x).sum()), "cummax: there is no gradient by x"),
        (jax.grad(jax.jit(lambda x: sr.cummax(x).sum())), "cummax: there is no gradient by x"),
        (jax.grad(lambda x: sr.quantile(x, x[0])), "quantile: there is no gradient by q"),
        (jax.grad(sparse), "JAX has no sparse gradients"),
        (jax.jacfwd(sr.sum), "forward-mode"),
    ],
)
def test_a_refusal_names_its_cause(function, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        jax.block_until_ready(jax.jit(function)(jnp.ones(3)))
    assert jax.jit(sr.cummax)(jnp.array([2.0, 1])).tolist() == [2, 2]
