"""Sampling."""

import numpy as np

import sample_oracle
import serried as sr
from backends import FLOATS
from catalogue.calls import call, call_on_each_layout, zeros
from catalogue.cases import numbers, values_of, without_gradient
from catalogue.steps import step

_CHOICES = {
    "seed": (0, 7, 2**40),
    "counter": (0, 1, 300),
    "temperature": (1, 1, 0.5, 3, 0),
    "top_k": (0, 0, 1, 5, 200),
    "top_p": (1, 0.875, 0.25),
    "min_p": (0, 0, 0.125),
}


@step("sample", dtypes=FLOATS, needs=lambda x: not x.features, options=("numbers", "for each row"))
def sample(scene, _, x, options):
    chosen = given = {name: scene.pick(choices) for name, choices in _CHOICES.items()}
    if options == "for each row" and x.outer:
        chosen = {name: scene.rng.choice(choices, x.outer) for name, choices in _CHOICES.items()}
        given = {name: scene.place(each) for name, each in chosen.items()}
    out = scene.out(x.outer, np.int64), scene.out(x.outer, sample_oracle.real_type(x.dtype))
    result = sr.sample(x.given, **given, out=out)
    sample_oracle.assert_drawn(result, sample_oracle.sample(x.rows, **chosen), x.dtype)
    scene.receive_array(result.tokens, out[0])
    return scene.receive_array(result.logprobs, out[1])


def _with_options_for_each_row(s, a):
    shares = np.linspace(0.5, 1, s.rows, dtype="f4")
    return sr.sample(
        s.layout("ragged", a, s.values[:, 0].copy()),
        seed=a(s.picks, "indices"),
        counter=3,
        top_k=a(s.lengths, "indices"),
        top_p=a(shares, "input"),
        out=(None, zeros(a, s.rows)),
    )


call_on_each_layout(
    "sample", lambda s, a: sr.sample(s.x(a, s.values[..., 0].copy()), seed=1, counter=2, top_p=0.9)
)
call("sample, with options for each row", _with_options_for_each_row)


def _flat(result):
    tokens = sr.cast(result.tokens, result.logprobs)
    return sr.stack([tokens, sr.sum(result.logprobs[..., None], -1, skip_nan=True)])


without_gradient(
    {
        "sample": (
            ("dense", "ragged", "padded", "list"),
            lambda x: _flat(sr.sample(x, seed=5, counter=1, temperature=0.7, top_k=3, top_p=0.9)),
        ),
        "sample, with options for each row": (
            ("ragged", "padded", "list"),
            lambda x: _flat(
                sr.sample(
                    x,
                    seed=numbers(values_of(x), [4, 3, 2, 1, 0]),
                    counter=numbers(values_of(x), 9),
                    min_p=[0, 0.5, 1, 0.1, 0],
                )
            ),
        ),
    }
)
