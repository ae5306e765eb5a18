"""Spike-timing-dependent plasticity over sparse rows, checked against a dense matrix.

Row i holds the synapses that leave neuron i. A synapse grows when its target fires soon after its
source, and shrinks the other way round; then each row is scaled to a sum of 1. Runs on a GPU if
there is one.
"""

import sys

import torch

import serried as sr

NEURONS, STEPS = 1000, 50

FIRE = sr.Update(
    "spike = uniform() < rate; trace = 0.9 * trace + spike;",
    writes=["spike", "trace"],
    params=["rate"],
)
LEARN = sr.Update(
    """
    if (spikes[target]) w += 0.010 * own_trace;
    if (own_spike) w -= 0.012 * traces[target];
    total = w = fmax(w, 0.0);
    """,
    reads=["target", "own_spike", "own_trace"],
    writes=["w"],
    arrays=["spikes", "traces"],
    reduces={"total": "sum"},
)
NORMALISE = sr.Update("if (total > 0) w /= total;", reads=["total"], writes=["w"])


def dense_step(
    w: torch.Tensor, connected: torch.Tensor, spike: torch.Tensor, trace: torch.Tensor
) -> torch.Tensor:
    change = 0.010 * trace[:, None] * spike - 0.012 * spike[:, None] * trace
    w = (w + change).clamp(min=0) * connected
    return w / w.sum(1, keepdim=True).clamp(min=1e-30)


def main() -> None:
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    # A few neurons reach most others, and many reach hardly any.
    connected = (torch.rand(NEURONS, NEURONS) < torch.rand(NEURONS, 1) ** 8).to(device)
    dense = torch.rand(NEURONS, NEURONS, device=device) * connected
    w = sr.Ragged.from_lengths(dense[connected], connected.sum(1))
    targets = w.with_values(connected.nonzero()[:, 1].int())
    spike = torch.zeros(NEURONS, dtype=torch.bool, device=device)
    trace, total = torch.zeros(2, NEURONS, device=device)

    fire = FIRE.bind(spike=spike, trace=trace, rate=0.05, seed=1, counter=0)
    learn = LEARN.bind(
        w=w,
        target=targets,
        own_spike=sr.per_row(spike),
        own_trace=sr.per_row(trace),
        spikes=spike,
        traces=trace,
        total=sr.per_row(total),
    )
    normalise = NORMALISE.bind(w=w, total=sr.per_row(total))
    for step in range(STEPS):
        fire(counter=step)
        learn()
        normalise()
        dense = dense_step(dense, connected, spike, trace)

    print(f"{len(w.values)} synapses of {NEURONS} neurons on {device}, after {STEPS} steps")
    if not torch.allclose(w.values, dense[connected], atol=1e-4):
        sys.exit("serried and PyTorch disagree")
    print("serried and PyTorch agree")


if __name__ == "__main__":
    main()
